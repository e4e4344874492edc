//! Stopping a batch, wherever it runs, and the subagents that work for it.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};

use super::answer::Answer;
use super::answered::Answered;
use super::backoff::Backoff;
use super::pending::Pending;
use super::request::Origin;
use super::service::Engine;
use super::steps::claim::Obstacle;
use super::{ledger, recovery};
use crate::model::{Refusal, RefusalCode, Space};
use crate::storage::{BatchRow, BatchStatus, Fenced};
use crate::thread::Thread;

impl Engine {
    /// Gives the batch's last answer.
    pub async fn cancel(
        self: &Arc<Self>,
        space: &Space,
        id: &str,
        origin: Origin,
    ) -> Result<Answered, Refusal> {
        let (row, engine, space) =
            (ledger::find(&self.storage, space, id).await?, Arc::clone(self), space.clone());
        self.to_completion(async move { stop(&engine, &space, row, &origin).await }).await
    }
}

async fn stop(engine: &Engine, space: &Space, row: BatchRow, origin: &Origin) -> Result<Answered, Refusal> {
    let pending = if row.status.is_finished() { Vec::new() } else { Answer::in_brief(&row)?.pending };
    let answered = close(engine, row, origin).await?;
    stop_subagents(engine, space, &pending).await.map(|()| answered)
}

/// Clears a thread of the batch that is in its way.
pub async fn make_way(engine: &Engine, space: &Space, obstacle: Obstacle) -> Result<(), Refusal> {
    let pending =
        if let Obstacle::ToReject(row) = &obstacle { Answer::in_brief(row)?.pending } else { Vec::new() };
    recovery::clear(engine, obstacle).await?;
    stop_subagents(engine, space, &pending).await
}

/// The commit left errands that would do this too, but only after the caller had been answered.
async fn stop_subagents(engine: &Engine, space: &Space, pending: &[Pending]) -> Result<(), Refusal> {
    let children = pending.iter().flat_map(|entry| &entry.thread);
    try_join_all(children.map(|child| stop_thread(engine, space, child))).await.map(drop)
}

async fn close(engine: &Engine, mut row: BatchRow, origin: &Origin) -> Result<Answered, Refusal> {
    let mut backoff = Backoff::new();
    while !row.status.is_finished() {
        if !row.cancel_requested {
            // Stored first, so that after a crash in what follows a retry closes the batch and does not resume it.
            engine.storage.request_cancel(&row.id).await?;
            tracing::debug!(batch = row.id, "asked to stop");
        } else if row.status == BatchStatus::Running && !row.overdue {
            backoff.pause().await;
        } else if let Fenced::Applied(answered) = recovery::take_over_and_close(engine, &row, origin).await? {
            return Ok(answered);
        }
        row = recovery::reread(engine, &row.id).await?;
    }
    Ok(Answered::stored(&row, &engine.storage).await?)
}

/// Stops a batch, unless it is gone.
pub async fn stop_batch(engine: &Engine, space: &Space, id: &str) -> Result<(), Refusal> {
    match async {
        stop(engine, space, ledger::find(&engine.storage, space, id).await?, &Origin::default()).await
    }
    .await
    {
        Err(refusal) if !matches!(refusal.code, RefusalCode::NotFound | RefusalCode::ThreadBusy) => {
            Err(refusal)
        }
        _ => Ok(()),
    }
}

pub async fn stop_jobs(engine: &Engine, space: &Space, thread: &str) -> Result<(), Refusal> {
    let jobs = engine.storage.jobs(&space.thread_key(thread), true, usize::MAX).await?;
    try_join_all(jobs.iter().map(|job| stop_batch(engine, space, &job.id))).await.map(drop)
}

/// Stops a thread's batch and its jobs.
pub fn stop_thread<'a>(
    engine: &'a Engine,
    space: &'a Space,
    id: &'a str,
) -> BoxFuture<'a, Result<(), Refusal>> {
    Box::pin(async move {
        if let Some(batch) = Thread::load(&engine.storage, space, id).await?.open_batch {
            stop_batch(engine, space, &batch).await?;
        }
        stop_jobs(engine, space, id).await
    })
}
