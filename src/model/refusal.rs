use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

/// Why a whole request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ProblemCode)]
pub enum RefusalCode {
    MalformedJson,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    ThreadBusy,
    VersionMismatch,
    ApprovalPending,
    KeyHeld,
    TooLarge,
    InvalidRequest,
    IdempotencyMismatch,
    ToolFailed,
    RateLimited,
    Internal,
    Overloaded,
    StorageUnavailable,
}

impl RefusalCode {
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { code: self, detail: detail.into(), retry_after: None, batch_id: None, may_have_run: false }
    }
}

/// A request that was not carried out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: RefusalCode,
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// The batch that this is about: the one in the way, or the one left unfinished.
    pub batch_id: Option<String>,
    pub may_have_run: bool,
}

impl Refusal {
    pub fn invalid(detail: impl Into<String>) -> Self {
        RefusalCode::InvalidRequest.because(detail)
    }

    pub fn internal() -> Self {
        RefusalCode::Internal.because("The server failed on this request.")
    }

    pub fn not_found(what: &str, name: &str) -> Self {
        RefusalCode::NotFound.because(format!("There is no {what} `{}`.", crate::text::excerpt(name, 300)))
    }

    /// Storage failed, and this batch may have made a write.
    pub fn left_unfinished(batch: &str) -> Self {
        let detail = "Storage failed, and a write may have taken effect. Retry only with the same `Idempotency-Key`, or read the batch.";
        Self { may_have_run: true, ..RefusalCode::StorageUnavailable.because(detail).about_batch(batch) }
    }

    pub fn about_batch(self, id: &str) -> Self {
        Self { batch_id: Some(id.to_owned()), ..self }
    }
}
