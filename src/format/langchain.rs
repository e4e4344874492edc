//! LangChain's messages, from Python or JavaScript.

use serde_json::{Value, json};

use super::arguments::{ARGUMENT_KEYS, Carried, call};
use super::input::mark_cut_off;
use super::turn::{args, blocks, field, has_part, list, object, write_content};
use super::{Dialect, Reply, Role, Turn, openai};
use crate::json::{self, Object};
use crate::model::{Block, ToolSpec};
use crate::schema::export::Subset;

pub struct LangChain;

/// A message's type and fields, whether it is flat, `{type, data}` or `{lc, id, kwargs}`.
pub fn unwrap(message: &Value) -> (Option<&'static str>, &Value) {
    let (name, fields) = match (&message["kwargs"], &message["data"]) {
        (kwargs @ Value::Object(_), _) => {
            (json::items(&message["id"]).last().unwrap_or(&Value::Null), kwargs)
        }
        (_, data @ Value::Object(_)) => (&message["type"], data),
        _ => (&message["type"], message),
    };
    let kind = match name.as_str().map(|name| name.trim_end_matches("Chunk").trim_end_matches("Message")) {
        Some("ai" | "AI") => Some("ai"),
        Some("human" | "Human") => Some("human"),
        Some("system" | "System") => Some("system"),
        Some("tool" | "Tool") => Some("tool"),
        Some("remove" | "Remove") => Some("remove"),
        _ => None,
    };
    (kind, fields)
}

pub fn is_call(call: &Value) -> bool {
    call["name"].is_string()
        && call["input"].is_null()
        && matches!(call["type"].as_str(), None | Some("tool_call" | "invalid_tool_call"))
}

fn stopped_at_token_limit(metadata: &Value) -> bool {
    let reason =
        field(metadata, &["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"]);
    let reason = reason.as_str().or(metadata["incomplete_details"]["reason"].as_str());
    matches!(
        reason,
        Some("length" | "max_tokens" | "MAX_TOKENS" | "max_output_tokens" | "model_context_window_exceeded")
    )
}

fn write_block(block: &Block) -> Value {
    match block {
        Block::Text { text } => json!({"type": "text", "text": text}),
        Block::Image { base64, mime_type } => {
            json!({"type": "image", "base64": base64, "mime_type": mime_type})
        }
    }
}

impl Dialect for LangChain {
    fn recognizes(&self, message: &Value) -> bool {
        unwrap(message).0.is_some()
            || has_part(message, &["tool_call"])
            || json::items(&message["tool_calls"]).first().is_some_and(is_call)
    }

    fn read(&self, message: &Value) -> Result<Turn, String> {
        let (kind, fields) = unwrap(message);
        let mut turn =
            Turn::with_role(&kind.map_or_else(|| fields["role"].clone(), Value::from), &fields["id"])?;
        let content = blocks(&fields["content"]);
        if turn.role == Role::Tool {
            let reply =
                Reply::read(&fields["tool_call_id"], &fields["name"], content, fields["status"] == "error");
            turn.replies
                .push(Reply { artifact: Some(fields["artifact"].clone()).filter(|a| !a.is_null()), ..reply });
            return Ok(turn);
        }
        turn.blocks = content;
        let mut valid: Vec<_> = list(&fields["tool_calls"], "tool_calls")?.iter().collect();
        let invalid = list(&fields["invalid_tool_calls"], "invalid_tool_calls")?;
        // Standard content blocks repeat each call, so they count only where they are all there is.
        if valid.is_empty() {
            valid.extend(json::items(&fields["content"]).iter().filter(|block| block["type"] == "tool_call"));
        }
        let read = |entry: &Value, carried| {
            call(&entry["id"], &entry["name"], field(entry, &ARGUMENT_KEYS), carried)
        };
        turn.calls.extend(valid.into_iter().map(|entry| read(entry, Carried::AsObject)));
        turn.calls.extend(invalid.iter().map(|entry| read(entry, Carried::AsText)));
        // Where older releases of LangChain kept them.
        if turn.calls.is_empty() && fields["tool_calls"].is_null() {
            turn.calls = openai::read_calls(&fields["additional_kwargs"], Carried::AsText)?;
        }
        if stopped_at_token_limit(&fields["response_metadata"]) {
            mark_cut_off(&mut turn);
        }
        Ok(turn)
    }

    fn holder_of_calls(&self) -> (Value, &'static str) {
        (json!({"type": "ai", "content": "", "tool_calls": []}), "/tool_calls")
    }

    fn write_turn(&self, turn: &Turn) -> Vec<Value> {
        let content = write_content(turn.content(), write_block);
        if turn.role != Role::Assistant {
            return vec![json!({"type": "human", "content": content})];
        }
        let calls = turn
            .calls
            .iter()
            .map(|c| json!({"type": "tool_call", "id": c.id, "name": c.name, "args": args(c)}));
        vec![json!({"type": "ai", "content": content, "tool_calls": calls.collect::<Value>()})]
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        let write = |reply: Reply| {
            Value::Object(object([
                ("type", Some("tool".into())),
                ("tool_call_id", Some(reply.call_id.into())),
                ("name", Some(reply.name.into())),
                ("content", Some(write_content(reply.content, write_block))),
                ("status", Some(if reply.is_error { "error" } else { "success" }.into())),
                ("artifact", reply.artifact),
            ]))
        };
        replies.into_iter().map(write).collect()
    }

    /// `bind_tools` takes OpenAI's shape, whichever model it binds to.
    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value {
        openai::OpenAi.write_tool(tool, schema, strict)
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        Some(&openai::STRICT)
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        let system = system.map(|text| json!({"type": "system", "content": text}));
        object([("messages", Some(system.into_iter().chain(messages).collect())), ("tools", tools)])
    }
}
