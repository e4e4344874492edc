//! The `search` toolkit: tools that the model looks up when it needs them, in place of reading them all.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Ready;
use crate::json;
use crate::model::{Effect, ErrorCode, Outcome, Output, Service};
use crate::tool::{Body, Built, Invocation, Purpose};

/// A vendor's schema of a result can be many times the rest of a definition.
const LONGEST_OUTPUT_SCHEMA: usize = 2_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchToolkit {
    /// The tools, toolkits and toolsets to leave out of exports, for the model to find.
    tools: Vec<String>,
}

struct Search(Vec<String>);

/// The engine makes each call to it one to the tool that it names, so this runs only for `rt.call`.
struct Forward;

#[derive(Deserialize)]
struct Args {
    query: String,
    limit: usize,
}

impl SearchToolkit {
    pub fn build(&self, prefix: &str) -> Vec<Ready> {
        let query = json!({"type": "string", "minLength": 1, "description": "What you want to do, in a few words, or a tool's name."});
        let limit = json!({"type": "integer", "minimum": 1, "maximum": 50, "default": 5, "description": "The most to return."});
        let args = json!({"type": "object", "default": {}, "description": "Its arguments, which must fit its input_schema."});
        vec![
            Ready::own(
                "search_tools",
                &format!(
                    "Find more tools. Many are not shown to you, so search before you say that something cannot be done. It \
                     gives their definitions, best first. Run one with `{prefix}call_tool`."
                ),
                json!({"query": query, "limit": limit}),
                Built::new(Search(self.tools.clone()), Effect::Read).listing(Purpose::Search, &self.tools),
            ),
            Ready::own(
                "call_tool",
                &format!("Run a tool that `{prefix}search_tools` found."),
                json!({"name": {"type": "string", "description": "The tool's name."}, "args": args}),
                Built::new(Forward, Effect::Read).listing(Purpose::Forward, &self.tools),
            ),
        ]
    }
}

#[async_trait]
impl Body for Search {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let Args { query, limit } = call.typed_args()?;
        let matches = call.host.serve(Service::Search { among: self.0.clone(), query, limit }).await?.result;
        // Whole definitions are left out, where truncation would cut one in two.
        let (mut tools, mut size) = (Vec::new(), 20);
        for definition in json::items(&matches).iter().map(brief) {
            size += json::size(&definition) + 1;
            if size > call.max_chars && !tools.is_empty() {
                break;
            }
            tools.push(definition);
        }
        let found = tools.iter().map(|tool| json::as_text(&tool["name"]).into_owned()).collect();
        Ok(Output { found, ..Output::of(json!({"tools": tools})) })
    }
}

fn brief(spec: &Value) -> Value {
    let mut brief = json!({"name": spec["name"], "description": spec["description"], "input_schema": spec["input_schema"]});
    if let Some(schema) =
        spec.get("output_schema").filter(|schema| json::size(schema) <= LONGEST_OUTPUT_SCHEMA)
    {
        brief["output_schema"] = schema.clone();
    }
    brief
}

#[async_trait]
impl Body for Forward {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        Err(ErrorCode::Denied
            .error(format!("`{}` is for the model's own calls. Call that tool by its name.", call.name)))
    }
}
