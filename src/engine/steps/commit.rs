//! Stores what a batch has come to, in one write.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::answered::Answered;
use crate::engine::batch::{Batch, Conclusion};
use crate::engine::request::Origin;
use crate::engine::{errand, ledger};
use crate::model::{ErrorCode, Facts, Refusal};
use crate::storage::{BatchStatus, Fence, Fenced, Record, Storage};
use crate::telemetry;
use crate::webhook::EventType;

/// It is stale if the batch or its thread has passed to someone else, whose answer is then the one that counts.
pub async fn commit(
    storage: &Arc<Storage>,
    mut batch: Box<Batch>,
    conclusion: Conclusion,
    origin: &Origin,
) -> Result<Fenced<Answered>, Refusal> {
    let (write, answered, stopped, to_salvage) = match conclusion {
        Conclusion::Waiting => {
            let fence = batch.lease.as_ref().map_or(Fence::NONE, |lease| lease.fence);
            let (write, answered) = ledger::checkpoint(
                storage,
                &batch.plan,
                &batch.progress,
                (fence, BatchStatus::Waiting),
                &batch.catalog.registry.channels,
            );
            let is_news = (batch.progress.iter())
                .any(|call| !call.journal.is_announced && call.open_waits().next().is_some());
            let webhooks = if is_news { batch.catalog.registry.webhooks.as_slice() } else { &[] };
            let write = write.and(errand::announce(EventType::Waiting, &batch.plan, webhooks));
            (Some(write), answered, Vec::new(), std::mem::take(&mut batch.progress))
        }
        Conclusion::Finished { mut answered, thread, also, stopped, to_salvage } => {
            let is_recorded = storage.settings().record == Record::All && !batch.plan.is_lookup;
            let has_something_to_store = batch.lease.is_some() || thread.is_some() || is_recorded;
            let write = has_something_to_store.then(|| {
                let events =
                    errand::announce(EventType::Finished, &batch.plan, &batch.catalog.registry.webhooks);
                ledger::finish(&batch, &mut answered, thread.map(|write| *write)).and(also).and(events)
            });
            (write, answered, stopped, to_salvage)
        }
    };
    let (id, lease) = (&batch.plan.id, batch.lease.take());
    let written = match write {
        Some(write) => storage.write(write).await,
        None => Ok(Fenced::Applied(())),
    };
    let written = match written {
        Ok(written) => written,
        Err(error) => return Err(ledger::give_up(storage, id, lease, to_salvage, error.into())),
    };
    lease.into_iter().for_each(|lease| lease.settle());
    if written.is_stale() {
        tracing::debug!(batch = id, "not committed, because someone else wrote first");
        return Ok(Fenced::Stale);
    }
    audit_stopped_calls(&batch, &stopped, origin);
    if answered.status.is_finished() {
        metrics::counter!("toolyard_batches_total", "status" => answered.status.as_str()).increment(1);
    }
    tracing::debug!(batch = id, status = answered.status.as_str(), "committed");
    Ok(Fenced::Applied(answered))
}

fn audit_stopped_calls(Batch { plan, catalog, .. }: &Batch, stopped: &[(usize, ErrorCode)], origin: &Origin) {
    for (position, code) in stopped {
        let facts = Facts {
            batch_id: plan.id.clone(),
            request_id: origin.request_id.clone(),
            thread_id: plan.thread_id.clone(),
            ..Facts::outside_a_batch(Arc::clone(&plan.caller))
        };
        let call = &plan.calls[*position];
        let meter = catalog.find(&call.name).map(|tool| &tool.meter);
        telemetry::call_finished(&facts, &call.id, meter, 0, Some(*code), Duration::ZERO);
    }
}
