use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Ready;
use crate::json;
use crate::model::{Effect, Outcome, Output};
use crate::tool::{Body, Built, Invocation};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TodosToolkit {}

struct WriteTodos;

impl TodosToolkit {
    pub fn build(&self) -> Vec<Ready> {
        let description = "Keep a plan for work of several steps. Send the whole list each time: it replaces the last \
            one. Mark a step in_progress when you begin it and completed as soon as it is done.";
        let params = json!({"todos": {
            "type": "array",
            "description": "Every step, in order.",
            "maxItems": 200,
            "items": {
                "type": "object",
                "properties": {
                    "content": {"type": "string", "description": "What is to be done."},
                    "status": {"type": "string", "enum": ["pending", "in_progress", "completed"], "default": "pending"},
                },
                "required": ["content"],
            },
        }});
        vec![Ready::own("write_todos", description, params, Built::new(WriteTodos, Effect::Read))]
    }
}

#[async_trait]
impl Body for WriteTodos {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let todos = call.args.get("todos").cloned().unwrap_or_default();
        let done = json::items(&todos).iter().filter(|todo| todo["status"] == "completed").count();
        let content = format!("Updated the todo list: {done} of {} completed.", json::items(&todos).len());
        Ok(Output { updates: vec![json::into_object(json!({"todos": todos}))], ..Output::of(content) })
    }
}
