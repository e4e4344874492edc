//! Helper processes, for work in libraries that cannot be interrupted. Dropping a job kills its helper.
//!
//! A job is one line of JSON, `{kind: input}`. A helper answers with any number of parts, and then its result.

use std::io::{self, BufRead, Write};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};

use crate::capacity::memory::{self, Exhausted};
use crate::capacity::{Places, cores};
use crate::units::Size;
use crate::{json, sandbox};

/// The hidden subcommand that turns this program into a helper.
pub const COMMAND: &str = "helper";
const MEMORY: Size = Size::mebibytes(192);
const OUT_OF_MEMORY: i32 = 3;
const IDLE_LIFETIME: Duration = Duration::from_secs(30);

/// For the jobs of async callers.
pub static PLACES: LazyLock<Places> = LazyLock::new(|| Places::new(cores().clamp(4, 16)));
static IDLE: Mutex<Vec<(Helper, Instant)>> = Mutex::new(Vec::new());

#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("No process could be started for this.")]
    CannotStart,
    #[error("This needs more than {MEMORY} of memory, which is the limit.")]
    OutOfMemory,
    #[error("This is too deep or too complex to be worked out.")]
    Crashed,
    #[error(transparent)]
    NoRoom(#[from] Exhausted),
}

#[derive(Serialize, Deserialize)]
enum Reply<P, R> {
    Part(P),
    /// A helper that has grown large is not used again.
    Result {
        result: R,
        is_worn: bool,
    },
}

struct Helper {
    process: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Helper {
    fn idle_or_new() -> io::Result<Self> {
        while let Some((mut helper, _)) = IDLE.lock().pop() {
            if matches!(helper.process.try_wait(), Ok(None)) {
                return Ok(helper);
            }
        }
        let mut command = sandbox::own_program(COMMAND)?;
        // SQLite's `localtime` and its temporary files follow these.
        let inherited = ["TZ", "TMPDIR", "SQLITE_TMPDIR"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command
            .envs(inherited)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let mut process = command.spawn()?;
        process.id().into_iter().for_each(sandbox::lower_priority);
        let (stdin, stdout) =
            process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { process, stdin, stdout: BufReader::with_capacity(64 << 10, stdout) })
    }

    async fn cause_of_death(mut self) -> HelperError {
        drop((self.stdin, self.stdout));
        match self.process.wait().await.ok().and_then(|status| status.code()) {
            Some(OUT_OF_MEMORY) => HelperError::OutOfMemory,
            _ => HelperError::Crashed,
        }
    }
}

pub async fn ask<R: DeserializeOwned>(kind: &str, input: &impl Serialize) -> Result<R, HelperError> {
    ask_in_parts(kind, input, |()| async {}).await
}

pub async fn ask_in_parts<P: DeserializeOwned, R: DeserializeOwned, F: Future<Output = ()>>(
    kind: &str,
    input: &impl Serialize,
    mut take_part: impl FnMut(P) -> F,
) -> Result<R, HelperError> {
    let mut helper = Helper::idle_or_new().map_err(|error| {
        tracing::error!(%error, "cannot start a helper");
        HelperError::CannotStart
    })?;
    let mut line = json::to_vec(&std::collections::BTreeMap::from([(kind, input)]));
    line.push(b'\n');
    let mut is_alive = helper.stdin.write_all(&line).await.is_ok();
    while is_alive {
        line.clear();
        is_alive = helper.stdout.read_until(b'\n', &mut line).await.is_ok();
        let _held = memory::hold(json::parsed_size(&line))?;
        match json::parse_trusted(&line) {
            Ok(Reply::Part(part)) => take_part(part).await,
            Ok(Reply::Result { result, is_worn }) => {
                IDLE.lock().extend((!is_worn).then(|| (helper, Instant::now())));
                return Ok(result);
            }
            Err(_) => break,
        }
    }
    Err(helper.cause_of_death().await)
}

pub fn retire_idle() {
    IDLE.lock().retain(|(_, since)| since.elapsed() < IDLE_LIFETIME);
}

/// The helper's side: answers each job on standard input, until that is closed.
pub fn serve<J: DeserializeOwned, R: Serialize>(mut work: impl FnMut(J) -> R) -> io::Result<()> {
    static IS_WORKING: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
    let parent = sandbox::parent_id();
    std::thread::spawn(move || {
        while sandbox::parent_id() == parent && own_memory() < MEMORY.bytes() {
            IS_WORKING.1.wait_while(&mut IS_WORKING.0.lock(), |is_working| !*is_working);
            std::thread::sleep(Duration::from_millis(4));
        }
        std::process::exit(OUT_OF_MEMORY);
    });
    for line in io::stdin().lock().split(b'\n') {
        *IS_WORKING.0.lock() = true;
        IS_WORKING.1.notify_one();
        let job = json::parse_trusted(&line?)?;
        let result = work(job);
        send(&Reply::<(), _>::Result { result, is_worn: own_memory() > MEMORY.bytes() / 8 })?;
        *IS_WORKING.0.lock() = false;
    }
    Ok(())
}

pub fn send_part(part: &impl Serialize) -> io::Result<()> {
    send(&Reply::<_, ()>::Part(part))
}

fn send(reply: &impl Serialize) -> io::Result<()> {
    let mut line = json::to_vec(reply);
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}

/// What this process holds besides its code. Only Linux says.
fn own_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok());
    kibibytes.unwrap_or(0usize) << 10
}
