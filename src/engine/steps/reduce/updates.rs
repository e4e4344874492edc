//! Applies the calls' updates and hand-offs, in call order.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::engine::plan::Plan;
use crate::json;
use crate::model::{CallError, Content, ErrorCode, Output};
use crate::policy::Finished;
use crate::state::{Draft, Reducer, Rejected};
use crate::thread::{CURRENT_ROUTE, Edit, Rules};

pub struct Reduction<'a> {
    plan: &'a Plan,
    rules: Rules<'a>,
    edit: Edit,
    state: Draft<'a>,
    /// The `replace` channels that a call has written.
    replaced: HashSet<String>,
    goto: Vec<String>,
}

impl<'a> Reduction<'a> {
    pub fn new(plan: &'a Plan, rules: Rules<'a>, mut edit: Edit) -> Self {
        let state = rules.draft(std::mem::take(&mut edit.state));
        Self { plan, rules, edit, state, replaced: HashSet::new(), goto: Vec::new() }
    }

    /// A call's update and `goto` are applied whole, or else the call fails.
    pub fn take(&mut self, finished: &mut Finished) {
        let Ok(output) = &finished.outcome else {
            let so_far =
                Output { updates: std::mem::take(&mut finished.updates_so_far), ..Output::default() };
            match self.apply(&so_far) {
                Ok(()) => finished.updates_so_far = so_far.updates,
                Err(error) => finished.content.add_note(&error.message),
            }
            return;
        };
        self.edit.head.note_found(&output.found);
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
            let written: HashMap<_, _> = output.updates.iter().flatten().collect();
            self.check_conflicts(&written).map_err(|reason| not_applied(ErrorCode::StateConflict, reason))?;
            let rules = self.rules;
            self.state.apply(&output.updates, false, |name, value| rules.check_route(name, value)).map_err(
                |rejected| match rejected {
                    Rejected::Invalid(reason) => not_applied(ErrorCode::StateConflict, reason),
                    Rejected::TooLarge(reason) => not_applied(ErrorCode::TooLarge, reason),
                },
            )?;
            self.replaced.extend(
                written
                    .into_keys()
                    .filter(|name| matches!(channels.reducer(name), Reducer::Replace))
                    .cloned(),
            );
        }
        self.goto.extend_from_slice(&output.goto);
        Ok(())
    }

    /// `written` has the last value that a call gave each channel.
    fn check_conflicts(&self, written: &HashMap<&String, &Value>) -> Result<(), String> {
        if written.contains_key(&self.plan.messages_key) {
            return Err(format!(
                "`{}` is the conversation, which a tool adds to only with its result",
                self.plan.messages_key
            ));
        }
        let differs = |name: &&&String| {
            self.replaced.contains(**name) && !json::same(written[*name], &self.state.state[**name])
        };
        match written.keys().filter(differs).min() {
            Some(name) if self.rules.channels.is_private(name) => {
                Err("an earlier call in this batch set the same channel".to_owned())
            }
            Some(name) => Err(format!("an earlier call in this batch set `{name}` to another value")),
            None => Ok(()),
        }
    }

    /// With routing, the first `goto` changes who speaks, now and after the next user message.
    pub fn finish(mut self) -> (Edit, Vec<String>) {
        self.edit.state = self.state.state;
        if let (Some(_), Some(target)) = (self.rules.routing, self.goto.first().cloned()) {
            self.edit.state.insert(CURRENT_ROUTE.to_owned(), Value::from(target.as_str()).into());
            self.edit.head.agent = Some(target);
            self.goto.truncate(1);
        }
        (self.edit, self.goto)
    }
}
