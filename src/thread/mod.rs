//! A thread: its state, its transcript, and who is speaking.

mod abridge;
mod addressed;
mod edit;
pub mod family;
mod history;
mod open_calls;
mod prompt;
mod routing;
mod transcript;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use edit::{Edit, Rules};
pub use history::{Cause, HistoryEntry, Writer, state_at};
pub use open_calls::OpenCalls;
pub use prompt::read_as;
#[cfg(any(test, feature = "fuzz"))]
pub use prompt::{Purpose, convert};
pub use routing::{CURRENT_ROUTE, Routing};
pub use transcript::{Stored, Tail};

use crate::capacity::memory::{self, Held};
use crate::json;
use crate::model::{Key, Space, State};
use crate::policy::Tally;
use crate::storage::{self, Fence, Storage, ThreadRow, ThreadWrite, payload};

/// A thread as it was when it was read. One that does not exist reads as empty.
pub struct Thread {
    pub id: String,
    pub key: Key,
    space: Key,
    pub fence: Fence,
    pub version: u64,
    pub open_batch: Option<String>,
    pub exists: bool,
    pub head: Head,
    /// What has been written, private channels included and defaults not.
    pub state: State,
    /// The memory that it is counted as taking.
    pub held: Held,
    pub created_at: i64,
    pub updated_at: i64,
}

/// All that a batch needs of the transcript, so that its cost does not grow with the thread.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub next_position: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub tail: Tail,
    pub tally: Tally,
    /// The mark and id of the latest batch, while nothing but a job's update has changed the thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_batch: Option<(Key, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Arc<family::Parent>>,
    /// The deferred tools that searches have found, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<String>,
}

impl Head {
    /// Providers take only so many tools, so the oldest make room.
    pub fn note_found(&mut self, tools: &[String]) {
        const MOST: usize = 64;
        for tool in tools {
            if !self.found.contains(tool) {
                self.found.push(tool.clone());
            }
        }
        self.found.drain(..self.found.len().saturating_sub(MOST));
    }
}

impl Thread {
    pub async fn load(storage: &Storage, space: &Space, id: &str) -> storage::Result<Self> {
        let row = storage.thread(&space.thread_key(id)).await?;
        Self::from_row(space, row.unwrap_or_else(|| ThreadRow::absent(id)))
    }

    pub fn from_row(space: &Space, row: ThreadRow) -> storage::Result<Self> {
        // A channel that changes is copied.
        let held = memory::hold(
            [&row.head, &row.state].into_iter().flatten().map(|text| 2 * json::parsed_size(text)).sum(),
        )?;
        Ok(Self {
            held,
            key: space.thread_key(&row.id),
            space: space.key(&[]),
            exists: row.head.is_some() || row.open_batch.is_some(),
            head: row.head.as_deref().map(payload::decode).transpose()?.unwrap_or_default(),
            state: row.state.as_deref().map(payload::decode).transpose()?.unwrap_or_default(),
            id: row.id,
            fence: row.fence,
            version: row.version,
            open_batch: row.open_batch,
            created_at: row.created_at,
            updated_at: row.updated_at,
        })
    }

    /// The thread once an edit has been written.
    pub fn after(self, edit: Edit, now: i64) -> Self {
        let created_at = if self.created_at == 0 { now } else { self.created_at };
        Self {
            version: self.version + 1,
            exists: true,
            head: edit.head,
            state: edit.state,
            created_at,
            updated_at: now,
            ..self
        }
    }

    /// The thread with none of the messages that came after an edit's own.
    pub fn before(mut self, edit: &Edit) -> Self {
        self.head.next_position = self.head.next_position.min(edit.head.next_position);
        self
    }

    /// A write that changes only which batch holds the thread.
    pub fn held_by(&self, batch: Option<&str>) -> ThreadWrite {
        ThreadWrite {
            key: self.key,
            space: self.space,
            id: self.id.clone(),
            expected: self.fence,
            version: self.version,
            at: crate::clock::now(),
            open_batch: batch.map(str::to_owned),
            head: None,
            state: None,
            history: None,
            removed: Vec::new(),
            added: Vec::new(),
        }
    }

    /// A write that frees the thread with no new version. The calls that ran still count against its caps.
    pub fn freed_after(&self, counted: &[String]) -> ThreadWrite {
        let mut head = self.head.clone();
        counted.iter().for_each(|tool| head.tally.add(tool));
        ThreadWrite { head: (!counted.is_empty()).then(|| payload::encode(&head)), ..self.held_by(None) }
    }

    /// A write that makes the thread exist, with nothing in it.
    pub fn creation(&self) -> ThreadWrite {
        ThreadWrite { head: Some(payload::encode(&self.head)), ..self.held_by(None) }
    }
}
