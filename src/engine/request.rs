//! What a caller asks for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::admission::Reservation;
use super::answer::Event;
use crate::format::{self, Entry, Format};
use crate::json::{self, Object};
use crate::model::{Principal, Refusal};
use crate::policy::Audience;
use crate::telemetry::Span;

const BATCH_ONLY_FIELDS: [&str; 8] =
    ["state", "context", "toolset", "messages_key", "on_error", "reduce", "expected_version", "on_pending"];

/// One batch. Give at most one of `message`, `tool_calls` and `messages`. A body that is itself a message,
/// or a provider's response, is read as `{"message": body}`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(example = json!({"tool_calls": [{"id": "c1", "name": "add", "args": {"a": 2, "b": 3}}]}))]
pub struct BatchRequest {
    /// An assistant message, or a whole provider response, in any format.
    pub message: Option<Value>,
    /// Or just the calls.
    pub tool_calls: Option<Vec<Value>>,
    /// Or a conversation: the unanswered calls of its last assistant message run.
    pub messages: Option<Vec<Value>>,
    /// The starting state. On a thread, an update that is applied before the calls.
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub state: Option<Object>,
    /// Trusted data for templates and scripts.
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub context: Option<Object>,
    pub toolset: Option<String>,
    /// The format of the answer; as received unless given.
    pub format: Option<Format>,
    pub messages_key: Option<String>,
    /// `"report"`, `"raise"`, or `{message, catch}` with plain text.
    pub on_error: Option<Value>,
    /// `false`, without a thread, leaves updates to the caller's own reducers.
    pub reduce: Option<bool>,
    pub expected_version: Option<u64>,
    pub on_pending: Option<OnPending>,
}

/// What to do if the thread's batch is waiting.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnPending {
    /// Rejects the waiting calls, and goes on.
    Reject,
}

pub struct Submission {
    pub caller: Arc<Principal>,
    /// The stored thread to run on.
    pub thread: Option<String>,
    /// Without one, an id that scopes files and limits.
    pub scope: Option<String>,
    pub request: BatchRequest,
    pub idempotency_key: Option<String>,
    /// Answer as soon as the batch is in the ledger.
    pub detach: bool,
    pub audience: Audience,
    /// Its one call is no part of a conversation: it adds no message to its thread, and is a turn by itself.
    pub is_lone_call: bool,
    /// It is for a computed definition, and its context is that of a request which has been checked.
    pub is_lookup: bool,
    pub origin: Origin,
    /// The room that its body takes up.
    pub weight: Option<Reservation>,
}

/// The request on whose behalf work is done. None of it is stored.
#[derive(Clone, Default)]
pub struct Origin {
    pub request_id: String,
    pub span: Span,
    /// Where to send events as they happen.
    pub events: Option<mpsc::Sender<Event>>,
    /// Fires when the caller takes the request back.
    pub cancelled: Option<CancellationToken>,
    /// The values of `secret_context`.
    pub(super) secrets: Object,
    /// The conversation has gone on, so a batch that is resumed for this request may wait no more.
    pub(super) has_moved_on: bool,
}

impl Origin {
    pub fn new(request_id: String, span: Span) -> Self {
        Self { request_id, span, ..Self::default() }
    }
}

/// What a caller demands of a thread before changing it.
#[derive(Clone, Copy, Default)]
pub struct Preconditions {
    pub expected_version: Option<u64>,
    pub on_pending: Option<OnPending>,
}

impl BatchRequest {
    pub fn from_body(mut body: Value) -> Result<Self, Refusal> {
        if let Some(messages) = format::messages_of_response(&mut body) {
            return Ok(Self { messages: Some(messages), ..Self::default() });
        }
        if format::is_message_or_response(&body) {
            // Ignored, `context` would be stored as a part of the message. Obeyed, it could come from a provider.
            if let Some(field) = BATCH_ONLY_FIELDS.iter().find(|field| !body[field].is_null()) {
                return Err(Refusal::invalid(format!(
                    "`{field}` cannot stand beside a message's own fields. Send {{\"message\": ..., \"{field}\": ...}}."
                )));
            }
            return Ok(Self { message: Some(body), ..Self::default() });
        }
        let Value::Object(mut fields) = body else {
            return Err(Refusal::invalid(format!(
                "The body must be a JSON object, not {}.",
                json::kind(&body)
            )));
        };
        // Moved and not deserialized, which would build the whole message a second time.
        let mut message = fields.shift_remove("message").filter(|message| !message.is_null());
        let [tool_calls, mut messages] =
            ["tool_calls", "messages"].map(|key| fields.get_mut(key)?.as_array_mut().map(std::mem::take));
        if messages.is_none() {
            messages = message.as_mut().and_then(format::messages_of_response);
            message.take_if(|_| messages.is_some());
        }
        let request: Self = json::typed(fields.into()).map_err(|reason| {
            Refusal::invalid(format!(
                "{reason}. The body must be a batch, or a message or response in a known format."
            ))
        })?;
        Ok(Self { message, tool_calls, messages, ..request })
    }

    pub fn one_call(name: &str, args: Value) -> Self {
        Self::one_call_as("call", name, args)
    }

    pub fn one_call_as(id: &str, name: &str, args: Value) -> Self {
        let call = [("id", id.into()), ("name", name.into()), ("args", args)];
        Self { tool_calls: Some(vec![call.into_iter().collect()]), ..Self::default() }
    }
}

impl Submission {
    pub fn new(caller: Arc<Principal>, request: BatchRequest, origin: Origin) -> Self {
        Self {
            caller,
            thread: None,
            scope: None,
            request,
            idempotency_key: None,
            detach: false,
            audience: Audience::Anyone,
            is_lone_call: false,
            is_lookup: false,
            origin,
            weight: None,
        }
    }
}

/// A conversation in a state, where one message may stand for a list of one.
pub(super) fn read_entries(messages: Value, hint: Option<Format>) -> Result<Vec<Entry>, String> {
    format::read_conversation(
        if let Value::Array(entries) = messages { entries } else { vec![messages] },
        hint,
    )
}
