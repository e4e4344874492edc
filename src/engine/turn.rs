//! Waiting for a thread. It runs one batch at a time, over all replicas.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::plan::Plan;
use super::{Engine, OnPending, Preconditions};
use crate::keyed_lock::KeyedGuard;
use crate::model::{Key, Refusal, RefusalCode, Space};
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

pub enum Turn {
    Free(Thread),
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
    metrics::counter!("toolyard_limit_hits_total", "limit" => "thread_wait").increment(1);
    RefusalCode::ThreadBusy
        .because("The thread is running another batch, and did not come free within `limits.thread_wait`.")
}

impl Engine {
    pub(super) async fn wait_in_line(&self, claimant: &Claimant<'_>) -> Result<KeyedGuard<'_, Key>, Refusal> {
        timeout_at(claimant.deadline, self.turns.lock(claimant.space.thread_key(claimant.thread)))
            .await
            .map_err(|_| busy())
    }

    /// Reads the thread once no batch holds it, closing one that was abandoned.
    pub(super) async fn free_thread(&self, claimant: &Claimant<'_>) -> Result<Turn, Refusal> {
        let mut backoff = Backoff::new();
        loop {
            let thread = Thread::load(&self.storage, claimant.space, claimant.thread).await?;
            // Asked after the thread was read: a batch that took this key since then has also moved the fence.
            if let Some(key) = &claimant.key
                && let Some(row) = self.storage.batch_by_key(key).await?
            {
                return Ok(Turn::Retry(row));
            }
            let Some(holder) = &thread.open_batch else { return self.check_free(thread, claimant).await };
            let Some(row) = self.storage.batch(holder).await?.filter(|row| !row.status.is_finished()) else {
                backoff.pause().await;
                continue;
            };
            if let Some(mark) = claimant.mark
                && let Some(plan) = self.storage.plan(holder).await?
                && payload::decode::<Plan>(&plan)?.mark == Some(mark)
            {
                return Ok(Turn::Retry(row));
            }
            Box::pin(self.clear_the_way(row, claimant, &mut backoff)).await?;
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
            BatchStatus::Waiting if claimant.preconditions.on_pending == Some(OnPending::Reject) => {
                self.reject_pending(&holder).await
            }
            BatchStatus::Waiting => {
                let detail =
                    "The thread is waiting for an approval. Decide it, or send \"on_pending\": \"reject\".";
                Err(RefusalCode::ApprovalPending.because(detail).about_batch(&holder.id))
            }
            _ if Instant::now() >= claimant.deadline => Err(busy().about_batch(&holder.id)),
            _ => Ok(backoff.pause().await),
        }
    }

    async fn check_free(&self, thread: Thread, claimant: &Claimant<'_>) -> Result<Turn, Refusal> {
        if let Some((mark, batch)) = &thread.head.last_batch
            && claimant.mark == Some(*mark)
            && let Some(row) = self.storage.batch(batch).await?
        {
            return Ok(Turn::Retry(row));
        }
        match claimant.preconditions.expected_version {
            Some(expected) if expected != thread.version => Err(RefusalCode::VersionMismatch
                .because(format!("The thread is at version {}, not {expected}.", thread.version))),
            _ => Ok(Turn::Free(thread)),
        }
    }
}
