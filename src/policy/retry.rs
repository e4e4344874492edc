use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::frame::{Frame, Writes};
use crate::model::{CallError, ErrorCode, Outcome};
use crate::units::Period;

/// Past this, the model is told how long to wait, and the batch is not kept waiting.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// In all, the first included.
    attempts: NonZeroU32,
    /// The first pause. Each later one is twice as long.
    #[serde(deserialize_with = "Period::or_zero")]
    backoff: Period,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: NonZeroU32::MIN.saturating_add(2), backoff: Period(Duration::from_millis(250)) }
    }
}

impl Retry {
    /// The pause after this many attempts have failed, or `None` to give up. `jitter` is from 0 to 1.
    fn pause(self, failed: u32, error: &CallError, jitter: f64) -> Option<Duration> {
        let backoff = self.backoff.0.saturating_mul(2u32.saturating_pow(failed - 1)).min(LONGEST_PAUSE);
        let asked = Duration::from_millis(error.retry_after_ms.unwrap_or(0));
        let worthwhile = error.retryable && failed < self.attempts.get() && asked <= LONGEST_PAUSE;
        worthwhile.then(|| backoff.mul_f64(1.0 + jitter / 4.0).max(asked))
    }
}

/// `attempt` is told how many have `failed` before it.
pub async fn around<F: Future<Output = Outcome>>(
    frame: Frame<'_>,
    mut failed: u32,
    attempt: impl Fn(u32) -> F,
) -> Outcome {
    loop {
        let error = match attempt(failed).await {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        failed += 1;
        let retry = frame.tool.options.retry.filter(|_| !frame.writes.may_have_happened());
        match retry.and_then(|retry| retry.pause(failed, &error, fastrand::f64())) {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return Err(error),
        }
    }
}

/// Once a write may have happened, nobody is invited to try again.
pub fn forbid_after_write(error: &mut CallError, writes: &Writes) {
    if writes.may_have_happened() && error.retryable {
        (error.retryable, error.retry_after_ms) = (false, None);
        let what = if error.code == ErrorCode::Timeout { "It" } else { "A part of it" };
        error.message += &format!("\n{what} may have taken effect. Check before you repeat it.");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_and_honour_what_the_upstream_asks() {
        let (retry, busy) = (Retry::default(), ErrorCode::Unavailable.error("busy"));
        let millis =
            |failed, error: &CallError| retry.pause(failed, error, 0.0).map(|pause| pause.as_millis());
        assert_eq!([1, 2, 3].map(|failed| millis(failed, &busy)), [Some(250), Some(500), None]);
        assert_eq!(millis(1, &busy.clone().retry_after(Duration::from_secs(2))), Some(2000));
        assert_eq!(millis(1, &busy.retry_after(Duration::from_secs(3600))), None);
        assert_eq!(millis(1, &ErrorCode::ToolError.error("broken")), None);
    }
}
