//! Warm workers: programs that stay running, and answer one line after another.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::Semaphore;

use super::once::{keep_tail, sandbox_error, timed_out};
use super::{Visit, cannot_start, tail};
use crate::json;
use crate::model::{CallError, ErrorCode};
use crate::sandbox::{Pipes, Process, Program};
use crate::tool::Invocation;

/// For one tool. More calls wait for a worker to come free.
const MAX_WORKERS: usize = 16;
const IDLE_LIFETIME: Duration = Duration::from_secs(300);

pub struct WarmWorkers {
    idle: Arc<Mutex<Vec<Worker>>>,
    busy: Semaphore,
}

/// Whom a worker serves. The folder's birth tells it from one that was deleted and made again.
#[derive(PartialEq)]
struct Owner {
    tenant: String,
    folder: Option<(PathBuf, Option<SystemTime>)>,
}

struct Worker {
    owner: Owner,
    process: Process,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    stderr: ChildStderr,
    idle_since: Instant,
}

impl Default for WarmWorkers {
    fn default() -> Self {
        let idle = Arc::<Mutex<Vec<Worker>>>::default();
        let watched = Arc::downgrade(&idle);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(IDLE_LIFETIME / 10).await;
                let Some(idle) = watched.upgrade() else { return };
                idle.lock().retain(|worker| worker.idle_since.elapsed() < IDLE_LIFETIME);
            }
        });
        Self { idle, busy: Semaphore::new(MAX_WORKERS) }
    }
}

impl WarmWorkers {
    pub async fn ask(
        &self,
        program: &Program,
        line: &[u8],
        visit: &Visit,
        call: &Invocation<'_>,
    ) -> Result<Value, CallError> {
        let _turn = self.busy.acquire().await;
        let folder = match visit.folder() {
            Some(path) => Some((
                path.to_owned(),
                tokio::fs::metadata(path).await.and_then(|found| found.created()).ok(),
            )),
            None => None,
        };
        let owner = Owner { tenant: call.facts.caller.space.tenant.clone(), folder };
        let mut worker = match self.take_idle(&owner) {
            Some(worker) => worker,
            None => {
                let (process, Pipes { stdin, stdout, stderr }) =
                    Process::spawn(program, visit.folder()).await.map_err(|error| cannot_start(&error))?;
                Worker {
                    owner,
                    process,
                    stdin,
                    stdout: BufReader::new(stdout),
                    stderr,
                    idle_since: Instant::now(),
                }
            }
        };

        let mut stderr = Vec::new();
        let Worker { stdin, stdout, stderr: stderr_pipe, .. } = &mut worker;
        let answer = tokio::select! {
            answer = converse(stdin, stdout, line, call) => answer,
            () = async { keep_tail(stderr_pipe, &mut stderr).await; std::future::pending().await } => Err(None),
            error = visit.quota_broken() => Err(Some(error)),
            () = tokio::time::sleep_until(call.deadline) => Err(Some(timed_out(""))),
        };
        match answer {
            Ok(answer) => {
                self.put_back(worker);
                answer
            }
            Err(error) => {
                worker.process.kill().await;
                keep_tail(&mut worker.stderr, &mut stderr).await;
                let said = visit.text(&stderr);
                let died = || {
                    ErrorCode::ToolError
                        .error(format!("The worker exited without an answer. {}", tail(&said)).trim_end())
                        .in_doubt()
                };
                let with_output = |error: CallError| {
                    if error.code == ErrorCode::Timeout { timed_out(&said) } else { error }
                };
                Err(error.map(with_output).or_else(|| sandbox_error(&said)).unwrap_or_else(died))
            }
        }
    }

    fn take_idle(&self, owner: &Owner) -> Option<Worker> {
        let mut idle = self.idle.lock();
        idle.retain_mut(|worker| !worker.process.has_ended());
        let found = idle.iter().rposition(|worker| worker.owner == *owner)?;
        Some(idle.remove(found))
    }

    fn put_back(&self, worker: Worker) {
        let mut idle = self.idle.lock();
        if idle.len() == MAX_WORKERS {
            idle.remove(0);
        }
        idle.push(Worker { idle_since: Instant::now(), ..worker });
    }
}

/// The worker's own answer, or else a reason to be rid of it: `None` if it has gone already.
async fn converse(
    stdin: &mut ChildStdin,
    stdout: &mut BufReader<ChildStdout>,
    line: &[u8],
    call: &Invocation<'_>,
) -> Result<Result<Value, CallError>, Option<CallError>> {
    stdin.write_all(line).await.map_err(|_| None)?;
    let limits = &call.facts.limits;
    loop {
        let mut reply = Vec::new();
        let mut capped = (&mut *stdout).take(limits.result.0);
        match capped.read_until(b'\n', &mut reply).await {
            Ok(1..) if capped.limit() > 0 => {}
            Ok(1..) => return Err(Some(limits.result_too_large())),
            _ => return Err(None),
        }
        // A stray `print` is no part of the protocol, and no reason to fail the call.
        let mut reply = json::into_object(json::parse(&reply).unwrap_or_default());
        if let Some(error) = reply.get("error").filter(|error| !error.is_null()) {
            return Ok(Err(CallError::described_by(error)));
        }
        if let Some(result) = reply.shift_remove("result") {
            return Ok(Ok(result));
        }
        reply.shift_remove("progress").into_iter().for_each(|progress| call.host.emit(progress));
    }
}
