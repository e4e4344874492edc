//! Each change that a batch's entry in the ledger can go through.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::answered::Answered;
use super::arrival::Ticket;
use super::batch::Batch;
use super::errand::Errand;
use super::plan::Plan;
use super::progress::{self, Progress, Stage};
use super::{record, stored};
use crate::clock;
use crate::model::{Refusal, Space};
use crate::policy::{Awaited, Ending, Resolution};
use crate::state::Channels;
use crate::storage::history::Marks;
use crate::storage::{
    Also, BatchChange, BatchRow, BatchStatus, BatchWrite, Fence, Fenced, Lease, NewBatch, Result, Steps,
    Storage, ThreadWrite, Write, payload,
};

/// An unfinished batch, as it was read from the ledger.
pub struct Entry {
    pub plan: Plan,
    pub progress: Vec<Progress>,
    pub fence: Fence,
}

fn write(id: &str, change: BatchChange, thread: Option<ThreadWrite>) -> Write {
    Write { thread, batch: Some(BatchWrite { id: id.to_owned(), change }), ..Write::new() }
}

fn thread_of(plan: &Plan) -> Option<String> {
    let id = if plan.is_queued || plan.is_job() { plan.thread_id.as_deref() } else { plan.stored_thread() };
    id.map(str::to_owned)
}

pub async fn find(storage: &Storage, space: &Space, id: &str) -> Result<BatchRow, Refusal> {
    let row = if Storage::is_batch_id(id) { storage.batch(id).await? } else { None };
    row.filter(|row| row.space == space.key(&[])).ok_or_else(|| Refusal::not_found("batch", id))
}

/// Enters a batch as running, and takes its thread. `queued` is the lease of the entry that it has already, if any.
pub async fn open(
    storage: &Storage,
    batch: &Batch,
    ticket: Option<Ticket>,
    queued: Option<&Lease>,
) -> Result<Fenced<Lease>> {
    let Batch { plan, catalog, thread, .. } = batch;
    let (status, due_in) = (BatchStatus::Running, storage.settings().lease.0);
    let first = plan.first_answer();
    let (stored_plan, answer) = (Some(stored::encode_plan(plan)), payload::encode(&first));
    let (marks, record) = (record::marks(&first), record::encode(plan, catalog));
    let change = match queued {
        Some(lease) => BatchChange::Update {
            expected: lease.fence,
            status,
            due_in,
            plan: stored_plan,
            answer,
            marks: Some(marks),
            record: Some(record),
            steps: Vec::new(),
        },
        None => BatchChange::Insert(NewBatch {
            space: plan.caller.space.clone(),
            thread: thread_of(plan),
            idempotency_key: ticket.map(|ticket| ticket.key),
            fingerprint: ticket.map(|ticket| ticket.fingerprint),
            status,
            due_in,
            plan: stored_plan,
            answer,
            marks,
            record,
            steps: Vec::new(),
        }),
    };
    let hold = thread.as_ref().map(|thread| thread.held_by(Some(&plan.id)));
    storage.lease(&plan.id, write(&plan.id, change, hold)).await
}

/// The change that stores how far one call has come, as it is at `stage`.
pub fn record(id: &str, fence: Fence, position: usize, stage: &Stage, progress: &Progress) -> BatchWrite {
    let change =
        BatchChange::Steps { expected: fence, steps: stored::encode_progress(position, stage, progress) };
    BatchWrite { id: id.to_owned(), change }
}

/// Enters a job as running, together with the change to its batch that says so.
pub async fn open_job(storage: &Storage, job: &Batch, in_parent: BatchWrite) -> Result<Fenced<Lease>> {
    let (Batch { plan, catalog, progress, .. }, first) = (job, job.plan.first_answer());
    let new = NewBatch {
        space: plan.caller.space.clone(),
        thread: thread_of(plan),
        idempotency_key: None,
        fingerprint: None,
        status: BatchStatus::Running,
        due_in: storage.settings().lease.0,
        plan: Some(stored::encode_plan(plan)),
        answer: payload::encode(&first),
        marks: record::marks(&first),
        record: record::encode(plan, catalog),
        steps: all_steps(progress),
    };
    storage
        .lease(&plan.id, write(&plan.id, BatchChange::Insert(new), None).and([Also::Batch(in_parent)]))
        .await
}

/// The write that takes a job out of the ledger, because its batch has its result after all.
pub fn dissolve_job(job: &str, expected: Fence, in_parent: BatchWrite) -> Write {
    write(job, BatchChange::Delete { expected }, None)
        .and([Also::Batch(in_parent), Also::EraseSteps(job.to_owned())])
}

fn all_steps(calls: &[Progress]) -> Steps {
    let has_begun = |call: &Progress| !matches!(call.stage, Stage::NotStarted) || !call.journal.is_empty();
    let begun = calls.iter().enumerate().filter(|(_, call)| has_begun(call));
    begun.flat_map(|(position, call)| stored::encode_progress(position, &call.stage, call)).collect()
}

/// The write that stores all calls' progress, and leaves the batch waiting or running.
pub fn checkpoint(
    storage: &Storage,
    plan: &Plan,
    calls: &[Progress],
    (expected, status): (Fence, BatchStatus),
    channels: &Channels,
) -> (Write, Answered) {
    let first_expiry = progress::first_expiry(calls).filter(|_| status == BatchStatus::Waiting);
    let due_in = first_expiry.map_or(storage.settings().lease.0, clock::until);
    let mut answered = Answered::fresh(plan.interim_answer(status, calls, channels));
    let (answer, marks, steps) = (answered.payload(), answered.made().map(record::marks), all_steps(calls));
    let write = write(
        &plan.id,
        BatchChange::Update { expected, status, due_in, plan: None, answer, marks, record: None, steps },
        None,
    );
    // The sweeper would be seconds late, which only a timer minds.
    let is_timer_next = (calls.iter().flat_map(Progress::open_waits))
        .any(|(_, wait)| matches!(wait.awaits, Awaited::Timer) && Some(wait.expires_at) == first_expiry);
    let alarm = is_timer_next
        .then(|| Errand::Wake { batch: plan.id.clone() }.after(due_in + Duration::from_millis(2)));
    (write.and(alarm).and(let_go(plan, calls, false)), answered)
}

/// Closes the callbacks and dismisses the subagents that calls no longer wait for. At a batch's end that is all of them.
pub fn let_go(plan: &Plan, calls: &[Progress], is_end: bool) -> Vec<Also> {
    let mut also = Vec::new();
    let waits = calls.iter().filter(|call| !call.journal.is_empty()).flat_map(|call| call.journal.waits());
    for (_, wait) in waits {
        let is_given_up = match wait.ended.as_deref() {
            Some(Ending { resolution, .. }) => matches!(resolution, Resolution::Failed(_)),
            None => is_end,
        };
        also.extend(wait.signal().filter(|_| is_given_up && !is_end).map(Also::CloseSignal));
        if let (true, Awaited::Subagent { thread, .. }) = (is_given_up, &wait.awaits) {
            also.push(Errand::Dismiss { space: plan.caller.space.clone(), thread: thread.clone() }.now());
        }
    }
    also.extend((is_end && plan.resumes_itself).then(|| Also::CloseSignals(plan.id.clone())));
    also
}

/// The write that ends a batch, together with its thread's next version.
pub fn finish(batch: &Batch, answered: &mut Answered, thread: Option<ThreadWrite>) -> Write {
    let (status, due_in, answer) = (answered.status, Duration::ZERO, answered.payload());
    let marks = answered.made().map(record::marks);
    let change = match &batch.lease {
        Some(lease) => BatchChange::Update {
            expected: lease.fence,
            status,
            due_in,
            plan: None,
            answer,
            marks,
            record: None,
            steps: Vec::new(),
        },
        None => BatchChange::Insert(NewBatch {
            space: batch.plan.caller.space.clone(),
            thread: thread_of(&batch.plan),
            idempotency_key: None,
            fingerprint: None,
            status,
            due_in,
            plan: None,
            answer,
            marks: marks.unwrap_or_else(|| Marks::of([])),
            record: record::encode(&batch.plan, &batch.catalog),
            steps: Vec::new(),
        }),
    };
    write(&batch.plan.id, change, thread)
        .and(batch.has_steps.load(Ordering::Relaxed).then(|| Also::EraseSteps(batch.plan.id.clone())))
}

async fn read_progress(storage: &Storage, plan: &Plan) -> Result<Vec<Progress>> {
    let mut progress = stored::decode_progress(&plan.calls, storage.steps(&plan.id).await?)?;
    for (position, call) in progress.iter_mut().enumerate() {
        if plan.first_intents.contains(&position) && !call.is_finished() {
            call.stage = Stage::Started;
        }
    }
    Ok(progress)
}

/// Reads a waiting batch. It is stale if it has changed since `row` was read.
pub async fn read(storage: &Storage, row: &BatchRow) -> Result<Fenced<Entry>> {
    let Some(plan) = storage.plan(&row.id).await? else { return Ok(Fenced::Stale) };
    let plan = stored::decode_plan(&plan)?;
    let progress = read_progress(storage, &plan).await?;
    let is_unchanged = storage.batch(&row.id).await?.is_some_and(|now| now.fence == row.fence);
    Ok(if is_unchanged { Fenced::Applied(Entry { plan, progress, fence: row.fence }) } else { Fenced::Stale })
}

/// Makes a batch this replica's. Whoever held it can store nothing more.
pub async fn take_over(storage: &Storage, row: &BatchRow) -> Result<Fenced<(Entry, Lease)>> {
    let Some(plan) = storage.plan(&row.id).await? else { return Ok(Fenced::Stale) };
    let plan = stored::decode_plan(&plan)?;
    let change = BatchChange::Update {
        expected: row.fence,
        status: BatchStatus::Running,
        due_in: storage.settings().lease.0,
        plan: None,
        answer: row.answer.clone(),
        marks: None,
        record: None,
        steps: Vec::new(),
    };
    let Fenced::Applied(lease) = storage.lease(&row.id, write(&row.id, change, None)).await? else {
        return Ok(Fenced::Stale);
    };
    // Read only now, since until the fence moved the old holder could still store an intent.
    let progress = read_progress(storage, &plan).await?;
    Ok(Fenced::Applied((Entry { plan, progress, fence: lease.fence }, lease)))
}

/// The answer when storage fails under a batch. If a write has started, this replica goes on trying to store the
/// results that only it knows, and then drops the lease so that a retry can resume the batch.
pub fn give_up(
    storage: &Arc<Storage>,
    id: &str,
    lease: Option<Lease>,
    calls: Vec<Progress>,
    refusal: Refusal,
) -> Refusal {
    const PATIENCE: Duration = Duration::from_secs(600);
    tracing::debug!(batch = id, "storage failed");
    let Some(lease) = lease.filter(|_| calls.iter().any(Progress::started_a_write)) else { return refusal };
    let (storage, batch) = (Arc::clone(storage), id.to_owned());
    tokio::spawn(timeout(PATIENCE, async move {
        // A step that was about to write when storage failed never did, but is taken to have, as after a crash.
        let knows_more = |call: &Progress| call.is_finished() || call.journal.unstored().next().is_some();
        for (position, call) in calls.iter().enumerate().filter(|(_, call)| knows_more(call)) {
            let stage = if matches!(call.stage, Stage::Suspended) { &Stage::NotStarted } else { &call.stage };
            loop {
                match storage.write(Write::of_batch(record(&batch, lease.fence, position, stage, call))).await
                {
                    Ok(Fenced::Applied(())) => break,
                    Ok(Fenced::Stale) => return,
                    Err(_) => sleep(Duration::from_millis(20)).await,
                }
            }
        }
    }));
    Refusal::left_unfinished(id)
}
