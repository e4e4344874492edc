//! A branch is as much as stops when something waits: the model's call, or one step of durable code.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::model::Refusal;
use crate::storage::{self, Fenced, StorageError};

/// Why this replica cannot go on with a batch.
#[derive(Clone)]
pub enum Interruption {
    StorageFailed(Refusal),
    /// Another replica has taken the batch over, or another request its thread.
    Replaced,
}

impl From<StorageError> for Interruption {
    fn from(error: StorageError) -> Self {
        Self::StorageFailed(error.into())
    }
}

impl Interruption {
    pub fn unless_applied<T>(written: storage::Result<Fenced<T>>) -> Result<T, Self> {
        match written? {
            Fenced::Applied(value) => Ok(value),
            Fenced::Stale => Err(Self::Replaced),
        }
    }
}

/// Why a branch stopped without a result. No script can catch it.
pub enum Halt {
    /// What it waits for is in the journal.
    Suspended,
    /// It has passed its checks, and is to go on as a job.
    Detached,
    Interrupted(Interruption),
}

/// A way for work to have itself dropped from its top, past every layer between.
pub struct Trap<T>(Mutex<Option<T>>);

impl<T> Trap<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub async fn around<R>(&self, work: impl Future<Output = R>) -> Result<R, T> {
        let mut work = pin!(work);
        // It is sprung from within this same poll, so nothing has to wake it.
        poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Ready(done) => Poll::Ready(Ok(done)),
            Poll::Pending => self.0.lock().take().map_or(Poll::Pending, |reason| Poll::Ready(Err(reason))),
        })
        .await
    }

    /// Never returns.
    pub async fn spring<R>(&self, reason: T) -> R {
        self.0.lock().get_or_insert(reason);
        std::future::pending().await
    }
}

pub struct Branch<'a> {
    /// Of its step in the journal. It is empty for the model's call.
    pub path: &'a str,
    pub intent: OnceCell<()>,
    trap: Trap<Halt>,
    is_suspended: AtomicBool,
}

impl<'a> Branch<'a> {
    pub fn at(path: &'a str) -> Self {
        Self { path, intent: OnceCell::new(), trap: Trap::new(), is_suspended: AtomicBool::new(false) }
    }

    pub async fn run<R>(&self, work: impl Future<Output = R>) -> Result<R, Halt> {
        self.trap.around(work).await
    }

    /// Never returns.
    pub async fn halt<R>(&self, halt: Halt) -> R {
        self.is_suspended.store(matches!(halt, Halt::Suspended), Ordering::Relaxed);
        self.trap.spring(halt).await
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended.load(Ordering::Relaxed)
    }
}
