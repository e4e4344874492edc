//! What sets the model's own code apart from a script: it reaches and sees only what the model would.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::frame::Frame;
use super::journal::{Entry, Journal, Step, StepState};
use super::{Tool, invoke_step, on_error};
use crate::json::{self, Object};
use crate::model::{Call, CallError, ErrorCode, Outcome, Output};
use crate::tool::{Code, Purpose};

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
    /// Code needs no `call_tool`, and is not to run more code.
    pub fn can_be_called_by_code(&self) -> bool {
        self.lists(Purpose::Forward).or(self.lists(Purpose::Code)).is_none()
    }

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

/// Each with the path of its attempt, in the order that they were made. What those tools called in turn is their own affair.
fn steps(journal: &Journal) -> Vec<(&str, &Step)> {
    let mut steps = Vec::new();
    for (path, entry) in journal.below("") {
        if let (Entry::Step(step), Some((above, _))) = (entry, path.rsplit_once('/'))
            && let Some(Entry::Code(Code::OfModel)) = journal.get(&format!("{above}/code"))
        {
            steps.push((journal.number(path), above, step));
        }
    }
    steps.sort_by_key(|(number, ..)| *number);
    steps.into_iter().map(|(_, above, step)| (above, step)).collect()
}

pub fn nested_calls(journal: &Journal) -> Vec<NestedCall> {
    let report = |(_, step): (_, &Step)| {
        let code = match &step.state {
            StepState::Answered { outcome, .. } => outcome.as_ref().as_ref().err().map(|error| error.code),
            StepState::Writing => Some(ErrorCode::OutcomeUnknown),
            StepState::Asked | StepState::Suspended => Some(ErrorCode::Cancelled),
        };
        let status = code.map_or("success", |_| "error").to_owned();
        NestedCall { name: step.name.clone(), status, duration_ms: step.took_ms, code }
    };
    steps(journal).into_iter().map(report).collect()
}

/// Those of the last attempt. Code that fails must not keep a write and drop the update that records it.
pub fn nested_updates(journal: &Journal) -> Vec<Object> {
    let steps = steps(journal);
    let of_last_attempt =
        steps.iter().filter(|(attempt, _)| steps.last().is_some_and(|(last, _)| attempt == last));
    let outputs = of_last_attempt.filter_map(|(_, step)| match &step.state {
        StepState::Answered { outcome, .. } => outcome.as_ref().as_ref().ok(),
        _ => None,
    });
    outputs.flat_map(|output| output.updates.clone()).collect()
}
