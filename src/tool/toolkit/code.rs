//! The `code` toolkit: the model's own JavaScript, which calls tools and gives back only what matters.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Ready;
use crate::config_text::{Place, Placed};
use crate::json::{self, Object};
use crate::model::{CallError, Effect, ErrorCode, Outcome, Output};
use crate::script::{Returned, Run, Script, Workers};
use crate::tool::{Body, Built, Code, Invocation, Pause, Purpose, Resources};

const DESCRIPTION: &str = "Run JavaScript that calls tools, to do many steps in one turn. `code` is the body of an async \
    function: `const order = await tools.name({...})` gives a tool's result, and a failure throws. You read only what the \
    code returns and what it gives to console.log, so filter and sum up there. Use Promise.all for calls that do not depend \
    on each other. There is no import, fetch, timer or file, and nothing lasts from one run to the next.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeToolkit {
    /// The tools, toolkits and toolsets that the code may call, as far as they are on offer.
    tools: Vec<String>,
}

struct RunCode {
    script: Script,
    workers: Arc<Workers>,
}

/// What the runtime makes of a run.
#[derive(Deserialize)]
struct Ran {
    printed: String,
    /// Its JSON, unless it returned nothing.
    returned: Option<String>,
    error: Option<Value>,
}

impl CodeToolkit {
    pub fn build(&self, resources: &Resources, at: &Place) -> Vec<Ready> {
        let body = RunCode { script: Script::for_models_code(), workers: resources.workers.clone() };
        let built = Built::new(body, Effect::Read)
            .pausing(Pause::ByReplay(Code::OfModel))
            .listing(Purpose::Code, &self.tools);
        let params = json!({"code": {"type": "string", "maxLength": 200_000, "description": "JavaScript or TypeScript."}});
        // Through `uses` it has the effect of those tools, and their place in a batch's order.
        let options = Placed { value: json::into_object(json!({"uses": self.tools})), at: at.clone() };
        vec![Ready {
            options: Some(options),
            ..Ready::own("run_code", DESCRIPTION, params, built).with_code_in("code")
        }]
    }
}

#[async_trait]
impl Body for RunCode {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let (limits, context) = (&call.facts.limits, &Object::new());
        let input = json!({"code": call.args["code"], "mostCalls": limits.nested_calls, "mostPrinted": limits.result.0 / 8});
        let run = Run {
            input: &json::into_object(input),
            call_id: call.id,
            facts: call.facts,
            context,
            host: call.host,
            next: None,
        };
        let ran = match self.workers.run(&self.script, run).await.map_err(CallError::not_applied)? {
            Returned::Value(ran) => json::typed(ran).ok(),
            Returned::Rich(_) => None,
        };
        let Ran { printed, returned, error } =
            ran.ok_or_else(|| ErrorCode::InvalidOutput.error("The code's result cannot be read."))?;
        if let Some(error) = error {
            let mut error = CallError::described_by(&error).not_applied();
            if !printed.is_empty() {
                error.message += &format!("\nIt had logged:\n{}", printed.trim_end());
            }
            return Err(error);
        }
        let Some(returned) = returned else {
            let silence = "The code returned nothing and logged nothing. `return` what you want to read.";
            return Ok(Output::of(if printed.is_empty() { silence } else { printed.trim_end() }));
        };
        let result = json::parse(returned.as_bytes()).map_err(|error| {
            ErrorCode::InvalidOutput.error(format!("What the code returned cannot be used: {error}."))
        })?;
        let text = format!("{printed}{}", json::as_text(&result));
        Ok(if printed.is_empty() { Output::of(result) } else { Output::of(result).with_text(text) })
    }
}
