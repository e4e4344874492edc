//! One worker process as the server sees it, and a call's seat on it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

// Each call has a channel, and Tokio's starts with room for 32 events.
use futures_channel::mpsc;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::WORKER_COMMAND;
use super::protocol::{self, AnswerKind, FromWorker, ToWorker};
use super::strain::{Strain, Tenant};
use crate::capacity::long_work;
use crate::model::Readings;
use crate::units::Size;

/// How many bytes of a worker's requests may wait for their calls. Past that, the worker is not read.
const UNREAD_REQUESTS: usize = 2 << 20;

/// What a running call hears from its worker.
pub(super) enum Event {
    Request {
        request: u32,
        clock: Readings,
        body: Box<RawValue>,
        _unread: Option<OwnedSemaphorePermit>,
    },
    Idle(Readings),
    Done(AnswerKind, Box<RawValue>),
    /// The worker can no longer serve it, through no fault of its own.
    Evicted,
    /// It was stopped, because the workers together hold too much memory.
    CrowdedOut,
    /// The worker died, and this call may be the reason.
    Crashed {
        out_of_memory: bool,
    },
}

pub(super) struct Worker {
    process: Option<u32>,
    strain: Arc<Strain>,
    pub state: Mutex<WorkerState>,
    has_output: Notify,
    pub killed: CancellationToken,
}

pub(super) struct WorkerState {
    pub calls: HashMap<u64, (mpsc::UnboundedSender<Event>, Tenant)>,
    pub scripts: HashSet<u64>,
    /// The states that it has been sent, and how many seats use each.
    states: HashMap<u64, usize>,
    pub outbox: Vec<u8>,
    /// The call that has this worker to itself. The process ends with it.
    pub owner: Option<u64>,
    /// The tenant that has it to itself, because its scripts have stalled or crashed others.
    pub tenant: Tenant,
    /// The most that its heap has held.
    heap: usize,
    pub last_used: Instant,
}

/// A call's place on a worker. Dropping it stops the call, by killing the process if need be.
pub(super) struct Seat {
    pub worker: Arc<Worker>,
    pub state: Option<u64>,
    pub call: u64,
    pub events: mpsc::UnboundedReceiver<Event>,
    pub alone: bool,
}

impl Worker {
    pub fn spawn(memory: Size, strain: &Arc<Strain>) -> std::io::Result<Arc<Self>> {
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
            states: HashMap::new(),
            outbox: Vec::new(),
            owner: None,
            tenant: None,
            heap: 0,
            last_used: Instant::now(),
        };
        let worker = Arc::new(Self {
            process: child.id(),
            strain: Arc::clone(strain),
            state: state.into(),
            has_output: Notify::new(),
            killed: CancellationToken::new(),
        });
        let (writer, reader) = (Arc::clone(&worker), Arc::clone(&worker));
        tokio::spawn(async move { writer.killed.run_until_cancelled(writer.write(stdin)).await });
        tokio::spawn(async move {
            let crashed = reader.killed.run_until_cancelled(reader.read(stdout)).await == Some(true);
            reader.killed.cancel();
            reader.strain.note_heap(reader.state.lock().heap, 0);
            for (_, (call, _)) in reader.state.lock().calls.drain() {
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

    pub fn lower_priority(&self) {
        self.process.into_iter().for_each(crate::sandbox::lower_priority);
    }

    async fn write(&self, mut stdin: ChildStdin) {
        let mut frames = Vec::new();
        loop {
            self.has_output.notified().await;
            // Lets the other requests that are ready add their calls, so that one write carries them all.
            tokio::task::yield_now().await;
            std::mem::swap(&mut frames, &mut self.state.lock().outbox);
            if stdin.write_all(&frames).await.is_err() {
                return;
            }
            frames.clear();
            frames.shrink_to(long_work::LARGE);
        }
    }

    /// Hands each frame to its call. Says whether the worker ended without saying why.
    async fn read(&self, stdout: ChildStdout) -> bool {
        let mut lines = BufReader::with_capacity(64 << 10, stdout).split(b'\n');
        let room = Arc::new(Semaphore::new(UNREAD_REQUESTS));
        while let Ok(Some(line)) = lines.next_segment().await {
            let Ok(frame) = long_work::if_large(line.len(), || serde_json::from_slice(&line)) else { break };
            let _unread = match frame {
                FromWorker::Request { .. } => {
                    Arc::clone(&room).acquire_many_owned(line.len().min(UNREAD_REQUESTS) as u32).await.ok()
                }
                _ => None,
            };
            let mut state = self.state.lock();
            match frame {
                FromWorker::Request { call, request, clock, body } => {
                    state.tell(call, Event::Request { request, clock, body, _unread });
                }
                FromWorker::Idle { call, clock } => state.tell(call, Event::Idle(clock)),
                FromWorker::Grown { bytes } => {
                    self.strain.note_heap(std::mem::replace(&mut state.heap, bytes), bytes)
                }
                FromWorker::Done { call, kind, answer } => state.dismiss(call, Event::Done(kind, answer)),
                FromWorker::Stalled { call } if state.calls.contains_key(&call) => {
                    state.tenant = state.tenant.take().or(self.suspect(&state, call));
                    state
                        .calls
                        .extract_if(|other, _| *other != call)
                        .for_each(|(_, (other, _))| drop(other.unbounded_send(Event::Evicted)));
                    state.owner = Some(call);
                    // However many scripts spin, the server and the quick calls still get the processor.
                    self.lower_priority();
                    protocol::append(&mut state.outbox, &ToWorker::Reopen);
                    self.has_output.notify_one();
                }
                FromWorker::Exhausted { call } => {
                    self.suspect(&state, call);
                    state.dismiss(call, Event::Crashed { out_of_memory: true });
                    return false;
                }
                FromWorker::Stalled { .. } | FromWorker::Retired => return false,
            }
            if let Some(owner) = state.owner.filter(|_| self.strain.must_give_way(state.heap)) {
                state.dismiss(owner, Event::CrowdedOut);
                return false;
            }
        }
        true
    }

    fn suspect(&self, state: &WorkerState, call: u64) -> Tenant {
        let (_, tenant) = state.calls.get(&call)?;
        self.strain.suspect(tenant);
        tenant.clone()
    }
}

impl WorkerState {
    fn tell(&self, call: u64, event: Event) {
        if let Some((call, _)) = self.calls.get(&call) {
            let _ = call.unbounded_send(event);
        }
    }

    fn dismiss(&mut self, call: u64, event: Event) {
        self.tell(call, event);
        self.calls.remove(&call);
    }
}

impl Seat {
    /// Sends a batch's state, unless another of its calls on this worker has.
    pub fn share_state(&mut self, (number, channels): (u64, &RawValue)) {
        let WorkerState { states, outbox, .. } = &mut *self.worker.state.lock();
        let users = states.entry(number).or_default();
        if *users == 0 {
            protocol::append(outbox, &ToWorker::ShareState { state: number, channels });
        }
        *users += 1;
        self.state = Some(number);
    }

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
        if let Some(Entry::Occupied(mut users)) = self.state.map(|number| state.states.entry(number)) {
            *users.get_mut() -= 1;
            if *users.get() == 0 {
                let (number, _) = users.remove_entry();
                // It goes with the next frame, which saves waking the worker.
                protocol::append(&mut state.outbox, &ToWorker::DropState { state: number });
            }
        }
        drop(state);
        if owns_worker {
            self.worker.killed.cancel();
        } else if unfinished {
            self.send(&ToWorker::Forget { call: self.call });
        }
    }
}
