//! The host of durable code, which answers from the journal what it can.

mod waits;

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use waits::callback_signal;

use super::code_changed;
use super::turns::Turns;
use crate::capacity::memory::{self, Held};
use crate::json::{self, Object, Sorted};
use crate::model::{
    CallError, Delegate, ErrorCode, Host, Key, Limits, MessagesRequest, Outcome, Output, Readings, Replay,
    Service, StoreRequest, WaitRequest,
};
use crate::policy;
use crate::policy::branch::Trap;
use crate::policy::callback::Callback;
use crate::policy::frame::Frame;
use crate::policy::journal::{Entry, Run, StepState};
use crate::policy::step::Stepper;
use crate::policy::wait::Audience;
use crate::tool::{Code, Purpose};

/// How long a function whose requests all wait is given to make one more.
const QUIET: Duration = Duration::from_millis(100);
/// An entry is in the journal, on its way to storage, and with the code.
const COPIES: usize = 3;

pub struct Durable<'a> {
    pub frame: Frame<'a>,
    pub path: &'a str,
    /// The call's arguments, as its waits show them.
    pub shown: &'a Object,
    pub stop: Trap<Stop>,
    pub has_ended: CancellationToken,
    /// Fires when a request first waits.
    pub has_parked: CancellationToken,
    callback: Callback<'a>,
    turns: Mutex<Turns>,
    earlier: Run,
    told: AtomicU64,
    has_stopped: AtomicBool,
    held: Mutex<Held>,
}

pub enum Stop {
    Waits,
    Failed(CallError),
}

#[derive(Serialize)]
enum Request {
    Call(String, #[serde(serialize_with = "sorted")] Object),
    Messages(MessagesRequest),
    Store(StoreRequest),
    Wait(WaitRequest),
}

fn sorted<S: serde::Serializer>(args: &Object, serializer: S) -> Result<S::Ok, S::Error> {
    Sorted::Object(args).serialize(serializer)
}

impl Request {
    fn name(&self) -> &str {
        match self {
            Self::Call(name, _) => name,
            Self::Messages(_) => "rt.messages",
            Self::Store(_) => "rt.store",
            Self::Wait(_) => "rt.wait",
        }
    }
}

/// Counts a request as open or as parked, until this is dropped.
struct Counted<'a>(&'a Mutex<Turns>, fn(&mut Turns) -> &mut usize);

impl<'a> Counted<'a> {
    fn new(turns: &'a Mutex<Turns>, count: fn(&mut Turns) -> &mut usize) -> Self {
        *count(&mut turns.lock()) += 1;
        Self(turns, count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        *self.1(&mut self.0.lock()) -= 1;
    }
}

impl<'a> Durable<'a> {
    pub fn new(frame: Frame<'a>, shown: &'a Object, earlier: Run) -> Result<Self, CallError> {
        let (path, journal) = (frame.path.unwrap_or_default(), frame.journal());
        // Code that is nested in durable code shares its journal, which is counted once.
        let held = memory::hold(if frame.depth == 0 { COPIES * journal.bytes() } else { 0 })?;
        Ok(Self {
            frame,
            path,
            shown,
            stop: Trap::new(),
            has_ended: CancellationToken::new(),
            has_parked: CancellationToken::new(),
            callback: Callback::of_body(frame, shown),
            turns: Turns::new(&journal, path).into(),
            earlier,
            told: AtomicU64::new(0),
            has_stopped: AtomicBool::new(false),
            held: held.into(),
        })
    }

    pub fn note_run(&self, took: Duration) {
        let told = self.told.load(Ordering::Relaxed).max(self.earlier.told);
        let spent_ms = self.earlier.spent_ms + took.as_millis() as u64;
        self.frame.note("run", Entry::Run(Run { spent_ms, told, ..self.earlier }));
    }

    pub fn finish(&self, output: Output) -> Outcome {
        let has_caught_up = self.turns.lock().caught_up.is_cancelled();
        if has_caught_up { Ok(self.callback.join(output)) } else { Err(self.strayed()) }
    }

    fn strayed(&self) -> CallError {
        let message = format!(
            "`{}` could not go on: when it was replayed it asked for something other than it had before. Nothing more was run.",
            self.frame.tool.spec.name
        );
        let advice = if self.frame.writes.may_have_happened() {
            " Check what it had done before you repeat it."
        } else {
            ""
        };
        ErrorCode::ToolError.error(message + advice).typed("ReplayMismatch")
    }

    /// Counts a request as one that waits, for as long as this takes.
    pub async fn parked<T>(&self, until: impl Future<Output = T>) -> T {
        let _parked = Counted::new(&self.turns, |turns| &mut turns.parked);
        self.has_parked.cancel();
        until.await
    }

    /// The code is not told, since a refusal that is not in the journal could not be replayed.
    async fn stop_if_full(&self, more: usize) {
        let (limit, bytes) = (self.frame.facts().limits.journal, self.frame.journal().bytes() + more);
        let room = if bytes > limit.bytes() {
            Limits::hit("journal");
            Err(ErrorCode::TooLarge
                .error(format!("This call's journal went past `limits.journal` ({limit}).")))
        } else {
            self.held.lock().grow_by(COPIES * more).map_err(CallError::from)
        };
        if let Err(error) = room {
            self.stop.spring(Stop::Failed(error)).await
        }
    }

    async fn answer(&self, request: Request) -> Result<Value, CallError> {
        let _open = Counted::new(&self.turns, |turns| &mut turns.open);
        // A secret may have been renewed since the request was first made.
        let mut masked = json::to_value(&request);
        self.frame.facts().secrets.mask_value(&mut masked);
        let (name, step_name) =
            (request.name().to_owned(), self.turns.lock().name_step(Key::of([json::to_vec(&masked)])));
        let path = format!("{}/{step_name}", self.path);
        let known = self.frame.journal().step(&path).map(|step| step.state.clone());
        if known.is_some() {
            self.turns.lock().note_asked_again();
            self.frame
                .root
                .nested_calls
                .fetch_add(matches!(request, Request::Call(..)).into(), Ordering::Relaxed);
        }
        let (order, outcome) = match known {
            Some(StepState::Answered { order, outcome, .. }) => (order, *outcome),
            _ => self.take_step(&path, &step_name, request, known.is_none()).await,
        };
        let earlier_answer = self.turns.lock().join_line(order);
        if let Some(given) = earlier_answer {
            let _ = given.await;
        }
        self.turns.lock().note_given();
        let number = self.frame.journal().number(&path).unwrap_or_default();
        self.callback.pass_up(number as usize, &name, outcome?)
    }

    /// The code is given no answer that is not stored, so what it does next never rests on one that a crash could lose.
    async fn take_step(
        &self,
        path: &str,
        step_name: &str,
        request: Request,
        is_new: bool,
    ) -> (usize, Outcome) {
        let caught_up = self.turns.lock().caught_up.clone();
        caught_up.cancelled().await;
        self.stop_if_full(0).await;
        let (step, identity) =
            (Stepper::new(self.frame, path, request.name()), format!("{}/{step_name}", self.frame.identity));
        let Some(outcome) = step.run(Box::pin(self.perform(step.frame(), &identity, request, is_new))).await
        else {
            return self.parked(pending()).await;
        };
        let outcome = outcome.map(|output| Output { content: None, artifact: None, ..output });
        self.stop_if_full(json::size(&outcome)).await;
        let order = self.turns.lock().order_of_new_answer();
        step.record(&outcome, order);
        self.frame.store_journal().await;
        (order, outcome)
    }

    async fn perform(&self, frame: Frame<'_>, identity: &str, request: Request, is_new: bool) -> Outcome {
        match request {
            Request::Call(name, args) => {
                let listed = self.frame.tool.lists(Purpose::Code);
                let tool = match listed {
                    Some(among) => frame.batch.tool_for_code(among, &name)?,
                    None => self.callback.tool_in_reach(&name)?,
                };
                if is_new {
                    self.callback.count_nested_call()?;
                }
                let frame = Frame { path: frame.path, ..frame.nested(tool, identity) };
                match listed {
                    Some(_) => policy::models_code::invoke(frame, args).await,
                    None => policy::invoke_step(frame, args).await,
                }
            }
            Request::Messages(request) => self.callback.messages(request).await.map(Output::of),
            Request::Store(request) => self.callback.use_store(frame, request).await,
            Request::Wait(request) => waits::serve(self, frame, request).await.map(Output::of),
        }
    }
}

#[async_trait]
impl Host for Durable<'_> {
    async fn call(&self, name: &str, args: Object) -> Result<Value, CallError> {
        self.answer(Request::Call(name.to_owned(), args)).await
    }

    async fn messages(&self, request: MessagesRequest) -> Result<Vec<Value>, CallError> {
        let messages = self.answer(Request::Messages(request)).await?;
        Ok(if let Value::Array(messages) = messages { messages } else { Vec::new() })
    }

    async fn store(&self, request: StoreRequest) -> Result<Value, CallError> {
        self.answer(Request::Store(request)).await
    }

    async fn wait(&self, request: WaitRequest) -> Result<Value, CallError> {
        self.answer(Request::Wait(request)).await
    }

    async fn hand_over(&self, to: Delegate) -> Result<Value, CallError> {
        self.callback.hand_over(to).await
    }

    async fn serve(&self, request: Service) -> Outcome {
        self.callback.serve(request).await
    }

    fn emit(&self, progress: Value) {
        if self.is_news() {
            self.callback.emit(progress);
        }
    }

    fn tools(&self) -> Value {
        self.callback.tools()
    }

    fn start_over(&self) -> bool {
        let turns = Turns::new(&self.frame.journal(), self.path);
        *self.turns.lock() = turns;
        self.callback.forget_nested_calls();
        true
    }

    fn replay(&self) -> Option<&dyn Replay> {
        Some(self)
    }
}

#[async_trait]
impl Replay for Durable<'_> {
    fn chance(&self) -> (u64, Readings) {
        let (journal, path) = (self.frame.journal(), format!("{}/clock", self.path));
        let clock = journal.below(&path).flat_map(|(_, entry)| match entry {
            Entry::Clock(readings) => readings.as_slice(),
            _ => &[],
        });
        (self.earlier.seed, clock.copied().collect())
    }

    fn note_clock(&self, readings: &Readings) {
        if !readings.is_empty() {
            let mut journal = self.frame.journal();
            let path = format!("{}/clock/{:08x}", self.path, journal.len());
            journal.put(&path, Entry::Clock(readings.clone()));
        }
    }

    async fn check_version(&self, version: &str) {
        let now = Code::Function(Key::of([version]).to_string().into());
        match self.frame.recall("version") {
            Some(Entry::Code(first)) if first != now => {
                self.stop.spring(Stop::Failed(code_changed(self.frame))).await
            }
            _ => self.frame.note("version", Entry::Code(now)),
        }
    }

    fn is_news(&self) -> bool {
        let told = self.told.fetch_add(1, Ordering::Relaxed) + 1;
        let is_news = told > self.earlier.told;
        if is_news {
            self.frame.note("run", Entry::Run(Run { told, ..self.earlier }));
        }
        is_news
    }

    fn note_end(&self) {
        self.has_ended.cancel();
    }

    async fn stuck(&self, open_requests: usize) {
        poll_fn(|_| if self.turns.lock().is_stuck(open_requests) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }

    fn has_begun(&self) -> bool {
        self.turns.lock().has_steps()
    }

    fn patience(&self) -> Duration {
        // On its way back, code may take as long over its own work as it did at first.
        let to_come_back = Duration::from_millis(1000 + 2 * self.earlier.spent_ms);
        if self.turns.lock().caught_up.is_cancelled() { QUIET } else { to_come_back }
    }

    async fn wait_for_program(&self) {
        let Frame { batch, tool, .. } = self.frame;
        let shown = self.frame.shown(self.shown);
        if batch.audience() == Audience::Anyone
            && self.frame.journal().try_again_later(self.path, &tool.spec.name, shown)
        {
            self.stop.spring(Stop::Waits).await
        }
    }

    fn has_stopped(&self) -> bool {
        self.has_stopped.load(Ordering::Relaxed)
    }

    async fn stop(&self) -> Infallible {
        self.has_stopped.store(true, Ordering::Relaxed);
        let has_caught_up = self.turns.lock().caught_up.is_cancelled();
        self.stop.spring(if has_caught_up { Stop::Waits } else { Stop::Failed(self.strayed()) }).await
    }
}
