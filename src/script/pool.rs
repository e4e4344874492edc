//! Which worker a call goes to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_channel::mpsc;
use parking_lot::Mutex;

use super::Script;
use super::link::{Seat, Worker};
use super::protocol::{self, Role, ToWorker};
use super::strain::{Strain, Tenant};
use crate::capacity;
use crate::units::Size;

/// Past this many processes, calls share even a worker that is busy with one long computation.
const MAX_WORKERS: usize = 64;
const MAX_WORKERS_OF_A_TENANT: usize = 16;
const FEW_WORKERS: usize = 16;
/// One busy worker batches its reads and writes, so a second is used only once the first has a queue.
const QUEUE_WORTH_SPLITTING: usize = 256;
const IDLE_LIFETIME: Duration = Duration::from_secs(30);
/// Each reload may bring new scripts, and a worker keeps all that it was sent.
const MAX_SCRIPTS: usize = 20_000;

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
    pub(super) strain: Arc<Strain>,
}

impl Workers {
    pub fn new(memory: Size) -> Self {
        let cores = capacity::cores();
        let strain = Strain::new(Size(memory.0.saturating_mul(cores as u64 + 4))).into();
        Self { memory, cores, workers: Mutex::default(), next_call: AtomicU64::new(1), strain }
    }

    pub fn memory(&self) -> Size {
        self.memory
    }

    pub fn count(&self) -> usize {
        self.workers.lock().iter().filter(|worker| !worker.killed.is_cancelled()).count()
    }

    /// Finds a call a worker: a new one of its own if it needs that, and if the bound on processes allows.
    pub(super) fn seat(&self, script: &Script, owner: &str, company: Company) -> std::io::Result<Seat> {
        let alone =
            company == Company::None || (company == Company::RatherNone && self.count() < FEW_WORKERS);
        let call = self.next_call.fetch_add(1, Ordering::Relaxed);
        let (sender, events) = mpsc::unbounded();
        let tenant = capacity::tenant();
        let kept_apart = match script.role {
            // No tenant's name has a NUL, so these workers run no script and no other tenant's code.
            Role::ModelsCode => Some(format!("\0{owner}").into()),
            _ => tenant.clone().filter(|tenant| alone || self.strain.is_suspect(tenant)),
        };
        loop {
            let (worker, is_new) = self.choose(alone, &kept_apart)?;
            let mut state = worker.state.lock();
            if worker.killed.is_cancelled() {
                continue;
            }
            let alone = alone && is_new;
            state.owner = alone.then_some(call).or(state.owner);
            state.calls.insert(call, (sender, tenant));
            state.last_used = Instant::now();
            if state.scripts.insert(script.id) {
                let source = (*script.source).into();
                protocol::append(
                    &mut state.outbox,
                    &ToWorker::Define { script: script.id, role: script.role, source },
                );
            }
            drop(state);
            return Ok(Seat { worker, state: None, call, events, alone });
        }
    }

    /// Chooses among the workers that `tenant` has to itself, or with `None` among the common ones.
    fn choose(&self, alone: bool, tenant: &Tenant) -> std::io::Result<(Arc<Worker>, bool)> {
        let mut workers = self.workers.lock();
        workers.retain(|worker| !worker.killed.is_cancelled());
        let load = |worker: &&Arc<Worker>| worker.state.lock().calls.len();
        let eligible = || workers.iter().filter(|worker| worker.state.lock().tenant == *tenant);
        let shared = || eligible().filter(|worker| worker.state.lock().owner.is_none());
        let is_full = workers.len() >= MAX_WORKERS
            || (tenant.is_some() && eligible().count() >= MAX_WORKERS_OF_A_TENANT);
        let existing = if is_full {
            shared().min_by_key(load).or_else(|| eligible().min_by_key(load))
        } else if alone {
            None
        } else {
            let enough = || shared().min_by_key(load).filter(|_| shared().count() >= self.cores);
            shared().find(|worker| load(worker) < QUEUE_WORTH_SPLITTING).or_else(enough)
        };
        if let Some(worker) = existing {
            return Ok((Arc::clone(worker), false));
        }
        let worker = Worker::spawn(self.memory, &self.strain)?;
        // Claimed before anyone else can see it; `seat` puts the call's number here.
        worker.state.lock().owner = alone.then_some(0);
        worker.state.lock().tenant = tenant.clone();
        if tenant.is_some() {
            worker.lower_priority();
        }
        workers.push(Arc::clone(&worker));
        Ok((worker, true))
    }

    /// Ends the workers that a burst left behind.
    pub fn retire_idle(&self) {
        for (index, worker) in self.workers.lock().iter().enumerate() {
            let state = worker.state.lock();
            let spare = (index > 0 || state.tenant.is_some()) && state.last_used.elapsed() > IDLE_LIFETIME;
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
