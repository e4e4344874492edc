//! What a script is given, and what it may ask for.

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Script;
use crate::capacity::memory::Held;
use crate::json::{self, Object};
use crate::model::{CallError, ErrorCode, Facts, Host, MessagesRequest, Replay, StoreRequest, WaitRequest};

/// An interceptor's `next`: from a request to an outcome, both as the script sees them.
pub type Next<'a> = dyn Fn(Value) -> BoxFuture<'a, Value> + Sync + 'a;

/// What a script runs on.
pub struct Run<'a> {
    /// Its first parameter.
    pub input: &'a Object,
    pub call_id: &'a str,
    pub facts: &'a Facts,
    pub context: &'a Object,
    pub host: &'a dyn Host,
    pub next: Option<&'a Next<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Call { name: String, args: Object },
    Messages { last: Option<usize> },
    Store(StoreRequest),
    Next(Value),
    Wait(WaitRequest),
    Emit(Value),
    Log(String),
}

impl Run<'_> {
    /// The array that the runtime's `start` takes apart.
    pub(super) fn payload(&self, script: &Script) -> Result<Box<RawValue>, CallError> {
        let state = script.reads.state.then(|| self.facts.state_json().0);
        let context = script.reads.context.then_some(self.context);
        let tools = script.reads.tools.then(|| self.host.tools());
        serde_json::value::to_raw_value(&(
            self.input,
            self.call_id,
            &self.facts.thread_id,
            context,
            state,
            tools,
        ))
        .map_err(|error| ErrorCode::ToolError.error(error.to_string()))
    }

    pub(super) async fn answer(
        &self,
        body: &RawValue,
        returned: &CancellationToken,
        _held: Held,
    ) -> Box<RawValue> {
        let request =
            json::parse(body.get().as_bytes()).map_err(|error| error.to_string()).and_then(json::typed);
        let answer = match request {
            Ok(request) => self.serve(request, returned).await,
            Err(reason) => {
                Err(ErrorCode::ToolError.error(format!("Bad use of `rt`: {reason}.")).typed("TypeError"))
            }
        };
        let answer = answer.map_or_else(|error| json!({"error": error}), |value| json!({"value": value}));
        serde_json::value::to_raw_value(&answer).unwrap_or_default()
    }

    /// A pause ends early once the script has `returned`.
    async fn serve(&self, request: Request, returned: &CancellationToken) -> Result<Value, CallError> {
        match request {
            Request::Call { name, args } => return self.host.call(&name, args).await,
            Request::Messages { last } => {
                return self.host.messages(MessagesRequest { last, format: None }).await.map(Value::from);
            }
            Request::Store(request) => return self.host.store(request).await,
            Request::Next(request) => {
                let next =
                    self.next.ok_or_else(|| ErrorCode::ToolError.error("Only an interceptor has `next`."))?;
                return Ok(next(request).await);
            }
            Request::Wait(request) if self.host.replay().is_some() => return self.host.wait(request).await,
            Request::Wait(request) => {
                return returned
                    .run_until_cancelled(self.host.wait(request))
                    .await
                    .unwrap_or(Ok(Value::Null));
            }
            Request::Emit(progress) => self.host.emit(progress),
            Request::Log(_) if !self.host.replay().is_none_or(Replay::is_news) => {}
            Request::Log(mut line) => {
                self.facts.secrets.mask(&mut line);
                tracing::info!(target: "toolyard::script", request_id = self.facts.request_id, call = self.call_id, "{}", crate::text::excerpt(&line, 4000));
            }
        }
        Ok(Value::Null)
    }
}
