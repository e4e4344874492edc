//! What a commit leaves to be done, by whichever replica gets to it. These are stored as they are.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::Plan;
use crate::json::Object;
use crate::model::{CallError, Key, Principal, Space};
use crate::storage::{Also, NewErrand, payload};
use crate::thread::Writer;
use crate::webhook::{self, EventType, Webhook};

pub const LANE: Key = Key::NONE;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    /// Something that this batch waits for has come.
    Wake {
        batch: String,
    },
    Cancel {
        space: Space,
        batch: String,
    },
    /// Stops the work on a subagent's thread.
    Dismiss {
        space: Space,
        thread: String,
    },
    Update(JobUpdate),
    /// Gives a call a new link, if the consent that its last one got has not been confirmed.
    Relink {
        batch: String,
        signal: Key,
    },
}

/// What a job wrote, for its thread's next version.
#[derive(Serialize, Deserialize)]
pub struct JobUpdate {
    pub job: String,
    pub caller: Arc<Principal>,
    pub thread: String,
    pub writer: Writer,
    pub updates: Vec<Object>,
}

impl Errand {
    pub fn now(self) -> Also {
        self.after(Duration::ZERO)
    }

    pub fn after(self, delay: Duration) -> Also {
        let errand = NewErrand::new(LANE, delay, payload::encode(&self));
        Also::Errand(match self {
            Self::Update(JobUpdate { caller, thread, .. }) => {
                errand.of_thread(caller.space.thread_key(&thread))
            }
            _ => errand,
        })
    }
}

/// Whether a stored errand, or a webhook's event, names this space as its own.
pub fn belongs_to(space: &Space, lane: &Key, stored: &[u8]) -> bool {
    if *lane != LANE {
        return payload::decode(stored).is_ok_and(|event| webhook::is_about(space, &event));
    }
    match payload::decode(stored) {
        Ok(Errand::Cancel { space: own, .. } | Errand::Dismiss { space: own, .. }) => own == *space,
        Ok(Errand::Update(update)) => update.caller.space == *space,
        Ok(Errand::Wake { .. } | Errand::Relink { .. }) | Err(_) => false,
    }
}

/// Ends a wait from outside its batch.
pub fn send_signal(key: Key, batch: &str, result: &Result<Value, CallError>, or_stale: bool) -> [Also; 2] {
    [
        Also::SendSignal { key, payload: payload::encode(result), or_stale },
        Errand::Wake { batch: batch.to_owned() }.now(),
    ]
}

pub fn announce<'a>(
    kind: EventType,
    plan: &'a Plan,
    webhooks: &'a [Webhook],
) -> impl Iterator<Item = Also> + 'a {
    webhooks.iter().filter(move |webhook| webhook.wants(kind)).map(move |webhook| {
        let event = webhook::event(kind, &plan.caller.space, plan.thread_id.as_deref(), &plan.id);
        Also::Errand(NewErrand::new(webhook.lane, Duration::ZERO, payload::wrap(event.as_bytes())))
    })
}
