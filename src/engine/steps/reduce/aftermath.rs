//! What the end of a batch means for other batches and threads.

use crate::engine::errand::{self, Errand, JobUpdate};
use crate::engine::ledger;
use crate::engine::plan::{Plan, Role};
use crate::engine::progress::Progress;
use crate::policy::Finished;
use crate::storage::{Also, Storage};
use crate::thread::Writer;

/// Nothing goes on for a call that has no result: not its subagents, and not a job that it was still waiting on.
pub fn of_calls(plan: &Plan, calls: &[Progress]) -> Vec<Also> {
    if !plan.resumes_itself {
        return Vec::new();
    }
    let stopped = calls.iter().enumerate().filter(|(_, call)| !call.is_finished() && call.is_with_job);
    let cancels = stopped.map(|(position, _)| {
        Errand::Cancel { space: plan.caller.space.clone(), batch: Storage::job_id(&plan.id, position) }.now()
    });
    cancels.chain(ledger::let_go(plan, calls, true)).collect()
}

pub fn of_results(plan: &Plan, results: &[Finished], is_end: bool) -> Vec<Also> {
    match (&plan.role, &plan.start.head.parent) {
        (Role::Job { .. }, _) => {
            Vec::from_iter(update_of_job(plan, results).map(|update| Errand::Update(update).now()))
        }
        (Role::Subagent { last_text }, Some(parent)) if is_end && !plan.is_lone_call => {
            let direct: Vec<_> = results.iter().map(|finished| finished.content.text()).collect();
            let text = if results.is_empty() { last_text.clone() } else { direct.join("\n") };
            errand::send_signal(parent.signal, &parent.batch_id, &Ok(text.into()), false).into()
        }
        _ => Vec::new(),
    }
}

fn update_of_job(plan: &Plan, results: &[Finished]) -> Option<JobUpdate> {
    let (call, output) = (plan.calls.first()?, results.first()?.outcome.as_ref().ok()?);
    let mut channels: Vec<_> = output.updates.iter().flat_map(|update| update.keys()).cloned().collect();
    channels.sort_unstable();
    channels.dedup();
    Some(JobUpdate {
        job: plan.id.clone(),
        caller: plan.caller.clone(),
        thread: plan.own_thread().filter(|_| !channels.is_empty())?.to_owned(),
        writer: Writer { tool_call_id: call.id.clone(), name: call.name.clone(), channels },
        updates: output.updates.clone(),
    })
}
