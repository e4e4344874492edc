//! Amazon Bedrock's Converse API.

use serde_json::{Value, json};

use super::anthropic::Anthropic;
use super::arguments::{Carried, call};
use super::turn::{args, image_block, list, object, string, take, text_block};
use super::{Dialect, Opened, Reply, Turn};
use crate::json::{self, Object};
use crate::model::{Block, ToolSpec};
use crate::schema::export::Subset;

pub struct Bedrock;

fn read_block(part: &Value) -> Option<Block> {
    let image = &part["image"];
    let text = part.get("text").or(part.get("json")).map(text_block);
    text.or_else(|| {
        image_block(&image["source"]["bytes"], &format!("image/{}", string(&image["format"])).into())
    })
}

fn write_block(block: &Block) -> Value {
    match block {
        Block::Text { text } if text.trim().is_empty() => json!({"text": "(no output)"}),
        Block::Text { text } => json!({"text": text}),
        Block::Image { base64, mime_type } => {
            json!({"image": {"format": mime_type.trim_start_matches("image/"), "source": {"bytes": base64}}})
        }
    }
}

impl Dialect for Bedrock {
    fn open_response(&self, body: &mut Value) -> Option<Opened> {
        Some(Opened {
            message: take(body, "/output/message")?,
            id: None,
            cut_off: matches!(
                body["stopReason"].as_str(),
                Some("max_tokens" | "model_context_window_exceeded")
            ),
        })
    }

    fn recognizes(&self, message: &Value) -> bool {
        let keys = ["text", "toolUse", "toolResult", "reasoningContent", "image", "document"];
        let is_own = |part: &Value| part["type"].is_null() && keys.iter().any(|key| part.get(key).is_some());
        json::items(&message["content"]).iter().any(is_own)
    }

    fn read(&self, message: &Value) -> Result<Turn, String> {
        let mut turn = Turn::of(message)?;
        for part in list(&message["content"], "content")? {
            turn.blocks.extend(read_block(part));
            let (made, result) = (&part["toolUse"], &part["toolResult"]);
            if made.is_object() && made["type"] != "server_tool_use" {
                turn.calls.push(call(&made["toolUseId"], &made["name"], &made["input"], Carried::AsObject));
            }
            // A result in the assistant's own message is that of a tool which Bedrock ran.
            if result.is_object() && message["role"] != "assistant" {
                let content = json::items(&result["content"]).iter().filter_map(read_block).collect();
                turn.replies.push(Reply::read(
                    &result["toolUseId"],
                    &Value::Null,
                    content,
                    result["status"] == "error",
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
            .map(|c| json!({"toolUse": {"toolUseId": c.id, "name": c.name, "input": args(c)}}));
        let content: Value = turn.filled_blocks().map(write_block).chain(calls).collect();
        vec![json!({"role": turn.role_name(), "content": content})]
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        let write = |reply: Reply| {
            let content: Value = reply.content.blocks().iter().map(write_block).collect();
            let status = if reply.is_error { "error" } else { "success" };
            json!({"toolResult": {"toolUseId": reply.call_id, "content": content, "status": status}})
        };
        vec![json!({"role": "user", "content": replies.into_iter().map(write).collect::<Value>()})]
    }

    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value {
        let mut spec =
            json!({"name": tool.name, "description": tool.description, "inputSchema": {"json": schema}});
        if strict {
            spec["strict"] = true.into();
        }
        json!({"toolSpec": spec})
    }

    fn wrap_tools(&self, tools: Vec<Value>) -> Value {
        json!({"tools": tools})
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        Anthropic.strict_subset()
    }

    /// Converse refuses two messages in a row from the same side, so they are joined.
    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        let mut joined: Vec<Value> = Vec::new();
        for message in messages {
            match joined
                .last_mut()
                .filter(|last| last["role"] == message["role"])
                .map(|last| &mut last["content"])
            {
                Some(Value::Array(content)) => content.extend_from_slice(json::items(&message["content"])),
                _ => joined.push(message),
            }
        }
        let system = system.map(|text| json!([{"text": text}]));
        object([("system", system), ("messages", Some(joined.into())), ("toolConfig", tools)])
    }
}
