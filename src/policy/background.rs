//! The point at which a call becomes a job: after its checks, so that it is still the batch that refuses it or asks.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::branch::Halt;
use super::frame::Frame;
use super::journal::Entry;
use super::limits;
use crate::json::Object;
use crate::model::CallError;
use crate::units::Period;

#[derive(Clone, Copy, JsonSchema)]
#[schemars(untagged)]
pub enum Background {
    AtOnce(bool),
    After(Grace),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grace {
    /// A call that ends within this time is like any other.
    #[serde(deserialize_with = "Period::or_zero")]
    after: Period,
}

impl<'de> Deserialize<'de> for Background {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(at_once) => Ok(Self::AtOnce(at_once)),
            written @ Value::Object(_) => {
                Grace::deserialize(written).map(Self::After).map_err(de::Error::custom)
            }
            _ => Err(de::Error::custom("expected true, or {after}")),
        }
    }
}

impl Background {
    /// How long the batch waits for the call. `None` is for as long as it takes.
    pub fn after(self) -> Option<Duration> {
        match self {
            Self::AtOnce(at_once) => at_once.then_some(Duration::ZERO),
            Self::After(Grace { after }) => Some(after.0),
        }
    }
}

/// Halts a call that is to be a job. The job starts it again from its top, with its journal.
pub async fn detach(frame: Frame<'_>, args: &Object) -> Result<(), CallError> {
    let is_meant = frame.depth == 0 && frame.tool.options.background_after().is_some();
    if !is_meant || frame.path.is_none() || !frame.batch.can_have_jobs() {
        return Ok(());
    }
    if frame.recall("attempt").is_none() {
        limits::count_ahead(frame, args).await?;
        frame.note("attempt", Entry::Attempt(0));
    }
    frame.branch.halt(Halt::Detached).await
}
