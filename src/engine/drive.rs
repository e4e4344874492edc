//! A batch's life in the ledger: opened, run, and then finished or left waiting.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::conclude::{Ending, conclude};
use super::plan::{Plan, Step};
use super::request::Ticket;
use super::run::Run;
use super::{Answered, Engine, Origin};
use crate::clock;
use crate::model::Refusal;
use crate::registry::Catalog;
use crate::state::Channels;
use crate::storage::{
    BatchChange, BatchStatus, BatchWrite, Fence, Lease, NewBatch, Storage, ThreadWrite, Write, payload,
};
use crate::thread::Thread;

/// A batch that skipped the ledger enters it after this long, so that it can be seen, cancelled and waited for.
const UNLEDGERED_FOR: Duration = Duration::from_millis(50);

/// A plan, and what this replica holds in order to carry it out.
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub catalog: &'a Catalog,
    pub thread: Option<&'a Thread>,
    pub origin: &'a Origin,
    pub steps: Vec<Step>,
    pub lease: Option<Lease>,
    /// The thread's fence, which opening the batch moves.
    thread_fence: Fence,
}

impl<'a> Job<'a> {
    pub fn new(plan: &'a Plan, catalog: &'a Catalog, thread: Option<&'a Thread>, origin: &'a Origin) -> Self {
        let thread_fence = thread.map_or(Fence::NONE, |thread| thread.fence);
        Self {
            plan,
            catalog,
            thread,
            origin,
            steps: vec![Step::NotStarted; plan.calls.len()],
            lease: None,
            thread_fence,
        }
    }

    fn new_batch(&self, status: BatchStatus, answer: Vec<u8>) -> NewBatch {
        let (space, thread) = (self.plan.caller.space.key(&[]), self.thread.map(|thread| thread.key));
        NewBatch {
            space,
            thread,
            idempotency_key: None,
            fingerprint: None,
            status,
            due_in: Duration::ZERO,
            plan: None,
            answer,
        }
    }

    fn write(&self, thread: Option<ThreadWrite>, change: BatchChange) -> Write {
        let thread = thread.map(|write| ThreadWrite { expected: self.thread_fence, ..write });
        Write { fence: Fence::fresh(), thread, batch: Some(BatchWrite { id: self.plan.id.clone(), change }) }
    }
}

/// A change that leaves a batch open, with all its steps.
pub fn interim_change(
    plan: &Plan,
    channels: &Channels,
    expected: Fence,
    steps: &[Step],
    lease: Duration,
) -> (BatchChange, Answered) {
    let expiries = steps.iter().filter_map(|step| {
        if let Step::Pending { expires_at, .. } = step { Some(*expires_at) } else { None }
    });
    let (status, due_in) = match expiries.min() {
        Some(first) => {
            (BatchStatus::Waiting, Duration::from_millis((first - clock::now()).try_into().unwrap_or(0)))
        }
        None => (BatchStatus::Running, lease),
    };
    let mut answered = Answered::fresh(plan.interim_answer(status, steps, channels));
    let steps = steps
        .iter()
        .enumerate()
        .filter(|(_, step)| !matches!(step, Step::NotStarted))
        .map(|(at, step)| (at, payload::encode(step)));
    (
        BatchChange::Update { expected, status, due_in, answer: answered.payload(), steps: steps.collect() },
        answered,
    )
}

pub fn step_write(batch: &str, fence: Fence, position: usize, step: &Step) -> Write {
    let change = BatchChange::Step { position, payload: payload::encode(step) };
    Write { fence, thread: None, batch: Some(BatchWrite { id: batch.to_owned(), change }) }
}

impl Engine {
    /// Enters a batch in the ledger, and takes its thread. `false` means that its key or its thread was taken.
    pub(super) async fn open(&self, job: &mut Job<'_>, ticket: Option<Ticket>) -> Result<bool, Refusal> {
        let (plan, steps) = (job.plan, vec![Step::NotStarted; job.plan.calls.len()]);
        let answer = plan.interim_answer(BatchStatus::Running, &steps, &job.catalog.registry.channels);
        let batch = NewBatch {
            idempotency_key: ticket.map(|ticket| ticket.key),
            fingerprint: ticket.map(|ticket| ticket.fingerprint),
            due_in: self.storage.settings().lease.0,
            plan: Some(payload::encode(plan)),
            ..job.new_batch(BatchStatus::Running, payload::encode(&answer))
        };
        let write =
            job.write(job.thread.map(|thread| thread.held_by(Some(&plan.id))), BatchChange::Insert(batch));
        job.lease = self.storage.lease(&plan.id, write).await?;
        job.thread_fence = job.lease.as_ref().map_or(job.thread_fence, |lease| lease.fence);
        Ok(job.lease.is_some())
    }

    /// Runs what is left of a batch. `None` means that it ran outside the ledger, and its thread changed meanwhile.
    pub(super) async fn drive(&self, mut job: Job<'_>) -> Result<Option<Answered>, Refusal> {
        let started = Instant::now();
        let run = Run::new(self, &mut job);
        let ending = {
            let mut calls = pin!(timeout(job.catalog.registry.limits.batch_timeout.0, run.calls()));
            let mut ran = None;
            if job.lease.is_none() && job.thread.is_some() {
                ran = timeout(UNLEDGERED_FOR, &mut calls).await.ok();
                if ran.is_none() {
                    // The calls go on meanwhile, since one may hold the connection that this waits for.
                    let mut opening = Box::pin(self.open(&mut job, None));
                    let opened = tokio::select! {
                        opened = &mut opening => opened,
                        ended = &mut calls => {
                            ran = Some(ended);
                            opening.await
                        }
                    };
                    if !opened? {
                        return Ok(None);
                    }
                }
            }
            let ran = match (ran, &job.lease) {
                (Some(ran), _) => Some(ran),
                (None, Some(lease)) => lease.stop.run_until_cancelled(calls).await,
                (None, None) => Some(calls.await),
            };
            match ran {
                Some(Ok(ran)) => ran.map(|()| Ending::Ran),
                Some(Err(_)) => Ok(Ending::TimedOut),
                None => Ok(Ending::Cancelled),
            }
        };
        job.steps = run.into_steps();
        metrics::histogram!("toolyard_batch_calls").record(job.steps.len() as f64);
        metrics::histogram!("toolyard_batch_duration_seconds").record(started.elapsed());
        match ending {
            Ok(ending) => self.finish(job, ending).await,
            Err(refusal) => Err(self.give_up(&job.plan.id, job.lease, job.steps, refusal)),
        }
    }

    /// Commits a batch, or leaves it waiting for approvals.
    pub(super) async fn finish(&self, mut job: Job<'_>, ending: Ending) -> Result<Option<Answered>, Refusal> {
        let (plan, lease) = (job.plan, job.lease.take());
        let is_waiting =
            ending == Ending::Ran && job.steps.iter().any(|step| matches!(step, Step::Pending { .. }));
        let kept_steps = if lease.is_some() { job.steps.clone() } else { Vec::new() };
        let (write, answered) = if let (true, Some(lease)) = (is_waiting, &lease) {
            let (change, answered) =
                interim_change(plan, &job.catalog.registry.channels, lease.fence, &job.steps, Duration::ZERO);
            (job.write(None, change), answered)
        } else {
            let (answer, thread_write) =
                conclude(plan, job.catalog, job.thread, std::mem::take(&mut job.steps), ending);
            metrics::counter!("toolyard_batches_total", "status" => answer.status.as_str()).increment(1);
            let mut answered = Answered::fresh(answer);
            let (status, due_in) = (answered.status, Duration::ZERO);
            let change = match &lease {
                Some(lease) => BatchChange::Update {
                    expected: lease.fence,
                    status,
                    due_in,
                    answer: answered.payload(),
                    steps: Vec::new(),
                },
                None if job.thread.is_some() => {
                    BatchChange::Insert(job.new_batch(status, answered.payload()))
                }
                None => return Ok(Some(answered)),
            };
            (job.write(thread_write, change), answered)
        };
        match (self.storage.write(write).await, lease) {
            (Ok(applied), None) => Ok(applied.then_some(answered)),
            (Ok(true), Some(lease)) => Ok(Some(answered)).inspect(|_| lease.settle()),
            // Another replica took the batch over while this one was paused. Its answer is the one that counts.
            (Ok(false), Some(lease)) => {
                lease.settle();
                self.await_answer(&plan.id).await.map(Some)
            }
            (Err(error), lease) => Err(self.give_up(&plan.id, lease, kept_steps, error.into())),
        }
    }

    /// Answers that storage failed, and goes on trying to store the results that only this replica knows.
    fn give_up(&self, batch: &str, lease: Option<Lease>, steps: Vec<Step>, refusal: Refusal) -> Refusal {
        let may_have_run = steps.iter().any(Step::started_a_write);
        let Some(lease) = lease.filter(|_| may_have_run) else { return refusal };
        tokio::spawn(salvage(Arc::clone(&self.storage), batch.to_owned(), lease, steps));
        Refusal::left_unfinished(batch)
    }
}

/// The lease is dropped at the end, which lets a retry resume the batch.
async fn salvage(storage: Arc<Storage>, batch: String, lease: Lease, steps: Vec<Step>) {
    const PATIENCE: Duration = Duration::from_secs(600);
    let store_all = async {
        for (position, step) in steps.iter().enumerate().filter(|(_, step)| matches!(step, Step::Finished(_)))
        {
            while storage.write(step_write(&batch, lease.fence, position, step)).await.is_err() {
                sleep(Duration::from_millis(20)).await;
            }
        }
    };
    let _ = timeout(PATIENCE, store_all).await;
}
