//! Runs a batch's calls until they settle, its time is up, or it is cancelled.

mod background;
mod calls;
mod context;
mod jobs;
mod order;
mod recorder;
mod subagent;

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::context::{Context, Launch};
use crate::engine::batch::{Batch, Stop};
use crate::engine::ledger;
use crate::engine::request::Origin;
use crate::engine::service::Engine;
use crate::json;
use crate::model::{Refusal, Secrets};
use crate::policy::Interruption;
use crate::storage::{Fenced, Lease, Storage};

/// A batch on a thread that skipped the ledger enters it after this long, so that it can be seen, cancelled and waited for.
const OUTSIDE_LEDGER_FOR: Duration = Duration::from_millis(50);
/// A large batch is slow for its size alone, and storing its plan would make several more copies of it.
const LONGER_PER_MEBIBYTE: Duration = Duration::from_millis(100);

/// It is stale if the batch or its thread has passed to someone else meanwhile.
pub async fn run(
    engine: &Engine,
    batch: &mut Batch,
    origin: &Origin,
    launch: Launch,
) -> Result<Fenced<Stop>, Refusal> {
    if !origin.secrets.is_empty() {
        // A plan that was read from the ledger has none.
        batch.plan.secrets = Secrets::of(origin.secrets.values());
    }
    let storage = &engine.storage;
    let (started, progress, mut late_lease) = (Instant::now(), std::mem::take(&mut batch.progress), None);
    let context = Context::new(engine, batch, progress, origin, launch);
    let stopped = until_stopped(storage, batch, &context, origin, &mut late_lease).await;
    batch.progress = context.into_progress();
    late_lease.into_iter().for_each(|lease| batch.entered(lease));
    metrics::histogram!("toolyard_batch_calls").record(batch.progress.len() as f64);
    metrics::histogram!("toolyard_batch_duration_seconds").record(started.elapsed());
    match stopped {
        Ok(stop) => {
            tracing::debug!(batch = batch.plan.id, ?stop, "ran");
            Ok(Fenced::Applied(stop))
        }
        Err(Interruption::Replaced) => {
            tracing::debug!(batch = batch.plan.id, "stopped, because someone else wrote first");
            Ok(Fenced::Stale)
        }
        Err(Interruption::StorageFailed(refusal)) => {
            let progress = std::mem::take(&mut batch.progress);
            Err(ledger::give_up(storage, &batch.plan.id, batch.lease.take(), progress, refusal))
        }
    }
}

async fn until_stopped(
    storage: &Storage,
    batch: &Batch,
    context: &Context<'_>,
    origin: &Origin,
    late_lease: &mut Option<Lease>,
) -> Result<Stop, Interruption> {
    let mut calls = pin!(async {
        let run = timeout(time_allowed(batch), calls::run_all(context));
        let reporting = batch.plan.is_job().then(|| Box::pin(background::report_progress(context)));
        let taken_back = OptionFuture::from(origin.cancelled.as_ref().map(CancellationToken::cancelled));
        tokio::select! {
            biased;
            ran = run => ran.map_or(Ok(Stop::TimedOut), |ran| ran.map(|()| Stop::Settled)),
            Some(()) = taken_back => Ok(Stop::Cancelled),
            Some(never) = OptionFuture::from(reporting) => match never {},
        }
    });
    if batch.lease.is_none() && batch.thread.is_some() {
        if let Ok(stopped) = timeout(OUTSIDE_LEDGER_FOR, &mut calls).await {
            return stopped;
        }
        if let Some(longer) = allowance_for_size(batch)
            && let Ok(stopped) = timeout(longer, &mut calls).await
        {
            return stopped;
        }
        // The calls go on meanwhile, since one may hold the connection that this waits for.
        let mut opening = Box::pin(ledger::open(storage, batch, None, None));
        let (opened, stopped) = tokio::select! {
            opened = &mut opening => (opened, None),
            stopped = &mut calls => (opening.await, Some(stopped)),
        };
        *late_lease = Some(Interruption::unless_applied(opened)?);
        tracing::debug!(batch = batch.plan.id, "entered the ledger");
        if let Some(stopped) = stopped {
            return stopped;
        }
    }
    match batch.lease.as_ref().or(late_lease.as_ref()) {
        Some(lease) => lease.stop.run_until_cancelled(calls).await.unwrap_or(Ok(Stop::Cancelled)),
        None => calls.await,
    }
}

/// A job keeps nobody waiting, so it may take as long as its tool's own `timeout` says, beyond a batch's time.
fn time_allowed(Batch { plan, catalog, .. }: &Batch) -> Duration {
    let tool = plan.calls.first().filter(|_| plan.is_job()).and_then(|call| catalog.find(&call.name));
    catalog.registry.limits.batch_timeout.0 + tool.map_or(Duration::ZERO, |tool| tool.options.time_allowed())
}

fn allowance_for_size(batch: &Batch) -> Option<Duration> {
    let args = batch.plan.calls.iter().filter_map(|call| call.args.as_ref().ok());
    let mebibytes = args.map(|args| json::size_in_memory(args.as_value())).sum::<usize>() >> 20;
    (mebibytes > 0).then(|| LONGER_PER_MEBIBYTE * mebibytes.min(20) as u32)
}
