//! Anthropic's Messages API.

use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::{Carried, call};
use super::mend::{self, Part, Spelling};
use super::turn::{args, blocks, has_part, object, parts, take, write_content};
use super::{Dialect, Opened, Reply, Role, Stop, Turn, native_name};
use crate::json::{self, Object};
use crate::model::{Block, Call, Native, ToolSpec};
use crate::schema::strict::{Extent, Subset};

pub struct Anthropic;

static STRICT: Subset = Subset {
    keywords: &["default"],
    formats: &["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"],
    requires_all: false,
    allows_recursion: false,
    per_tool: Extent::ANY,
    per_request: Extent { tools: 20, optional_properties: 24, unions: 16, ..Extent::ANY },
};

static CALL: Spelling = Spelling { id: Some("id"), name: "name", args: "input", carried: Carried::AsObject };

const OWN_BLOCKS: [&str; 7] = [
    "tool_use",
    "tool_result",
    "thinking",
    "redacted_thinking",
    "server_tool_use",
    "mcp_tool_use",
    "document",
];

fn write_block(block: &Block) -> Value {
    match block {
        Block::Text { text } => json!({"type": "text", "text": text}),
        Block::Image { base64, mime_type } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": base64}})
        }
    }
}

impl Dialect for Anthropic {
    fn open_response(&self, body: &mut Value) -> Option<Opened> {
        let reason =
            body.get("stop_reason").filter(|_| body["role"] == "assistant" && body["content"].is_array())?;
        let stop = Stop::named_once_ended(Some(reason));
        let content = take(body, "/content")?;
        let ends_in_a_call = json::items(&content).last().is_some_and(|block| block["type"] == "tool_use");
        let message = json!({"role": "assistant", "content": content});
        Some(Opened::new(message, &body["id"], stop.sparing_calls_unless(ends_in_a_call)))
    }

    fn recognizes(&self, message: &Value) -> bool {
        let is_marked = |part: &Value| part["source"].is_object() || part["cache_control"].is_object();
        has_part(message, &OWN_BLOCKS) || json::items(&message["content"]).iter().any(is_marked)
    }

    fn read(&self, message: &Arc<Value>) -> Result<Turn, String> {
        let mut turn = Turn { blocks: blocks(&message["content"]), ..Turn::of(message)? };
        for part in parts(&message["content"])? {
            if part["type"] == "tool_use" {
                let echo = object([("toolset_name", part["toolset_name"].as_str().map(Value::from))]);
                turn.calls.push(Call {
                    echo,
                    ..call(message, &part["id"], &part["name"], &part["input"], Carried::AsObject)
                });
            } else if part["type"] == "tool_result" {
                let content = blocks(&part["content"]);
                turn.replies.push(Reply::read(
                    &part["tool_use_id"],
                    &Value::Null,
                    content,
                    part["is_error"] == true,
                ));
            }
        }
        Ok(turn.settle_role())
    }

    fn holder_of_calls(&self) -> (Value, &'static str) {
        (json!({"role": "assistant", "content": []}), "/content")
    }

    fn write_turn(&self, turn: &Turn) -> Vec<Value> {
        let calls = turn
            .calls
            .iter()
            .map(|c| json!({"type": "tool_use", "id": c.id, "name": c.name, "input": args(c)}));
        let content: Value = turn.filled_blocks().map(write_block).chain(calls).collect();
        vec![json!({"role": turn.role_name(), "content": content})]
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        let write = |reply: Reply| {
            let mut result = object([
                ("type", Some("tool_result".into())),
                ("tool_use_id", Some(reply.call_id.into())),
                ("content", Some(write_content(reply.content, write_block))),
                ("is_error", reply.is_error.then_some(true.into())),
            ]);
            result.extend(reply.echo);
            result
        };
        vec![json!({"role": "user", "content": replies.into_iter().map(write).collect::<Value>()})]
    }

    fn takes_image(&self, role: Role, mime_type: &str) -> bool {
        role != Role::Assistant && Block::is_usual_image(mime_type)
    }

    fn takes_id(&self, id: &str) -> bool {
        !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    }

    fn mend(&self, mut messages: Vec<Value>, calls: &[Call]) -> Vec<Value> {
        messages.retain_mut(|message| {
            mend::tidy(message);
            mend::keep_only(message, &["role", "content"]);
            let parts = mend::items_mut(message.get_mut("content"));
            let (made, others): (Vec<_>, Vec<_>) = parts.partition(|part| part["type"] == "tool_use");
            CALL.rewrite(made.into_iter(), calls);
            for result in others.into_iter().filter(|part| part["type"] == "tool_result") {
                mend::sift(result.get_mut("content"), Part::by_type);
            }
            mend::sift(message.get_mut("content"), Part::by_type)
        });
        messages
    }

    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value {
        let mut written = json!({"name": tool.name, "description": tool.description, "input_schema": schema});
        if strict {
            written["strict"] = true.into();
        }
        written
    }

    fn write_native(&self, native: Native) -> Option<Value> {
        let version = match native {
            Native::Execute => "bash_20250124",
            Native::Read | Native::Write | Native::Edit => "text_editor_20250728",
            Native::Recall | Native::Remember | Native::Forget => "memory_20250818",
            Native::List | Native::Delete => return None,
        };
        Some(json!({"type": version, "name": native_name(native)?}))
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        Some(&STRICT)
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        let messages = mend::join(messages, "content", |_, later| has_part(later, &["tool_result"]));
        object([("system", system.map(Value::from)), ("messages", Some(messages.into())), ("tools", tools)])
    }
}
