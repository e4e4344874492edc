//! Batches that are in the ledger already: joining, resuming, cancelling and closing them.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::conclude::Ending;
use super::drive::{Job, interim_change};
use super::plan::{Plan, Step};
use super::start::Accept;
use super::turn::Backoff;
use super::{Answered, Engine, Origin};
use crate::model::{Refusal, RefusalCode, Space};
use crate::storage::{
    BatchChange, BatchRow, BatchStatus, BatchWrite, Fence, Lease, Storage, StorageError, Write, payload,
};
use crate::thread::Thread;

/// An open batch, as the ledger has it.
pub struct Opened {
    pub plan: Plan,
    pub steps: Vec<Step>,
    pub fence: Fence,
}

/// What to do with a batch once it is this replica's.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Resume,
    Close,
}

/// With storage down, nobody can say how far a batch that is under way has come.
fn in_doubt(batch: &str) -> impl Fn(Refusal) -> Refusal {
    move |refusal| match refusal.code {
        RefusalCode::StorageUnavailable => Refusal::left_unfinished(batch),
        _ => refusal,
    }
}

impl Engine {
    pub async fn batch(&self, space: &Space, id: &str) -> Result<BatchRow, Refusal> {
        let row = if Storage::is_batch_id(id) { self.storage.batch(id).await? } else { None };
        row.filter(|row| row.space == space.key(&[])).ok_or_else(|| Refusal::not_found("batch", id))
    }

    async fn reread(&self, id: &str) -> Result<BatchRow, Refusal> {
        let deleted = || {
            RefusalCode::ThreadBusy
                .because("The batch was closed, and its thread deleted, while it ran.")
                .about_batch(id)
        };
        self.storage.batch(id).await?.ok_or_else(deleted)
    }

    /// `None` if the batch has moved on meanwhile, so that its steps may not be those of this row.
    pub(super) async fn load(&self, row: &BatchRow) -> Result<Option<Opened>, Refusal> {
        let Some(plan) = self.storage.plan(&row.id).await? else { return Ok(None) };
        let plan: Plan = payload::decode(&plan)?;
        let steps = self.steps(&plan).await?;
        let is_unchanged = self.storage.batch(&row.id).await?.is_some_and(|now| now.fence == row.fence);
        Ok(is_unchanged.then_some(Opened { plan, steps, fence: row.fence }))
    }

    async fn steps(&self, plan: &Plan) -> Result<Vec<Step>, Refusal> {
        let mut steps = vec![Step::NotStarted; plan.calls.len()];
        for (position, step) in self.storage.steps(&plan.id).await? {
            if let Some(slot) = steps.get_mut(position as usize) {
                *slot = payload::decode(&step)?;
            }
        }
        Ok(steps)
    }

    /// Answers a retry: with the stored answer, by waiting for the replica that runs it, or by resuming it.
    pub(super) async fn join(
        &self,
        row: BatchRow,
        origin: &Origin,
        accept: &mut Accept,
    ) -> Result<Answered, Refusal> {
        let id = row.id.clone();
        self.follow(row, origin, accept).await.map_err(in_doubt(&id))
    }

    async fn follow(
        &self,
        mut row: BatchRow,
        origin: &Origin,
        accept: &mut Accept,
    ) -> Result<Answered, Refusal> {
        let (mut backoff, deadline) =
            (Backoff::new(), Instant::now() + self.registry().limits.batch_timeout.0);
        loop {
            if row.status.is_finished() || (row.status == BatchStatus::Waiting && !row.overdue) {
                return Ok(Answered::stored(&row, &self.storage).await?.replayed());
            }
            if let Some(accept) = accept.take() {
                let _ = accept.send(Answered::stored(&row, &self.storage).await?);
            }
            let taken = match row.status {
                BatchStatus::Waiting => self.expire_approvals(&row, origin).await?,
                _ if row.overdue => {
                    self.take_over(
                        &row,
                        if row.cancel_requested { Intent::Close } else { Intent::Resume },
                        origin,
                    )
                    .await?
                }
                _ if Instant::now() > deadline => {
                    return Err(RefusalCode::ThreadBusy
                        .because("The batch is still running.")
                        .about_batch(&row.id));
                }
                _ => None,
            };
            if let Some(answered) = taken {
                return Ok(answered);
            }
            backoff.pause().await;
            row = self.reread(&row.id).await?;
        }
    }

    /// The answer that whoever holds a batch gives it.
    pub(super) fn await_answer<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Answered, Refusal>> {
        Box::pin(async move {
            self.join(self.reread(id).await.map_err(in_doubt(id))?, &Origin::default(), &mut None).await
        })
    }

    /// `None` means that someone else was quicker.
    async fn take_over(
        &self,
        row: &BatchRow,
        intent: Intent,
        origin: &Origin,
    ) -> Result<Option<Answered>, Refusal> {
        let Some(plan) = self.storage.plan(&row.id).await? else { return Ok(None) };
        let plan: Plan = payload::decode(&plan)?;
        let due_in = self.storage.settings().lease.0;
        let change = BatchChange::Update {
            expected: row.fence,
            status: BatchStatus::Running,
            due_in,
            answer: row.answer.clone(),
            steps: Vec::new(),
        };
        let write = Write {
            fence: Fence::fresh(),
            thread: None,
            batch: Some(BatchWrite { id: row.id.clone(), change }),
        };
        let Some(lease) = self.storage.lease(&row.id, write).await? else { return Ok(None) };
        // Read only now: until the fence moved, the old holder could still store an intent.
        let steps = self.steps(&plan).await?;
        self.carry_on(&plan, steps, lease, intent, origin).await
    }

    /// Stores a waiting batch's new steps, and resumes it if none is pending any more.
    pub(super) async fn proceed(&self, opened: Opened, origin: &Origin) -> Result<Option<Answered>, Refusal> {
        let Opened { plan, steps, fence } = opened;
        let (change, answered) =
            interim_change(&plan, &self.registry().channels, fence, &steps, self.storage.settings().lease.0);
        let write = Write {
            fence: Fence::fresh(),
            thread: None,
            batch: Some(BatchWrite { id: plan.id.clone(), change }),
        };
        if answered.status == BatchStatus::Waiting {
            return Ok(self.storage.write(write).await?.then_some(answered));
        }
        let Some(lease) = self.storage.lease(&plan.id, write).await? else { return Ok(None) };
        self.carry_on(&plan, steps, lease, Intent::Resume, origin).await
    }

    async fn carry_on(
        &self,
        plan: &Plan,
        steps: Vec<Step>,
        lease: Lease,
        intent: Intent,
        origin: &Origin,
    ) -> Result<Option<Answered>, Refusal> {
        let catalog =
            plan.catalog(&self.registry()).await.narrowed_to(plan.toolset.as_ref().map(std::slice::from_ref));
        let thread = match plan.stored_thread() {
            Some(id) => Some(Thread::load(&self.storage, &plan.caller.space, id).await?),
            None => None,
        };
        let mut job = Job::new(plan, &catalog, thread.as_ref(), origin);
        (job.steps, job.lease) = (steps, Some(lease));
        match intent {
            Intent::Resume => Box::pin(self.drive(job)).await,
            Intent::Close => Box::pin(self.finish(job, Ending::Cancelled)).await,
        }
    }

    /// Closes a batch whose replica is gone, or rejects its expired approvals.
    pub(super) async fn settle_overdue(&self, row: &BatchRow) -> Result<(), Refusal> {
        match row.status {
            BatchStatus::Waiting => self.expire_approvals(row, &Origin::default()).await.map(drop),
            _ => self.take_over(row, Intent::Close, &Origin::default()).await.map(drop),
        }
    }

    /// Reads a batch, after rejecting any approvals that have expired.
    pub async fn current_batch(self: &Arc<Self>, space: &Space, id: &str) -> Result<Answered, Refusal> {
        let row = self.batch(space, id).await?;
        if row.status != BatchStatus::Waiting || !row.overdue {
            return Ok(Answered::stored(&row, &self.storage).await?);
        }
        let engine = Arc::clone(self);
        self.to_completion(async move { engine.settle_overdue(&row).await }).await?;
        Ok(Answered::stored(&self.batch(space, id).await?, &self.storage).await?)
    }

    /// Stops a batch wherever it runs, and gives its last answer.
    pub async fn cancel(self: &Arc<Self>, space: &Space, id: &str) -> Result<Answered, Refusal> {
        let (mut row, engine) = (self.batch(space, id).await?, Arc::clone(self));
        self.to_completion(async move {
            let mut backoff = Backoff::new();
            while !row.status.is_finished() {
                if row.status == BatchStatus::Waiting || row.overdue {
                    engine.take_over(&row, Intent::Close, &Origin::default()).await?;
                } else if row.cancel_requested {
                    backoff.pause().await;
                } else {
                    engine.storage.request_cancel(&row.id).await?;
                }
                row = engine.reread(&row.id).await?;
            }
            Ok(Answered::stored(&row, &engine.storage).await?)
        })
        .await
    }

    /// Settles the batches that nobody has come back for.
    pub async fn sweep(self: &Arc<Self>) -> Result<(), StorageError> {
        for row in self.storage.neglected_batches().await? {
            let engine = Arc::clone(self);
            self.tasks.spawn(async move { engine.settle_overdue(&row).await });
        }
        Ok(())
    }
}
