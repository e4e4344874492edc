//! A new submission: is it a retry, is its thread free, and does it need the ledger before it runs?

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::drive::Job;
use super::plan::{Messages, Plan, Step};
use super::request::{Submission, Ticket};
use super::turn::{Claimant, Turn};
use super::{Answered, Engine, Preconditions};
use crate::model::{Effect, Refusal, RefusalCode};
use crate::policy::OnError;
use crate::registry::{Catalog, Registry};
use crate::storage::{BatchRow, BatchStatus};

/// Tells a caller who will not wait that the batch is in the ledger.
pub(super) type Accept = Option<oneshot::Sender<Answered>>;

impl Engine {
    pub(super) async fn start(
        &self,
        mut submission: Submission,
        mut accept: Accept,
    ) -> Result<Answered, Refusal> {
        let registry = self.registry();
        submission.authorize(&registry)?;
        submission
            .request
            .on_error
            .as_ref()
            .map(OnError::from_request)
            .transpose()
            .map_err(Refusal::invalid)?;
        let ticket = submission.ticket();
        let (input, earlier) = submission.take_input(&registry)?;
        let messages = Messages { earlier, input };
        if submission.thread.is_some() {
            return Box::pin(self.start_on_thread(&submission, messages, ticket, &registry, accept)).await;
        }

        let plan = Plan::without_thread(&submission, messages, &registry)?;
        let catalog = plan.catalog(&registry).await.with_toolset(plan.toolset.as_ref())?;
        let mut job = Job::new(&plan, &catalog, None, &submission.origin);
        if ticket.is_some() || accept.is_some() || needs_ledger(&plan, &catalog) {
            while !Box::pin(self.open(&mut job, ticket)).await? {
                // Without a key, only its own earlier attempt can be in the way: one that landed unseen.
                if ticket.is_none() {
                    return self.await_answer(&plan.id).await;
                }
                if let Some(answered) = Box::pin(self.retried(ticket, &submission, &mut accept)).await? {
                    return Ok(answered);
                }
            }
            self.tell_accepted(&job, &mut accept);
        }
        self.drive(job)
            .await?
            .ok_or_else(|| RefusalCode::ThreadBusy.because("Another request took over this batch."))
    }

    async fn start_on_thread(
        &self,
        submission: &Submission,
        messages: Messages,
        ticket: Option<Ticket>,
        registry: &Arc<Registry>,
        mut accept: Accept,
    ) -> Result<Answered, Refusal> {
        let (request, origin) = (&submission.request, &submission.origin);
        let preconditions =
            Preconditions { expected_version: request.expected_version, on_pending: request.on_pending };
        let claimant = Claimant {
            space: &submission.caller.space,
            thread: submission.thread.as_deref().unwrap_or_default(),
            preconditions,
            key: ticket.map(|ticket| ticket.key),
            mark: messages.input.mark().filter(|_| ticket.is_none()),
            deadline: Instant::now() + registry.limits.thread_wait.0,
        };
        // A retry joins its batch without waiting in line behind it. If the batch was itself still in line,
        // it is there to be joined by the time that the retry would be refused.
        let mut busy = None;
        let mut in_line = loop {
            if let Some(answered) = self.retried(ticket, submission, &mut accept).await? {
                return Ok(answered);
            }
            if let Some(row) = self.repeated_here(&claimant).await? {
                return Box::pin(self.join(row, origin, &mut accept)).await;
            }
            busy.map_or(Ok(()), Err)?;
            match self.wait_in_line(&claimant).await {
                Ok(turn) => break Some(turn),
                Err(refusal) => busy = Some(refusal),
            }
        };
        let mut lost_a_race = false;
        loop {
            let thread = match self.free_thread(&claimant).await? {
                Turn::Free(thread) => thread,
                Turn::Retry(row) => {
                    in_line.take();
                    check_fingerprint(ticket, &row)?;
                    return Box::pin(self.join(row, origin, &mut accept)).await;
                }
            };
            let plan =
                Plan::on_thread(submission, messages.clone(), &thread, &self.storage, registry).await?;
            let catalog = plan.catalog(registry).await.with_toolset(plan.toolset.as_ref())?;
            let mut job = Job::new(&plan, &catalog, Some(&*thread), origin);

            // A batch that only reads runs at once and commits if the thread has not changed. Should it have,
            // running it again must go unnoticed, which rules out one that is watched or rate limited.
            let is_observed = ticket.is_some() || accept.is_some() || origin.events.is_some();
            let is_metered = plan
                .calls
                .iter()
                .filter_map(|call| catalog.resolve(&call.name).ok())
                .any(|tool| tool.is_metered || tool.spec.effect != Effect::Read);
            if lost_a_race || is_observed || is_metered || needs_ledger(&plan, &catalog) {
                if !self.open(&mut job, ticket).await? {
                    continue;
                }
                self.tell_accepted(&job, &mut accept);
            }
            match self.drive(job).await? {
                Some(answered) => return Ok(answered),
                None => lost_a_race = true,
            }
        }
    }

    /// The answer of the batch that this key already stands for, if there is one.
    async fn retried(
        &self,
        ticket: Option<Ticket>,
        submission: &Submission,
        accept: &mut Accept,
    ) -> Result<Option<Answered>, Refusal> {
        let Some(Ticket { key, .. }) = ticket else { return Ok(None) };
        let Some(row) = self.storage.batch_by_key(&key).await? else { return Ok(None) };
        check_fingerprint(ticket, &row)?;
        Box::pin(self.join(row, &submission.origin, accept)).await.map(Some)
    }

    fn tell_accepted(&self, job: &Job, accept: &mut Accept) {
        if let Some(accept) = accept.take() {
            let steps = vec![Step::NotStarted; job.plan.calls.len()];
            let _ = accept.send(Answered::fresh(job.plan.interim_answer(
                BatchStatus::Running,
                &steps,
                &job.catalog.registry.channels,
            )));
        }
    }
}

fn check_fingerprint(ticket: Option<Ticket>, first: &BatchRow) -> Result<(), Refusal> {
    match ticket {
        Some(ticket) if first.fingerprint != Some(ticket.fingerprint) => {
            Err(RefusalCode::IdempotencyMismatch
                .because("This `Idempotency-Key` was used with another body.")
                .about_batch(&first.id))
        }
        _ => Ok(()),
    }
}

/// Whether a call may write, claim a `once` key or wait for a person.
fn needs_ledger(plan: &Plan, catalog: &Catalog) -> bool {
    let mut tools = plan.calls.iter().filter_map(|call| catalog.resolve(&call.name).ok());
    tools.any(|tool| {
        tool.spec.effect == Effect::Write || tool.uses_once || (tool.spec.approval && plan.can_ask)
    })
}
