use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Kit, Ready, unique_name};
use crate::config_text::{Place, Problem};
use crate::json;
use crate::model::{Block, CallError, Content, Effect, ErrorCode, Outcome, Output};
use crate::schema::{Arguments, export};
use crate::source::mcp::{McpSource, RETRYABLE_KEY};
use crate::tool::{Body, Built, Invocation, Resources};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpToolkit {
    source: String,
}

struct Upstream {
    source: Arc<McpSource>,
    name: String,
}

impl McpToolkit {
    pub async fn build(&self, resources: &Resources, patience: Duration, at: &Place) -> Result<Kit, Problem> {
        let source = resources.sources.mcp(&self.source, &at.child("source"))?;
        let listed = match source.tools(patience).await {
            Some(Ok(listed)) => listed,
            Some(Err(refusal)) if refusal.code == ErrorCode::ToolError => {
                let advice = match source.login() {
                    Some(login) if login.is_per_user() => {
                        "They will load once a user has logged in, by a link from `POST /v1/connections`"
                    }
                    Some(_) => "Check its `oauth`",
                    None => "If its headers need a caller's token, give the source a `list_context`",
                };
                let reason = format!(
                    "the source `{}` would not list its tools ({}). {advice}",
                    self.source, refusal.message
                );
                return Ok(Kit { skipped: vec![reason], ..Kit::pending(&self.source) });
            }
            _ => return Ok(Kit::pending(&self.source)),
        };
        let (mut kit, mut taken) = (Kit::default(), HashSet::new());
        for tool in listed.iter() {
            let (name, hints) = (json::as_text(&tool["name"]), &tool["annotations"]);
            let effect = match (hints["readOnlyHint"] == true, hints["idempotentHint"] == true) {
                (true, _) => Effect::Read,
                (_, true) => Effect::Idempotent,
                _ => Effect::Write,
            };
            let built = Built::new(Upstream { source: Arc::clone(&source), name: name.to_string() }, effect)
                .logged_in_by(source.login());
            let description =
                tool["description"].as_str().filter(|text| !text.trim().is_empty()).unwrap_or(&name);
            match Arguments::from_schema(tool["inputSchema"].clone()) {
                Ok(arguments) => {
                    let ready = Ready::imported(
                        &unique_name(&name, &mut taken),
                        description,
                        arguments.leaving_defaults(),
                        built,
                    );
                    // The SDKs that write these schemas do not hold their own results to a `format`.
                    let output_schema = tool.get("outputSchema").cloned().map(export::without_formats);
                    kit.tools.push(Ready { output_schema, ..ready });
                }
                Err(reason) => kit.skipped.push(format!("the tool `{name}` was not imported: {reason}")),
            }
        }
        Ok(kit)
    }
}

fn block(content: &Value) -> Block {
    let text = |value: &Value| json::as_text(value).into_owned();
    match content["type"].as_str() {
        Some("text") => Block::Text { text: text(&content["text"]) },
        Some("image") => {
            Block::Image { base64: text(&content["data"]), mime_type: text(&content["mimeType"]) }
        }
        Some("resource") if content["resource"]["text"].is_string() => {
            Block::Text { text: text(&content["resource"]["text"]) }
        }
        Some("resource_link") => Block::Text { text: text(&content["uri"]) },
        kind => Block::Text {
            text: format!("[Content of type {} that cannot be shown here.]", kind.unwrap_or("unknown")),
        },
    }
}

/// Whether the text of a result has its data already, as the protocol advises and many servers do not.
fn shows(content: &[Value], data: &Value) -> bool {
    let texts: Vec<_> = content.iter().filter_map(|block| block["text"].as_str()).collect();
    let spells = |text: &str, value: &Value| {
        value == text || json::parse(text.as_bytes()).is_ok_and(|parsed| parsed == *value)
    };
    // Python's SDK wraps whatever is not an object, and gives a list's items a block each.
    let unwrapped =
        data.as_object().filter(|members| members.len() == 1).and_then(|members| members.get("result"));
    let is_itemised = unwrapped.and_then(Value::as_array).is_some_and(|items| {
        items.len() == texts.len() && texts.iter().zip(items).all(|(text, item)| spells(text, item))
    });
    is_itemised
        || texts.iter().any(|text| [data].into_iter().chain(unwrapped).any(|value| spells(text, value)))
}

#[async_trait]
impl Body for Upstream {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let answer = self
            .source
            .call(&self.name, call.args, call.effect == Effect::Write, &call.scope(), call.token)
            .await?;
        let said = json::items(&answer["content"]);
        let (mut blocks, has_content) = (said.iter().map(block).collect::<Vec<_>>(), !said.is_empty());
        let unshown = answer.get("structuredContent").filter(|data| !data.is_null() && !shows(said, data));
        blocks.extend(unshown.map(|data| Block::Text { text: data.to_string() }));
        let content = Content::from_blocks(blocks);
        if answer["isError"] == true {
            let text = content.text();
            let message = CallError::message_in(&text).unwrap_or(&text);
            let is_proved = answer["_meta"][RETRYABLE_KEY] == true;
            let invites_retry = call.effect != Effect::Write && text.starts_with("RETRY: ");
            // Any server may say `RETRY`. The mark is another Toolyard's, set only if no write can have happened.
            let code = if is_proved || invites_retry { ErrorCode::Unavailable } else { ErrorCode::ToolError };
            return Err(code.error(message).not_applied_if(is_proved));
        }
        let result = answer.get("structuredContent").cloned().unwrap_or_else(|| json::to_value(&content));
        Ok(Output { result, content: has_content.then_some(content), ..Output::default() })
    }
}
