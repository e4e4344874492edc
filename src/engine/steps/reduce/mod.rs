//! From the calls' results to the answer and the thread's next version. Nothing here touches storage.

mod aftermath;
mod updates;

use std::sync::Arc;

use serde_json::Value;

use self::updates::Reduction;
use crate::engine::answer::{Answer, CallReport, Next};
use crate::engine::answered::Answered;
use crate::engine::batch::{Batch, Conclusion, Stop};
use crate::engine::plan::{Plan, Role};
use crate::engine::progress::{self, Progress, Stage};
use crate::format::Reply;
use crate::model::{CallError, ErrorCode, Key, Limits};
use crate::policy::Finished;
use crate::storage::{Also, BatchStatus, ThreadWrite};
use crate::thread::{Cause, Edit, Thread, Writer};

pub fn reduce(batch: &mut Batch, stop: &Stop) -> Conclusion {
    if *stop == Stop::Settled && progress::first_expiry(&batch.progress).is_some() {
        return Conclusion::Waiting;
    }
    let calls = std::mem::take(&mut batch.progress);
    let mut also = aftermath::of_calls(&batch.plan, &calls);
    let started_a_write = calls.iter().any(Progress::started_a_write);
    let to_salvage = if started_a_write { calls.clone() } else { Vec::new() };
    let (mut results, mut stopped, mut counted) = (Vec::new(), Vec::new(), Vec::new());
    let mut journals = Vec::new();
    for (position, call) in calls.into_iter().enumerate() {
        counted.extend_from_slice(&call.counted);
        results.push(match call.stage {
            Stage::Finished(finished) => *finished,
            _ => {
                let error = why_unfinished(&call, stop, &batch.catalog.registry.limits);
                stopped.push((position, error.code));
                Finished::failed(error)
            }
        });
        journals.push(call.journal);
    }
    let held = results.iter().filter_map(|finished| finished.held.clone()).collect();
    let status = match stop {
        Stop::Cancelled | Stop::Refused(_) if !stopped.is_empty() || batch.plan.is_queued => {
            BatchStatus::Cancelled
        }
        _ if results.iter().any(|finished| finished.raised) => BatchStatus::Failed,
        _ => BatchStatus::Completed,
    };
    // A failed batch adds no version to its thread, unless the world may have changed.
    let is_kept = status != BatchStatus::Failed || started_a_write;
    let (mut answer, mut edit) = answer(batch, status, results, is_kept, &mut also);
    let reports = std::mem::take(&mut answer.calls).into_iter().zip(&journals).enumerate();
    answer.calls = reports
        .map(|(position, (report, journal))| report.decided(&batch.plan.id, position, journal))
        .collect();

    let (plan, channels) = (&batch.plan, &batch.catalog.registry.channels);
    let thread = match &batch.thread {
        None => {
            // A job's update reaches its thread later, and the state may be another by then.
            let is_final = plan.reduce && plan.own_thread().is_none();
            answer.changed = is_final.then(|| channels.changed(&plan.start.state, &edit.state));
            None
        }
        Some(thread) if is_kept => {
            counted.iter().for_each(|tool| edit.head.tally.add(tool));
            answer.changed = Some(channels.changed(&thread.state, &edit.state));
            Some(next_version(thread, edit, plan, &mut answer).into())
        }
        Some(thread) => Some(thread.freed_after(&counted).into()),
    };
    tracing::debug!(batch = plan.id, status = status.as_str(), "reduced");
    Conclusion::Finished {
        answered: Answered::fresh(answer).holding(held),
        thread,
        also,
        stopped,
        to_salvage,
    }
}

fn why_unfinished(call: &Progress, stop: &Stop, limits: &Limits) -> CallError {
    // Only of a call that has stopped to wait is it known how far it came.
    let is_at_rest =
        matches!(call.stage, Stage::Suspended | Stage::Resolved) && !call.journal.has_write_in_doubt();
    if call.started_a_write() && !is_at_rest {
        return CallError::outcome_unknown();
    }
    let mut error = match stop {
        Stop::TimedOut => {
            Limits::hit("batch_timeout");
            let limit = limits.batch_timeout;
            ErrorCode::Timeout.error(format!(
                "The batch went past `limits.batch_timeout` ({limit}) before this call finished."
            ))
        }
        Stop::Refused(reason) => ErrorCode::Cancelled.error(format!("The batch did not run. {reason}")),
        _ => ErrorCode::Cancelled.error("The batch was stopped before this call finished."),
    };
    call.journal.own_up_to_writes(&mut error);
    error
}

/// The answer, `changed` apart, and the state that the calls' updates lead to.
fn answer(
    batch: &Batch,
    status: BatchStatus,
    mut results: Vec<Finished>,
    is_kept: bool,
    also: &mut Vec<Also>,
) -> (Answer, Edit) {
    let Batch { plan, catalog, thread, .. } = batch;
    // Without a thread only the state is needed, and the conversation may be long.
    let edit = match thread {
        Some(_) => plan.start.clone(),
        None => Edit { state: plan.start.state.clone(), head: plan.start.head.clone(), ..Edit::default() },
    };
    let mut reduction = Reduction::new(plan, catalog.registry.rules(), edit);
    if is_kept || thread.is_none() {
        results.iter_mut().for_each(|finished| reduction.take(finished));
    }
    let (edit, goto) = reduction.finish();

    let is_direct = |name: &str| catalog.find(name).is_some_and(|tool| tool.spec.return_direct);
    let ends_turn = plan
        .calls
        .iter()
        .zip(&results)
        .all(|(call, finished)| finished.outcome.is_ok() && is_direct(&call.name));
    let is_end = (ends_turn && !plan.wants_another_turn) || plan.role == Role::Dismissed;
    also.extend(aftermath::of_results(plan, &results, is_end && status == BatchStatus::Completed));
    let mut answer = Answer {
        goto,
        next: Some(if is_end { Next::End } else { Next::Model }),
        agent: edit.head.agent.clone(),
        ..plan.answer(status)
    };
    let mut replies = Vec::with_capacity(results.len());
    for (call, finished) in plan.calls.iter().zip(results) {
        let (mut report, content) = CallReport::of(call, finished, &catalog.registry.channels);
        if plan.is_lone_call {
            let has_schema = catalog.find(&call.name).is_some_and(|tool| tool.spec.output_schema.is_some());
            // Without a schema, the result goes out as data only where the content is that same data, whole.
            let is_shown_whole = |value: &Value| value.is_object() && content.text() == value.to_string();
            report.structured = report.result.take().filter(|result| has_schema || is_shown_whole(result));
        }
        replies.push(Reply {
            artifact: report.artifact.clone(),
            ..Reply::to(call, content, report.error.is_some())
        });
        answer.calls.push(report);
    }
    answer.messages = plan.format.write_replies(replies).into_iter().map(Arc::new).collect();

    (answer, edit)
}

fn next_version(thread: &Thread, mut edit: Edit, plan: &Plan, answer: &mut Answer) -> ThreadWrite {
    answer.thread.iter_mut().for_each(|at| at.version = thread.version + 1);
    // The results belong to the agent that made the calls, even if one of them handed over.
    let next_agent = std::mem::replace(&mut edit.head.agent, plan.start.head.agent.clone());
    let calls_per_message = answer.calls.len() / answer.messages.len().max(1);
    let kept = answer.messages.iter().filter(|_| !plan.is_lone_call);
    for (message, calls) in kept.zip(answer.calls.chunks(calls_per_message.max(1))) {
        let artifacts =
            calls.iter().filter_map(|call| Some((call.tool_call_id.clone(), call.artifact.clone()?)));
        edit.append_results(plan.format, Arc::clone(message), artifacts.collect());
    }
    edit.head.agent = next_agent;
    edit.head.last_batch = Some((plan.mark.unwrap_or(Key::NONE), plan.id.clone()));
    edit.to_write(thread, cause(plan, answer))
}

fn cause(plan: &Plan, answer: &Answer) -> Cause {
    let writer = |call: &CallReport| {
        let channels = call.update.as_ref()?.keys().cloned().collect();
        Some(Writer { tool_call_id: call.tool_call_id.clone(), name: call.name.clone(), channels })
    };
    Cause {
        batch_id: Some(plan.id.clone()),
        writers: answer.calls.iter().filter_map(writer).collect(),
        ..Cause::new("batch", &plan.caller)
    }
}
