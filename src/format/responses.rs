//! OpenAI's Responses API, where the assistant's turn is a list of output items.

use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::Carried;
use super::mend::{self, Part, Spelling};
use super::responses_calls::{are_calls, is_result, read_call, read_result, write_block, write_result};
use super::turn::{args, blocks, field, has_part, list, object, take, write_content};
use super::{Dialect, Opened, Reply, Role, Stop, Turn, openai};
use crate::json::{self, Object};
use crate::model::{Call, Native, ToolSpec};
use crate::schema::strict::Subset;

pub struct Responses;

static CALL: Spelling =
    Spelling { id: Some("call_id"), name: "name", args: "arguments", carried: Carried::AsText };

const OTHER_ITEMS: [&str; 9] = [
    "reasoning",
    "compaction",
    "program",
    "program_output",
    "tool_search_output",
    "additional_tools",
    "reasoning_deadline",
    "current_time_reminder",
    "configuration_update",
];

pub fn is_output_item(item: &Value) -> bool {
    match item["type"].as_str() {
        Some("message") => {
            let is_own = |part: &Value| part["type"] == "output_text" || part["type"] == "refusal";
            item["role"] == "assistant" && json::items(&item["content"]).first().is_some_and(is_own)
        }
        Some("tool_call" | "invalid_tool_call") | None => false,
        Some(_) if is_result(item) => false,
        Some(kind) if kind.ends_with("_call_output") => true,
        Some(kind) => kind.ends_with("_call") || kind.starts_with("mcp_") || OTHER_ITEMS.contains(&kind),
    }
}

/// A blank message stays beside a call, because the reasoning before it must be followed by it.
fn is_substance(item: &Value) -> bool {
    match &item["content"] {
        _ if item["role"].is_null() => item["type"] != "reasoning",
        Value::Array(parts) => parts.iter().any(|part| Part::by_type(part) == Part::Substance),
        text => text.is_string() && !mend::is_blank(text),
    }
}

impl Dialect for Responses {
    fn open_response(&self, body: &mut Value) -> Option<Opened> {
        body["output"].as_array().filter(|_| body["type"].is_null())?;
        let message = take(body, "/output")?;
        let ends_in_a_call = are_calls(json::items(&message)).last() == Some(&true);
        let reason = &field(body, &["incomplete_details", "incompleteDetails"])["reason"];
        let stop = Stop::named(reason).or(Stop::named(&body["status"]));
        Some(Opened::new(message, &body["id"], stop.sparing_calls_unless(ends_in_a_call)))
    }

    fn recognizes(&self, message: &Value) -> bool {
        let has_input_parts = has_part(message, &["input_text", "input_image", "input_file", "output_text"]);
        json::items(message).iter().any(is_output_item)
            || is_output_item(message)
            || is_result(message)
            || has_input_parts
    }

    fn read(&self, message: &Arc<Value>) -> Result<Turn, String> {
        if is_result(message) {
            return Ok(Turn {
                replies: vec![read_result(message)],
                ..Turn::with_role(&"tool".into(), &message["id"])?
            });
        }
        if message["role"].is_string() {
            return Ok(Turn { blocks: blocks(&message["content"]), ..Turn::of(message)? });
        }
        let items =
            if message.is_object() { std::slice::from_ref(&**message) } else { list(message, "output")? };
        let mut turn =
            Turn::with_role(&"assistant".into(), items.first().map_or(&Value::Null, |item| &item["id"]))?;
        let mut stop = Stop::Done;
        for (item, is_call) in items.iter().zip(are_calls(items)) {
            if item["type"] == "message" {
                if has_part(item, &["refusal"]) {
                    stop = Stop::refusal();
                }
                turn.blocks.extend(blocks(&item["content"]));
            } else if is_call {
                turn.calls.push(read_call(message, item));
                match item["status"].as_str() {
                    Some("incomplete") => turn.cut_off_last_call(),
                    // A call to one of the provider's own tools is in progress until its result comes.
                    Some("in_progress") if item["name"].is_string() => stop = Stop::Unfinished,
                    _ => {}
                }
            }
        }
        Ok(turn.ended_by(stop))
    }

    fn holder_of_calls(&self) -> (Value, &'static str) {
        (json!([]), "")
    }

    fn write_turn(&self, turn: &Turn) -> Vec<Value> {
        let content = if turn.role == Role::Assistant {
            turn.text().into()
        } else {
            write_content(turn.content(), write_block)
        };
        let message =
            turn.filled_blocks().next().map(|_| json!({"role": turn.role_name(), "content": content}));
        let calls = turn.calls.iter().map(|call| {
            let arguments = json::to_string(&args(call));
            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
        });
        message.into_iter().chain(calls).collect()
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        replies.into_iter().map(write_result).collect()
    }

    fn takes_id(&self, id: &str) -> bool {
        (1..=64).contains(&id.len())
    }

    fn takes_any_key(&self) -> bool {
        true
    }

    fn mend(&self, mut items: Vec<Value>, calls: &[Call]) -> Vec<Value> {
        items.iter_mut().for_each(mend::tidy);
        let marks = are_calls(&items);
        for ((item, _), call) in items.iter_mut().zip(marks).filter(|(_, is_call)| *is_call).zip(calls) {
            if item["type"] == "function_call" {
                CALL.rewrite([item].into_iter(), std::slice::from_ref(call));
            } else if item["type"] != "mcp_approval_request" {
                item["call_id"] = call.id.as_str().into();
            }
        }
        // Reasoning that leads to nothing is refused.
        items.truncate(items.iter().rposition(is_substance).map_or(0, |last| last + 1));
        items
    }

    /// Left unsaid, `strict` is on here, and the API would then refuse most schemas.
    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": schema, "strict": strict})
    }

    fn write_native(&self, native: Native) -> Option<Value> {
        match native {
            Native::Execute => Some(json!({"type": "shell"})),
            Native::Write | Native::Edit | Native::Delete => Some(json!({"type": "apply_patch"})),
            _ => None,
        }
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        Some(&openai::STRICT)
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        object([
            ("instructions", system.map(Value::from)),
            ("input", Some(messages.into())),
            ("tools", tools),
        ])
    }
}
