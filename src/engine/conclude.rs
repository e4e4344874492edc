//! From the calls' results to the new state, the answer, and the write that commits both.

use std::sync::Arc;

use super::answer::{Answer, CallReport, Next};
use super::plan::{Plan, Step};
use crate::format::Reply;
use crate::json::{self, Object};
use crate::model::{CallError, Content, ErrorCode, Limits, Output};
use crate::policy::Finished;
use crate::registry::Catalog;
use crate::state::Reducer;
use crate::storage::{BatchStatus, ThreadWrite};
use crate::thread::{CURRENT_ROUTE, Cause, Edit, Rules, Thread, Writer};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Ran,
    TimedOut,
    /// By a caller, or because its replica died and nobody resumed it.
    Cancelled,
}

/// Applies the calls' updates, in call order.
struct Reduction<'a> {
    plan: &'a Plan,
    rules: Rules<'a>,
    edit: Edit,
    /// The `replace` channels that a call has written.
    replaced: Vec<String>,
    goto: Vec<String>,
}

pub fn conclude(
    plan: &Plan,
    catalog: &Catalog,
    thread: Option<&Thread>,
    steps: Vec<Step>,
    ending: Ending,
) -> (Answer, Option<ThreadWrite>) {
    let registry = &catalog.registry;
    let started_a_write = steps.iter().any(Step::started_a_write);
    let was_cut_short =
        ending == Ending::Cancelled && !steps.iter().all(|step| matches!(step, Step::Finished(_)));
    let mut results: Vec<_> = steps.into_iter().map(|step| result_of(step, ending, catalog)).collect();
    let status = match results.iter().any(|finished| finished.raised) {
        _ if was_cut_short => BatchStatus::Cancelled,
        true => BatchStatus::Failed,
        false => BatchStatus::Completed,
    };
    // A failed batch leaves no trace on its thread, unless the world may have changed.
    let is_kept = status != BatchStatus::Failed || started_a_write;

    // Without a thread only the state is needed, and the conversation may be long.
    let edit = if thread.is_some() {
        plan.start.clone()
    } else {
        Edit { state: plan.start.state.clone(), head: plan.start.head.clone(), ..Edit::default() }
    };
    let mut reduction =
        Reduction { plan, rules: registry.rules(), edit, replaced: Vec::new(), goto: Vec::new() };
    results.iter_mut().filter(|_| is_kept || thread.is_none()).for_each(|finished| reduction.take(finished));
    let (mut edit, goto) = reduction.finish();

    let is_direct = |name: &str| catalog.resolve(name).is_ok_and(|tool| tool.spec.return_direct);
    let ends_turn = plan
        .calls
        .iter()
        .zip(&results)
        .all(|(call, finished)| finished.outcome.is_ok() && is_direct(&call.name));
    let mut answer = Answer {
        goto,
        next: Some(if ends_turn { Next::End } else { Next::Model }),
        agent: edit.head.agent.clone(),
        ..plan.answer(status)
    };
    let mut replies = Vec::with_capacity(results.len());
    for (call, finished) in plan.calls.iter().zip(results) {
        let (report, content) = CallReport::of(call, finished, &registry.channels);
        replies.push(Reply {
            artifact: report.artifact.clone(),
            ..Reply::to(call, content, report.error.is_some())
        });
        answer.calls.push(report);
    }
    answer.messages = plan.format.write_replies(replies).into_iter().map(Arc::new).collect();

    let Some(thread) = thread else {
        answer.changed = plan.reduce.then(|| registry.channels.changed(&plan.start.state, &edit.state));
        return (answer, None);
    };
    if !is_kept {
        return (answer, Some(thread.held_by(None)));
    }
    answer.changed = Some(registry.channels.changed(&thread.state, &edit.state));
    answer.thread.iter_mut().for_each(|at| at.version = thread.version + 1);
    add_results(&mut edit, plan, &answer);
    let write = edit.to_write(thread, cause(plan, &answer));
    (answer, Some(write))
}

fn result_of(step: Step, ending: Ending, catalog: &Catalog) -> Finished {
    match step {
        Step::Finished(finished) => *finished,
        Step::Started => Finished::outcome_unknown(),
        _ if ending == Ending::TimedOut => {
            Limits::hit("batch_timeout");
            let limit = catalog.registry.limits.batch_timeout;
            Finished::failed(ErrorCode::Timeout.error(format!(
                "The batch went past `limits.batch_timeout` ({limit}) before this call finished."
            )))
        }
        _ => Finished::failed(ErrorCode::Cancelled.error("The batch was stopped before this call finished.")),
    }
}

impl Reduction<'_> {
    /// A call's update and `goto` are applied whole, or else the call fails.
    fn take(&mut self, finished: &mut Finished) {
        finished.counted.iter().for_each(|tool| self.edit.head.tally.add(tool));
        let Ok(output) = &finished.outcome else { return };
        if let Err(mut error) = self.apply(output) {
            error.message += &format!(" The tool's own result was: {}", finished.content.text());
            (finished.content, finished.outcome) = (Content::Text(error.text()), Err(error));
        }
    }

    fn apply(&mut self, output: &Output) -> Result<(), CallError> {
        let not_applied = |code: ErrorCode, reason: String| {
            code.error(format!("The tool ran, but its update was not applied: {reason}."))
        };
        let Rules { channels, routing, .. } = self.rules;
        if let Some(routing) = routing {
            let checked = output.goto.iter().try_for_each(|target| routing.check_target(target));
            checked.map_err(|reason| {
                ErrorCode::ToolError
                    .error(format!("The hand-off was not made: {reason}."))
                    .typed("UnknownAgent")
            })?;
        }
        if self.plan.reduce && !output.updates.is_empty() {
            let conflict = |reason| not_applied(ErrorCode::StateConflict, reason);
            let written = channels.reduce(&self.edit.state, &output.updates).map_err(conflict)?;
            self.check_conflicts(&written)
                .and_then(|()| self.rules.check_route(&written))
                .map_err(conflict)?;
            self.rules
                .check_size(&self.edit.state, &written)
                .map_err(|reason| not_applied(ErrorCode::TooLarge, reason))?;
            self.replaced.extend(
                written.keys().filter(|name| matches!(channels.reducer(name), Reducer::Replace)).cloned(),
            );
            self.edit.state.extend(written);
        }
        self.goto.extend_from_slice(&output.goto);
        Ok(())
    }

    fn check_conflicts(&self, written: &Object) -> Result<(), String> {
        if written.contains_key(&self.plan.messages_key) {
            return Err(format!(
                "`{}` is the conversation, which a tool adds to only with its result",
                self.plan.messages_key
            ));
        }
        let differs = |name: &String| {
            written
                .get(name)
                .zip(self.edit.state.get(name))
                .is_some_and(|(new, first)| !json::same(new, first))
        };
        match self.replaced.iter().find(|name| differs(name)) {
            Some(name) if self.rules.channels.is_private(name) => {
                Err("an earlier call in this batch set the same channel".to_owned())
            }
            Some(name) => Err(format!("an earlier call in this batch set `{name}` to another value")),
            None => Ok(()),
        }
    }

    /// With routing, the first `goto` changes who speaks, now and after the next user message.
    fn finish(mut self) -> (Edit, Vec<String>) {
        if let (Some(_), Some(target)) = (self.rules.routing, self.goto.first().cloned()) {
            self.edit.state.insert(CURRENT_ROUTE.to_owned(), target.as_str().into());
            self.edit.head.agent = Some(target);
            self.goto.truncate(1);
        }
        (self.edit, self.goto)
    }
}

fn add_results(edit: &mut Edit, plan: &Plan, answer: &Answer) {
    // The results belong to the agent that made the calls, even if one of them handed over.
    let next_agent = std::mem::replace(&mut edit.head.agent, plan.start.head.agent.clone());
    let calls_per_message = answer.calls.len() / answer.messages.len().max(1);
    for (message, calls) in answer.messages.iter().zip(answer.calls.chunks(calls_per_message.max(1))) {
        let artifacts =
            calls.iter().filter_map(|call| Some((call.tool_call_id.clone(), call.artifact.clone()?)));
        edit.append_results(plan.format, Arc::clone(message), artifacts.collect());
    }
    edit.head.agent = next_agent;
    edit.head.last_batch = plan.mark.map(|mark| (mark, plan.id.clone()));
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
