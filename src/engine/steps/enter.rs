//! Enters a batch in the ledger before it runs, unless running it twice would go unnoticed.

use crate::engine::answered::Answered;
use crate::engine::arrival::Arrival;
use crate::engine::batch::Batch;
use crate::engine::ledger;
use crate::model::{Call, Effect, Refusal};
use crate::policy::Awaited;
use crate::storage::{Fenced, Storage};

/// It is stale if another request took the key or changed the thread first.
pub async fn enter(storage: &Storage, arrival: &mut Arrival, batch: &mut Batch) -> Result<Fenced, Refusal> {
    if !needs_ledger(arrival, batch) {
        return Ok(Fenced::Applied(()));
    }
    batch.plan.first_intents = first_intents(batch);
    let queued = arrival.queued.as_ref().and_then(|queued| queued.lease.as_ref());
    let Fenced::Applied(lease) = Box::pin(ledger::open(storage, batch, arrival.ticket, queued)).await? else {
        return Ok(Fenced::Stale);
    };
    if let Some(queued) = arrival.queued.take().and_then(|queued| queued.lease) {
        queued.hand_over_to(&lease);
    }
    batch.entered(lease);
    tracing::debug!(batch = arrival.id, "entered the ledger");
    if arrival.receipt.is_awaited() {
        arrival.receipt.send(Answered::fresh(batch.plan.first_answer()));
    }
    Ok(Fenced::Applied(()))
}

fn first_intents(Batch { plan, catalog, .. }: &Batch) -> Vec<usize> {
    let writes_at_once = |call: &Call| {
        call.withheld.is_none()
            && catalog
                .find(&call.name)
                .zip(call.args.as_ref().ok())
                .is_some_and(|(tool, args)| tool.writes_at_once(args))
    };
    (0..plan.calls.len()).filter(|position| writes_at_once(&plan.calls[*position])).collect()
}

fn needs_ledger(arrival: &Arrival, batch: &Batch) -> bool {
    let Batch { plan, catalog, thread, .. } = batch;
    let tools = || plan.calls.iter().filter_map(|call| catalog.find(&call.name));
    let will_be_asked_for = arrival.ticket.is_some() || arrival.submission.detach || arrival.queued.is_some();
    let may_write_or_wait = || {
        tools().any(|tool| {
            let may_be_gated =
                tool.spec.approval && plan.audience.takes(&Awaited::Approval { summary: None });
            tool.spec.effect == Effect::Write || tool.uses_once || may_be_gated
        })
    };
    // Outside the ledger a batch does not hold its thread, and runs again if the thread changes under it.
    let must_hold_thread = || {
        arrival.lost_a_race
            || arrival.submission.origin.events.is_some()
            || tools().any(|tool| tool.is_metered || tool.spec.effect != Effect::Read)
    };
    will_be_asked_for
        || plan.resumes_itself
        || may_write_or_wait()
        || (thread.is_some() && must_hold_thread())
}
