//! Python processes that stay running, and the talk with their driver.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::capacity::memory::Held;
use crate::keyed_lock::{KeyedGuard, KeyedLock};
use crate::model::{CallError, ErrorCode, Key};
use crate::sandbox::{Pipes, Process, Program};
use crate::tool::Invocation;
use crate::tool::process::{Owner, WorkingFolder, cannot_start, sandbox_error, tail};

/// Code is interrupted at its deadline. If it goes on for this long, its session is ended.
const TIME_TO_STOP: Duration = Duration::from_secs(1);

pub struct Sessions {
    /// By thread, the longest idle first.
    idle: Arc<Mutex<IndexMap<Key, (Session, Instant)>>>,
    busy: Semaphore,
    threads: KeyedLock<Key>,
}

pub struct Session {
    pub owner: Owner,
    /// How many calls its thread had made, with its last.
    pub calls: u64,
    process: Process,
    pipes: Pipes,
}

#[derive(Deserialize)]
pub struct Ran {
    #[serde(skip)]
    pub printed: String,
    pub value: Option<String>,
    /// A traceback.
    pub error: Option<String>,
    pub timed_out: bool,
    /// PNGs in base64.
    pub figures: Vec<String>,
}

impl Sessions {
    /// A reload that leaves a toolkit's `identity` as it was keeps its sessions.
    pub fn shared(identity: Key, most: usize, lifetime: Duration) -> Arc<Self> {
        static IN_USE: LazyLock<Mutex<HashMap<Key, Weak<Sessions>>>> = LazyLock::new(Mutex::default);
        let mut in_use = IN_USE.lock();
        in_use.retain(|_, sessions| sessions.strong_count() > 0);
        let sessions =
            in_use.get(&identity).and_then(Weak::upgrade).unwrap_or_else(|| Self::new(most, lifetime).into());
        in_use.insert(identity, Arc::downgrade(&sessions));
        sessions
    }

    fn new(most: usize, lifetime: Duration) -> Self {
        let idle = Arc::<Mutex<IndexMap<Key, (Session, Instant)>>>::default();
        let watched = Arc::downgrade(&idle);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep((lifetime / 10).clamp(Duration::from_millis(50), Duration::from_secs(30)))
                    .await;
                let Some(idle) = watched.upgrade() else { return };
                idle.lock().retain(|_, (_, since)| since.elapsed() < lifetime);
            }
        });
        Self { idle, busy: Semaphore::new(most.min(Semaphore::MAX_PERMITS)), threads: KeyedLock::default() }
    }

    pub async fn turn(
        &self,
        thread: Option<Key>,
    ) -> (Option<KeyedGuard<'_, Key>>, Option<SemaphorePermit<'_>>) {
        let own = match thread {
            Some(thread) => Some(self.threads.lock(thread).await),
            None => None,
        };
        (own, self.busy.acquire().await.ok())
    }

    /// The thread's session, if it has one. If not, there is now room for one.
    pub fn take(&self, thread: Option<Key>) -> Option<Session> {
        let mut idle = self.idle.lock();
        let own = thread.and_then(|thread| idle.shift_remove(&thread));
        let too_many = idle.len().saturating_sub(self.busy.available_permits());
        idle.drain(..too_many);
        own.and_then(|(mut session, _)| (!session.process.has_ended()).then_some(session))
    }

    /// A session with no thread ends with its call.
    pub fn put_back(&self, thread: Option<Key>, session: Session) {
        self.idle.lock().extend(thread.map(|thread| (thread, (session, Instant::now()))));
    }
}

impl Session {
    pub async fn start(program: &Program, working: &WorkingFolder, owner: Owner) -> Result<Self, CallError> {
        let (process, pipes) =
            Process::spawn(program, working.folder()).await.map_err(|error| cannot_start(&error))?;
        Ok(Self { owner, calls: 0, process, pipes })
    }

    /// After an error the session is of no more use.
    pub async fn run(&mut self, working: &WorkingFolder, call: &Invocation<'_>) -> Result<Ran, CallError> {
        let mut printed = Vec::new();
        let ended = tokio::select! {
            ended = self.converse(&mut printed, call) => ended,
            error = working.quota_broken() => Err(Some(error)),
            () = tokio::time::sleep_until(call.deadline + TIME_TO_STOP) => Err(Some(ErrorCode::Timeout.error("The code timed out, and would not stop."))),
        };
        let printed = working.text(&printed);
        let mut error = match ended {
            Ok(ran) => return Ok(Ran { printed, ..ran }),
            Err(Some(error)) => error,
            Err(None) => self.why_it_ended().await,
        };
        error.message = format!(
            "{} The session has ended: its variables are lost, and its files are not.\n{}",
            error.message,
            tail(&printed)
        )
        .trim_end()
        .to_owned();
        Err(error)
    }

    async fn why_it_ended(&mut self) -> CallError {
        self.process.kill().await;
        let mut said = Vec::new();
        let _ = (&mut self.pipes.stderr).take(1 << 16).read_to_end(&mut said).await;
        let said = String::from_utf8_lossy(&said);
        sandbox_error(&said).unwrap_or_else(|| {
            ErrorCode::ToolError.error(format!("Python exited. {}", tail(&said)).trim_end())
        })
    }

    /// The driver ends what the code prints with a mark that is new for each call, and a line of JSON. No error means
    /// that it has gone.
    async fn converse(
        &mut self,
        printed: &mut Vec<u8>,
        call: &Invocation<'_>,
    ) -> Result<Ran, Option<CallError>> {
        let (mark, most) = (format!("\u{1e}{}", uuid::Uuid::new_v4()), call.facts.limits.result.bytes());
        let left = call.deadline.saturating_duration_since(Instant::now());
        // A timer of no time is no timer.
        let seconds = left.as_secs_f64().max(0.001);
        let request = json!({"code": call.args["code"], "mark": mark, "seconds": seconds, "room": most / 4});
        self.pipes.stdin.write_all(format!("{request}\n").as_bytes()).await.map_err(|_| None)?;

        let (mut searched, mut found, mut held) = (0, None, Held::default());
        loop {
            printed.reserve(1 << 14);
            if self.pipes.stdout.read_buf(printed).await.unwrap_or(0) == 0 {
                return Err(None);
            }
            held.grow_to(2 * printed.len()).map_err(|exhausted| Some(exhausted.into()))?;
            found = found.or_else(|| {
                memchr::memmem::find(&printed[searched..], mark.as_bytes()).map(|at| searched + at)
            });
            match found {
                Some(at) if let Some(end) = memchr::memchr(b'\n', &printed[at.max(searched)..]) => {
                    let ran = serde_json::from_slice(&printed[at + mark.len()..at.max(searched) + end]);
                    printed.truncate(at);
                    return ran.map_err(|_| None);
                }
                Some(_) if printed.len() > 2 * most => {
                    return Err(Some(call.facts.limits.result_too_large()));
                }
                None if printed.len() > most / 2 + 1024 => leave_out_middle(printed, most / 8),
                _ => {}
            }
            searched = printed.len().saturating_sub(mark.len());
        }
    }
}

/// Endless printing costs no more memory than its start and its end.
fn leave_out_middle(printed: &mut Vec<u8>, kept: usize) {
    printed.splice(kept..printed.len() - kept.max(256), *b"\n[Output is left out here.]\n");
}
