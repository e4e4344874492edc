//! Makes the thread on which a subagent does its task. The caller runs it, like any other.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::engine::batch::Batch;
use crate::engine::request::read_entries;
use crate::model::{CallError, ErrorCode, Limits, Refusal};
use crate::policy::{Interruption, Task};
use crate::storage::{Also, Storage, Write, payload};
use crate::thread::family::{self, Parent, Root};
use crate::thread::{CURRENT_ROUTE, Cause, Edit, Thread};

/// The batch that hands out the task.
pub struct Delegator<'a> {
    pub batch: &'a Batch,
    pub storage: &'a Storage,
    pub limits: &'a Limits,
    /// How many subagents it has started.
    pub subagents: &'a AtomicUsize,
}

pub async fn start(from: &Delegator<'_>, task: Task<'_>) -> Result<Result<String, CallError>, Interruption> {
    let (plan, storage) = (&from.batch.plan, from.storage);
    let id = family::child_id(plan.thread_id.as_ref().unwrap_or(&plan.id), task.signal);
    let thread = Thread::load(storage, &plan.caller.space, &id).await?;
    if thread.exists {
        return Ok(Ok(id));
    }
    let edit = match parent_of(from, &task, &id) {
        Ok(parent) => first_version(from, &task, &thread, parent).await,
        Err(error) => return Ok(Err(error)),
    };
    let edit = match edit {
        Ok(edit) => edit,
        Err(refusal) => return Ok(Err(ErrorCode::ToolError.error(refusal.detail))),
    };
    let cause = Cause { batch_id: Some(plan.id.clone()), ..Cause::new("task", &plan.caller) };
    let signal = Also::OpenSignal {
        key: task.signal,
        batch: plan.id.clone(),
        expires_in: task.expires_in,
        for_sender: Some(payload::encode(&plan.context)),
    };
    // It is stale only if another run of this same call has made the thread.
    Interruption::unless_applied(
        storage.write(Write::of_thread(edit.to_write(&thread, cause)).and([signal])).await,
    )?;
    Ok(Ok(id))
}

fn parent_of(from: &Delegator, task: &Task, child: &str) -> Result<Parent, CallError> {
    let (plan, limits) = (&from.batch.plan, from.limits);
    let above = plan.start.head.parent.as_deref();
    let depth = above.map_or(0, |above| above.depth) + 1;
    let exceeded = |key: &'static str, most| {
        Limits::hit(key);
        ErrorCode::CallLimit
            .error(format!("This task would go past `limits.{key}`, which is {most}. Do the work yourself."))
    };
    if depth > limits.call_depth {
        return Err(exceeded("call_depth", limits.call_depth));
    }
    if from.subagents.fetch_add(1, Ordering::Relaxed) >= limits.subagents {
        return Err(exceeded("subagents", limits.subagents));
    }
    Ok(Parent {
        thread: plan.thread_id.clone(),
        batch_id: plan.id.clone(),
        tool_call_id: task.call_id.to_owned(),
        signal: task.signal,
        root: plan.root().unwrap_or_else(|| Root { id: child.to_owned(), turn: Some(0) }),
        depth,
        toolsets: above.iter().flat_map(|above| &above.toolsets).chain(&plan.toolset).cloned().collect(),
    })
}

async fn first_version(
    from: &Delegator<'_>,
    task: &Task<'_>,
    thread: &Thread,
    parent: Parent,
) -> Result<Edit, Refusal> {
    let (start, rules) = (&from.batch.plan.start, from.batch.catalog.registry.rules());
    let mut edit = Edit { state: start.state.clone(), ..Edit::default() };
    edit.state.insert(CURRENT_ROUTE.to_owned(), Value::from(task.agent).into());
    let message =
        read_entries(json!({"role": "user", "content": task.description}), None).map_err(Refusal::invalid)?;
    edit.add_messages(message, thread, from.storage, rules).await?;
    (edit.head.tally, edit.head.parent) = (start.head.tally.clone(), Some(parent.into()));
    Ok(edit)
}
