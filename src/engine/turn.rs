//! Waiting for a thread. It runs one batch at a time, over all replicas.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::plan::Plan;
use super::{Engine, OnPending, Preconditions};
use crate::keyed_lock::KeyedGuard;
use crate::model::{Key, Limits, Refusal, RefusalCode, Space};
use crate::storage::{BatchRow, BatchStatus, payload};
use crate::thread::Thread;

/// Someone who wants to change a thread.
pub struct Claimant<'a> {
    pub space: &'a Space,
    pub thread: &'a str,
    pub preconditions: Preconditions,
    /// Its idempotency key, or else its mark: either may show it to be a retry.
    pub key: Option<Key>,
    pub mark: Option<Key>,
    pub deadline: Instant,
}

impl Claimant<'_> {
    fn check_version(&self, thread: &Thread) -> Result<(), Refusal> {
        let mismatch = |expected| {
            RefusalCode::VersionMismatch
                .because(format!("The thread is at version {}, not {expected}.", thread.version))
        };
        self.preconditions
            .expected_version
            .filter(|expected| *expected != thread.version)
            .map_or(Ok(()), |expected| Err(mismatch(expected)))
    }
}

pub enum Turn {
    Free(Box<Thread>),
    /// The claimant repeats this batch.
    Retry(BatchRow),
}

/// Pauses that grow from a few milliseconds, with jitter so that waiters do not move in step.
pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(Duration::from_millis(2))
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.5 + fastrand::f64())).await;
        self.0 = self.0.mul_f64(1.5).min(Duration::from_millis(100));
    }
}

pub fn busy() -> Refusal {
    Limits::hit("thread_wait");
    RefusalCode::ThreadBusy
        .because("The thread is running another batch, and did not come free within `limits.thread_wait`.")
}

impl Engine {
    pub(super) async fn wait_in_line(&self, claimant: &Claimant<'_>) -> Result<KeyedGuard<'_, Key>, Refusal> {
        timeout_at(claimant.deadline, self.turns.lock(claimant.space.thread_key(claimant.thread)))
            .await
            .map_err(|_| busy())
    }

    /// The running batch that a claimant without a key repeats, if this replica is the one running it.
    pub(super) async fn repeated_here(&self, claimant: &Claimant<'_>) -> Result<Option<BatchRow>, Refusal> {
        if claimant.mark.is_none() || !self.turns.is_held(&claimant.space.thread_key(claimant.thread)) {
            return Ok(None);
        }
        match Thread::load(&self.storage, claimant.space, claimant.thread).await?.open_batch {
            Some(holder) if self.is_repeated_by(&holder, claimant).await? => {
                Ok(self.storage.batch(&holder).await?)
            }
            _ => Ok(None),
        }
    }

    async fn is_repeated_by(&self, batch: &str, claimant: &Claimant<'_>) -> Result<bool, Refusal> {
        let plan = if claimant.mark.is_some() { self.storage.plan(batch).await? } else { None };
        Ok(plan
            .as_deref()
            .map(payload::decode::<Plan>)
            .transpose()?
            .is_some_and(|plan| plan.mark == claimant.mark))
    }

    /// Reads the thread once no batch holds it, closing one that was abandoned.
    pub(super) async fn free_thread(&self, claimant: &Claimant<'_>) -> Result<Turn, Refusal> {
        let (mut backoff, mut rejected) = (Backoff::new(), None);
        loop {
            let thread = Thread::load(&self.storage, claimant.space, claimant.thread).await?;
            // Asked after the thread was read: a batch that took this key since then has also moved the fence.
            if let Some(key) = &claimant.key
                && let Some(row) = self.storage.batch_by_key(key).await?
            {
                return Ok(Turn::Retry(row));
            }
            let Some(holder) = &thread.open_batch else {
                if let Some((mark, batch)) = &thread.head.last_batch
                    && claimant.mark == Some(*mark)
                    && let Some(row) = self.storage.batch(batch).await?
                {
                    return Ok(Turn::Retry(row));
                }
                // The version that its own rejection made is no surprise to the claimant.
                if rejected.is_none_or(|at| thread.version != at + 1) {
                    claimant.check_version(&thread)?;
                }
                return Ok(Turn::Free(thread.into()));
            };
            let Some(row) = self.storage.batch(holder).await?.filter(|row| !row.status.is_finished()) else {
                backoff.pause().await;
                continue;
            };
            if self.is_repeated_by(holder, claimant).await? {
                return Ok(Turn::Retry(row));
            }
            if row.status == BatchStatus::Waiting
                && claimant.preconditions.on_pending == Some(OnPending::Reject)
            {
                claimant.check_version(&thread)?;
                rejected = Some(thread.version);
                Box::pin(self.reject_pending(&row)).await?;
            } else {
                Box::pin(self.clear_the_way(row, claimant, &mut backoff)).await?;
            }
        }
    }

    async fn clear_the_way(
        &self,
        holder: BatchRow,
        claimant: &Claimant<'_>,
        backoff: &mut Backoff,
    ) -> Result<(), Refusal> {
        match holder.status {
            _ if holder.overdue => self.settle_overdue(&holder).await,
            BatchStatus::Waiting => {
                let detail =
                    "The thread is waiting for an approval. Decide it, or send \"on_pending\": \"reject\".";
                Err(RefusalCode::ApprovalPending.because(detail).about_batch(&holder.id))
            }
            _ if Instant::now() >= claimant.deadline => Err(busy().about_batch(&holder.id)),
            _ => {
                backoff.pause().await;
                Ok(())
            }
        }
    }
}
