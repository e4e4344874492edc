//! The model messages of Vercel's AI SDK.

use serde_json::{Value, json};

use super::arguments::{Carried, call};
use super::turn::{args, blocks, field, has_part, object, parts, text_block};
use super::{Dialect, Reply, Role, Turn};
use crate::json::Object;
use crate::model::{Block, Content, ToolSpec};

pub struct Vercel;

fn write_block(block: &Block, image_type: &str) -> Value {
    match block {
        Block::Text { text } => json!({"type": "text", "text": text}),
        Block::Image { base64, mime_type } => {
            json!({"type": image_type, "data": base64, "mediaType": mime_type})
        }
    }
}

fn write_reply(reply: Reply) -> Value {
    let output = match &reply.content {
        content if reply.is_error => json!({"type": "error-text", "value": content.text()}),
        Content::Text(text) => json!({"type": "text", "value": text}),
        Content::Blocks(blocks) => {
            json!({"type": "content", "value": blocks.iter().map(|b| write_block(b, "image-data")).collect::<Value>()})
        }
    };
    json!({"type": "tool-result", "toolCallId": reply.call_id, "toolName": reply.name, "output": output})
}

impl Dialect for Vercel {
    fn recognizes(&self, message: &Value) -> bool {
        let has_media =
            crate::json::items(&message["content"]).iter().any(|part| part["mediaType"].is_string());
        has_media || has_part(message, &["tool-call", "tool-result", "reasoning"])
    }

    fn read(&self, message: &Value) -> Result<Turn, String> {
        let mut turn = Turn { blocks: blocks(&message["content"]), ..Turn::of(message)? };
        for part in parts(&message["content"])? {
            let (id, name, output) = (&part["toolCallId"], &part["toolName"], &part["output"]);
            if part["type"] == "tool-call" && part["providerExecuted"] != true {
                turn.calls.push(call(id, name, field(part, &["input", "args"]), Carried::AsObject));
            } else if part["type"] == "tool-result" && turn.role == Role::Tool {
                let value = &output["value"];
                let content =
                    if output["type"] == "content" { blocks(value) } else { vec![text_block(value)] };
                let is_error = output["type"] == "error-text" || output["type"] == "error-json";
                turn.replies.push(Reply::read(id, name, content, is_error));
            }
        }
        Ok(turn)
    }

    fn holder_of_calls(&self) -> (Value, &'static str) {
        (json!({"role": "assistant", "content": []}), "/content")
    }

    fn write_turn(&self, turn: &Turn) -> Vec<Value> {
        let calls = (turn.calls.iter())
            .map(|c| json!({"type": "tool-call", "toolCallId": c.id, "toolName": c.name, "input": args(c)}));
        let content: Value =
            turn.filled_blocks().map(|block| write_block(block, "file")).chain(calls).collect();
        vec![json!({"role": turn.role_name(), "content": content})]
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        vec![json!({"role": "tool", "content": replies.into_iter().map(write_reply).collect::<Value>()})]
    }

    fn write_tool(&self, tool: &ToolSpec, schema: Value, _strict: bool) -> Value {
        json!({"name": tool.name, "description": tool.description, "inputSchema": schema})
    }

    /// The SDK takes its tools by name.
    fn wrap_tools(&self, tools: Vec<Value>) -> Value {
        let by_name = tools.into_iter().map(crate::json::into_object).filter_map(|mut tool| {
            Some((tool.shift_remove("name")?.as_str()?.to_owned(), Value::Object(tool)))
        });
        Value::Object(by_name.collect())
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        object([("system", system.map(Value::from)), ("messages", Some(messages.into())), ("tools", tools)])
    }
}
