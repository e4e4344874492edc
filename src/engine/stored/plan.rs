//! A plan as the ledger holds it.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::plan::{Plan, Role};
use crate::format::Format;
use crate::json::Object;
use crate::model::{Call, Key, Principal};
use crate::policy::Audience;
use crate::storage::{self, payload};
use crate::thread::Edit;

#[derive(Serialize, Deserialize)]
struct StoredPlan<'a> {
    id: String,
    created_at: i64,
    caller: Arc<Principal>,
    thread_id: Option<String>,
    thread_version: Option<u64>,
    format: Format,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calls: Option<Cow<'a, [Call]>>,
    /// In place of `calls`, so that a release which knows no queue refuses this plan and does not run it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    queued_calls: Option<Cow<'a, [Call]>>,
    start: Cow<'a, Edit>,
    context: Cow<'a, Object>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    secret_keys: Vec<String>,
    toolset: Option<String>,
    messages_key: String,
    on_error: Option<Value>,
    reduce: bool,
    can_ask: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_lone_call: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    wants_another_turn: bool,
    mark: Option<Key>,
    /// Of an MCP client that can be shown forms: whether approvals are among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    elicits_approvals: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    takes_only_links: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    resumes_itself: bool,
    #[serde(default)]
    role: Cow<'a, Role>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    first_intents: Vec<usize>,
}

pub fn encode_plan(plan: &Plan) -> Vec<u8> {
    // A replica of an earlier release that took the batch over would not see these intents, and would write again.
    let version = if plan.first_intents.is_empty() { payload::VERSION } else { payload::EXTENDED };
    payload::encode_as(
        version,
        &StoredPlan {
            id: plan.id.clone(),
            created_at: plan.created_at,
            caller: Arc::clone(&plan.caller),
            thread_id: plan.thread_id.clone(),
            thread_version: plan.thread_version,
            format: plan.format,
            calls: (!plan.is_queued).then(|| Cow::from(&plan.calls)),
            queued_calls: plan.is_queued.then(|| Cow::from(&plan.calls)),
            start: Cow::Borrowed(&plan.start),
            context: Cow::Borrowed(&plan.context),
            secret_keys: plan.secret_keys.clone(),
            toolset: plan.toolset.clone(),
            messages_key: plan.messages_key.clone(),
            on_error: plan.on_error.clone(),
            reduce: plan.reduce,
            can_ask: plan.audience == Audience::Anyone,
            elicits_approvals: if let Audience::Elicited { may_approve } = plan.audience {
                Some(may_approve)
            } else {
                None
            },
            takes_only_links: plan.audience == Audience::Linked,
            resumes_itself: plan.resumes_itself,
            role: Cow::Borrowed(&plan.role),
            first_intents: plan.first_intents.clone(),
            is_lone_call: plan.is_lone_call,
            wants_another_turn: plan.wants_another_turn,
            mark: plan.mark,
        },
    )
}

pub fn decode_plan(bytes: &[u8]) -> storage::Result<Plan> {
    let stored: StoredPlan = payload::decode(bytes)?;
    Ok(Plan {
        id: stored.id,
        created_at: stored.created_at,
        caller: stored.caller,
        thread_id: stored.thread_id,
        thread_version: stored.thread_version,
        format: stored.format,
        is_queued: stored.queued_calls.is_some(),
        calls: stored.calls.or(stored.queued_calls).unwrap_or_default().into_owned(),
        start: stored.start.into_owned(),
        context: stored.context.into_owned(),
        secret_keys: stored.secret_keys,
        secrets: Default::default(),
        is_lookup: false,
        toolset: stored.toolset,
        messages_key: stored.messages_key,
        on_error: stored.on_error,
        reduce: stored.reduce,
        audience: match stored.elicits_approvals {
            Some(may_approve) => Audience::Elicited { may_approve },
            None if stored.can_ask => Audience::Anyone,
            None if stored.takes_only_links => Audience::Linked,
            None => Audience::Nobody,
        },
        resumes_itself: stored.resumes_itself,
        role: stored.role.into_owned(),
        first_intents: stored.first_intents,
        is_lone_call: stored.is_lone_call,
        wants_another_turn: stored.wants_another_turn,
        mark: stored.mark,
    })
}

/// A plan's mark, without building the rest of it.
pub fn decode_mark(bytes: &[u8]) -> storage::Result<Option<Key>> {
    #[derive(Deserialize)]
    struct Marked {
        mark: Option<Key>,
    }
    payload::decode(bytes).map(|Marked { mark }| mark)
}
