//! Google's Gemini API, in the snake_case of its Python SDK or the camelCase of the wire.

use serde_json::{Value, json};

use super::arguments::{Carried, call};
use super::turn::{args, field, image_block, list, object, take, text_block};
use super::{Dialect, Opened, Reply, Role, Turn};
use crate::json::Object;
use crate::model::{Block, ToolSpec};

pub struct Gemini;

fn read_block(part: &Value) -> Option<Block> {
    let inline = field(part, &["inlineData", "inline_data"]);
    let text = (part["text"].is_string() && part["thought"] != true).then(|| text_block(&part["text"]));
    // The Python SDK dumps bytes in the URL-safe alphabet, which other providers refuse.
    let data = inline["data"].as_str().map(|data| data.replace('-', "+").replace('_', "/"));
    text.or_else(|| image_block(&data.into(), field(inline, &["mimeType", "mime_type"])))
}

fn write_block(block: &Block) -> Value {
    match block {
        Block::Text { text } => json!({"text": text}),
        Block::Image { base64, mime_type } => json!({"inlineData": {"mimeType": mime_type, "data": base64}}),
    }
}

fn write_reply(reply: Reply) -> Value {
    let blocks = reply.content.blocks();
    let (images, texts): (Vec<_>, Vec<_>) =
        blocks.iter().partition(|block| matches!(block, Block::Image { .. }));
    let text = texts.into_iter().map(Block::text).collect::<Vec<_>>().join("\n");
    let response = object([
        ("id", (!reply.call_id.is_empty()).then(|| reply.call_id.into())),
        ("name", Some(reply.name.into())),
        ("response", Some(if reply.is_error { json!({"error": text}) } else { json!({"output": text}) })),
        ("parts", (!images.is_empty()).then(|| images.into_iter().map(write_block).collect())),
    ]);
    json!({"functionResponse": response})
}

impl Dialect for Gemini {
    fn open_response(&self, body: &mut Value) -> Option<Opened> {
        let candidate = body.get_mut("candidates")?.get_mut(0)?;
        let cut_off = field(candidate, &["finishReason", "finish_reason"]) == "MAX_TOKENS";
        let message = take(candidate, "/content").unwrap_or_else(|| json!({"role": "model", "parts": []}));
        let id = field(body, &["responseId", "response_id"]).as_str().map(str::to_owned);
        Some(Opened { message, id, cut_off })
    }

    fn recognizes(&self, message: &Value) -> bool {
        // The AI SDK's UI messages have parts too, but each of theirs has a type.
        message["parts"].as_array().is_some_and(|parts| parts.iter().all(|part| part["type"].is_null()))
    }

    fn read(&self, message: &Value) -> Result<Turn, String> {
        let (mut blocks, mut calls, mut replies) = (Vec::new(), Vec::new(), Vec::new());
        for part in list(&message["parts"], "parts")? {
            blocks.extend(read_block(part));
            if let made @ Value::Object(_) = field(part, &["functionCall", "function_call"]) {
                calls.push(call(&made["id"], &made["name"], &made["args"], Carried::AsObject));
            }
            if let result @ Value::Object(_) = field(part, &["functionResponse", "function_response"]) {
                let response = &result["response"];
                let said = Some(field(response, &["error", "output"])).filter(|said| !said.is_null());
                let mut content = vec![text_block(said.unwrap_or(response))];
                content.extend(list(&result["parts"], "parts")?.iter().filter_map(read_block));
                replies.push(Reply::read(
                    &result["id"],
                    &result["name"],
                    content,
                    !response["error"].is_null(),
                ));
            }
        }
        let unstated = json!(if calls.is_empty() { "user" } else { "model" });
        let role = if message["role"].is_null() { &unstated } else { &message["role"] };
        Ok(Turn { blocks, calls, replies, ..Turn::with_role(role, &message["id"])? }.settle_role())
    }

    fn holder_of_calls(&self) -> (Value, &'static str) {
        (json!({"role": "model", "parts": []}), "/parts")
    }

    fn write_turn(&self, turn: &Turn) -> Vec<Value> {
        let calls =
            turn.calls.iter().map(|c| json!({"functionCall": {"id": c.id, "name": c.name, "args": args(c)}}));
        let parts: Value = turn.filled_blocks().map(write_block).chain(calls).collect();
        vec![json!({"role": if turn.role == Role::Assistant { "model" } else { "user" }, "parts": parts})]
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        vec![json!({"role": "user", "parts": replies.into_iter().map(write_reply).collect::<Value>()})]
    }

    fn write_tool(&self, tool: &ToolSpec, schema: Value, _strict: bool) -> Value {
        json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema})
    }

    fn wrap_tools(&self, tools: Vec<Value>) -> Value {
        if tools.is_empty() { json!([]) } else { json!([{"functionDeclarations": tools}]) }
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        let config = object([("systemInstruction", system.map(Value::from)), ("tools", tools)]);
        object([("contents", Some(messages.into())), ("config", Some(config.into()))])
    }
}
