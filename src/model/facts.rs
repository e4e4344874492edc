use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{Limits, Principal, Secrets};
use crate::json::Object;

/// A thread's channels. A batch has several versions of them, which share each value until it changes.
pub type State = IndexMap<String, Arc<Value>>;

/// What all the calls of a batch see. None of it changes while they run.
pub struct Facts {
    pub batch_id: String,
    pub request_id: String,
    pub caller: Arc<Principal>,
    /// The stored thread, or the id that scopes files and limits without one.
    pub thread_id: Option<String>,
    /// For a subagent: the thread at the top of its family, whose folders and limits it shares.
    pub root_thread_id: Option<String>,
    /// Public channels, as they were before the batch.
    pub state: State,
    pub private_state: State,
    pub context: Object,
    /// The keys of `context` that are never stored or given to a command.
    pub secret_keys: Arc<[String]>,
    pub secrets: Secrets,
    pub limits: Limits,
    pub views: Views,
    /// Long templates run one at a time, so each call waits for all of this.
    pub spent_on_templates: Mutex<Duration>,
}

/// Other forms of the state, each made at most once a batch and only if a call asks.
#[derive(Default)]
pub struct Views {
    state_json: OnceLock<(u64, Box<RawValue>)>,
    state_for_templates: OnceLock<minijinja::Value>,
}

impl Facts {
    /// The state's JSON, and a number that tells it from every other.
    pub fn state_json(&self) -> (u64, &RawValue) {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let (number, text) = self.views.state_json.get_or_init(|| {
            (
                NUMBERS.fetch_add(1, Ordering::Relaxed),
                serde_json::value::to_raw_value(&self.state).unwrap_or_default(),
            )
        });
        (*number, text)
    }

    /// The thread whose folders and limits apply.
    pub fn home_thread(&self) -> Option<&str> {
        self.root_thread_id.as_deref().or(self.thread_id.as_deref())
    }

    pub fn state_for_templates(&self) -> minijinja::Value {
        self.views.state_for_templates.get_or_init(|| minijinja::value::Serde(&self.state).into()).clone()
    }

    pub fn context_without_secrets(&self) -> Object {
        let mut context = self.context.clone();
        context.retain(|key, _| !self.secret_keys.contains(key));
        context
    }

    /// With no state, context or thread.
    pub fn outside_a_batch(caller: Arc<Principal>) -> Self {
        Self {
            batch_id: String::new(),
            request_id: String::new(),
            caller,
            thread_id: None,
            root_thread_id: None,
            state: State::new(),
            private_state: State::new(),
            context: Object::new(),
            secret_keys: Arc::default(),
            secrets: Secrets::default(),
            limits: Limits::default(),
            views: Views::default(),
            spent_on_templates: Mutex::default(),
        }
    }
}

/// A fixed-size stand-in for a tuple of names, so that no caller's text acts as a path or an index entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key(pub [u8; 16]);

impl Key {
    /// One that no names lead to.
    pub const NONE: Self = Self([0; 16]);

    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.as_ref().len() as u64).to_be_bytes());
            hash.update(part);
        }
        let digest = hash.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(|number| Self(number.to_be_bytes()))
    }
}
