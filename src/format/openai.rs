//! OpenAI's Chat Completions, and the many services that copy it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::{ARGUMENT_KEYS, Carried, call, custom_call};
use super::mend::{self, Part, Spelling};
use super::turn::{args, blocks, data_url, field, list, object, take, text_block, write_content};
use super::{Dialect, Opened, Reply, Role, Stop, Turn};
use crate::json::{self, Object};
use crate::model::{Block, Call, ToolSpec};
use crate::schema::strict::{Extent, Subset};

pub struct OpenAi;

pub static STRICT: Subset = Subset {
    keywords: &[
        "pattern",
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minItems",
        "maxItems",
    ],
    formats: &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"],
    requires_all: true,
    allows_recursion: true,
    per_tool: Extent { properties: 5000, options: 1000, characters: 120_000, depth: 10, ..Extent::ANY },
    per_request: Extent::ANY,
};

pub fn calls_of(message: &Value) -> &Value {
    field(message, &["tool_calls", "toolCalls"])
}

/// `holder` is the part of the message that has the calls.
pub fn read_calls(message: &Arc<Value>, holder: &Value, carried: Carried) -> Result<Vec<Call>, String> {
    let read = |entry: &Value| match (&entry["function"], &entry["custom"]) {
        (function @ Value::Object(_), _) => {
            Ok(call(message, &entry["id"], &function["name"], field(function, &ARGUMENT_KEYS), carried))
        }
        (_, custom @ Value::Object(_)) => Ok(custom_call(&entry["id"], &custom["name"], &custom["input"])),
        _ => Err("each of `tool_calls` needs a `function` with a `name` and `arguments`".to_owned()),
    };
    list(calls_of(holder), "tool_calls")?.iter().map(read).collect()
}

/// The refusal that a message holds in place of its content.
pub fn refusal_in(message: &Value) -> Option<&Value> {
    message.get("refusal").filter(|refusal| refusal.is_string() && !mend::is_blank(refusal))
}

/// Mends a message of the chat shape, and says whether it is worth a turn.
pub fn mend_message(message: &mut Value, calls: &[Call], carried: Carried) -> bool {
    mend::tidy(message);
    mend::remove(message, &["id", "annotations"]);
    if calls.is_empty() {
        mend::remove(message, &["tool_calls", "toolCalls"]);
    }
    let key = if message["toolCalls"].is_array() { "toolCalls" } else { "tool_calls" };
    let function = Spelling { id: None, name: "name", args: "arguments", carried };
    for (entry, call) in mend::items_mut(message.get_mut(key)).zip(calls) {
        mend::remove(entry, &["index"]);
        if !call.id.is_empty() {
            entry["id"] = call.id.as_str().into();
        }
        if carried == Carried::AsText && entry["type"].is_null() {
            entry["type"] = "function".into();
        }
        function.rewrite(entry.get_mut("function").into_iter(), std::slice::from_ref(call));
    }
    let has_content = mend::sift(message.get_mut("content"), Part::by_type);
    if message["content"] == json!([]) {
        message["content"] = "".into();
    }
    has_content || !calls.is_empty() || message["role"] == "tool"
}

fn write_block(block: &Block) -> Value {
    match block {
        Block::Text { text } => json!({"type": "text", "text": text}),
        Block::Image { base64, mime_type } => {
            json!({"type": "image_url", "image_url": {"url": data_url(base64, mime_type)}})
        }
    }
}

impl Dialect for OpenAi {
    fn open_response(&self, body: &mut Value) -> Option<Opened> {
        let message = take(body, "/choices/0/message")?;
        let choice = &body["choices"][0];
        let stop = Stop::named_once_ended(choice.get("finish_reason").or(choice.get("finishReason")));
        Some(Opened::new(message, &body["id"], stop).with_alternatives(body, "choices", "/message"))
    }

    fn recognizes(&self, message: &Value) -> bool {
        message["role"].is_string() && (message.get("content").is_some() || calls_of(message).is_array())
    }

    fn read(&self, message: &Arc<Value>) -> Result<Turn, String> {
        if message["function_call"].is_object() {
            return Err(
                "`function_call` is the retired form of `tool_calls`: give the model `tools`".to_owned()
            );
        }
        if !matches!(message["content"], Value::Null | Value::String(_)) {
            let parts = list(&message["content"], "content")?;
            if !parts.iter().all(|part| part["type"].is_string()) {
                return Err("each part of `content` needs a `type`".to_owned());
            }
            let mut kinds =
                parts.iter().filter_map(|part| part["type"].as_str()).filter(|_| calls_of(message).is_null());
            if let Some(kind) =
                kinds.find(|kind| ["tool", "function", "call"].iter().any(|word| kind.contains(word)))
            {
                return Err(format!("a part of type `{kind}` looks like a call, in no format that is known"));
            }
        }
        let mut turn = Turn::of(message)?;
        let content = blocks(&message["content"]);
        if turn.role == Role::Tool {
            let call_id = field(message, &["tool_call_id", "toolCallId"]);
            turn.replies.push(Reply::read(call_id, &message["name"], content, false));
        } else {
            (turn.blocks, turn.calls) = (content, read_calls(message, message, Carried::AsText)?);
        }
        if let Some(refusal) = refusal_in(message) {
            turn.blocks.push(text_block(refusal));
            return Ok(turn.ended_by(Stop::refusal()));
        }
        Ok(turn)
    }

    fn holder_of_calls(&self) -> (Value, &'static str) {
        (json!({"role": "assistant", "content": null, "tool_calls": []}), "/tool_calls")
    }

    fn write_turn(&self, turn: &Turn) -> Vec<Value> {
        let content = if turn.role == Role::Assistant {
            turn.text().into()
        } else {
            write_content(turn.content(), write_block)
        };
        let calls = turn.calls.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": json::to_string(&args(call))});
            json!({"id": call.id, "type": "function", "function": function})
        });
        let calls = (!turn.calls.is_empty()).then(|| calls.collect());
        vec![
            object([
                ("role", Some(turn.role_name().into())),
                ("content", Some(content)),
                ("tool_calls", calls),
            ])
            .into(),
        ]
    }

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value> {
        let write = |reply: Reply| json!({"role": "tool", "tool_call_id": reply.call_id, "content": reply.content.text()});
        replies.into_iter().map(write).collect()
    }

    fn takes_id(&self, id: &str) -> bool {
        (1..=40).contains(&id.len())
    }

    fn takes_any_key(&self) -> bool {
        true
    }

    fn mend(&self, mut messages: Vec<Value>, calls: &[Call]) -> Vec<Value> {
        messages.retain_mut(|message| {
            // Some services that copy this API want the key, even with nothing in it.
            let content_is_null = message.get("content") == Some(&Value::Null);
            let is_worth_a_turn = mend_message(message, calls, Carried::AsText);
            if let Some(refusal) = refusal_in(message).filter(|_| !is_worth_a_turn).cloned() {
                message["content"] = refusal;
                return true;
            }
            if content_is_null {
                message["content"] = Value::Null;
            }
            is_worth_a_turn || message["audio"].is_object()
        });
        messages
    }

    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value {
        let mut function = json!({"name": tool.name, "description": tool.description, "parameters": schema});
        if strict {
            function["strict"] = true.into();
        }
        json!({"type": "function", "function": function})
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        Some(&STRICT)
    }

    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object {
        let system = system.map(|text| json!({"role": "system", "content": text}));
        object([("messages", Some(system.into_iter().chain(messages).collect())), ("tools", tools)])
    }
}
