//! What the `jobs` toolkit reads and does. A call reaches the jobs of its own thread alone.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::engine::answer::Answer;
use crate::engine::errand::Errand;
use crate::engine::plan::Plan;
use crate::model::{CallError, Content, ErrorCode, JobRequest, Outcome, Output};
use crate::storage::{BatchRow, BatchStatus, Fenced, Storage, Write};
use crate::{json, text};

const MOST_LISTED: usize = 100;
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub async fn serve(storage: &Storage, plan: &Plan, request: JobRequest) -> Outcome {
    match request {
        JobRequest::List => {
            let no_thread = || ErrorCode::Denied.error("Jobs are listed by thread, and this call has none.");
            let thread = plan.caller.space.thread_key(plan.thread_id.as_ref().ok_or_else(no_thread)?);
            let rows = storage.jobs(&thread, false, MOST_LISTED).await?;
            rows.iter().map(describe).collect::<Result<Value, _>>().map(Output::of)
        }
        JobRequest::Wait { job, patience } => {
            let row = ended_within(storage, plan, &job, patience).await?;
            if row.status.is_finished() { result_of(&row) } else { describe(&row).map(Output::of) }
        }
        JobRequest::Cancel { job } => {
            if !find(storage, plan, &job).await?.status.is_finished() {
                storage.request_cancel(&job).await?;
                let cancel = Errand::Cancel { space: plan.caller.space.clone(), batch: job.clone() };
                let _: Fenced = storage.write(Write::new().and([cancel.now()])).await?;
            }
            describe(&ended_within(storage, plan, &job, TIME_TO_STOP).await?).map(Output::of)
        }
    }
}

async fn find(storage: &Storage, plan: &Plan, job: &str) -> Result<BatchRow, CallError> {
    let space = &plan.caller.space;
    let thread = plan.thread_id.as_deref().map(|id| space.thread_key(id));
    let row = if Storage::is_job_id(job) { storage.batch(job).await? } else { None };
    row.filter(|row| row.space == space.key(&[]) && row.thread == thread).ok_or_else(|| {
        ErrorCode::ToolError
            .error(format!("This conversation has no job `{}`.", text::excerpt(job, 80)))
            .typed("UnknownJob")
    })
}

async fn ended_within(
    storage: &Storage,
    plan: &Plan,
    job: &str,
    patience: Duration,
) -> Result<BatchRow, CallError> {
    let deadline = Instant::now() + patience;
    loop {
        let row = find(storage, plan, job).await?;
        if row.status.is_finished() || Instant::now() >= deadline {
            return Ok(row);
        }
        timeout_at(deadline, storage.batch_changed(&row)).await.unwrap_or(Ok(()))?;
    }
}

fn describe(row: &BatchRow) -> Result<Value, CallError> {
    let answer = Answer::in_brief(row)?;
    let call = answer.calls.into_iter().next().unwrap_or_default();
    let has_failed = call.error.is_some() && row.status == BatchStatus::Completed;
    let status = if has_failed { BatchStatus::Failed } else { row.status };
    let mut described =
        json!({"job": row.id, "name": call.name, "status": status, "started_at": answer.created_at});
    let waits_for: Vec<_> = answer.pending.iter().map(|pending| pending.kind).collect();
    let waits_for = (!waits_for.is_empty()).then(|| json::to_value(&waits_for));
    for (key, value) in [
        ("progress", call.progress),
        ("waits_for", waits_for),
        ("error", call.error.map(|error| error.message.into())),
    ] {
        value.into_iter().for_each(|value| described[key] = value);
    }
    Ok(described)
}

/// What the model would have read had the call finished in its batch.
fn result_of(row: &BatchRow) -> Outcome {
    let (call, content) =
        Answer::in_brief(row)?.take_only_call().unwrap_or((Default::default(), Content::Text(String::new())));
    let text = content.text().into_owned();
    match call.error {
        // Waiting again would only give the same error.
        Some(error) => {
            let message = format!("The job failed: {}", CallError::message_in(&text).unwrap_or(&text));
            Err(CallError { message, retryable: false, retry_after_ms: None, ..error })
        }
        None => Ok(Output {
            content: Some(content),
            artifact: call.artifact,
            files: call.files,
            ..Output::of(json::parse_exact(&text))
        }),
    }
}
