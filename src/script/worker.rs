//! The worker process: one QuickJS context, serving many calls a slice at a time.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use parking_lot::{Condvar, Mutex};
use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Object, Runtime};
use serde_json::value::RawValue;

use super::heap::{Alarm, Heap};
use super::protocol::{self, AnswerKind, FromWorker, Role, ToWorker};
use crate::model::Readings;

const WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// In processor time, or on a busy machine every slice would seem to stall, and each stall starts a process.
const STALL_AFTER: Duration = Duration::from_millis(20);
/// With this many bytes of answers the server can get on, while the worker does the rest.
const WORTH_SENDING: usize = 1024;
/// Half of what the main thread usually has.
const STACK_SIZE: usize = 4 << 20;
/// The context's own needs, which come on top of what a script may use.
const CONTEXT_SIZE: usize = 2 << 20;

/// What the JavaScript thread shares with its watchdog.
#[derive(Default)]
struct Shared {
    outbox: Vec<u8>,
    running: Option<Slice>,
    working: bool,
}

#[derive(Clone, Copy)]
struct Slice {
    call: u64,
    /// The processor time when the watchdog first saw it.
    seen_at: Option<Duration>,
    stalled: bool,
}

fn processor_time() -> Duration {
    #[cfg(unix)]
    return rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap_or_default();
    #[cfg(not(unix))]
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Shared {
    fn flush(&mut self) {
        let mut stdout = io::stdout().lock();
        if stdout.write_all(&std::mem::take(&mut self.outbox)).and_then(|()| stdout.flush()).is_err() {
            std::process::exit(0);
        }
    }

    fn exit_with(&mut self, frame: &FromWorker) -> ! {
        protocol::append(&mut self.outbox, frame);
        self.flush();
        std::process::exit(0)
    }
}

/// A call's sources of chance, kept so that a replay sees what the first run saw.
struct Chance {
    random: fastrand::Rng,
    to_replay: VecDeque<(f64, u32)>,
    unreported: Readings,
    requests: u32,
}

impl Chance {
    fn now(&mut self) -> f64 {
        if let Some((time, left)) = self.to_replay.front_mut() {
            let time = *time;
            *left -= 1;
            self.to_replay.pop_front_if(|(_, left)| *left == 0);
            return time;
        }
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64;
        match self.unreported.last_mut() {
            Some((last, seen)) if *last == time => *seen += 1,
            _ => self.unreported.push((time, 1)),
        }
        time
    }
}

#[derive(Default)]
struct Calls {
    chances: HashMap<u64, Chance>,
    /// Each batch's channels, as JSON until a script reads one.
    states: HashMap<u64, IndexMap<String, Box<RawValue>>>,
    current: u64,
}

impl Calls {
    fn current(&mut self) -> Option<&mut Chance> {
        self.chances.get_mut(&self.current)
    }
}

/// Serves the server on standard input and output, until it closes them.
pub fn serve(memory: usize) -> io::Result<()> {
    crate::sandbox::confine_script_worker();
    let shared = Arc::new((Mutex::new(Shared::default()), Condvar::new()));
    let watched = Arc::clone(&shared);
    std::thread::spawn(move || watch(&watched.0, &watched.1));

    let alarmed = Arc::clone(&shared);
    let heap = Heap::new(memory.saturating_add(CONTEXT_SIZE), move |alarm| {
        let mut shared = alarmed.0.lock();
        let call = shared.running.map_or(0, |slice| slice.call);
        match alarm {
            Alarm::Grown(bytes) => protocol::append(&mut shared.outbox, &FromWorker::Grown { bytes }),
            Alarm::Exhausted => shared.exit_with(&FromWorker::Exhausted { call }),
        }
    });
    let runtime = Runtime::new_with_alloc(heap).map_err(io::Error::other)?;
    runtime.set_max_stack_size(STACK_SIZE);
    let context = Context::full(&runtime).map_err(io::Error::other)?;
    context.with(|ctx| {
        let machine = Machine::new(&ctx, Arc::clone(&shared));
        machine
            .map_err(|error| io::Error::other(rquickjs::CaughtError::from_error(&ctx, error).to_string()))?
            .serve()
    })
}

/// Tells the server of a slice that does not end, and sends on the answers stuck behind it.
fn watch(shared: &Mutex<Shared>, work_started: &Condvar) {
    let parent = crate::sandbox::parent_id();
    loop {
        work_started.wait_while(&mut shared.lock(), |shared| !shared.working);
        std::thread::sleep(WATCH_INTERVAL);
        let mut shared = shared.lock();
        let Shared { running, outbox, .. } = &mut *shared;
        if let Some(slice) = running.as_mut().filter(|slice| !slice.stalled) {
            let now = processor_time();
            slice.stalled = now.saturating_sub(*slice.seen_at.get_or_insert(now)) >= STALL_AFTER;
            if slice.stalled {
                protocol::append(outbox, &FromWorker::Stalled { call: slice.call });
            }
        }
        shared.flush();
        if crate::sandbox::parent_id() != parent {
            std::process::exit(0);
        }
    }
}

struct Machine<'js> {
    ctx: Ctx<'js>,
    entries: Entries<'js>,
    shared: Arc<(Mutex<Shared>, Condvar)>,
    calls: Rc<RefCell<Calls>>,
    sources: HashMap<u64, String>,
    compiled: HashMap<u64, Function<'js>>,
    /// After a stall, the one call that the server has not moved elsewhere.
    only: Option<u64>,
}

/// The entry points of runtime.js.
struct Entries<'js> {
    start: Function<'js>,
    reply: Function<'js>,
    forget: Function<'js>,
    drop_state: Function<'js>,
    end_slice: Function<'js>,
    syntax_error: Function<'js>,
    run_code: Function<'js>,
}

impl<'js> Machine<'js> {
    fn new(ctx: &Ctx<'js>, shared: Arc<(Mutex<Shared>, Condvar)>) -> rquickjs::Result<Self> {
        let calls = Rc::<RefCell<Calls>>::default();
        let lock_down: Function = ctx.eval(include_str!("lockdown.js"))?;
        let install: Function = ctx.eval(include_str!("runtime.js"))?;
        let exported: Object = install.call((host_functions(ctx, &shared, &calls)?, lock_down))?;
        let entries = Entries {
            start: exported.get("start")?,
            reply: exported.get("reply")?,
            forget: exported.get("forget")?,
            drop_state: exported.get("dropState")?,
            end_slice: exported.get("endSlice")?,
            syntax_error: exported.get("syntaxError")?,
            run_code: exported.get("runCode")?,
        };
        Ok(Self {
            ctx: ctx.clone(),
            entries,
            shared,
            calls,
            sources: HashMap::new(),
            compiled: HashMap::new(),
            only: None,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        let mut input = BufReader::with_capacity(64 << 10, io::stdin());
        loop {
            let mut line = Vec::new();
            if input.read_until(b'\n', &mut line)? == 0 {
                std::process::exit(0);
            }
            self.handle(serde_json::from_slice(&line)?);
            let mut shared = self.shared.0.lock();
            shared.working &= input.buffer().contains(&b'\n');
            if !shared.working || shared.outbox.len() >= WORTH_SENDING {
                shared.flush();
            }
        }
    }

    fn handle(&mut self, frame: ToWorker) {
        match frame {
            ToWorker::Define { script, role: Role::ModelsCode, .. } => {
                self.compiled.insert(script, self.entries.run_code.clone());
            }
            ToWorker::Define { script, role, source } => {
                self.sources
                    .insert(script, format!("(async function ({}) {{{source}\n}})", role.parameters()));
            }
            ToWorker::Reopen => self.only = None,
            ToWorker::ShareState { state, channels } => {
                self.calls
                    .borrow_mut()
                    .states
                    .insert(state, serde_json::from_str(channels.get()).unwrap_or_default());
            }
            ToWorker::DropState { state } => {
                self.calls.borrow_mut().states.remove(&state);
                let _ = self.entries.drop_state.call::<_, ()>((state,));
            }
            ToWorker::Start { call, script, seed, clock, input } if self.only.is_none() => {
                let (random, to_replay) = (fastrand::Rng::with_seed(seed), clock.into_owned().into());
                self.calls
                    .borrow_mut()
                    .chances
                    .insert(call, Chance { random, to_replay, unreported: Vec::new(), requests: 0 });
                self.slice(call, |machine| match machine.function(script) {
                    Ok(function) => machine.entries.start.call((
                        call,
                        function,
                        input.map(RawValue::get),
                        input.is_some_and(has_long_number),
                    )),
                    Err(_) => machine.entries.syntax_error.call((call, machine.ctx.catch())),
                });
            }
            ToWorker::Reply { call, request, answer } if self.calls.borrow().chances.contains_key(&call) => {
                self.slice(call, |machine| machine.entries.reply.call((call, request, answer.get())));
            }
            ToWorker::Probe { call } => {
                if let Some(chance) = self.calls.borrow_mut().chances.get_mut(&call) {
                    let clock = std::mem::take(&mut chance.unreported);
                    protocol::append(&mut self.shared.0.lock().outbox, &FromWorker::Idle { call, clock });
                }
            }
            ToWorker::Forget { call } => self.forget(call),
            ToWorker::Start { .. } | ToWorker::Reply { .. } => {}
        }
    }

    fn function(&mut self, script: u64) -> rquickjs::Result<Function<'js>> {
        if let Some(function) = self.compiled.get(&script) {
            return Ok(function.clone());
        }
        let mut options = EvalOptions::default();
        (options.strict, options.filename) = (false, Some("script".to_owned()));
        let function: Function =
            self.ctx.eval_with_options(self.sources.get(&script).map_or("", String::as_str), options)?;
        self.compiled.insert(script, function.clone());
        Ok(function)
    }

    fn forget(&self, call: u64) {
        self.calls.borrow_mut().chances.remove(&call);
        let _ = self.entries.forget.call::<_, ()>((call,));
    }

    /// Runs one call until it next waits. Calls share nothing, so every queued job is this one's.
    fn slice(&mut self, call: u64, enter: impl FnOnce(&mut Self) -> rquickjs::Result<()>) {
        self.calls.borrow_mut().current = call;
        {
            let mut shared = self.shared.0.lock();
            shared.running = Some(Slice { call, seen_at: None, stalled: false });
            if !std::mem::replace(&mut shared.working, true) {
                self.shared.1.notify_one();
            }
        }
        let entered = enter(self);
        while self.ctx.drain_jobs().is_err() {
            self.ctx.catch();
        }
        let intact = entered.and_then(|()| self.entries.end_slice.call::<_, bool>(()));

        let mut shared = self.shared.0.lock();
        let stalled = shared.running.take().is_some_and(|slice| slice.stalled);
        match intact {
            Ok(true) => drop(shared),
            Ok(false) => shared.exit_with(&FromWorker::Retired),
            // The runtime catches all that a script throws, so this is a crash like any other.
            Err(_) => std::process::exit(1),
        }
        if stalled {
            let others: Vec<_> =
                self.calls.borrow().chances.keys().copied().filter(|other| *other != call).collect();
            others.into_iter().for_each(|other| self.forget(other));
            self.only = Some(call);
        }
    }
}

/// Whether JSON may hold an integer that a double would round. QuickJS takes far longer to tell.
fn has_long_number(json: &RawValue) -> bool {
    json.get().as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16)
}

/// All that the context can reach of the world.
fn host_functions<'js>(
    ctx: &Ctx<'js>,
    shared: &Arc<(Mutex<Shared>, Condvar)>,
    calls: &Rc<RefCell<Calls>>,
) -> rquickjs::Result<Object<'js>> {
    let host = Object::new(ctx.clone())?;
    let handles = || (Arc::clone(shared), Rc::clone(calls));

    let (_, calls) = handles();
    host.set("now", Function::new(ctx.clone(), move || calls.borrow_mut().current().map(Chance::now))?)?;

    let (_, calls) = handles();
    let random = move || calls.borrow_mut().current().map(|chance| chance.random.f64());
    host.set("random", Function::new(ctx.clone(), random)?)?;

    let (_, calls) = handles();
    let names = move |state: u64| {
        calls.borrow().states.get(&state).map(|channels| channels.keys().cloned().collect::<Vec<_>>())
    };
    host.set("channelNames", Function::new(ctx.clone(), names)?)?;

    let (_, calls) = handles();
    let channel = move |state: u64, index: usize| {
        Some(calls.borrow().states.get(&state)?.get_index(index)?.1.get().to_owned())
    };
    host.set("channel", Function::new(ctx.clone(), channel)?)?;

    let (shared, calls) = handles();
    let request = move |body: String| {
        let mut calls = calls.borrow_mut();
        let (call, chance) = (calls.current, calls.current()?);
        let (request, clock) = (chance.requests, std::mem::take(&mut chance.unreported));
        chance.requests += 1;
        let body = RawValue::from_string(body).ok()?;
        protocol::append(&mut shared.0.lock().outbox, &FromWorker::Request { call, request, clock, body });
        Some(request)
    };
    host.set("request", Function::new(ctx.clone(), request)?)?;

    let (shared, calls) = handles();
    let finish = move |kind: usize, answer: String| {
        let kind = [AnswerKind::Value, AnswerKind::Rich].get(kind).copied().unwrap_or(AnswerKind::Error);
        let mut calls = calls.borrow_mut();
        let call = calls.current;
        calls.chances.remove(&call);
        let answer = RawValue::from_string(answer).unwrap_or_default();
        protocol::append(&mut shared.0.lock().outbox, &FromWorker::Done { call, kind, answer });
    };
    host.set("finish", Function::new(ctx.clone(), finish)?)?;
    host.set("compile", Function::new(ctx.clone(), compile_code)?)?;
    Ok(host)
}

/// A model's code as a function, which no table keeps once its call has ended.
fn compile_code(ctx: Ctx<'_>, code: String) -> rquickjs::Result<Function<'_>> {
    // Code that closed these brackets could declare globals that outlast its call, so it must not know their order.
    let brackets = uuid::Uuid::new_v4().into_bytes().into_iter().flat_map(|byte| [byte & 1, byte & 2]);
    let function = format!("async function ({}) {{{code}\n}}", Role::ModelsCode.parameters());
    let source = brackets
        .fold(function, |inner, bit| if bit == 0 { format!("({inner})") } else { format!("[{inner}][0]") });
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some("code".to_owned()));
    match super::typescript::strip_types(&source) {
        Ok(stripped) => ctx.eval_with_options(stripped, options),
        // What is no TypeScript may still be JavaScript.
        Err((reason, line)) => ctx.eval_with_options(source, options).map_err(|_| {
            ctx.catch();
            rquickjs::Exception::throw_message(&ctx, &format!("Line {line}: {reason}"))
        }),
    }
}
