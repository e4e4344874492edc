use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::json;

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
            in_doubt: matches!(self, Self::Timeout | Self::OutcomeUnknown),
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
    /// The body failed without showing that it had no effect.
    #[serde(skip)]
    pub in_doubt: bool,
}

impl CallError {
    /// An error as a script or a command describes it: `{message, type, retryable}`, or just the message.
    pub fn described_by(described: &Value) -> Self {
        let code = ErrorCode::deserialize(&described["code"]).unwrap_or(ErrorCode::ToolError);
        let mut error = code.error(json::as_text(described.get("message").unwrap_or(described)));
        error.kind = described["type"].as_str().map_or(error.kind, str::to_owned);
        error.retryable = described["retryable"].as_bool().unwrap_or(error.retryable);
        error.retry_after_ms = described["retry_after_ms"].as_u64();
        // A nested call that is in doubt has been counted where it ran.
        error.in_doubt = code == ErrorCode::OutcomeUnknown;
        error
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

    pub fn in_doubt(self) -> Self {
        Self { in_doubt: true, ..self }
    }

    /// The content of the tool message.
    pub fn text(&self) -> String {
        format!("{}: {}", if self.retryable { "RETRY" } else { "ERROR" }, self.message)
    }
}
