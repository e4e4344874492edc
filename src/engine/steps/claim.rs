//! Waits for a thread, which takes one change at a time over all replicas.

use tokio::time::{Instant, timeout_at};

use crate::engine::backoff::Backoff;
use crate::engine::request::{OnPending, Preconditions};
use crate::engine::service::Engine;
use crate::keyed_lock::KeyedGuard;
use crate::model::{Key, Limits, Refusal, RefusalCode, Space};
use crate::storage::{BatchRow, BatchStatus};
use crate::thread::{Thread, family};

/// One request's wait for one thread. It keeps its place in this replica's line until it is dropped.
pub struct Claim<'a> {
    engine: &'a Engine,
    pub space: Space,
    thread: String,
    key: Key,
    preconditions: Preconditions,
    pub deadline: Instant,
    front_of_line: Option<KeyedGuard<'a, Key>>,
    backoff: Backoff,
    /// The thread's version when this request rejected its waiting calls.
    rejected_at: Option<u64>,
}

pub enum Turn {
    Free(Box<Thread>),
    /// Others are ahead in the line, or a batch is running.
    Busy,
    /// The thread is held by a batch that will not end by itself.
    Blocked(Obstacle),
}

pub enum Obstacle {
    /// Its replica is gone, or its wait has expired.
    Overdue(BatchRow),
    /// It waits, and the request says to reject it.
    ToReject(BatchRow),
}

impl<'a> Claim<'a> {
    pub fn new(
        engine: &'a Engine,
        space: &Space,
        thread: &str,
        preconditions: Preconditions,
        limits: &Limits,
    ) -> Self {
        let key = space.thread_key(thread);
        Self {
            engine,
            space: space.clone(),
            thread: thread.to_owned(),
            key,
            preconditions,
            deadline: Instant::now() + limits.thread_wait.0,
            front_of_line: engine.lines.try_lock(key),
            backoff: Backoff::new(),
            rejected_at: None,
        }
    }

    /// Reads the thread, unless others on this replica are ahead.
    pub async fn look(&self) -> Result<Option<Thread>, Refusal> {
        if self.front_of_line.is_none() {
            return Ok(None);
        }
        Ok(Some(Thread::load(&self.engine.storage, &self.space, &self.thread).await?))
    }

    /// Whether it is this request's turn, given what [`Self::look`] saw.
    pub async fn judge(&mut self, seen: Option<Thread>) -> Result<Turn, Refusal> {
        let Some(thread) = seen else { return self.busy(None) };
        // Made again, it would be a thread of its own, with the lead agent's tools.
        if !thread.exists && family::may_be_child(&thread.id) {
            return Err(Refusal::not_found("subagent's thread", &thread.id));
        }
        let Some(holder) = &thread.open_batch else {
            // The version that the request's own rejection made is no surprise to it.
            if self.rejected_at.is_none_or(|version| thread.version != version + 1) {
                self.check_version(&thread)?;
            }
            return Ok(Turn::Free(thread.into()));
        };
        match Box::pin(self.engine.storage.batch(holder)).await? {
            Some(row)
                if row.status == BatchStatus::Waiting
                    && self.preconditions.on_pending == Some(OnPending::Reject) =>
            {
                self.check_version(&thread)?;
                self.rejected_at = Some(thread.version);
                Ok(Turn::Blocked(Obstacle::ToReject(row)))
            }
            Some(row) if row.overdue && !row.status.is_finished() => {
                Ok(Turn::Blocked(Obstacle::Overdue(row)))
            }
            Some(row) if row.status == BatchStatus::Waiting => {
                let detail = "The thread's batch is waiting, for an approval or something else. End what is `pending` there, or send \"on_pending\": \"reject\".";
                Err(RefusalCode::ApprovalPending.because(detail).about_batch(holder))
            }
            Some(row) if row.status == BatchStatus::Running => self.busy(Some(holder)),
            // It ended after the thread was read.
            _ => Ok(Turn::Busy),
        }
    }

    /// Waits until it is worth looking again, or at most until the given time.
    pub async fn wait(&mut self, until: Instant) {
        match self.front_of_line {
            Some(_) => self.backoff.pause().await,
            None => self.front_of_line = timeout_at(until, self.engine.lines.lock(self.key)).await.ok(),
        }
    }

    /// Lets the next request try. A retry that only follows its first batch must not hold up the line.
    pub fn leave_line(&mut self) {
        self.front_of_line = None;
    }

    fn busy(&self, holder: Option<&String>) -> Result<Turn, Refusal> {
        if Instant::now() < self.deadline {
            return Ok(Turn::Busy);
        }
        Limits::hit("thread_wait");
        let detail =
            "The thread is running another batch, and did not come free within `limits.thread_wait`.";
        Err(Refusal { batch_id: holder.cloned(), ..RefusalCode::ThreadBusy.because(detail) })
    }

    fn check_version(&self, thread: &Thread) -> Result<(), Refusal> {
        match self.preconditions.expected_version {
            Some(expected) if expected != thread.version => Err(RefusalCode::VersionMismatch
                .because(format!("The thread is at version {}, not {expected}.", thread.version))),
            _ => Ok(()),
        }
    }
}
