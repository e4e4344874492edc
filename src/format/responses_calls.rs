//! The items of the Responses API that the caller must answer. Each type of call has its own type of result.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Reply;
use super::arguments::{Carried, call, custom_call};
use super::turn::{blocks, data_url, field, object, text_block, write_content};
use crate::json::{self, Object};
use crate::model::Block;
use crate::model::{Call, CallError};

/// The result of a `computer_call` can only be a picture. This one is a single pixel.
const BLANK_PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

fn type_of(item: &Value) -> &str {
    item["type"].as_str().unwrap_or_default()
}

fn call_id(item: &Value) -> &Value {
    match type_of(item) {
        "mcp_approval_request" => &item["id"],
        "mcp_approval_response" => &item["approval_request_id"],
        "local_shell_call_output" => field(item, &["call_id", "id"]),
        _ => field(item, &["call_id", "callId"]),
    }
}

fn is_run_by_caller(tool: &str, item: &Value) -> bool {
    matches!(tool, "function" | "custom_tool" | "computer" | "local_shell" | "shell" | "apply_patch")
        || item["execution"] == "client"
}

/// Whether it is the result of a tool that the caller runs, and not the provider.
pub fn is_result(item: &Value) -> bool {
    match type_of(item).strip_suffix("_call_output") {
        Some(tool) => is_run_by_caller(tool, item),
        None => {
            item["type"] == "mcp_approval_response"
                || (item["type"] == "tool_search_output" && item["execution"] == "client")
        }
    }
}

/// Which of a response's items the caller must answer. The provider's own shell has its result beside it.
pub fn are_calls(items: &[Value]) -> Vec<bool> {
    let answered: HashSet<_> = items.iter().filter(|item| is_result(item)).map(call_id).collect();
    let is_call = |item: &Value| match type_of(item).strip_suffix("_call") {
        Some("function") => true,
        _ if answered.contains(call_id(item)) => false,
        Some(tool) => is_run_by_caller(tool, item),
        None => item["type"] == "mcp_approval_request",
    };
    items.iter().map(is_call).collect()
}

/// A call to one of the provider's own tools is named by its type.
pub fn read_call(message: &Arc<Value>, item: &Value) -> Call {
    let (kind, id) = (type_of(item), call_id(item));
    let (made, result_type) = match kind {
        "function_call" => (call(message, id, &item["name"], &item["arguments"], Carried::AsText), None),
        "custom_tool_call" => {
            (custom_call(id, &item["name"], &item["input"]), Some(format!("{kind}_output")))
        }
        _ => {
            let result_type = match kind {
                "mcp_approval_request" => "mcp_approval_response".to_owned(),
                "tool_search_call" => "tool_search_output".to_owned(),
                _ => format!("{kind}_output"),
            };
            (
                call(message, id, &item["type"], field(item, &["action", "operation"]), Carried::AsObject),
                Some(result_type),
            )
        }
    };
    let given = |value: &Value| (!value.is_null()).then(|| value.clone());
    let echo = object([
        ("type", result_type.map(Value::from)),
        ("caller", given(&item["caller"]).filter(Value::is_object)),
        ("max_output_length", given(&item["action"]["max_output_length"])),
    ]);
    let is_hosted = item["environment"]["type"] == "container_reference";
    Call { echo, withheld: is_hosted.then(|| "it is for the provider's own container".to_owned()), ..made }
}

pub fn read_result(item: &Value) -> Reply {
    let content = match type_of(item) {
        "shell_call_output" => vec![text_block(&item["output"])],
        _ => blocks(field(item, &["output", "reason"])),
    };
    Reply::read(call_id(item), &Value::Null, content, item["status"] == "failed")
}

pub fn write_result(reply: Reply) -> Value {
    let Reply { call_id, content, is_error, echo, .. } = reply;
    let result = match echo.get("type").and_then(Value::as_str) {
        None | Some("custom_tool_call_output") => {
            json!({"call_id": call_id, "output": write_content(content, write_block)})
        }
        Some("shell_call_output") => {
            json!({"call_id": call_id, "output": shell_outputs(&content.text(), is_error)})
        }
        Some("apply_patch_call_output") => {
            json!({"call_id": call_id, "status": if is_error { "failed" } else { "completed" }, "output": content.text()})
        }
        Some("computer_call_output") => {
            let output =
                json!({"type": "computer_screenshot", "image_url": data_url(BLANK_PNG, "image/png")});
            json!({"call_id": call_id, "status": "incomplete", "output": output})
        }
        Some("local_shell_call_output") => json!({"id": call_id, "output": content.text()}),
        Some("mcp_approval_response") => {
            json!({"approval_request_id": call_id, "approve": false, "reason": content.text()})
        }
        Some("tool_search_output") => {
            json!({"call_id": call_id, "execution": "client", "status": "incomplete", "tools": []})
        }
        Some("video_read_call_output") => {
            json!({"call_id": call_id, "execution": "client", "status": "completed", "output": content.text()})
        }
        Some(_) => json!({"call_id": call_id, "execution": "client", "output": content.text()}),
    };
    let mut item = Object::from_iter([("type".to_owned(), "function_call_output".into())]);
    item.extend(json::into_object(result).into_iter().chain(echo));
    item.into()
}

/// The shell's own content is this list already, perhaps with a note after it. Any other is one command's output.
fn shell_outputs(text: &str, is_error: bool) -> Value {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Vec<Value>>();
    let is_output = |output: &Value| {
        output["stdout"].is_string() && output["stderr"].is_string() && output["outcome"].is_object()
    };
    if let Some(Ok(mut outputs)) = values.next()
        && outputs.iter().all(is_output)
        && let Some(last) = outputs.last_mut()
    {
        last["stderr"] =
            format!("{}{}", json::as_text(&last["stderr"]), &text[values.byte_offset()..]).into();
        return outputs.into();
    }
    let failed = is_error || CallError::message_in(text).is_some();
    let stated =
        text.lines().rev().find_map(|line| line.strip_prefix("[exit code ")?.strip_suffix(']')?.parse().ok());
    let (stdout, stderr) = if failed { ("", text) } else { (text, "") };
    json!([{"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": stated.unwrap_or(i32::from(failed))}}])
}

pub fn write_block(block: &Block) -> Value {
    match block {
        Block::Text { text } => json!({"type": "input_text", "text": text}),
        Block::Image { base64, mime_type } => {
            json!({"type": "input_image", "image_url": data_url(base64, mime_type), "detail": "auto"})
        }
    }
}
