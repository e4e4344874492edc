//! A batch's whole way, from a request to its answer.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::answered::Answered;
use super::arrival::{Arrival, Receipt};
use super::recovery::{self, Followed};
use super::request::{Preconditions, Submission};
use super::service::Engine;
use super::steps::claim::{Claim, Turn};
use super::steps::commit::commit;
use super::steps::decode::decode;
use super::steps::enter::enter;
use super::steps::plan::plan;
use super::steps::recognise::recognise;
use super::steps::reduce::reduce;
use super::steps::run::run;
use super::{cancel, job, queue};
use crate::model::Refusal;
use crate::storage::Fenced;

impl Engine {
    pub async fn execute(self: &Arc<Self>, mut submission: Submission) -> Result<Answered, Refusal> {
        let (engine, registry) = (Arc::clone(self), self.registry());
        let seat = self.admission.seat(&registry.limits, &submission.caller, submission.thread.as_deref())?;
        let (sender, accepted) = oneshot::channel();
        let receipt = Receipt(submission.detach.then_some(sender));
        let finished = self.to_completion(async move {
            let _room = (seat, submission.weight.take());
            registry.limits.apply_to(&submission.caller);
            let mut arrival = decode(submission, registry, receipt)?;
            match take_through_steps(&engine, &mut arrival).await {
                Err(refusal) => Box::pin(queue::withdraw(&engine, arrival, refusal)).await,
                answered => answered,
            }
        });
        tokio::select! {
            biased;
            Ok(running) = accepted => Ok(running),
            finished = finished => finished,
        }
    }
}

/// A step that finds that someone else wrote first is stale, and the request starts again from what they wrote.
async fn take_through_steps(engine: &Engine, arrival: &mut Arrival) -> Result<Answered, Refusal> {
    let (storage, mut claim) = (&engine.storage, claim_for(engine, arrival));
    loop {
        let seen = match &claim {
            Some(claim) => claim.look().await?,
            None => None,
        };
        if let Some(first) = recognise(storage, arrival, seen.as_ref()).await? {
            claim.iter_mut().for_each(Claim::leave_line);
            match Box::pin(recovery::follow_retry(engine, first, arrival)).await? {
                Followed::Answered(answered) => return Ok(answered),
                Followed::StillQueued(abandoned) => queue::adopt(arrival, abandoned, claim.as_mut()),
            }
            continue;
        }
        let thread = match &mut claim {
            None => None,
            Some(claim) => match claim.judge(seen).await? {
                Turn::Free(thread) => Some(*thread),
                Turn::Busy => {
                    Box::pin(queue::wait(engine, arrival, claim)).await?;
                    continue;
                }
                Turn::Blocked(obstacle) => {
                    Box::pin(cancel::make_way(engine, &arrival.submission.caller.space, obstacle)).await?;
                    continue;
                }
            },
        };

        let mut batch = plan(engine, arrival, thread).await?;
        if enter(storage, arrival, &mut batch).await?.is_stale() {
            Box::pin(queue::check_place(arrival)).await?;
            arrival.lost_a_race = true;
            continue;
        }
        let (origin, may_write) = (&arrival.submission.origin, batch.lease.is_some());
        if let Fenced::Applied(stop) = run(engine, &mut batch, origin, job::launch).await? {
            let conclusion = reduce(&mut batch, &stop);
            let parent = batch.plan.start.head.parent.clone().filter(|_| conclusion.ends_a_task());
            if let Fenced::Applied(answered) = commit(storage, batch, conclusion, origin).await? {
                if let Some(parent) = parent {
                    drop(claim);
                    Box::pin(recovery::wake_soon(engine, &parent.batch_id)).await;
                }
                return Ok(answered);
            }
        } else {
            drop(batch);
        }
        // Only a batch that ran outside the ledger, and so only read, may run again.
        if may_write {
            drop(claim);
            return Box::pin(recovery::await_answer(engine, &arrival.id, origin)).await;
        }
        arrival.lost_a_race = true;
    }
}

fn claim_for<'a>(engine: &'a Engine, arrival: &Arrival) -> Option<Claim<'a>> {
    let Submission { caller, thread, request, .. } = &arrival.submission;
    let preconditions =
        Preconditions { expected_version: request.expected_version, on_pending: request.on_pending };
    Some(Claim::new(engine, &caller.space, thread.as_ref()?, preconditions, &arrival.registry.limits))
}
