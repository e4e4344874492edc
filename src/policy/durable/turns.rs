//! The order in which durable code is given its answers, which is the same in every run.

use std::collections::HashMap;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::model::Key;
use crate::policy::journal::{Entry, Journal, StepState};

#[derive(Default)]
pub struct Turns {
    /// How often each request has been made in this run.
    occurrences: HashMap<Key, u32>,
    /// The journal's steps that the code has yet to ask for again.
    unasked: usize,
    stored_answers: usize,
    answers: usize,
    /// The answers that have been given.
    given: usize,
    in_line: HashMap<usize, oneshot::Sender<()>>,
    /// The next answer has been told that it may go.
    is_called: bool,
    /// Fires when the code is back where it was. Until then nothing runs, in case it has strayed.
    pub caught_up: CancellationToken,
    /// The requests that have no answer yet, and those of them that wait.
    pub open: usize,
    pub parked: usize,
}

impl Turns {
    /// For the code whose steps are just below `path`.
    pub fn new(journal: &Journal, path: &str) -> Self {
        let mut turns = Self::default();
        for (_, entry) in journal.below(path).filter(|(below, _)| !below[path.len() + 1..].contains('/')) {
            if let Entry::Step(step) = entry {
                turns.unasked += 1;
                turns.stored_answers += usize::from(matches!(step.state, StepState::Answered { .. }));
            }
        }
        turns.answers = turns.stored_answers;
        turns.see_if_caught_up();
        turns
    }

    /// A step is named by what it asks, so a function's concurrent requests may come in any order.
    pub fn name_step(&mut self, request: Key) -> String {
        let occurrence = self.occurrences.entry(request).and_modify(|count| *count += 1).or_default();
        format!("{request}.{occurrence}")
    }

    pub fn has_steps(&self) -> bool {
        self.unasked > 0 || !self.occurrences.is_empty()
    }

    pub fn note_asked_again(&mut self) {
        self.unasked -= 1;
        self.see_if_caught_up();
    }

    pub fn order_of_new_answer(&mut self) -> usize {
        self.answers += 1;
        self.answers - 1
    }

    /// What an answer must wait on, unless it is next.
    pub fn join_line(&mut self, order: usize) -> Option<oneshot::Receiver<()>> {
        (order != self.given).then(|| {
            let (call, called) = oneshot::channel();
            self.in_line.insert(order, call);
            called
        })
    }

    pub fn note_given(&mut self) {
        self.given += 1;
        self.is_called = self.in_line.remove(&self.given).is_some_and(|call| call.send(()).is_ok());
        self.see_if_caught_up();
    }

    fn see_if_caught_up(&self) {
        if self.unasked == 0 && self.given >= self.stored_answers {
            self.caught_up.cancel();
        }
    }

    pub fn is_stuck(&self, open_requests: usize) -> bool {
        let none_can_go_on =
            if self.caught_up.is_cancelled() { self.parked == self.open } else { !self.is_called };
        self.open > 0 && self.open == open_requests && none_can_go_on
    }
}
