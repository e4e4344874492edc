//! Checks what the caller may send, and reads its messages in whatever format they come.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::engine::arrival::{Arrival, Input, Messages, Receipt, Ticket};
use crate::engine::request::{Submission, read_entries};
use crate::format::{self, Entry};
use crate::json::{self, Sorted};
use crate::model::{Key, Refusal, check_id};
use crate::policy::OnError;
use crate::registry::Registry;
use crate::storage::Storage;

pub fn decode(
    mut submission: Submission,
    registry: Arc<Registry>,
    receipt: Receipt,
) -> Result<Arrival, Refusal> {
    authorize(&mut submission, &registry)?;
    submission.request.on_error.as_ref().map(OnError::from_request).transpose().map_err(Refusal::invalid)?;
    let ticket = ticket(&submission);
    let (input, earlier) = take_input(&mut submission, &registry)?;
    let mark = submission.thread.as_ref().and_then(|_| input.mark());
    let (id, messages) = (Storage::new_batch_id(), Messages { earlier, input });
    tracing::debug!(
        batch = id,
        request_id = submission.origin.request_id,
        thread = submission.thread,
        has_key = ticket.is_some(),
        "decoded"
    );
    Ok(Arrival {
        id,
        submission,
        registry,
        messages,
        ticket,
        mark,
        receipt,
        queued: None,
        lost_a_race: false,
    })
}

/// Checks what the caller may send, and moves the secrets out of the context.
fn authorize(submission: &mut Submission, registry: &Registry) -> Result<(), Refusal> {
    let request = &mut submission.request;
    if !submission.is_lookup && request.state.as_ref().is_some_and(|state| !state.is_empty()) {
        submission.caller.require_backend("send `state`")?;
    }
    submission.thread.iter().chain(&submission.scope).try_for_each(|id| check_id("A thread's id", id))?;
    submission.idempotency_key.iter().try_for_each(|key| check_id("`Idempotency-Key`", key))?;
    match (&submission.thread, request.reduce, request.expected_version) {
        (Some(_), Some(false), _) => {
            return Err(Refusal::invalid(
                "`reduce` cannot be false on a thread, which must apply its updates.",
            ));
        }
        (None, _, Some(_)) => return Err(Refusal::invalid("`expected_version` needs a thread.")),
        _ => {}
    }
    let sent = request.context.take();
    let context =
        if submission.is_lookup { sent.unwrap_or_default() } else { submission.caller.context_for(sent)? };
    let (secrets, context) = context.into_iter().partition(|(key, _)| registry.secret_keys.contains(key));
    (submission.origin.secrets, request.context) = (secrets, Some(context));
    Ok(())
}

fn ticket(submission: &Submission) -> Option<Ticket> {
    let key = submission.caller.space.key(&[
        "idempotency",
        submission.thread.as_deref().unwrap_or_default(),
        submission.idempotency_key.as_ref()?,
    ]);
    let request = &submission.request;
    let small = json!({
        "toolset": request.toolset, "format": request.format, "messages_key": request.messages_key,
        "on_error": request.on_error, "reduce": request.reduce, "expected_version": request.expected_version,
        "scope": submission.scope,
    });
    let large = [
        ("message", request.message.as_ref().map(Sorted::Value)),
        ("tool_calls", request.tool_calls.as_deref().map(Sorted::List)),
        ("messages", request.messages.as_deref().map(Sorted::List)),
        ("state", request.state.as_ref().map(Sorted::Object)),
        ("context", request.context.as_ref().map(Sorted::Object)),
    ];
    // The hash is stored, so a field that is absent, as one that a later release adds is, must not change it.
    let small = small
        .as_object()?
        .iter()
        .map(|(name, value)| (name.as_str(), (!value.is_null()).then_some(Sorted::Value(value))));
    let said: BTreeMap<_, _> = small.chain(large).filter_map(|(name, value)| Some((name, value?))).collect();
    Some(Ticket { key, fingerprint: Key::of([json::to_vec(&said)]) })
}

/// Takes the input out of the request, and the conversation that came in `state` if that is not the input.
fn take_input(submission: &mut Submission, registry: &Registry) -> Result<(Input, Vec<Entry>), Refusal> {
    let request = &mut submission.request;
    let (key, hint) =
        (request.messages_key.as_deref().unwrap_or(&registry.channels.messages_key), request.format);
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
        (None, Some(calls), None) => {
            Input::Message(format::read_calls(calls, hint).map_err(|reason| invalid("tool_calls", reason))?)
        }
        (None, None, Some(messages)) => Input::Conversation(
            format::read_conversation(messages, hint).map_err(|reason| invalid("messages", reason))?,
        ),
        (None, None, None) if let Some(conversation) = in_state => {
            return Ok((Input::Conversation(conversation), Vec::new()));
        }
        (None, None, None) if submission.thread.is_some() => Input::Thread,
        (None, None, None) => {
            return Err(Refusal::invalid(format!(
                "The body needs `message`, `tool_calls`, `messages` or `state.{key}`."
            )));
        }
        _ => return Err(Refusal::invalid("Give only one of `message`, `tool_calls` and `messages`.")),
    };
    Ok((input, in_state.unwrap_or_default()))
}
