use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallError, Credential, ErrorCode, Principal, Refusal, RefusalCode};
use crate::capacity::memory::Exhausted;
use crate::capacity::{self, Account};
use crate::helper::HelperError;
use crate::units::{Period, Size};

/// What one request, or all of them together, may use.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A request body.
    pub body: Size,
    pub calls_per_batch: usize,
    /// One call's result, before truncation.
    pub result: Size,
    /// A file that a tool uploads or downloads.
    pub transfer: Size,
    /// One thread's state, messages apart.
    pub state: Size,
    pub batches_in_flight: usize,
    /// The request bodies being worked on.
    pub bytes_in_flight: Size,
    /// The bodies, states and results being worked on, as they are once parsed. 768MiB unless given, or 48 times the largest of `body`, `result` and `state` if that is more.
    memory: Option<Size>,
    pub script_memory: Size,
    pub process_memory: Size,
    /// The processes that one command may have alive at once.
    pub processes: usize,
    /// How deep `rt.call` may nest.
    pub call_depth: usize,
    /// How many nested calls one call may make in all.
    pub nested_calls: usize,
    /// What one durable call may record.
    pub journal: Size,
    /// The background calls that are running at once.
    pub jobs: usize,
    /// The subagents that one batch may start.
    pub subagents: usize,
    /// The events that may wait for one webhook. Past that, the oldest are dropped.
    pub webhook_backlog: usize,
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
            transfer: Size::mebibytes(64),
            state: Size::mebibytes(4),
            batches_in_flight: 1024,
            bytes_in_flight: Size::mebibytes(512),
            memory: None,
            script_memory: Size::mebibytes(64),
            process_memory: Size::mebibytes(2048),
            processes: 128,
            call_depth: 8,
            nested_calls: 1000,
            journal: Size::mebibytes(16),
            jobs: 256,
            subagents: 64,
            webhook_backlog: 100_000,
            thread_wait: Period::seconds(30),
            batch_timeout: Period::seconds(15 * 60),
        }
    }
}

impl Limits {
    /// Counts the rest of the current request against this caller's tenant.
    pub fn apply_to(&self, caller: &Principal) {
        let roomy = Size(
            [self.body, self.result, self.state]
                .iter()
                .fold(768 << 20, |most, size| size.0.saturating_mul(48).max(most)),
        );
        capacity::identify(|| Account {
            tenant: (caller.credential != Credential::None).then(|| caller.space.tenant.as_str().into()),
            memory: self.memory.unwrap_or(roomy),
        });
    }

    /// Counts a refusal by this or any other limit, under its key in the config.
    pub fn hit(limit: impl Into<metrics::SharedString>) {
        metrics::counter!("toolyard_limit_hits_total", "limit" => limit.into()).increment(1);
    }

    pub fn check_calls(&self, count: usize) -> Result<(), Refusal> {
        let limit = self.calls_per_batch;
        if count > limit {
            Self::hit("calls_per_batch");
            return Err(RefusalCode::TooLarge
                .because(format!("This has {count} calls, and `limits.calls_per_batch` is {limit}.")));
        }
        Ok(())
    }

    pub fn transfer_too_large(&self) -> CallError {
        Self::hit("transfer");
        ErrorCode::TooLarge.error(format!("The file is larger than `limits.transfer` ({}).", self.transfer))
    }

    pub fn result_too_large(&self) -> CallError {
        Self::hit("result");
        let message = format!("The result is larger than `limits.result` ({}). Ask for less.", self.result);
        ErrorCode::TooLarge.error(message)
    }
}

impl From<Exhausted> for Refusal {
    fn from(exhausted: Exhausted) -> Self {
        match exhausted {
            Exhausted::TooLarge(_) => RefusalCode::TooLarge,
            Exhausted::ForNow(_) => RefusalCode::Overloaded,
        }
        .because(exhausted.to_string())
    }
}

impl From<Exhausted> for CallError {
    fn from(exhausted: Exhausted) -> Self {
        match exhausted {
            Exhausted::TooLarge(_) => ErrorCode::TooLarge,
            Exhausted::ForNow(_) => ErrorCode::Unavailable,
        }
        .error(exhausted.to_string())
    }
}

impl From<HelperError> for CallError {
    fn from(error: HelperError) -> Self {
        match error {
            HelperError::NoRoom(exhausted) => exhausted.into(),
            HelperError::CannotStart => ErrorCode::Unavailable.error(error.to_string()),
            HelperError::OutOfMemory | HelperError::Crashed => ErrorCode::TooLarge.error(error.to_string()),
        }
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
