//! Running a program from start to end.

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{Visit, cannot_start, tail};
use crate::model::{CallError, ErrorCode};
use crate::sandbox::{NOTICE, Pipes, Process, Program};
use crate::tool::Invocation;

const STDERR_KEPT: usize = 16 << 10;

pub struct Finished {
    pub stdout: String,
    pub stderr: String,
    pub ending: Ending,
}

pub enum Ending {
    Exited(i32),
    /// It printed more than `limits.result`, and was stopped.
    Flooded,
}

/// Reads to the end, keeping only the last of it.
pub async fn keep_tail(pipe: &mut (impl AsyncRead + Unpin), kept: &mut Vec<u8>) {
    while pipe.read_buf(kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(STDERR_KEPT));
        kept.reserve(4096);
    }
}

pub async fn run_once(
    program: &Program,
    input: &[u8],
    visit: &Visit,
    call: &Invocation<'_>,
) -> Result<Finished, CallError> {
    let (mut process, pipes) =
        Process::spawn(program, visit.folder()).await.map_err(|error| cannot_start(&error))?;
    let Pipes { mut stdin, stdout, mut stderr } = pipes;
    let cap = call.facts.limits.result.0;
    let (mut out, mut err) = (Vec::new(), Vec::new());

    let talk = async {
        // A program is free not to read its input.
        let feed = async move { stdin.write_all(input).await.or(Ok(())) };
        let listen = async {
            let mut stdout = stdout.take(cap.saturating_add(1));
            while stdout.read_buf(&mut out).await.is_ok_and(|read| read > 0) {}
            if stdout.limit() == 0 { Err(Ending::Flooded) } else { Ok(()) }
        };
        match tokio::try_join!(feed, listen, keep_tail(&mut stderr, &mut err).map(Ok)) {
            Ok(_) => Ending::Exited(process.wait().await.ok().and_then(|status| status.code()).unwrap_or(-1)),
            Err(flooded) => flooded,
        }
    };
    let ending = tokio::select! {
        ending = talk => Ok(ending),
        error = visit.quota_broken() => Err(Some(error)),
        () = tokio::time::sleep_until(call.deadline) => Err(None),
    };
    process.kill().await;

    let (stdout, stderr) = (visit.text(&out), visit.text(&err));
    match ending {
        Ok(Ending::Exited(1..)) if let Some(error) = sandbox_error(&stderr) => Err(error),
        Ok(ending) => Ok(Finished { stdout, stderr, ending }),
        Err(Some(error)) => Err(error),
        Err(None) => Err(timed_out(&format!("{stdout}{stderr}"))),
    }
}

pub fn timed_out(output: &str) -> CallError {
    let output = if output.trim().is_empty() {
        String::new()
    } else {
        format!(" Its output so far:\n{}", tail(output))
    };
    ErrorCode::Timeout.error(format!("The process timed out and was stopped.{output}"))
}

/// What the supervisor said, if it ended the program or never started it.
pub fn sandbox_error(stderr: &str) -> Option<CallError> {
    let (_, notice) = stderr.trim_end().lines().next_back()?.split_once(NOTICE)?;
    Some(match notice.strip_prefix("stopped") {
        Some(limit) => ErrorCode::Denied.error(format!("The process was stopped{limit}.")).in_doubt(),
        None => ErrorCode::Unavailable.error(format!("In its sandbox, {notice}.")).retryable(false),
    })
}
