//! A subagent's thread, and its ties to the one that gave it its task.

use serde::{Deserialize, Serialize};

use super::Head;
use crate::json::Object;
use crate::model::Key;
use crate::storage::{self, SignalStatus, Storage, payload};

const CHILD_PREFIX: &str = "task-";

#[derive(Clone, Serialize, Deserialize)]
pub struct Parent {
    /// The thread of the batch that gave the task, if that had one.
    pub thread: Option<String>,
    pub batch_id: String,
    pub tool_call_id: String,
    /// Where the task's result is put.
    pub signal: Key,
    pub root: Root,
    /// 1 for a child of the root.
    pub depth: usize,
    /// Those of the batches above it, each of which narrows its tools.
    pub toolsets: Vec<String>,
}

/// The thread at the top of a family, whose folders and caps all of it shares.
#[derive(Clone, Serialize, Deserialize)]
pub struct Root {
    pub id: String,
    /// The turn that the family works in. `None` if the thread has an id and no row.
    pub turn: Option<u64>,
}

pub enum Task {
    /// The context is kept beside the task, and so only for as long as that is open.
    Open {
        context: Object,
    },
    /// It has ended, or the thread is nobody's child.
    Done,
    GivenUp,
}

pub async fn task_of(storage: &Storage, thread: &Head) -> storage::Result<Task> {
    let Some(parent) = &thread.parent else { return Ok(Task::Done) };
    Ok(match storage.signal(&parent.signal).await?.map(|signal| signal.status) {
        Some(SignalStatus::Open(context)) => {
            Task::Open { context: context.as_deref().map(payload::decode).transpose()?.unwrap_or_default() }
        }
        Some(SignalStatus::Sent(_)) => Task::Done,
        Some(SignalStatus::Closed) | None => Task::GivenUp,
    })
}

/// How the ids of a thread's children begin, which is how they are found.
pub fn prefix_of_children(parent: &str) -> String {
    format!("{CHILD_PREFIX}{:.12}-", Key::of([parent]).to_string())
}

pub fn child_id(parent: &str, signal: Key) -> String {
    format!("{}{:.16}", prefix_of_children(parent), Key::of([signal.0]).to_string())
}

pub fn may_be_child(id: &str) -> bool {
    let is_hash =
        |part: &str, digits| part.len() == digits && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let hashes = id.strip_prefix(CHILD_PREFIX).and_then(|rest| rest.split_once('-'));
    hashes.is_some_and(|(parent, own)| is_hash(parent, 12) && is_hash(own, 16))
}
