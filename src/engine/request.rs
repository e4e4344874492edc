//! What a caller asks for, and the first reading of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Origin, Reservation};
use crate::format::{self, Entry, Format, Message};
use crate::json::{self, Object};
use crate::model::{Key, Principal, Refusal, check_id};
use crate::registry::Registry;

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

/// What to do if the thread is waiting for an approval.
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
    /// Whether a call may wait for a person's approval.
    pub can_ask: bool,
    pub origin: Origin,
    /// The room that its body takes up.
    pub weight: Option<Reservation>,
}

/// Where a batch's calls come from.
#[derive(Clone)]
pub(super) enum Input {
    Message(Message),
    Conversation(Vec<Entry>),
    /// The thread's own unanswered calls.
    Thread,
}

/// An idempotency key, and what the request that came with it said.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub key: Key,
    pub fingerprint: Key,
}

impl BatchRequest {
    pub fn from_body(body: Value) -> Result<Self, Refusal> {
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
        // The AI SDK's response holds its messages, among fields that are not ours.
        if fields.contains_key("modelId") {
            fields.retain(|key, _| key == "messages");
        }
        // Moved and not deserialized, which would build the whole message a second time.
        let message = fields.shift_remove("message").filter(|message| !message.is_null());
        let [tool_calls, messages] =
            ["tool_calls", "messages"].map(|key| fields.get_mut(key)?.as_array_mut().map(std::mem::take));
        let request: Self = json::typed(fields.into()).map_err(|reason| {
            Refusal::invalid(format!(
                "{reason}. The body must be a batch, or a message or response in a known format."
            ))
        })?;
        Ok(Self { message, tool_calls, messages, ..request })
    }

    pub fn one_call(name: &str, args: Value) -> Self {
        let call = [("id", "call".into()), ("name", name.into()), ("args", args)];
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
            can_ask: true,
            origin,
            weight: None,
        }
    }

    /// Checks what the caller may send, and moves the secrets out of the context.
    pub(super) fn authorize(&mut self, registry: &Registry) -> Result<(), Refusal> {
        let request = &mut self.request;
        if request.state.as_ref().is_some_and(|state| !state.is_empty()) {
            self.caller.require_backend("send `state`")?;
        }
        self.thread.iter().chain(&self.scope).try_for_each(|id| check_id("A thread's id", id))?;
        self.idempotency_key.iter().try_for_each(|key| check_id("`Idempotency-Key`", key))?;
        match (&self.thread, request.reduce, request.expected_version) {
            (Some(_), Some(false), _) => {
                return Err(Refusal::invalid(
                    "`reduce` cannot be false on a thread, which must apply its updates.",
                ));
            }
            (None, _, Some(_)) => return Err(Refusal::invalid("`expected_version` needs a thread.")),
            _ => {}
        }
        let context = self.caller.context_for(request.context.take())?;
        let (secrets, context) = context.into_iter().partition(|(key, _)| registry.secret_keys.contains(key));
        (self.origin.secrets, request.context) = (secrets, Some(context));
        Ok(())
    }

    pub(super) fn ticket(&self) -> Option<Ticket> {
        let key = self.caller.space.key(&[
            "idempotency",
            self.thread.as_deref().unwrap_or_default(),
            self.idempotency_key.as_ref()?,
        ]);
        let request = &self.request;
        let mut said = json::into_object(json!({
            "message": request.message, "tool_calls": request.tool_calls, "messages": request.messages,
            "state": request.state, "context": request.context, "toolset": request.toolset,
            "format": request.format, "messages_key": request.messages_key, "on_error": request.on_error,
            "reduce": request.reduce, "expected_version": request.expected_version, "scope": self.scope,
        }));
        // The hash is stored, and a field that a later release adds must not change it.
        said.retain(|_, value| !value.is_null());
        Some(Ticket { key, fingerprint: Key::of([json::canonical(said.into())]) })
    }

    /// Takes the input out of the request, and the conversation that came in `state` if that is not the input.
    pub(super) fn take_input(&mut self, registry: &Registry) -> Result<(Input, Vec<Entry>), Refusal> {
        let request = &mut self.request;
        let (key, hint) = (request.messages_key.as_deref().unwrap_or(&registry.messages_key), request.format);
        let invalid = |field: &str, reason: String| Refusal::invalid(format!("`{field}`: {reason}."));
        let in_state = request
            .state
            .as_mut()
            .and_then(|state| state.shift_remove(key))
            .filter(|messages| !messages.is_null());
        let in_state = in_state
            .map(|messages| {
                read_entries(messages, hint).map_err(|reason| invalid(&format!("state.{key}"), reason))
            })
            .transpose()?;

        let input = match (request.message.take(), request.tool_calls.take(), request.messages.take()) {
            (Some(message), None, None) => Input::Message(
                format::read_assistant(message, hint).map_err(|reason| invalid("message", reason))?,
            ),
            (None, Some(calls), None) => Input::Message(
                format::read_calls(calls, hint).map_err(|reason| invalid("tool_calls", reason))?,
            ),
            (None, None, Some(messages)) => Input::Conversation(
                format::read_conversation(messages, hint).map_err(|reason| invalid("messages", reason))?,
            ),
            (None, None, None) if let Some(conversation) = in_state => {
                return Ok((Input::Conversation(conversation), Vec::new()));
            }
            (None, None, None) if self.thread.is_some() => Input::Thread,
            (None, None, None) => {
                return Err(Refusal::invalid(format!(
                    "The body needs `message`, `tool_calls`, `messages` or `state.{key}`."
                )));
            }
            _ => return Err(Refusal::invalid("Give only one of `message`, `tool_calls` and `messages`.")),
        };
        Ok((input, in_state.unwrap_or_default()))
    }
}

/// A conversation in a state, where one message may stand for a list of one.
pub(super) fn read_entries(messages: Value, hint: Option<Format>) -> Result<Vec<Entry>, String> {
    format::read_conversation(
        if let Value::Array(entries) = messages { entries } else { vec![messages] },
        hint,
    )
}

impl Input {
    /// What a retry without a key is known by: its message's id, and its calls.
    pub fn mark(&self) -> Option<Key> {
        let message = match self {
            Self::Message(message) => message,
            Self::Conversation(entries) if let Some(Entry::Message(last)) = entries.last() => last,
            _ => return None,
        };
        let id = message.turn.id.as_ref()?;
        let calls: Vec<_> =
            message.turn.calls.iter().map(|call| (&call.id, &call.name, call.args.as_ref().ok())).collect();
        Some(Key::of([id.as_bytes(), &json::to_vec(&calls)]))
    }
}
