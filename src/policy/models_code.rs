//! What sets the model's own code apart from a script: it reaches and sees only what the model would.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::frame::Frame;
use super::journal::{Entry, Journal, StepState};
use super::{Tool, invoke_step, on_error};
use crate::json::{self, Object};
use crate::model::{Call, CallError, ErrorCode, Outcome, Output};
use crate::tool::Code;

/// A call that the model's code made.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NestedCall {
    name: String,
    /// `success` or `error`.
    status: String,
    duration_ms: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    code: Option<ErrorCode>,
}

impl Tool {
    /// Whether the model may read something other than its raw result.
    pub fn may_hide_its_result(&self) -> bool {
        self.options.content.is_some() || !self.interceptors.is_empty() || !self.fallbacks.is_empty()
    }
}

pub async fn invoke(frame: Frame<'_>, args: Object) -> Outcome {
    let call = Call::new(String::new(), String::new(), Ok(args.clone().into()));
    match invoke_step(frame, args).await {
        Ok(output) if frame.tool.may_hide_its_result() && output.content.is_some() => {
            Ok(Output { result: as_the_model_reads(frame.tool, &output), ..output })
        }
        Ok(output) => Ok(output),
        Err(error) => {
            let content = on_error::describe(frame, &call, &error).await.0;
            let text = content.text();
            Err(CallError { message: CallError::message_in(&text).unwrap_or(&text).to_owned(), ..error })
        }
    }
}

/// A template's content is text. What an interceptor left is data, if it still reads as that.
fn as_the_model_reads(tool: &Tool, output: &Output) -> Value {
    match json::to_value(&output.content) {
        Value::String(text) if tool.options.content.is_none() && !output.result.is_string() => {
            json::parse_exact(&text)
        }
        content => content,
    }
}

/// In the order that they were made. What those tools called in turn is their own affair.
pub fn nested_calls(journal: &Journal) -> Vec<NestedCall> {
    let is_of_code = |path: &str| {
        let code = path.rsplit_once('/').and_then(|(above, _)| journal.get(&format!("{above}/code")));
        matches!(code, Some(Entry::Code(Code::OfModel)))
    };
    let mut calls = Vec::new();
    for (path, entry) in journal.below("") {
        let Entry::Step(step) = entry else { continue };
        let code = match &step.state {
            _ if !is_of_code(path) => continue,
            StepState::Answered { outcome, .. } => outcome.as_ref().as_ref().err().map(|error| error.code),
            StepState::Writing => Some(ErrorCode::OutcomeUnknown),
            StepState::Asked | StepState::Suspended => Some(ErrorCode::Cancelled),
        };
        let status = code.map_or("success", |_| "error").to_owned();
        calls.push((
            journal.number(path),
            NestedCall { name: step.name.clone(), status, duration_ms: step.took_ms, code },
        ));
    }
    calls.sort_by_key(|(number, _)| *number);
    calls.into_iter().map(|(_, call)| call).collect()
}
