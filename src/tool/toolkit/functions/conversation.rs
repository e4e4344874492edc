//! One call, from the frame that starts it to the one that ends it, whatever carries them.

use std::convert::Infallible;
use std::pin::pin;

use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use serde::Deserialize;
use serde_json::Value;

use super::frames::{Answer, FromHost, Line, Reply};
use crate::capacity::memory;
use crate::json::{self, Object};
use crate::model::{
    CallError, ErrorCode, MessagesRequest, Outcome, Output, Replay, StoreRequest, WaitRequest,
    finish_requests,
};
use crate::text;
use crate::tool::Invocation;
use crate::tool::script::rich_output;

/// What a running function may ask for.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Call {
        name: String,
        args: Object,
    },
    Messages(MessagesRequest),
    Store(StoreRequest),
    Wait(WaitRequest),
    /// Of the code that is about to run.
    Version(String),
}

/// The host went away before the call had ended.
pub struct Lost;

/// Says what would have allowed the thing that a sandbox refused, given the key that a host suspects.
pub type Advisor<'a> = &'a (dyn Fn(&str) -> Option<&'static str> + Sync);

pub async fn converse<Sent: Future<Output = ()>>(
    lines: impl Stream<Item = Line>,
    reply: impl Fn(Reply) -> Sent,
    advise: Advisor<'_>,
    call: &Invocation<'_>,
) -> Result<Outcome, Lost> {
    let (mut serving, mut replying) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut lines = pin!(lines.fuse());
    let replay = call.host.replay();
    let ended = loop {
        let quiet = replay.map(|replay| stop_when_quiet(replay, serving.len()));
        let line = tokio::select! {
            biased;
            Some(served) = serving.next() => {
                replying.push(reply(served));
                continue;
            }
            Some(()) = replying.next() => continue,
            line = lines.next() => line,
            Some(never) = OptionFuture::from(quiet) => match never {},
        };
        match line.map(|line| read(&line, call)) {
            None => break Err(Lost),
            Some(Err(unreadable)) => break Ok(Err(unreadable)),
            Some(Ok(FromHost::Result(value))) => break Ok(Ok(Output::of(value))),
            Some(Ok(FromHost::Answer(fields))) => break Ok(rich_output(fields)),
            Some(Ok(FromHost::Error(described))) => break Ok(Err(failure(&described, advise, call))),
            Some(Ok(FromHost::Progress(progress))) => call.host.emit(progress),
            Some(Ok(FromHost::Request(request))) => serving.push(Box::pin(serve(request, call))),
            Some(Ok(FromHost::Nothing)) => {}
        }
    };
    // Left unread, late frames would hold up the pipe that a nested call's own answer comes by.
    let late_frames = lines.for_each(|_| async {}).then(|()| std::future::pending());
    let last_requests = async {
        match replay.filter(|_| ended.is_err()) {
            None => finish_requests(&mut serving, replay).await,
            // It will start again, and then ask anew for what still waits.
            Some(replay) => {
                while !serving.is_empty() {
                    let stuck = replay.stuck(serving.len());
                    tokio::select! {
                        biased;
                        _ = serving.next() => {}
                        () = stuck => break,
                    }
                }
            }
        }
    };
    tokio::select! {
        biased;
        () = last_requests => ended,
        never = late_frames => never,
    }
}

/// A host cannot say that its function is idle, so a time without a frame stands for that.
async fn stop_when_quiet(replay: &dyn Replay, open_requests: usize) -> Infallible {
    loop {
        replay.stuck(open_requests).await;
        tokio::time::sleep(replay.patience()).await;
        if replay.stuck(open_requests).now_or_never().is_some() {
            return replay.stop().await;
        }
    }
}

fn read(line: &Line, call: &Invocation) -> Result<FromHost, CallError> {
    let bytes = line.bytes().ok_or_else(|| call.facts.limits.result_too_large())?;
    let _held = memory::hold(json::parsed_size(bytes))?;
    FromHost::parse(bytes).map_err(|reason| {
        ErrorCode::InvalidOutput.error(format!("The function's answer cannot be read: {reason}."))
    })
}

fn failure(described: &Value, advise: Advisor, call: &Invocation) -> CallError {
    if let Some(traceback) = described["traceback"].as_str() {
        let mut traceback = text::excerpt(traceback, 20_000).into_owned();
        call.facts.secrets.mask(&mut traceback);
        let (tool, request_id) = (call.name, &call.facts.request_id);
        tracing::warn!(target: "toolyard::process", tool, request_id, "{}", traceback.trim_end());
    }
    let mut error =
        CallError { is_verbatim: described["verbatim"] == true, ..CallError::described_by(described) };
    if let Some(advice) = described["needs"].as_str().and_then(advise) {
        error.message += &format!("\n{advice}");
    }
    error
}

async fn serve(mut request: Object, call: &Invocation<'_>) -> Reply {
    let number = request.swap_remove("number").unwrap_or_default();
    let served = match json::typed(request.into()) {
        Ok(Request::Call { name, args }) => call.host.call(&name, args).await,
        Ok(Request::Messages(request)) => call.host.messages(request).await.map(Value::from),
        Ok(Request::Store(request)) => call.host.store(request).await,
        Ok(Request::Wait(request)) => call.host.wait(request).await,
        Ok(Request::Version(version)) => {
            OptionFuture::from(call.host.replay().map(|replay| replay.check_version(&version))).await;
            Ok(Value::Null)
        }
        Err(reason) => {
            Err(ErrorCode::ToolError.error(format!("This server cannot serve that request: {reason}.")))
        }
    };
    Reply { number, answer: served.map_or_else(Answer::Error, Answer::Value) }
}
