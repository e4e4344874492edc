//! The one way that threads and batches change: all at once, and only if nobody else changed them first.
//!
//! Writes that arrive together share a transaction, and so its round trips and its fsync.

mod also;
mod apply;
mod statements;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

pub use also::Also;

use super::database::Database;
use super::history::Marks;
use super::queue::{Group, Queue, Turn};
use super::{BatchStatus, MessageRow, Result, Storage, StorageError};
use crate::model::{Key, Space};

/// A group does not wait long for one row's lock: its writes then go on one by one.
const GROUP_LOCK_WAIT: Duration = Duration::from_millis(200);
const PAUSES_BETWEEN_ATTEMPTS: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_millis(700)];

/// A random token that a row gets anew with each write. Whoever holds an old one can no longer write,
/// even to a thread that was deleted and made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fence(pub(super) i64);

impl Fence {
    /// That of a row which does not exist.
    pub const NONE: Self = Self(0);

    pub fn fresh() -> Self {
        Self(uuid::Uuid::now_v7().as_u64_pair().1.cast_signed() | 1)
    }
}

/// What became of a write that applies only if nobody else changed its rows first.
#[must_use = "after a stale write, someone else owns the batch or the thread"]
#[derive(Debug, PartialEq)]
pub enum Fenced<T = ()> {
    Applied(T),
    /// A fence had moved or a key was taken, and nothing changed.
    Stale,
}

impl Fenced {
    pub(super) fn applied_if(applied: bool) -> Self {
        if applied { Self::Applied(()) } else { Self::Stale }
    }
}

impl<T> Fenced<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fenced<U> {
        match self {
            Self::Applied(value) => Fenced::Applied(convert(value)),
            Self::Stale => Fenced::Stale,
        }
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale)
    }
}

pub struct Write {
    /// What the rows' fences become.
    pub fence: Fence,
    pub thread: Option<ThreadWrite>,
    pub batch: Option<BatchWrite>,
    pub also: Vec<Also>,
}

impl Write {
    /// One that changes nothing yet.
    pub fn new() -> Self {
        Self { fence: Fence::fresh(), thread: None, batch: None, also: Vec::new() }
    }

    pub fn of_thread(thread: ThreadWrite) -> Self {
        Self { thread: Some(thread), ..Self::new() }
    }

    pub fn of_batch(batch: BatchWrite) -> Self {
        Self { batch: Some(batch), ..Self::new() }
    }

    pub fn and(mut self, more: impl IntoIterator<Item = Also>) -> Self {
        self.also.extend(more);
        self
    }

    fn batches(&self) -> impl Iterator<Item = &BatchWrite> {
        let others = self
            .also
            .iter()
            .filter_map(|also| if let Also::Batch(batch) = also { Some(batch) } else { None });
        self.batch.iter().chain(others)
    }
}

/// Rows of a batch's progress, each with its position.
pub type Steps = Vec<(u64, Vec<u8>)>;

pub struct ThreadWrite {
    pub key: Key,
    pub space: Key,
    pub id: String,
    pub expected: Fence,
    pub version: u64,
    pub at: i64,
    pub open_batch: Option<String>,
    /// `None` leaves it as it is, and so for `state`.
    pub head: Option<Vec<u8>>,
    pub state: Option<Vec<u8>>,
    /// The history entry of `version`, if that is new.
    pub history: Option<Vec<u8>>,
    /// Positions of messages that go, or that `added` fills again.
    pub removed: Vec<u64>,
    pub added: Vec<MessageRow>,
}

pub struct BatchWrite {
    pub id: String,
    pub change: BatchChange,
}

pub enum BatchChange {
    Insert(NewBatch),
    Update {
        expected: Fence,
        status: BatchStatus,
        due_in: Duration,
        /// `None` leaves the plan as it is. That of a finished batch is erased.
        plan: Option<Vec<u8>>,
        answer: Vec<u8>,
        /// `None` leaves them as they are, and so for `record`.
        marks: Option<Marks>,
        record: Option<Vec<u8>>,
        steps: Steps,
    },
    /// Notes how far one call has come. The fence stays, as siblings write theirs at the same time.
    Steps {
        expected: Fence,
        steps: Steps,
    },
    Delete {
        expected: Fence,
    },
}

pub struct NewBatch {
    pub space: Space,
    /// Its id.
    pub thread: Option<String>,
    pub idempotency_key: Option<Key>,
    pub fingerprint: Option<Key>,
    pub status: BatchStatus,
    pub due_in: Duration,
    pub plan: Option<Vec<u8>>,
    pub answer: Vec<u8>,
    pub marks: Marks,
    pub record: Vec<u8>,
    pub steps: Steps,
}

pub(super) enum Verdict {
    Applied,
    Stale,
    /// The group failed, perhaps over another of its writes.
    TryAlone {
        in_doubt: bool,
    },
}

pub(super) type Writer = Queue<Arc<Write>, Verdict>;

pub(super) fn writer(database: Arc<Database>) -> Writer {
    Queue::start(database.writers(), move |group, turn| commit(Arc::clone(&database), group, turn))
}

async fn commit(database: Arc<Database>, mut group: Group<Arc<Write>, Verdict>, turn: Turn) {
    let mut turn = Some(turn);
    while !group.is_empty() {
        // A statement can change a row only once, so a thread's or a batch's other writes wait for the next round.
        let (mut threads, mut only_steps) = (HashSet::new(), HashMap::new());
        let is_first = |(write, _): &mut (Arc<Write>, _)| {
            // Steps leave the row as it is, so a batch's calls can store theirs together.
            let has_its_row = |batch: &BatchWrite| {
                let is_steps = matches!(batch.change, BatchChange::Steps { .. });
                let earlier = only_steps.get(&batch.id).copied();
                only_steps.insert(batch.id.clone(), is_steps && earlier != Some(false));
                earlier.is_none_or(|were_steps| were_steps && is_steps)
            };
            write.thread.as_ref().is_none_or(|thread| threads.insert(thread.key))
                && write.batches().all(has_its_row)
        };
        let round: Vec<_> = group.extract_if(.., is_first).collect();
        let writes: Vec<_> = round.iter().map(|(write, _)| &**write).collect();
        let attempt =
            async { apply::all_or_none(database.begin(GROUP_LOCK_WAIT).await?, &writes, turn.take()).await }
                .await;
        let verdict = |index| match &attempt {
            Ok(stale) if stale.is_empty() => Some(Verdict::Applied),
            Ok(stale) => stale.contains(&index).then_some(Verdict::Stale),
            Err(error) => Some(Verdict::TryAlone { in_doubt: matches!(error, StorageError::InDoubt) }),
        };
        for (index, (write, waiter)) in round.into_iter().enumerate() {
            match verdict(index) {
                Some(verdict) => drop(waiter.send(verdict)),
                None => group.push((write, waiter)),
            }
        }
    }
}

impl Storage {
    /// Applies a write durably.
    pub async fn write(&self, write: Write) -> Result<Fenced> {
        let write = Arc::new(write);
        let written = match self.writer.ask(Arc::clone(&write)).await? {
            Verdict::Applied => Ok(Fenced::Applied(())),
            Verdict::Stale => Ok(Fenced::Stale),
            Verdict::TryAlone { in_doubt } => Box::pin(self.write_alone(&write, in_doubt))
                .await
                .map(Fenced::applied_if)
                .inspect_err(|_| self.readiness.note_failed_write()),
        };
        if write.also.iter().any(|also| matches!(also, Also::Errand(_))) {
            self.nudge();
        }
        written
    }

    /// Repeating is safe: had an earlier attempt landed, its own new fence would stop this one.
    async fn write_alone(&self, write: &Write, mut in_doubt: bool) -> Result<bool> {
        let mut pauses = PAUSES_BETWEEN_ATTEMPTS.into_iter();
        loop {
            let error = match async {
                apply::all_or_none(self.database.begin_patiently().await?, &[write], None).await
            }
            .await
            {
                Ok(stale) if stale.is_empty() => return Ok(true),
                Ok(_) if in_doubt => return self.has_landed(write).await,
                Ok(_) => return Ok(false),
                Err(error) => error,
            };
            in_doubt |= matches!(error, StorageError::InDoubt);
            match pauses.next() {
                Some(pause) if !matches!(error, StorageError::TimedOut) => tokio::time::sleep(pause).await,
                _ => return Err(error),
            }
        }
    }

    async fn has_landed(&self, write: &Write) -> Result<bool> {
        match (&write.batch, &write.thread) {
            (Some(BatchWrite { id, change: BatchChange::Delete { .. } }), _) => {
                Ok(self.batch(id).await?.is_none())
            }
            // These keep their fence, so they are stale only if it has passed to someone else.
            (Some(BatchWrite { change: BatchChange::Steps { .. }, .. }), _) => Ok(false),
            (Some(batch), _) => Ok(self.batch(&batch.id).await?.is_some_and(|row| row.fence == write.fence)),
            (None, Some(thread))
                if self.thread(&thread.key).await?.is_some_and(|row| row.fence == write.fence) =>
            {
                Ok(true)
            }
            // A later write may have replaced this one's fence, so nothing can be said.
            (None, _) => Err(StorageError::InDoubt),
        }
    }
}
