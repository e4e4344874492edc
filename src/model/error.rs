use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::json;

const ERROR_LABEL: &str = "ERROR: ";
const RETRY_LABEL: &str = "RETRY: ";

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    UnknownTool,
    MalformedArguments,
    InvalidArguments,
    Denied,
    Rejected,
    CallLimit,
    RateLimited,
    Unavailable,
    Timeout,
    ToolError,
    InvalidOutput,
    TooLarge,
    StateConflict,
    Cancelled,
    OutcomeUnknown,
}

impl ErrorCode {
    pub fn as_str(self) -> &'static str {
        self.names().0
    }

    /// The code, and the `type` of an error that brings none of its own.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownTool => ("unknown_tool", "UnknownTool"),
            Self::MalformedArguments => ("malformed_arguments", "MalformedArguments"),
            Self::InvalidArguments => ("invalid_arguments", "InvalidArguments"),
            Self::Denied => ("denied", "Denied"),
            Self::Rejected => ("rejected", "Rejected"),
            Self::CallLimit => ("call_limit", "CallLimit"),
            Self::RateLimited => ("rate_limited", "RateLimited"),
            Self::Unavailable => ("unavailable", "Unavailable"),
            Self::Timeout => ("timeout", "Timeout"),
            Self::ToolError => ("tool_error", "ToolError"),
            Self::InvalidOutput => ("invalid_output", "InvalidOutput"),
            Self::TooLarge => ("too_large", "TooLarge"),
            Self::StateConflict => ("state_conflict", "StateConflict"),
            Self::Cancelled => ("cancelled", "Cancelled"),
            Self::OutcomeUnknown => ("outcome_unknown", "OutcomeUnknown"),
        }
    }

    pub fn error(self, message: impl Into<String>) -> CallError {
        CallError {
            code: self,
            kind: self.names().1.to_owned(),
            message: message.into(),
            retryable: matches!(self, Self::RateLimited | Self::Unavailable | Self::Timeout),
            retry_after_ms: None,
            is_not_applied: false,
            is_verbatim: false,
            is_unauthorized: false,
        }
    }
}

/// A failed call. The message is written for the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallError {
    pub code: ErrorCode,
    /// The name of the exception, or of the code.
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    pub retryable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// The body has proof that it changed nothing. Without that, a failed write may have happened.
    #[serde(skip)]
    pub is_not_applied: bool,
    /// The message is all that the model reads, with no label before it.
    #[serde(skip)]
    pub is_verbatim: bool,
    /// The upstream refused its credential, and did nothing.
    #[serde(skip)]
    pub is_unauthorized: bool,
}

impl CallError {
    /// An error as a script or a command describes it: `{message, type, retryable, applied}`, or just the message.
    pub fn described_by(described: &Value) -> Self {
        let code = ErrorCode::deserialize(&described["code"]).unwrap_or(ErrorCode::ToolError);
        let mut error = code.error(json::as_text(described.get("message").unwrap_or(described)));
        error.kind = described["type"].as_str().map_or(error.kind, str::to_owned);
        error.retryable = described["retryable"].as_bool().unwrap_or(error.retryable);
        error.retry_after_ms = described["retry_after_ms"].as_u64();
        error.is_not_applied = described["applied"] == false;
        error
    }

    /// For a write that started, and whose end nobody saw.
    pub fn outcome_unknown() -> Self {
        ErrorCode::OutcomeUnknown.error(
            "This call started, and it is not known whether it took effect. It was not run again. Check before you repeat it.",
        )
    }

    pub fn typed(self, kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..self }
    }

    pub fn retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after_ms: Some(wait.as_millis().try_into().unwrap_or(u64::MAX)), ..self }
    }

    /// Vouches that the failed work changed nothing, which allows a retry and a fallback, and frees a `once` key.
    pub fn not_applied(self) -> Self {
        self.not_applied_if(true)
    }

    pub fn not_applied_if(self, is_not_applied: bool) -> Self {
        Self { is_not_applied, ..self }
    }

    /// The content of the tool message.
    pub fn text(&self) -> String {
        match (self.is_verbatim, self.retryable) {
            (true, _) => self.message.clone(),
            (_, true) => format!("{RETRY_LABEL}{}", self.message),
            (_, false) => format!("{ERROR_LABEL}{}", self.message),
        }
    }

    /// The message in a content that [`Self::text`] wrote. The label is for the model, and decides nothing here.
    pub fn message_in(content: &str) -> Option<&str> {
        content.strip_prefix(ERROR_LABEL).or_else(|| content.strip_prefix(RETRY_LABEL))
    }
}
