//! Durable code's own waits: questions, callbacks and timers.
//!
//! While other requests keep the code running, a timer still fires and a callback is still heard.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::Durable;
use crate::clock;
use crate::model::{CallError, ErrorCode, Key, Question, Secrets, WaitRequest};
use crate::policy::frame::Frame;
use crate::policy::journal::Entry;
use crate::policy::wait::{Audience, Awaited, Ending, Resolution, Wait};
use crate::schema::{self, Validator};
use crate::storage::{Also, SignalStatus, Write, payload};
use crate::units::Period;

/// A shorter sleep counts as running.
const LONGEST_NAP: Duration = Duration::from_secs(30);
/// A nap with more than this left becomes a timer, so as not to hide another request's wait.
const WORTH_A_TIMER: Duration = Duration::from_secs(1);
const CALLBACK_POLL: Duration = Duration::from_millis(250);

type Answer = Result<Value, CallError>;

/// `frame` is that of the request's own step.
pub async fn serve(host: &Durable<'_>, frame: Frame<'_>, request: WaitRequest) -> Answer {
    let path = frame.path_to("wait").unwrap_or_default();
    let waiting = async {
        match request {
            WaitRequest::Callback { expires } => return open_callback(host, expires).await,
            WaitRequest::Posted(id) => {
                return until_ended(host, &format!("{}/callback/{id}", host.path)).await;
            }
            _ if frame.journal().wait(&path).is_some() => {}
            WaitRequest::Ask(question) => frame.note("wait", Entry::Wait(ask(host, question)?)),
            WaitRequest::Sleep(millis) => match nap(host, frame, millis).await? {
                Some(timer) => frame.note("wait", Entry::Wait(timer)),
                None => return Ok(Value::Null),
            },
        }
        until_ended(host, &path).await
    };
    let withdrawn = || Resolution::withdrawn().into_result().unwrap_or(Ok(Value::Null));
    host.has_ended.run_until_cancelled(waiting).await.unwrap_or_else(withdrawn)
}

fn misuse(reason: impl std::fmt::Display) -> CallError {
    ErrorCode::ToolError.error(format!("Bad use of `rt`: {reason}.")).typed("TypeError")
}

fn expires_in(host: &Durable, written: Option<Value>) -> Result<Duration, CallError> {
    match written {
        None => Ok(host.frame.tool.options.expires_in()),
        Some(Value::Number(millis)) => Ok(Period::of_millis(millis.as_f64().unwrap_or_default()).0),
        Some(text) => crate::json::typed(text).map(|Period(duration)| duration).map_err(misuse),
    }
}

fn ask(
    host: &Durable,
    Question { mut message, mut schema, mut key, expires }: Question,
) -> Result<Wait, CallError> {
    let secrets = &host.frame.facts().secrets;
    key.iter_mut().chain([&mut message]).for_each(|text| secrets.mask(text));
    if let Some(schema) = &mut schema {
        secrets.mask_value(schema);
        schema::check_complexity(schema)
            .and_then(|()| Validator::compile(schema.clone()))
            .map_err(|reason| misuse(format!("`schema`: {reason}")))?;
    }
    host.frame.new_wait(host.shown, Awaited::Input { message, schema, key }, expires_in(host, expires)?)
}

/// Sleeps in this process, or else gives the timer to wait on.
async fn nap(host: &Durable<'_>, frame: Frame<'_>, millis: f64) -> Result<Option<Wait>, CallError> {
    let Period(length) = Period::of_millis(millis);
    let asked_at = frame.journal().step(frame.branch.path).map_or_else(clock::now, |step| step.asked_at);
    let left = || clock::until(asked_at + length.as_millis() as i64);
    let timer = || host.frame.new_wait(host.shown, Awaited::Timer, left());
    match frame.batch.audience() {
        Audience::Anyone | Audience::Gone if length > LONGEST_NAP => return timer().map(Some),
        Audience::Anyone
            if host.has_parked.run_until_cancelled(sleep(left())).await.is_none()
                && left() > WORTH_A_TIMER =>
        {
            return timer().map(Some);
        }
        _ => sleep(left()).await,
    }
    Ok(None)
}

async fn open_callback(host: &Durable<'_>, expires: Option<Value>) -> Answer {
    let (frame, expires_in) = (host.frame, expires_in(host, expires)?);
    let mut random = [[0; 16]; 2];
    aws_lc_rs::rand::fill(random.as_flattened_mut())
        .map_err(|_| ErrorCode::Unavailable.error("No random URL could be made."))?;
    let token = format!("{}{}{}", Secrets::CALLBACK_PREFIX, Key(random[0]), Key(random[1]));
    let signal = callback_signal(&token);
    let wait = frame.new_wait(host.shown, Awaited::Callback { signal }, expires_in)?;
    let base = frame.batch.public_url().ok_or_else(|| {
        ErrorCode::ToolError.error(
            "`rt.callback` needs `server.public_url`: the address by which outside jobs reach this server.",
        )
    })?;
    let open =
        Also::OpenSignal { key: signal, batch: frame.facts().batch_id.clone(), expires_in, for_sender: None };
    let opened = frame.batch.storage().write(Write::new().and([open])).await;
    frame.or_halt(crate::policy::Interruption::unless_applied(opened)).await;
    frame.note(&format!("callback/{signal}"), Entry::Wait(wait));
    Ok(json!({"url": format!("{base}/v1/callbacks/{token}"), "id": signal}))
}

pub fn callback_signal(token: &str) -> Key {
    Key::of(["callback", token])
}

async fn until_ended(host: &Durable<'_>, path: &str) -> Answer {
    let frame = host.frame;
    let wait = frame.journal().wait(path).cloned().ok_or_else(|| misuse("there is no such callback"))?;
    if wait.ended.is_none() {
        let heard = async {
            loop {
                sleep(CALLBACK_POLL).await;
                if let Some(resolution) = posted(frame, &wait).await {
                    return resolution;
                }
            }
        };
        let resolution = match posted(frame, &wait).await {
            Some(resolution) => resolution,
            None => {
                let in_time = host.parked(tokio::time::timeout(clock::until(wait.expires_at), heard)).await;
                in_time.ok().or(posted(frame, &wait).await).unwrap_or_else(|| wait.on_expiry())
            }
        };
        frame.journal().end_wait(path, Ending::now(resolution));
    }
    frame.resolution_at(path).and_then(Resolution::into_result).unwrap_or(Ok(Value::Null))
}

/// If storage cannot say, the batch is woken for it later.
async fn posted(frame: Frame<'_>, wait: &Wait) -> Option<Resolution> {
    match frame.batch.storage().signal(&wait.signal()?).await.ok()??.status {
        SignalStatus::Sent(sent) => payload::decode::<Answer>(&sent?).ok().map(Resolution::from),
        SignalStatus::Open(_) | SignalStatus::Closed => None,
    }
}
