//! Work that has an entry of its own in the journal, so that a call which starts again does not repeat it.

use std::time::Instant;

use super::branch::{Branch, Halt};
use super::frame::{Frame, Writes};
use super::journal::{Entry, Step, StepState};
use crate::model::{CallError, Outcome};
use crate::{clock, text};

pub struct Stepper<'a> {
    outer: Frame<'a>,
    branch: Branch<'a>,
    writes: Writes<'a>,
    began: Instant,
}

impl<'a> Stepper<'a> {
    /// Enters the step in the journal, unless an earlier run has.
    pub fn new(outer: Frame<'a>, path: &'a str, name: &str) -> Self {
        let mut journal = outer.journal();
        if journal.step(path).is_none() {
            let step = Step {
                name: text::excerpt(name, 80).into_owned(),
                asked_at: clock::now(),
                state: StepState::Asked,
                took_ms: 0.0,
            };
            journal.put(path, Entry::Step(step));
        }
        Self { outer, branch: Branch::at(path), writes: outer.writes.child(), began: Instant::now() }
    }

    /// What its work must run in.
    pub fn frame(&self) -> Frame<'_> {
        Frame { branch: &self.branch, writes: &self.writes, path: Some(self.branch.path), ..self.outer }
    }

    /// Runs the work, unless the journal says what came of it. `None` means that it waits.
    pub async fn run(&self, work: impl Future<Output = Outcome>) -> Option<Outcome> {
        let path = self.branch.path;
        let state = self.outer.journal().step(path).map(|step| step.state.clone());
        let (outcome, wrote) = match state {
            Some(StepState::Suspended) => return None,
            Some(StepState::Answered { outcome, wrote, .. }) => (*outcome, wrote),
            Some(StepState::Writing) => (Err(CallError::outcome_unknown()), true),
            Some(StepState::Asked) | None => match self.branch.run(work).await {
                Ok(outcome) => (outcome, false),
                Err(Halt::Suspended) => {
                    self.outer.journal().advance_step(path, StepState::Suspended, self.began.elapsed());
                    return None;
                }
                Err(halt) => self.outer.branch.halt(halt).await,
            },
        };
        if wrote {
            self.writes.begin();
        }
        Some(outcome)
    }

    pub fn record(&self, outcome: &Outcome, order: usize) {
        let (outcome, wrote) = (outcome.clone().into(), self.writes.may_have_happened());
        let mut journal = self.outer.journal();
        journal.advance_step(
            self.branch.path,
            StepState::Answered { order, outcome, wrote },
            self.began.elapsed(),
        );
        journal.withdraw_below(self.branch.path);
    }

    /// For a write by an interceptor, which runs again after each wait of the call that it wraps.
    pub async fn at_most_once(&self, write: impl Future<Output = Outcome>) -> Outcome {
        let outcome = self.run(write).await.unwrap_or_else(|| Err(CallError::outcome_unknown()));
        self.record(&outcome, 0);
        self.outer.store_journal().await;
        outcome
    }
}
