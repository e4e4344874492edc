//! A call that has its result.

use std::sync::Arc;

use super::NestedCall;
use crate::capacity::memory::Held;
use crate::json::Object;
use crate::model::{CallError, Content, ErrorCode, Outcome, Output};

#[derive(Clone, Debug)]
pub struct Finished {
    pub outcome: Outcome,
    /// What the model reads.
    pub content: Content,
    pub repairs: Vec<String>,
    /// From the start of its batch.
    pub started_ms: f64,
    pub duration_ms: f64,
    /// Its error is for the caller, and fails the batch.
    pub raised: bool,
    pub started_a_write: bool,
    /// The job that it goes on as. Its result only says so.
    pub job: Option<String>,
    pub nested: Vec<NestedCall>,
    /// Of a model's code that failed: the updates of the calls that it had made.
    pub updates_so_far: Vec<Object>,
    /// The memory that it is counted as taking.
    pub held: Option<Arc<Held>>,
}

impl Finished {
    pub fn new(outcome: Outcome, content: Content) -> Self {
        Self {
            outcome,
            content,
            repairs: Vec::new(),
            started_ms: 0.0,
            duration_ms: 0.0,
            raised: false,
            started_a_write: false,
            job: None,
            nested: Vec::new(),
            updates_so_far: Vec::new(),
            held: None,
        }
    }

    /// A failure that no policy has a say in.
    pub fn failed(error: CallError) -> Self {
        let content = Content::Text(error.text());
        Self::new(Err(error), content)
    }

    /// A result that is not the tool's own.
    pub fn answered(text: String) -> Self {
        Self::new(Ok(Output::of(text.as_str())), Content::Text(text))
    }

    pub fn error_code(&self) -> Option<ErrorCode> {
        self.outcome.as_ref().err().map(|error| error.code)
    }
}
