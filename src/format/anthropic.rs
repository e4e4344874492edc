//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::arguments::{Carried, call};
use super::turn::{args, blocks, has_part, object, parts, take, write_content};
use super::{Dialect, Opened, Reply, Turn};
use crate::json::{self, Object};
use crate::model::{Block, Call, ToolSpec};
use crate::schema::export::Subset;

pub struct Anthropic;

static STRICT: Subset = Subset {
    keywords: &["default"],
    formats: &["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"],
    requires_all: false,
    allows_recursion: false,
};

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
        let at_limit = reason == "max_tokens" || reason == "model_context_window_exceeded";
        let content = take(body, "/content")?;
        let cut_off =
            at_limit && json::items(&content).last().is_some_and(|block| block["type"] == "tool_use");
        let message = json!({"role": "assistant", "content": content});
        Some(Opened { message, id: body["id"].as_str().map(str::to_owned), cut_off })
    }

    fn recognizes(&self, message: &Value) -> bool {
        let is_marked = |part: &Value| part["source"].is_object() || part["cache_control"].is_object();
        has_part(message, &OWN_BLOCKS) || json::items(&message["content"]).iter().any(is_marked)
    }

    fn read(&self, message: &Value) -> Result<Turn, String> {
        let mut turn = Turn { blocks: blocks(&message["content"]), ..Turn::of(message)? };
        for part in parts(&message["content"])? {
            if part["type"] == "tool_use" {
                let echo = object([("toolset_name", part["toolset_name"].as_str().map(Value::from))]);
                turn.calls.push(Call {
                    echo,
                    ..call(&part["id"], &part["name"], &part["input"], Carried::AsObject)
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

    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value {
        let mut written = json!({"name": tool.name, "description": tool.description, "input_schema": schema});
        if strict {
            written["strict"] = true.into();
        }
        written
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        Some(&STRICT)
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        object([("system", system.map(Value::from)), ("messages", Some(messages.into())), ("tools", tools)])
    }
}
