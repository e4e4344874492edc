//! What an outside job posts to a callback's URL.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::service::Engine;
use super::{errand, recovery};
use crate::model::{Refusal, RefusalCode};
use crate::storage::{Fenced, SignalStatus, Write};
use crate::{json, policy};

#[derive(Serialize, ToSchema)]
pub struct Posted {
    /// False if an earlier post stands.
    pub accepted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
}

impl Engine {
    /// The batch that a callback is open for, or else the answer to one that has been posted to before.
    pub async fn find_callback(&self, token: &str) -> Result<Result<String, Posted>, Refusal> {
        let gone = |detail| RefusalCode::NotFound.because(detail);
        let signal = self.storage.signal(&policy::callback_signal(token)).await?;
        let signal = signal.ok_or_else(|| gone("There is no such callback."))?;
        match signal.status {
            SignalStatus::Open(_) => Ok(Ok(signal.batch)),
            SignalStatus::Sent(_) => Ok(Err(Posted {
                accepted: false,
                reason: Some("This callback was posted to before, and the first post stands."),
            })),
            SignalStatus::Closed => Err(gone("This callback has expired, or its call has ended.")),
        }
    }

    pub async fn post_callback(self: &Arc<Self>, token: &str, value: Value) -> Result<Posted, Refusal> {
        let limit = self.registry().limits.result;
        if json::size(&value) > limit.bytes() {
            return Err(
                RefusalCode::TooLarge.because(format!("The body is larger than `limits.result` ({limit})."))
            );
        }
        let result = Ok(value);
        loop {
            let batch = match self.find_callback(token).await? {
                Ok(batch) => batch,
                Err(posted) => return Ok(posted),
            };
            let send = errand::send_signal(policy::callback_signal(token), &batch, &result, true);
            if let Fenced::Applied(()) = self.storage.write(Write::new().and(send)).await? {
                recovery::wake_soon(self, &batch).await;
                return Ok(Posted { accepted: true, reason: None });
            }
        }
    }
}
