//! One run of a script, from the server's side: serving its requests, and replaying it when it must move.

use std::borrow::Cow;
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::Script;
use super::link::{Event, Seat};
use super::pool::{Company, Workers};
use super::protocol::{AnswerKind, ToWorker};
use super::requests::Run;
use crate::capacity::memory;
use crate::json::{self, Object};
use crate::model::{CallError, ErrorCode, Facts, Limits, Readings, Replay, finish_requests};

/// What a script returned: a plain value, or the fields of `rt.result`.
pub enum Returned {
    Value(Value),
    Rich(Object),
}

pub(super) enum Unparsed {
    Syntax(String),
    /// No worker gave a verdict.
    NoWorker(&'static str),
}

/// All that a new worker needs to bring a call back to where it was.
#[derive(Default)]
struct Journal<'a> {
    tenant: &'a str,
    state: Option<(u64, &'a RawValue)>,
    seed: u64,
    clock: Readings,
    requests_seen: u32,
    replies: Vec<(u32, Box<RawValue>)>,
    bytes: usize,
}

impl Journal<'_> {
    fn length(&self) -> usize {
        self.requests_seen as usize + self.replies.len()
    }

    fn note_clock(&mut self, readings: Readings, replay: Option<&dyn Replay>) {
        replay.inspect(|replay| replay.note_clock(&readings));
        self.clock.extend(readings);
    }
}

/// What a request costs the server beyond its text, so that a flood of small ones is bounded too.
const REQUEST_OVERHEAD: usize = 1024;

impl Workers {
    pub async fn run(&self, script: &Script, run: Run<'_>) -> Result<Returned, CallError> {
        let input = run.payload(script)?;
        let state = script.reads.state.then(|| run.facts.state_json());
        let replay = run.host.replay();
        let (seed, clock) = replay.map_or_else(|| (fastrand::u64(..), Vec::new()), Replay::chance);
        let mut journal =
            Journal { tenant: &run.facts.caller.space.tenant, seed, clock, state, ..Journal::default() };
        let mut held = memory::hold(2 * input.get().len())?;
        let mut seat = self.start(script, Some(&input), &journal, Company::Any)?;
        let (returned, mut was_evicted) = (CancellationToken::new(), false);
        let mut pending = FuturesUnordered::new();
        // The seat, and how far the script had come, when its worker was asked whether it is idle.
        let mut probed_at = None;
        loop {
            let may_probe = probed_at.is_none_or(|(call, _)| call != seat.call);
            let stuck = replay.filter(|_| may_probe).map(|replay| replay.stuck(pending.len()));
            tokio::select! {
                biased;
                Some((request, answer)) = pending.next() => {
                    let answer: Box<RawValue> = answer;
                    seat.send(&ToWorker::Reply { call: seat.call, request, answer: &answer });
                    journal.bytes += answer.get().len();
                    held.grow_by(2 * answer.get().len())?;
                    journal.replies.push((request, answer));
                }
                event = seat.events.next() => match event.unwrap_or(Event::Evicted) {
                    Event::Done(kind, answer) => {
                        returned.cancel();
                        finish_requests(&mut pending, replay).await;
                        return read_answer(kind, &answer, run.facts);
                    }
                    Event::Idle(clock) => {
                        journal.note_clock(clock, replay);
                        let is_unmoved = probed_at.take() == Some((seat.call, journal.length()));
                        if let Some(replay) = replay.filter(|_| is_unmoved)
                            && replay.stuck(pending.len()).now_or_never().is_some()
                        {
                            match replay.stop().await {}
                        }
                    }
                    Event::Request { request, .. } if request < journal.requests_seen => {}
                    Event::Request { request, clock, body, .. } => {
                        journal.requests_seen = request + 1;
                        journal.note_clock(clock, replay);
                        journal.bytes += REQUEST_OVERHEAD + body.get().len();
                        let size = json::parsed_size(body.get().as_bytes());
                        let (run, returned, held) = (&run, &returned, memory::hold(REQUEST_OVERHEAD + 2 * size)?);
                        pending.push(Box::pin(async move { (request, run.answer(&body, returned, held).await) }));
                    }
                    Event::CrowdedOut => return Err(self.crowded_out()),
                    Event::Crashed { out_of_memory } if seat.alone => return Err(self.crash_error(out_of_memory)),
                    // In a shared worker the blame is unclear, so a suspect runs again on its own.
                    Event::Crashed { .. } => seat = self.start(script, Some(&input), &journal, Company::None)?,
                    Event::Evicted => {
                        let company = if std::mem::replace(&mut was_evicted, true) { Company::RatherNone } else { Company::Any };
                        seat = self.start(script, Some(&input), &journal, company)?;
                    }
                },
                Some(()) = OptionFuture::from(stuck) => {
                    probed_at = Some((seat.call, journal.length()));
                    seat.send(&ToWorker::Probe { call: seat.call });
                }
            }
            if journal.bytes / 4 > self.memory().bytes() {
                return Err(self.crash_error(true));
            }
        }
    }

    /// Parses a script without running it.
    pub(super) async fn check(&self, script: &Script) -> Result<(), Unparsed> {
        let check = async {
            loop {
                let mut seat = self
                    .start(script, None, &Journal::default(), Company::Any)
                    .map_err(|_| Unparsed::NoWorker("no worker could be started"))?;
                match seat.events.next().await {
                    Some(Event::Done(AnswerKind::Error, thrown)) => {
                        let thrown = json::parse(thrown.get().as_bytes()).unwrap_or_default();
                        return Err(Unparsed::Syntax(json::as_text(&thrown["message"]).into_owned()));
                    }
                    Some(Event::Done(..)) => return Ok(()),
                    Some(Event::Evicted) => {}
                    _ => return Err(Unparsed::NoWorker("its worker stopped")),
                }
            }
        };
        let patience = Duration::from_secs(20);
        tokio::time::timeout(patience, check)
            .await
            .unwrap_or(Err(Unparsed::NoWorker("parsing took too long")))
    }

    fn start(
        &self,
        script: &Script,
        input: Option<&RawValue>,
        journal: &Journal,
        company: Company,
    ) -> Result<Seat, CallError> {
        let mut seat = self.seat(script, journal.tenant, company).map_err(|error| {
            tracing::error!(%error, "cannot start a script worker");
            ErrorCode::Unavailable.error("No script worker could be started.")
        })?;
        journal.state.into_iter().for_each(|state| seat.share_state(state));
        let (call, clock) = (seat.call, Cow::Borrowed(&journal.clock));
        seat.send(&ToWorker::Start { call, script: script.id, seed: journal.seed, clock, input });
        for (request, answer) in &journal.replies {
            seat.send(&ToWorker::Reply { call, request: *request, answer });
        }
        Ok(seat)
    }

    fn crowded_out(&self) -> CallError {
        Limits::hit("script_memory");
        let limit = self.strain.heap_limit;
        ErrorCode::Unavailable.error(format!("The script was stopped, because all scripts together may hold at most {limit}, by `limits.script_memory`."))
    }

    fn crash_error(&self, out_of_memory: bool) -> CallError {
        if out_of_memory {
            Limits::hit("script_memory");
            let limit = self.memory();
            ErrorCode::TooLarge
                .error(format!("The script ran out of memory: `limits.script_memory` is {limit}."))
        } else {
            ErrorCode::ToolError.error("The script crashed its worker.")
        }
    }
}

fn read_answer(kind: AnswerKind, answer: &RawValue, facts: &Facts) -> Result<Returned, CallError> {
    if answer.get().len() > facts.limits.result.bytes() {
        return Err(facts.limits.result_too_large());
    }
    let _held = memory::hold(json::parsed_size(answer.get().as_bytes()))?;
    let answer = json::parse(answer.get().as_bytes()).map_err(|error| {
        ErrorCode::InvalidOutput.error(format!("The script's result cannot be used: {error}."))
    })?;
    match kind {
        AnswerKind::Value => Ok(Returned::Value(answer)),
        AnswerKind::Rich => Ok(Returned::Rich(json::into_object(answer))),
        AnswerKind::Error => Err(CallError::described_by(&answer)),
    }
}
