//! What a failing status means, and whether it proves that a write did not happen.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{CallError, ErrorCode};
use crate::text;

/// The 5xx statuses that one service gives only for a request that it has not acted on.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<u16>")]
pub struct NotApplied(Vec<u16>);

impl TryFrom<Vec<u16>> for NotApplied {
    type Error = String;

    fn try_from(statuses: Vec<u16>) -> Result<Self, String> {
        match statuses.iter().find(|status| !(400..600).contains(*status)) {
            Some(status) => Err(format!("{status} is not a failing status, from 400 to 599")),
            None => Ok(Self(statuses)),
        }
    }
}

impl NotApplied {
    /// A 4xx refuses a request. A 5xx, even a 503, may come from a proxy after the service has acted.
    pub fn is_proved_by(&self, status: StatusCode) -> bool {
        // 424 says that one part failed, and with 499 a proxy says that it stopped waiting.
        let is_refusal = status.is_client_error() && !matches!(status.as_u16(), 424 | 499);
        is_refusal || self.0.contains(&status.as_u16())
    }
}

/// A response whose status is a failure.
pub struct Failed<'a> {
    pub status: StatusCode,
    pub body: &'a str,
    pub retry_after: Option<Duration>,
    pub is_not_applied: bool,
}

impl Failed<'_> {
    pub fn into_error(self, writes: bool) -> CallError {
        let said = format!("HTTP {}: {}", self.status, text::excerpt(self.body.trim(), 2000));
        let said = said.trim_end_matches([':', ' ']);
        let error = match self.status.as_u16() {
            429 | 502..=504 if writes && !self.is_not_applied => {
                ErrorCode::OutcomeUnknown.error(format!("The request may have taken effect. {said}"))
            }
            429 => ErrorCode::RateLimited.error(said),
            502..=504 => ErrorCode::Unavailable.error(said),
            _ => ErrorCode::ToolError.error(said).typed("HttpError"),
        };
        let is_unauthorized = self.is_not_applied && self.status == StatusCode::UNAUTHORIZED;
        let error = CallError { is_unauthorized, ..error.not_applied_if(self.is_not_applied) };
        match self.retry_after.filter(|_| error.retryable) {
            Some(wait) => {
                CallError { message: format!("{said} Try again in {} seconds.", wait.as_secs()), ..error }
                    .retry_after(wait)
            }
            None => error,
        }
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    parse_retry_after(headers.get(RETRY_AFTER)?.to_str().ok()?)
}

/// A number of seconds, or a date.
pub fn parse_retry_after(value: &str) -> Option<Duration> {
    let value = value.trim();
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok();
    let seconds = value
        .parse()
        .ok()
        .or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0)))?;
    Duration::try_from_secs_f64(seconds).ok()
}
