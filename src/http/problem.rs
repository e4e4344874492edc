//! Failed requests, as `application/problem+json`.

use std::sync::Arc;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::engine::{Answer, CallReport};
use crate::json;
use crate::model::{Refusal, RefusalCode};

#[derive(Serialize, ToSchema)]
pub struct Problem {
    title: &'static str,
    status: u16,
    /// Stable from release to release.
    code: RefusalCode,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch_id: Option<String>,
    /// A write had started when storage failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    may_have_run: Option<bool>,
    /// With `tool_failed`: every call of the batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Vec<CallReport>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<Value>>,
}

fn status_of(code: RefusalCode) -> StatusCode {
    match code {
        RefusalCode::MalformedJson => StatusCode::BAD_REQUEST,
        RefusalCode::Unauthorized => StatusCode::UNAUTHORIZED,
        RefusalCode::Forbidden => StatusCode::FORBIDDEN,
        RefusalCode::NotFound => StatusCode::NOT_FOUND,
        RefusalCode::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        RefusalCode::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        RefusalCode::ThreadBusy
        | RefusalCode::VersionMismatch
        | RefusalCode::ApprovalPending
        | RefusalCode::KeyHeld => StatusCode::CONFLICT,
        RefusalCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        RefusalCode::InvalidRequest | RefusalCode::IdempotencyMismatch => StatusCode::UNPROCESSABLE_ENTITY,
        RefusalCode::ToolFailed => StatusCode::FAILED_DEPENDENCY,
        RefusalCode::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        RefusalCode::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        RefusalCode::Overloaded | RefusalCode::StorageUnavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { code, detail, batch_id, may_have_run, .. }: Refusal) -> Self {
        let (status, may_have_run) = (status_of(code), may_have_run.then_some(true));
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            title,
            status: status.as_u16(),
            code,
            detail,
            batch_id,
            may_have_run,
            calls: None,
            messages: None,
        }
    }
}

impl From<Answer> for Problem {
    /// A batch that failed under `on_error: raise`.
    fn from(answer: Answer) -> Self {
        let failures = answer
            .calls
            .iter()
            .filter_map(|call| Some(format!("`{}` failed: {}", call.name, call.error.as_ref()?.message)));
        let detail = failures.take(3).collect::<Vec<_>>().join("\n");
        let refusal =
            RefusalCode::ToolFailed.because(crate::text::excerpt(&detail, 2000)).about_batch(&answer.id);
        Self {
            calls: Some(answer.calls),
            messages: Some(answer.messages.into_iter().map(Arc::unwrap_or_clone).collect()),
            ..refusal.into()
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response =
            (status_of(self.code), [(CONTENT_TYPE, "application/problem+json")], json::to_vec(&self))
                .into_response();
        response.extensions_mut().insert(self.code);
        response
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let seconds = self.retry_after.map_or(1, |wait| wait.as_secs() + 1);
        let mut response = Problem::from(self).into_response();
        let extra = match response.status() {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, seconds.into()))
            }
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        };
        response.headers_mut().extend(extra);
        response
    }
}
