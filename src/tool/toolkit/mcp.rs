use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Kit, Ready, unique_name};
use crate::json;
use crate::model::{Block, Content, Effect, ErrorCode, Outcome, Output};
use crate::schema::Arguments;
use crate::setting::{Place, Problem};
use crate::source::mcp::McpSource;
use crate::tool::{Body, Built, Invocation, Workshop};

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
    pub async fn build(&self, shop: Workshop<'_>, at: &Place) -> Result<Kit, Problem> {
        let source = shop.sources.mcp(&self.source, &at.child("source"))?;
        let Ok(listed) = source.tools().await else { return Ok(Kit::pending(&self.source)) };
        let (mut kit, mut taken) = (Kit::default(), HashSet::new());
        for tool in listed {
            let (name, hints) = (json::as_text(&tool["name"]), &tool["annotations"]);
            let effect = match (hints["readOnlyHint"] == true, hints["idempotentHint"] == true) {
                (true, _) => Effect::Read,
                (_, true) => Effect::Idempotent,
                _ => Effect::Write,
            };
            let built = Built::new(Upstream { source: Arc::clone(&source), name: name.to_string() }, effect);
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
                    kit.tools.push(Ready { output_schema: tool.get("outputSchema").cloned(), ..ready });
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

#[async_trait]
impl Body for Upstream {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let answer =
            self.source.call(&self.name, call.args, call.effect == Effect::Write, &call.scope()).await?;
        let blocks: Vec<_> = json::items(&answer["content"]).iter().map(block).collect();
        let has_content = !blocks.is_empty();
        let content = Content::from_blocks(blocks);
        if answer["isError"] == true {
            // Another Toolyard says in its first word whether trying again may help.
            let text = content.text();
            return Err(match text.strip_prefix("RETRY: ") {
                Some(reason) => ErrorCode::Unavailable.error(reason),
                None => ErrorCode::ToolError.error(text.strip_prefix("ERROR: ").unwrap_or(&text)).in_doubt(),
            });
        }
        let result = answer.get("structuredContent").cloned().unwrap_or_else(|| json::to_value(&content));
        Ok(Output { result, content: has_content.then_some(content), ..Output::default() })
    }
}
