//! Makes a call into a job, and takes it back if it finishes while its batch still waits.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::context::Context;
use crate::engine::answer::{CallReport, Event};
use crate::engine::batch::{Batch, Job};
use crate::engine::ledger;
use crate::engine::plan::{Plan, Role};
use crate::engine::progress::{Progress, Stage};
use crate::engine::request::Origin;
use crate::format::Format;
use crate::model::{Effect, ErrorCode};
use crate::policy::{BatchContext, Finished, Interruption, Tool};
use crate::storage::{Fenced, Storage, payload};
use crate::{clock, json};

const BETWEEN_REPORTS: Duration = Duration::from_millis(200);
const EVENTS_BUFFERED: usize = 2048;

pub async fn detach(context: &Context<'_>, position: usize, tool: &Tool) -> Result<Finished, Interruption> {
    let (Context { engine, recorder, .. }, plan) = (context, &context.batch.plan);
    let seat = match engine.admission.job_seat(&context.facts.limits, &plan.caller) {
        Ok(seat) => seat,
        Err(refusal) => return Ok(Finished::failed(ErrorCode::Unavailable.error(refusal.detail))),
    };
    let (mut batch, writes) = (batch_of_one(context, position), tool.spec.effect == Effect::Write);
    let notice =
        Finished { started_a_write: writes, started_ms: context.age_ms(), ..notice(&batch.plan.id, tool) };
    let in_parent = recorder.change(position, Some(&Stage::Finished(notice.clone().into())))?;
    {
        let mut call = recorder.call(position);
        (call.is_with_job, call.stage) = (true, if writes { Stage::Started } else { Stage::NotStarted });
    }
    batch.lease =
        Some(Interruption::unless_applied(ledger::open_job(&engine.storage, &batch, in_parent).await)?);
    tracing::debug!(batch = plan.id, position, job = batch.plan.id, "a call goes on as a job");

    let ((hand_back, mut handed_back), (events, heard)) =
        (oneshot::channel(), mpsc::channel(EVENTS_BUFFERED));
    let events = context.origin.events.as_ref().map(|_| events);
    let origin = Origin { events, cancelled: None, has_moved_on: false, ..context.origin.clone() };
    let after = tool.options.background_after().unwrap_or_default();
    if after.is_zero() {
        handed_back.close();
    }
    (context.launch)(engine, Job { batch, origin, seat, hand_back });
    let in_time = tokio::select! {
        biased;
        never = relay_progress(context, position, heard) => match never {},
        job = &mut handed_back => job.ok(),
        () = sleep(after) => {
            handed_back.close();
            handed_back.try_recv().ok()
        }
    };
    match in_time {
        Some(job) => Ok(take_back(context, position, job).await?.unwrap_or(notice)),
        None => Ok(notice),
    }
}

fn batch_of_one(context: &Context, position: usize) -> Box<Batch> {
    let parent = &context.batch.plan;
    let plan = Plan {
        id: Storage::job_id(&parent.id, position),
        created_at: clock::now(),
        calls: vec![parent.calls[position].clone()],
        // Its message joins no conversation, and this format gives a result's content as it is.
        format: Format::Langchain,
        thread_version: None,
        mark: None,
        first_intents: Vec::new(),
        role: Role::Job { on_stored_thread: parent.stored_thread().is_some() },
        ..parent.clone()
    };
    let progress =
        Progress { journal: context.recorder.call(position).journal.copy(), ..Progress::default() };
    Box::new(Batch {
        plan,
        catalog: context.batch.catalog.clone(),
        thread: None,
        progress: vec![progress],
        lease: None,
        has_steps: true.into(),
    })
}

fn notice(job: &str, tool: &Tool) -> Finished {
    let text = format!(
        "`{}` has not finished, and runs on in the background as the job {job}. Do not call it again for the same work.",
        tool.spec.name
    );
    Finished { job: Some(job.to_owned()), ..Finished::answered(text) }
}

async fn relay_progress(
    context: &Context<'_>,
    position: usize,
    mut heard: mpsc::Receiver<Event>,
) -> Infallible {
    while let Some(Event { name, mut data }) = heard.recv().await {
        if name == "progress" {
            context.emit(position, data["progress"].take());
        }
    }
    std::future::pending().await
}

/// Makes a finished job's result the call's own, unless the job has passed to someone else.
async fn take_back(
    context: &Context<'_>,
    position: usize,
    mut job: Box<Batch>,
) -> Result<Option<Finished>, Interruption> {
    let (Some(lease), Some(progress)) = (job.lease.take(), job.progress.pop()) else { return Ok(None) };
    let storage = &context.engine.storage;
    progress.counted.iter().for_each(|tool| context.recorder.caps.add(position, tool));
    let in_parent = context.recorder.change(position, Some(&progress.stage))?;
    match storage.write(ledger::dissolve_job(&job.plan.id, lease.fence, in_parent)).await {
        Ok(written) => {
            lease.settle();
            Ok(match (written, progress.stage) {
                (Fenced::Applied(()), Stage::Finished(finished)) => Some(*finished),
                _ => None,
            })
        }
        Err(error) => Err(Interruption::StorageFailed(ledger::give_up(
            storage,
            &job.plan.id,
            Some(lease),
            vec![progress],
            error.into(),
        ))),
    }
}

/// Keeps a running job's latest progress in the ledger, for any replica to read.
pub async fn report_progress(context: &Context<'_>) -> Infallible {
    let (Batch { plan, lease, .. }, storage) = (context.batch, &context.engine.storage);
    if let (Some(mut latest), Some(lease)) = (context.latest.as_ref().map(|latest| latest.subscribe()), lease)
    {
        latest.mark_changed();
        while latest.changed().await.is_ok() {
            let progress = Some(latest.borrow_and_update().clone()).filter(|progress| !progress.is_null());
            if progress.is_none() {
                continue;
            }
            let mut answer = plan.first_answer();
            answer.calls.iter_mut().for_each(|call| {
                *call = CallReport { progress: progress.clone().map(brief), ..call.clone() }
            });
            // A report that is lost is made up for by the next.
            let _ = storage.show_answer(&plan.id, lease.fence, &payload::encode(&answer)).await;
            sleep(BETWEEN_REPORTS).await;
        }
    }
    std::future::pending().await
}

fn brief(progress: Value) -> Value {
    const LONGEST: usize = 4000;
    if json::size(&progress) <= LONGEST {
        progress
    } else {
        crate::text::excerpt(&json::as_text(&progress), LONGEST).into()
    }
}
