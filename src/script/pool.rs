//! The worker processes, as the server sees them.

use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

// Each call has a channel, and Tokio's starts with room for 32 events.
use futures_channel::mpsc;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::protocol::{self, Ending, FromWorker, Readings, ToWorker};
use super::{Script, WORKER_COMMAND};
use crate::setting::Size;

/// Past this many processes, calls share even a worker that is busy with one long computation.
const MAX_WORKERS: usize = 64;
const FEW_WORKERS: usize = 16;
/// One busy worker batches its reads and writes, so a second is used only once the first has a queue.
const QUEUE_WORTH_SPLITTING: usize = 256;
const IDLE_LIFETIME: Duration = Duration::from_secs(30);
/// Each reload may bring new scripts, and a worker keeps all that it was sent.
const MAX_SCRIPTS: usize = 20_000;

/// What a running call hears from its worker.
pub(super) enum Event {
    Request {
        request: u32,
        clock: Readings,
        body: Box<RawValue>,
    },
    Done(Ending, Box<RawValue>),
    /// The worker can no longer serve it, through no fault of its own.
    Evicted,
    /// The worker died, and this call may be the reason.
    Crashed {
        out_of_memory: bool,
    },
}

/// Whether a call may share a worker.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Company {
    Any,
    /// It has been moved more than once, and would be again by each stuck call that moves with it.
    RatherNone,
    /// It may have crashed a worker.
    None,
}

pub struct Workers {
    memory: Size,
    cores: usize,
    workers: Mutex<Vec<Arc<Worker>>>,
    next_call: AtomicU64,
}

struct Worker {
    process: Option<u32>,
    state: Mutex<WorkerState>,
    has_output: Notify,
    killed: CancellationToken,
}

struct WorkerState {
    calls: HashMap<u64, mpsc::UnboundedSender<Event>>,
    scripts: HashSet<u64>,
    outbox: Vec<u8>,
    /// The call that has this worker to itself. The process ends with it.
    owner: Option<u64>,
    last_used: Instant,
}

/// A call's place on a worker. Dropping it stops the call, by killing the process if need be.
pub(super) struct Seat {
    worker: Arc<Worker>,
    pub call: u64,
    pub events: mpsc::UnboundedReceiver<Event>,
    pub alone: bool,
}

impl Workers {
    pub fn new(memory: Size) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { memory, cores, workers: Mutex::default(), next_call: AtomicU64::new(1) }
    }

    pub fn memory(&self) -> Size {
        self.memory
    }

    pub fn count(&self) -> usize {
        self.workers.lock().iter().filter(|worker| !worker.killed.is_cancelled()).count()
    }

    /// Finds a call a worker: a new one of its own if it needs that, and if the bound on processes allows.
    pub(super) fn seat(&self, script: &Script, company: Company) -> std::io::Result<Seat> {
        let alone =
            company == Company::None || (company == Company::RatherNone && self.count() < FEW_WORKERS);
        let call = self.next_call.fetch_add(1, Ordering::Relaxed);
        let (sender, events) = mpsc::unbounded();
        loop {
            let (worker, is_new) = self.choose(alone)?;
            let mut state = worker.state.lock();
            if worker.killed.is_cancelled() {
                continue;
            }
            let alone = alone && is_new;
            state.owner = alone.then_some(call).or(state.owner);
            state.calls.insert(call, sender);
            state.last_used = Instant::now();
            if state.scripts.insert(script.id) {
                let source = (*script.source).into();
                protocol::append(
                    &mut state.outbox,
                    &ToWorker::Define { script: script.id, role: script.role, source },
                );
            }
            drop(state);
            return Ok(Seat { worker, call, events, alone });
        }
    }

    fn choose(&self, alone: bool) -> std::io::Result<(Arc<Worker>, bool)> {
        let mut workers = self.workers.lock();
        workers.retain(|worker| !worker.killed.is_cancelled());
        let load = |worker: &&Arc<Worker>| worker.state.lock().calls.len();
        let shared = || workers.iter().filter(|worker| worker.state.lock().owner.is_none());
        let existing = if workers.len() >= MAX_WORKERS {
            shared().min_by_key(load).or_else(|| workers.iter().min_by_key(load))
        } else if alone {
            None
        } else {
            let enough = || shared().min_by_key(load).filter(|_| shared().count() >= self.cores);
            shared().find(|worker| load(worker) < QUEUE_WORTH_SPLITTING).or_else(enough)
        };
        if let Some(worker) = existing {
            return Ok((Arc::clone(worker), false));
        }
        let worker = Worker::spawn(self.memory)?;
        // Claimed before anyone else can see it; `seat` puts the call's number here.
        worker.state.lock().owner = alone.then_some(0);
        workers.push(Arc::clone(&worker));
        Ok((worker, true))
    }

    /// Ends the workers that a burst left behind.
    pub fn retire_idle(&self) {
        for (index, worker) in self.workers.lock().iter().enumerate() {
            let state = worker.state.lock();
            let spare = index > 0 && state.last_used.elapsed() > IDLE_LIFETIME;
            if state.calls.is_empty() && (spare || state.scripts.len() > MAX_SCRIPTS) {
                worker.killed.cancel();
            }
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.workers.get_mut().iter().for_each(|worker| worker.killed.cancel());
    }
}

impl Worker {
    fn spawn(memory: Size) -> std::io::Result<Arc<Self>> {
        let mut child = crate::sandbox::own_program(WORKER_COMMAND)?
            .arg(memory.0.to_string())
            .env("TZ", "UTC0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        let state = WorkerState {
            calls: HashMap::new(),
            scripts: HashSet::new(),
            outbox: Vec::new(),
            owner: None,
            last_used: Instant::now(),
        };
        let worker = Arc::new(Self {
            process: child.id(),
            state: state.into(),
            has_output: Notify::new(),
            killed: CancellationToken::new(),
        });
        let (writer, reader) = (Arc::clone(&worker), Arc::clone(&worker));
        tokio::spawn(async move { writer.killed.run_until_cancelled(writer.write(stdin)).await });
        tokio::spawn(async move {
            let crashed = reader.killed.run_until_cancelled(reader.read(stdout)).await == Some(true);
            reader.killed.cancel();
            for (_, call) in reader.state.lock().calls.drain() {
                let _ = call.unbounded_send(if crashed {
                    Event::Crashed { out_of_memory: false }
                } else {
                    Event::Evicted
                });
            }
            let _ = child.kill().await;
        });
        Ok(worker)
    }

    async fn write(&self, mut stdin: ChildStdin) {
        loop {
            self.has_output.notified().await;
            // Lets the other requests that are ready add their calls, so that one write carries them all.
            tokio::task::yield_now().await;
            let frames = std::mem::take(&mut self.state.lock().outbox);
            if stdin.write_all(&frames).await.is_err() {
                return;
            }
        }
    }

    /// Hands each frame to its call. Says whether the worker ended without saying why.
    async fn read(&self, stdout: ChildStdout) -> bool {
        let mut lines = BufReader::with_capacity(64 << 10, stdout).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            let Ok(frame) = serde_json::from_slice(&line) else { break };
            let mut state = self.state.lock();
            match frame {
                FromWorker::Request { call, request, clock, body } => {
                    state.tell(call, Event::Request { request, clock, body });
                }
                FromWorker::Done { call, ending, answer } => state.dismiss(call, Event::Done(ending, answer)),
                FromWorker::Stalled { call } if state.calls.contains_key(&call) => {
                    state
                        .calls
                        .extract_if(|other, _| *other != call)
                        .for_each(|(_, other)| drop(other.unbounded_send(Event::Evicted)));
                    state.owner = Some(call);
                    // However many scripts spin, the server and the quick calls still get the processor.
                    self.process.into_iter().for_each(crate::sandbox::lower_priority);
                    protocol::append(&mut state.outbox, &ToWorker::Reopen);
                    self.has_output.notify_one();
                }
                FromWorker::Exhausted { call } => {
                    state.dismiss(call, Event::Crashed { out_of_memory: true });
                    return false;
                }
                FromWorker::Stalled { .. } | FromWorker::Retired => return false,
            }
        }
        true
    }
}

impl WorkerState {
    fn tell(&self, call: u64, event: Event) {
        if let Some(call) = self.calls.get(&call) {
            let _ = call.unbounded_send(event);
        }
    }

    fn dismiss(&mut self, call: u64, event: Event) {
        self.tell(call, event);
        self.calls.remove(&call);
    }
}

impl Seat {
    pub fn send(&self, frame: &ToWorker) {
        protocol::append(&mut self.worker.state.lock().outbox, frame);
        self.worker.has_output.notify_one();
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.worker.state.lock();
        let unfinished = state.calls.remove(&self.call).is_some();
        let owns_worker = state.owner == Some(self.call);
        drop(state);
        if owns_worker {
            self.worker.killed.cancel();
        } else if unfinished {
            self.send(&ToWorker::Forget { call: self.call });
        }
    }
}
