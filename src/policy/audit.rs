//! Every call leaves one audit line, even a nested one that is dropped before its end.

use std::time::{Duration, Instant};

use super::frame::Frame;
use crate::model::{ErrorCode, Outcome};
use crate::telemetry;

pub struct Audit<'a> {
    frame: Frame<'a>,
    started: Instant,
    is_written: bool,
}

impl<'a> Audit<'a> {
    pub fn start(frame: Frame<'a>) -> Self {
        Self { frame, started: Instant::now(), is_written: false }
    }

    pub fn finish(mut self, outcome: &Outcome) {
        self.write(outcome.as_ref().err().map(|error| error.code), self.started.elapsed());
    }

    fn write(&mut self, error: Option<ErrorCode>, took: Duration) {
        let Frame { root, tool, depth, .. } = self.frame;
        telemetry::call_finished(self.frame.facts(), root.call_id, Some(&tool.meter), depth, error, took);
        self.is_written = true;
    }
}

impl Drop for Audit<'_> {
    /// The model's own call is left to the engine, which knows whether it was stopped or only suspended.
    fn drop(&mut self) {
        if !self.is_written && self.frame.depth > 0 && !self.frame.branch.is_suspended() {
            let is_unknown = self.frame.writes.may_have_happened();
            let code = if is_unknown { ErrorCode::OutcomeUnknown } else { ErrorCode::Cancelled };
            self.write(Some(code), self.started.elapsed());
        }
    }
}
