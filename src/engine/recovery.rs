//! Batches that are in the ledger already: following, resuming and closing them.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::answered::Answered;
use super::arrival::{Arrival, Receipt};
use super::backoff::Backoff;
use super::batch::{Batch, Stop};
use super::ledger::{self, Entry};
use super::progress::{self, Stage};
use super::request::Origin;
use super::service::Engine;
use super::steps::claim::Obstacle;
use super::steps::commit::commit;
use super::steps::reduce::reduce;
use super::steps::run::run;
use super::{endings, job};
use crate::model::{Refusal, RefusalCode};
use crate::storage::{BatchRow, BatchStatus, Fenced, Lease};
use crate::thread::Thread;

pub enum Followed {
    Answered(Answered),
    /// Its replica died while it was queued, and it is now this one's. Only a retry has the request to plan it from.
    StillQueued(Box<Batch>),
}

/// Answers a retry: with the stored answer, by waiting for the replica that runs the batch, or by resuming it.
pub async fn follow_retry(
    engine: &Engine,
    first: BatchRow,
    arrival: &mut Arrival,
) -> Result<Followed, Refusal> {
    if arrival.queued.is_some() {
        return Err(RefusalCode::ThreadBusy.because(format!("It repeats the batch `{}`.", first.id)));
    }
    let id = first.id.clone();
    follow(engine, first, &arrival.submission.origin, &mut arrival.receipt).await.map_err(in_doubt(&id))
}

/// The answer that a batch gets, from whichever replica holds it.
pub async fn await_answer(engine: &Engine, id: &str, origin: &Origin) -> Result<Answered, Refusal> {
    loop {
        let followed =
            async { follow(engine, reread(engine, id).await?, origin, &mut Receipt::default()).await };
        let closed = match followed.await.map_err(in_doubt(id))? {
            Followed::Answered(answered) => return Ok(answered),
            Followed::StillQueued(batch) => close(engine, batch, &Stop::Cancelled, origin).await?,
        };
        if let Fenced::Applied(answered) = closed {
            return Ok(answered);
        }
    }
}

async fn follow(
    engine: &Engine,
    mut row: BatchRow,
    origin: &Origin,
    receipt: &mut Receipt,
) -> Result<Followed, Refusal> {
    let (mut backoff, deadline) = (Backoff::new(), Instant::now() + engine.registry().limits.batch_timeout.0);
    loop {
        if row.status.is_finished() || (row.status == BatchStatus::Waiting && !row.overdue) {
            return Ok(Followed::Answered(Answered::stored(&row, &engine.storage).await?.replayed()));
        }
        if receipt.is_awaited() {
            receipt.send(Answered::stored(&row, &engine.storage).await?);
        }
        let ended = match row.status {
            _ if row.overdue && row.cancel_requested => take_over_and_close(engine, &row, origin).await?,
            BatchStatus::Waiting => match catch_up(engine, &row, origin).await? {
                Fenced::Applied(Some(answered)) => Fenced::Applied(answered),
                _ => Fenced::Stale,
            },
            _ if row.overdue => match take_over(engine, &row, origin).await? {
                Fenced::Applied(batch) if batch.plan.is_queued => return Ok(Followed::StillQueued(batch)),
                Fenced::Applied(batch) => resume(engine, batch, origin).await?,
                Fenced::Stale => Fenced::Stale,
            },
            _ if Instant::now() > deadline => {
                return Err(RefusalCode::ThreadBusy
                    .because("The batch is still running.")
                    .about_batch(&row.id));
            }
            _ => Fenced::Stale,
        };
        if let Fenced::Applied(answered) = ended {
            return Ok(Followed::Answered(answered));
        }
        backoff.pause().await;
        row = reread(engine, &row.id).await?;
    }
}

/// With storage down, nobody can say how far a batch that is under way has come.
fn in_doubt(batch: &str) -> impl Fn(Refusal) -> Refusal {
    move |refusal| match refusal.code {
        RefusalCode::StorageUnavailable => Refusal::left_unfinished(batch),
        _ => refusal,
    }
}

pub async fn reread(engine: &Engine, id: &str) -> Result<BatchRow, Refusal> {
    let detail = "The batch was closed, and its thread deleted, while it ran.";
    engine.storage.batch(id).await?.ok_or_else(|| RefusalCode::ThreadBusy.because(detail).about_batch(id))
}

/// The last steps of the pipeline, for a batch that has been through its first ones before.
async fn resume(
    engine: &Engine,
    mut batch: Box<Batch>,
    origin: &Origin,
) -> Result<Fenced<Answered>, Refusal> {
    match Box::pin(run(engine, &mut batch, origin, job::launch)).await? {
        Fenced::Applied(stop) => close(engine, batch, &stop, origin).await,
        Fenced::Stale => Ok(Fenced::Stale),
    }
}

/// Commits a batch as far as it has come, running nothing more.
pub async fn close(
    engine: &Engine,
    mut batch: Box<Batch>,
    stop: &Stop,
    origin: &Origin,
) -> Result<Fenced<Answered>, Refusal> {
    let conclusion = reduce(&mut batch, stop);
    commit(&engine.storage, batch, conclusion, origin).await
}

pub async fn take_over_and_close(
    engine: &Engine,
    row: &BatchRow,
    origin: &Origin,
) -> Result<Fenced<Answered>, Refusal> {
    match take_over(engine, row, origin).await? {
        Fenced::Applied(batch) => close(engine, batch, &Stop::Cancelled, origin).await,
        Fenced::Stale => Ok(Fenced::Stale),
    }
}

async fn take_over(engine: &Engine, row: &BatchRow, origin: &Origin) -> Result<Fenced<Box<Batch>>, Refusal> {
    let Fenced::Applied((entry, lease)) = ledger::take_over(&engine.storage, row).await? else {
        return Ok(Fenced::Stale);
    };
    tracing::debug!(batch = row.id, "taken over");
    if row.status == BatchStatus::Running {
        // The replica that stored these decisions may have died before it logged them.
        endings::audit(&entry.plan, endings::latest(&entry), origin).await;
    }
    rebuild(engine, entry, lease, origin).await.map(Fenced::Applied)
}

async fn rebuild(
    engine: &Engine,
    entry: Entry,
    lease: Lease,
    origin: &Origin,
) -> Result<Box<Batch>, Refusal> {
    let Entry { plan, mut progress, .. } = entry;
    engine.registry().limits.apply_to(&plan.caller);
    let catalog =
        plan.catalog(&engine.registry()).await.narrowed_to(plan.toolset.as_ref().map(std::slice::from_ref));
    let catalog = engine.tailor_for(catalog, &plan, origin).await;
    let thread = match plan.stored_thread() {
        Some(id) => Some(Thread::load(&engine.storage, &plan.caller.space, id).await?),
        None => None,
    };
    // A write that was under way in a crash may have happened, so it counts against its tool's caps.
    for (call, progress) in
        plan.calls.iter().zip(&mut progress).filter(|(_, progress)| matches!(progress.stage, Stage::Started))
    {
        let capped =
            catalog.find(&call.name).filter(|tool| tool.options.is_capped() && progress.counted.is_empty());
        progress.counted.extend(capped.map(|tool| tool.spec.name.clone()));
    }
    Ok(Box::new(Batch { plan, catalog, thread, progress, lease: Some(lease), has_steps: true.into() }))
}

/// Stores the ends of some of a waiting batch's waits, and resumes it if that lets any call go on.
///
/// `by_caller` are the positions and paths of those that this request has ended.
pub async fn store_endings(
    engine: &Engine,
    mut entry: Entry,
    by_caller: &[(usize, String)],
    origin: &Origin,
) -> Result<Fenced<Answered>, Refusal> {
    entry.progress.iter_mut().for_each(|call| call.journal.is_announced = true);
    let (storage, Entry { plan, progress, fence }) = (&engine.storage, &entry);
    let status = if progress::can_go_on(progress) { BatchStatus::Running } else { BatchStatus::Waiting };
    let (write, answered) =
        ledger::checkpoint(storage, plan, progress, (*fence, status), &engine.registry().channels);
    let written = match status {
        BatchStatus::Waiting => storage.write(write).await?.map(|()| None),
        _ => storage.lease(&plan.id, write).await?.map(Some),
    };
    let Fenced::Applied(lease) = written else { return Ok(Fenced::Stale) };
    tracing::debug!(batch = plan.id, status = status.as_str(), "stored the end of a wait");
    let ended = by_caller
        .iter()
        .filter_map(|(position, path)| Some((*position, progress[*position].journal.wait(path)?)));
    endings::audit(plan, ended.collect(), origin).await;
    match lease {
        Some(lease) => resume(engine, rebuild(engine, entry, lease, origin).await?, origin).await,
        None => Ok(Fenced::Applied(answered)),
    }
}

/// Ends the waits whose signals have come or whose time is up. It gives no answer if there are none.
async fn catch_up(
    engine: &Engine,
    row: &BatchRow,
    origin: &Origin,
) -> Result<Fenced<Option<Answered>>, Refusal> {
    let Fenced::Applied(mut entry) = ledger::read(&engine.storage, row).await? else {
        return Ok(Fenced::Stale);
    };
    if !endings::take_what_has_come(&engine.storage, &mut entry, row).await? {
        return Ok(Fenced::Applied(None));
    }
    Ok(store_endings(engine, entry, &[], origin).await?.map(Some))
}

/// Lets a waiting batch go on, if it can. It is false if the batch is running, and so must be woken later.
pub async fn wake(engine: &Engine, id: &str) -> Result<bool, Refusal> {
    loop {
        let Some(row) = engine.storage.batch(id).await?.filter(|row| !row.status.is_finished()) else {
            return Ok(true);
        };
        if row.status == BatchStatus::Running {
            return Ok(false);
        }
        if row.cancel_requested {
            let _: Fenced<Answered> = take_over_and_close(engine, &row, &Origin::default()).await?;
        } else if let Fenced::Applied(None) = catch_up(engine, &row, &Origin::default()).await? {
            return Ok(true);
        }
    }
}

/// An errand will wake the batch anyway. This is so that whoever sent the signal mostly finds that it has gone on.
pub async fn wake_soon(engine: &Engine, id: &str) {
    let (shared, id) = (engine.shared(), id.to_owned());
    let _ =
        timeout(Duration::from_secs(1), engine.to_completion(async move { wake(&shared, &id).await })).await;
}

/// Ends or resumes a batch that will not go on by itself. If someone else is quicker, that does as well.
pub async fn clear(engine: &Engine, obstacle: Obstacle) -> Result<(), Refusal> {
    let origin = &Origin::default();
    let _: Fenced<Answered> = match obstacle {
        Obstacle::Overdue(row) | Obstacle::ToReject(row) if row.cancel_requested => {
            take_over_and_close(engine, &row, origin).await?
        }
        Obstacle::Overdue(row) if row.status == BatchStatus::Waiting => {
            return wake(engine, &row.id).await.map(drop);
        }
        Obstacle::Overdue(row) => match take_over(engine, &row, origin).await? {
            Fenced::Applied(batch) if batch.plan.resumes_itself => resume(engine, batch, origin).await?,
            Fenced::Applied(batch) => close(engine, batch, &Stop::Cancelled, origin).await?,
            Fenced::Stale => Fenced::Stale,
        },
        Obstacle::ToReject(row) => {
            let Fenced::Applied(mut entry) = ledger::read(&engine.storage, &row).await? else {
                return Ok(());
            };
            endings::take_what_has_come(&engine.storage, &mut entry, &row).await?;
            endings::reject_all(&mut entry);
            store_endings(engine, entry, &[], &Origin { has_moved_on: true, ..Origin::default() }).await?
        }
    };
    Ok(())
}
