//! The warm processes of one module, each of which serves one tenant and folder, and many calls at once.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::frames::{FromHost, ToHost};
use super::link::Link;
use crate::model::{self, CallError, ErrorCode, Replay};
use crate::sandbox::{Pipes, Process, Program};
use crate::tool::process::{Owner, Remarks, cannot_start, sandbox_error};

const IMPORT_PATIENCE: Duration = Duration::from_secs(120);
const IDLE_LIFETIME: Duration = Duration::from_secs(300);
/// With a folder for each thread, there would otherwise be a process for each.
const MOST_IDLE: usize = 16;

/// A process that has loaded its module. Dropping it kills it.
pub struct Host {
    pub link: Link,
    pub remarks: Arc<Mutex<Remarks>>,
    process: tokio::sync::Mutex<(Process, Option<JoinHandle<()>>)>,
}

/// How to start a host.
pub struct Launch {
    pub module: String,
    pub describe: Value,
    pub longest_line: u64,
}

/// Why a host did not load its module.
#[derive(Clone)]
pub enum NotLoaded {
    /// The host's own account.
    Refused(Value),
    Failed(CallError),
}

impl Launch {
    /// Gives the host, and its description of the module.
    pub async fn start(&self, program: &Program, folder: Option<&Path>) -> Result<(Host, Value), NotLoaded> {
        let (process, Pipes { stdin, stdout, stderr }) =
            Process::spawn(program, folder).await.map_err(|error| NotLoaded::Failed(cannot_start(&error)))?;
        let remarks = Arc::new(Mutex::new(Remarks::of_module(&self.module)));
        let following = tokio::spawn(Remarks::follow(Arc::clone(&remarks), stderr));
        let link = Link::new(stdout, stdin, self.longest_line);
        let host = Host { link, remarks, process: (process, Some(following)).into() };
        let failed = |message: String| NotLoaded::Failed(ErrorCode::Unavailable.error(message));
        match tokio::time::timeout(IMPORT_PATIENCE, host.link.ask(&ToHost::Describe(&self.describe))).await {
            Ok(Some(FromHost::Result(description))) => Ok((host, description)),
            Ok(Some(FromHost::Error(error))) => Err(NotLoaded::Refused(error)),
            Ok(_) => {
                let (ending, stderr) = host.ending().await;
                Err(sandbox_error(&stderr).map_or_else(
                    || NotLoaded::Refused(serde_json::json!({"message": format!("its process {ending}"), "traceback": stderr})),
                    NotLoaded::Failed,
                ))
            }
            Err(_) => Err(failed(format!("Importing it took over {} seconds.", IMPORT_PATIENCE.as_secs()))),
        }
    }
}

impl Host {
    /// How it ended, and the last of its standard error.
    pub async fn ending(&self) -> (String, String) {
        let (process, following) = &mut *self.process.lock().await;
        let exited = tokio::time::timeout(Duration::from_secs(1), process.wait()).await;
        process.kill().await;
        if let Some(following) = following.take() {
            let _ = tokio::time::timeout(Duration::from_secs(1), following).await;
        }
        let ending = match exited.ok().and_then(|status| status.ok()?.code()) {
            Some(code @ 129..160) => format!("was ended by signal {}", code - 128),
            Some(code) => format!("exited with code {code}"),
            None => "stopped answering".to_owned(),
        };
        (ending, String::from_utf8_lossy(&self.remarks.lock().stderr).into_owned())
    }
}

/// A call that was running when a process died may be the cause, so it runs again away from the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Anyone,
    OtherSuspects,
    Nobody,
}

type Starting = Shared<BoxFuture<'static, Result<Arc<Host>, NotLoaded>>>;

struct Slot {
    /// `None` for the process that listed the tools, until a call takes it.
    owner: Option<Owner>,
    company: Company,
    /// Each call holds a copy, so its count says how busy the process is.
    host: Arc<Starting>,
    last_used: Instant,
}

impl Slot {
    fn calls(&self) -> usize {
        Arc::strong_count(&self.host) - 1
    }

    fn has_ended(&self) -> bool {
        self.host
            .peek()
            .is_some_and(|host| host.as_ref().map_or(true, |host| host.link.closed.is_cancelled()))
    }
}

pub struct Processes {
    launch: Arc<Launch>,
    /// For each tenant and folder.
    most: usize,
    slots: Arc<Mutex<Vec<Slot>>>,
}

/// A call's hold on a process. If it is dropped while its call runs, the process takes no more.
pub struct Lease<'a> {
    processes: &'a Processes,
    host: Arc<Starting>,
    pub running: Option<&'a dyn model::Host>,
}

impl Processes {
    pub fn new(launch: Launch, most: usize, spare: Option<Host>) -> Self {
        let spare = spare.map(|host| Slot {
            owner: None,
            company: Company::Anyone,
            host: Arc::new(std::future::ready(Ok(Arc::new(host))).boxed().shared()),
            last_used: Instant::now(),
        });
        // Once it has been polled, its end can be seen.
        spare.iter().for_each(|slot| drop(Starting::clone(&slot.host).now_or_never()));
        let slots = Arc::new(Mutex::new(Vec::from_iter(spare)));
        tokio::spawn(end_idle(Arc::downgrade(&slots)));
        Self { launch: Arc::new(launch), most, slots }
    }

    /// `program` gives what to start, and where, if no process is there to take the call.
    pub fn lease(
        &self,
        owner: &Owner,
        company: Company,
        program: impl FnOnce() -> (Program, Option<PathBuf>),
    ) -> Lease<'_> {
        let mut slots = self.slots.lock();
        slots.retain(|slot| !slot.has_ended());
        let fits =
            |slot: &Slot| slot.company == company && slot.owner.as_ref().is_none_or(|own| own == owner);
        let fitting = slots.iter().filter(|slot| fits(slot)).count();
        let may_add = match company {
            Company::Anyone => fitting < self.most,
            Company::OtherSuspects => fitting == 0,
            Company::Nobody => true,
        };
        let least_busy = slots.iter_mut().filter(|slot| fits(slot)).min_by_key(|slot| slot.calls());
        let host = match least_busy.filter(|slot| slot.calls() == 0 || !may_add) {
            Some(slot) => {
                slot.owner.get_or_insert_with(|| owner.clone());
                slot.last_used = Instant::now();
                Arc::clone(&slot.host)
            }
            None => {
                end_oldest_idle(&mut slots, MOST_IDLE.max(self.most));
                let host = Arc::new(self.start(program()));
                let (owner, last_used) = (Some(owner.clone()), Instant::now());
                slots.push(Slot { owner, company, host: Arc::clone(&host), last_used });
                host
            }
        };
        Lease { processes: self, host, running: None }
    }

    /// It goes on starting even if the call that wanted it times out, so that the next one finds it ready.
    fn start(&self, (program, folder): (Program, Option<PathBuf>)) -> Starting {
        let launch = Arc::clone(&self.launch);
        let start = async move { Ok(Arc::new(launch.start(&program, folder.as_deref()).await?.0)) };
        let starting = start.boxed().shared();
        tokio::spawn(crate::capacity::accounted(starting.clone().map(drop)));
        starting
    }
}

impl Lease<'_> {
    pub async fn host(&self) -> Result<Arc<Host>, NotLoaded> {
        Starting::clone(&self.host).await
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // A function that was stopped to wait was idle, unlike one that timed out.
        if self.running.is_some_and(|call| !call.replay().is_some_and(Replay::has_stopped)) {
            self.processes.slots.lock().retain(|slot| !Arc::ptr_eq(&slot.host, &self.host));
        }
    }
}

fn end_oldest_idle(slots: &mut Vec<Slot>, most: usize) {
    slots.sort_by_key(|slot| std::cmp::Reverse(slot.last_used));
    let mut idle = 0;
    slots.retain(|slot| {
        idle += usize::from(slot.calls() == 0);
        slot.calls() > 0 || idle < most
    });
}

/// The process that was used last stays, so that a quiet server does not import the module again.
async fn end_idle(slots: Weak<Mutex<Vec<Slot>>>) {
    loop {
        tokio::time::sleep(IDLE_LIFETIME / 10).await;
        let Some(slots) = slots.upgrade() else { return };
        let mut slots = slots.lock();
        let newest =
            slots.iter().filter(|slot| slot.company == Company::Anyone).map(|slot| slot.last_used).max();
        slots.retain(|slot| {
            slot.calls() > 0 || slot.last_used.elapsed() < IDLE_LIFETIME || Some(slot.last_used) == newest
        });
    }
}
