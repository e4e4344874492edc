//! Starts each call as soon as those that it must follow have finished, and records its result.

use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::time::timeout;

use super::background;
use super::context::Context;
use super::order::Footprint;
use super::recorder::Store;
use crate::engine::answer::CallReport;
use crate::engine::batch::Batch;
use crate::engine::progress::{self, Progress, Stage};
use crate::model::{CallError, Effect, ErrorCode, Refusal};
use crate::policy::{
    self, Audience, BatchContext, Ending, Entry, Finished, Halt, Interruption, Resolution, Step, StepState,
    Tool,
};
use crate::{json, telemetry};

/// Siblings mostly finish together, so a result waits this long for the commit before it is stored by itself.
const FOR_SIBLINGS: Duration = Duration::from_millis(5);

enum CallEnd {
    Finished,
    /// It finished, but storage did not take its result.
    Unstored(Refusal),
    Suspended,
}

/// Runs every call that can run. One that must follow a suspended call does not start.
pub async fn run_all(context: &Context<'_>) -> Result<(), Interruption> {
    let tools: Vec<_> =
        (0..context.batch.plan.calls.len()).map(|position| tool_of(context, position)).collect();
    let mut is_done: Vec<_> = context.recorder.all().iter().map(Progress::is_finished).collect();
    let is_held = progress::held_back(&context.recorder.all());
    let mut queued = predecessors(context, &tools);
    queued.retain(|(position, _)| !is_done[*position] && !is_held[*position]);
    let is_followed: Vec<_> = queued.iter().flat_map(|(_, before)| before).copied().collect();
    let (mut running, mut storage_failure) = (FuturesUnordered::new(), None);
    loop {
        let ready = queued.extract_if(.., |(_, before)| before.iter().all(|earlier| is_done[*earlier]));
        running.extend(ready.map(|(at, _)| {
            run_one(context, at, &tools[at], is_followed.contains(&at)).map(move |end| (at, end))
        }));
        let Some((position, end)) = running.next().await else { break };
        let has_followers = || queued.iter().any(|(_, before)| before.contains(&position));
        match end {
            Ok(CallEnd::Finished) => is_done[position] = true,
            // A resume would run it again, over whatever its followers had done, so they must not start.
            Ok(CallEnd::Unstored(refusal)) if has_followers() => storage_failure = Some(refusal),
            Ok(CallEnd::Unstored(_) | CallEnd::Suspended) => {}
            // The other calls may finish, so that their results can be salvaged.
            Err(Interruption::StorageFailed(refusal)) => storage_failure = Some(refusal),
            Err(Interruption::Replaced) => return Err(Interruption::Replaced),
        }
    }
    storage_failure.map_or(Ok(()), |refusal| Err(Interruption::StorageFailed(refusal)))
}

fn tool_of<'a>(context: &Context<'a>, position: usize) -> Result<&'a Tool, CallError> {
    let Batch { plan, catalog, .. } = context.batch;
    let (call, progress) = (&plan.calls[position], context.recorder.call(position));
    if let Some(why) = &call.withheld {
        return Err(ErrorCode::Rejected.error(format!("This call was not run: {why}.")));
    }
    if progress.journal.is_empty() {
        return catalog.resolve(&call.name);
    }
    // A person's refusal or answer needs no definition, and stands whatever has become of that.
    let ending = progress.own_approval().and_then(|approval| approval.ended.as_deref());
    if let Some(Ending { resolution: Resolution::Failed(_) | Resolution::Answered(_), .. }) = ending
        && let Some(tool) = catalog.get(&call.name)
    {
        return Ok(tool);
    }
    let open_steps = progress.journal.below("").filter_map(|(_, entry)| match entry {
        Entry::Step(Step { name, state: StepState::Asked | StepState::Suspended, .. }) => Some(name),
        _ => None,
    });
    match open_steps.chain([&call.name]).find(|name| catalog.is_unsettled(name)) {
        Some(name) => Err(ErrorCode::Unavailable.error(format!("A lookup that `{name}` needs is down."))),
        None => catalog.resolve(&call.name),
    }
}

/// Each call's position, and those of the earlier calls that it must follow.
fn predecessors(context: &Context, tools: &[Result<&Tool, CallError>]) -> Vec<(usize, Vec<usize>)> {
    let (calls, progress) = (&context.batch.plan.calls, context.recorder.all());
    let footprint = |position: usize| {
        let (call, tool) = (&calls[position], *tools[position].as_ref().ok()?);
        let args = match progress[position].own_approval().and_then(|approval| approval.ended.as_deref()) {
            Some(Ending { resolution: Resolution::Edited(args), .. }) => Some(args),
            _ => call.args.as_deref().ok(),
        };
        Some(Footprint::of(tool, |name| policy::foresee(tool, &context.facts, &call.id, args?, name)))
    };
    let footprints: Vec<_> = (0..calls.len()).map(footprint).collect();
    let must_follow = |later: usize, earlier: usize| {
        footprints[later].as_ref().zip(footprints[earlier].as_ref()).is_some_and(|(a, b)| a.would_race(b))
    };
    (0..calls.len())
        .map(|later| (later, (0..later).filter(|earlier| must_follow(later, *earlier)).collect()))
        .collect()
}

/// A call that has begun is not given up because its toolkit has yet to load again, as after a restart.
fn waits_for_its_source(context: &Context, position: usize, error: &CallError) -> bool {
    let (call, mut progress) = (&context.batch.plan.calls[position], context.recorder.call(position));
    let may_wait = error.code == ErrorCode::Unavailable && context.audience() == Audience::Anyone;
    let args = call.args.as_deref().cloned().unwrap_or_default();
    let waits =
        may_wait && !progress.journal.is_empty() && progress.journal.try_again_later("", &call.name, args);
    if waits {
        progress.stage = Stage::Suspended;
    }
    waits
}

async fn run_one(
    context: &Context<'_>,
    position: usize,
    tool: &Result<&Tool, CallError>,
    is_followed: bool,
) -> Result<CallEnd, Interruption> {
    let Batch { plan, catalog, lease, .. } = context.batch;
    let (call, started_ms) = (&plan.calls[position], context.age_ms());
    let is_in_doubt = {
        let mut progress = context.recorder.call(position);
        if matches!(progress.stage, Stage::Resolved) {
            progress.stage = Stage::NotStarted;
        }
        matches!(progress.stage, Stage::Started)
    };
    if !is_in_doubt && tool.as_ref().is_err_and(|error| waits_for_its_source(context, position, error)) {
        return Ok(CallEnd::Suspended);
    }
    context.send("started", position, || json!({}));
    let finished = match if is_in_doubt { Err(CallError::outcome_unknown()) } else { tool.clone() } {
        Ok(tool) => match policy::run(context, position, call, tool).await {
            Ok(finished) => finished,
            Err(Halt::Detached) => Box::pin(background::detach(context, position, tool)).await?,
            Err(Halt::Suspended) => {
                tracing::debug!(batch = plan.id, position, "a call is suspended");
                context.recorder.call(position).stage = Stage::Suspended;
                return Ok(CallEnd::Suspended);
            }
            Err(Halt::Interrupted(interruption)) => return Err(interruption),
        },
        Err(mut error) => {
            if !is_in_doubt && context.recorder.call(position).started_a_write() {
                error = CallError {
                    message: format!("{} {}", CallError::outcome_unknown().message, error.message),
                    ..CallError::outcome_unknown()
                };
            }
            let meter = tool.as_ref().ok().map(|tool| &tool.meter);
            telemetry::call_finished(&context.facts, &call.id, meter, 0, Some(error.code), Duration::ZERO);
            Finished::failed(error)
        }
    };
    let started_a_write = finished.started_a_write || context.recorder.call(position).started_a_write();
    let mut finished = Finished { started_ms, started_a_write, ..finished };
    if let Some(tool) = tool.as_ref().ok().filter(|tool| tool.spec.name != call.name) {
        finished.repairs.insert(0, format!("name: read {} as {}", call.name, tool.spec.name));
    }
    context.send("result", position, || {
        let (report, content) = CallReport::of(call, finished.clone(), &catalog.registry.channels);
        let mut data = json::to_value(&report);
        data["content"] = json::to_value(&content);
        data
    });
    {
        let mut progress = context.recorder.call(position);
        progress.journal.withdraw_below("");
        progress.stage = Stage::Finished(finished.into());
    }

    // A result is stored if running its call again would matter. The batch's last goes with the commit.
    let has_effect = tool.as_ref().is_ok_and(|tool| tool.spec.effect != Effect::Read);
    if lease.is_some() && context.recorder.all().iter().all(Progress::is_finished) {
        context.recorder.all_finished.notify_waiters();
        return Ok(CallEnd::Finished);
    }
    if !has_effect
        || lease.is_none()
        || (!is_followed && timeout(FOR_SIBLINGS, context.recorder.all_finished.notified()).await.is_ok())
    {
        return Ok(CallEnd::Finished);
    }

    match Box::pin(context.recorder.store(position, Store::Result)).await {
        Ok(()) => Ok(CallEnd::Finished),
        // If storage is really down the commit fails too, and the result is salvaged from there.
        Err(Interruption::StorageFailed(refusal)) => Ok(CallEnd::Unstored(refusal)),
        Err(Interruption::Replaced) => Err(Interruption::Replaced),
    }
}
