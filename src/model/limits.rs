use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallError, ErrorCode, Refusal};
use crate::setting::{Period, Size};

/// What one request, or all of them together, may use.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A request body.
    pub body: Size,
    pub calls_per_batch: usize,
    /// One call's result, before truncation.
    pub result: Size,
    /// One thread's state, messages apart.
    pub state: Size,
    pub batches_in_flight: usize,
    /// The request bodies being worked on.
    pub bytes_in_flight: Size,
    pub script_memory: Size,
    pub process_memory: Size,
    /// The processes that one command may have alive at once.
    pub processes: usize,
    /// How deep `rt.call` may nest.
    pub call_depth: usize,
    /// How many nested calls one call may make in all.
    pub nested_calls: usize,
    /// How long a batch waits for its thread.
    #[serde(deserialize_with = "Period::or_zero")]
    pub thread_wait: Period,
    pub batch_timeout: Period,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body: Size::mebibytes(16),
            calls_per_batch: 256,
            result: Size::mebibytes(8),
            state: Size::mebibytes(4),
            batches_in_flight: 1024,
            bytes_in_flight: Size::mebibytes(512),
            script_memory: Size::mebibytes(64),
            process_memory: Size::mebibytes(2048),
            processes: 128,
            call_depth: 8,
            nested_calls: 1000,
            thread_wait: Period::seconds(30),
            batch_timeout: Period::seconds(15 * 60),
        }
    }
}

impl Limits {
    /// Counts a refusal by this or any other limit, under its key in the config.
    pub fn hit(limit: impl Into<metrics::SharedString>) {
        metrics::counter!("toolyard_limit_hits_total", "limit" => limit.into()).increment(1);
    }

    pub fn result_too_large(&self) -> CallError {
        Self::hit("result");
        let message = format!("The result is larger than `limits.result` ({}). Ask for less.", self.result);
        ErrorCode::TooLarge.error(message).in_doubt()
    }
}

pub const MAX_ID_BYTES: usize = 256;

/// Ids and keys are any text of a bounded length.
pub fn check_id(what: &str, id: &str) -> Result<(), Refusal> {
    match id.len() {
        1..=MAX_ID_BYTES => Ok(()),
        length => {
            Err(Refusal::invalid(format!("{what} must be 1 to {MAX_ID_BYTES} bytes long, not {length}.")))
        }
    }
}
