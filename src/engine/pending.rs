//! A wait, as callers see it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::clock;
use crate::json::Object;
use crate::model::{Call, Key};
use crate::policy::{Awaited, Wait};

/// Something that a batch waits for.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Pending {
    /// By which it is decided or answered. It is never used again.
    #[serde(default)]
    #[schema(required = true)]
    pub id: String,
    #[serde(default)]
    #[schema(required = true)]
    pub kind: PendingKind,
    /// Of the model's call.
    pub tool_call_id: String,
    /// The place of the model's call in its batch.
    pub index: usize,
    /// Of the call that waits, however deep it is.
    pub name: String,
    #[schema(value_type = HashMap<String, Value>)]
    pub args: Object,
    #[schema(inline)]
    pub status: StillPending,
    /// For a `timer`, when it fires.
    pub expires_at: String,
    /// Of an `approval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Of an `input`: the question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Of an `input`: its author's name for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Of an `input` or a `client` call: what its result must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Of a `subagent`: the thread to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Of an `authorization`: the source to log in to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Of an `authorization`: the link for its user, which is good once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Of an `approval`, a `client` call or an `input`: the keys of `secret_context` that the batch came with. They were
    /// not stored, so a reply must bring those that its call needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub secret_context: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StillPending {
    #[default]
    Pending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PendingKind {
    #[default]
    Approval,
    Client,
    Input,
    Callback,
    Timer,
    Subagent,
    Authorization,
}

impl PendingKind {
    pub fn of(awaited: &Awaited) -> Self {
        match awaited {
            Awaited::Approval { .. } => Self::Approval,
            Awaited::Client { .. } => Self::Client,
            Awaited::Input { .. } => Self::Input,
            Awaited::Callback { .. } => Self::Callback,
            Awaited::Timer => Self::Timer,
            Awaited::Subagent { .. } => Self::Subagent,
            Awaited::Authorization { .. } => Self::Authorization,
        }
    }
}

/// The id of the wait at this path in the journal of one of a batch's calls.
pub fn id_of(batch: &str, position: usize, path: &str) -> String {
    format!("w_{:.20}", Key::of([batch, &position.to_string(), path]).to_string())
}

impl Pending {
    pub fn needing(self, secret_keys: &[String]) -> Self {
        let takes_reply =
            matches!(self.kind, PendingKind::Approval | PendingKind::Client | PendingKind::Input);
        Self { secret_context: if takes_reply { secret_keys.to_vec() } else { Vec::new() }, ..self }
    }

    pub fn new(batch: &str, index: usize, call: &Call, path: &str, wait: &Wait) -> Self {
        let pending = Self {
            id: id_of(batch, index, path),
            kind: PendingKind::of(&wait.awaits),
            tool_call_id: call.id.clone(),
            index,
            name: wait.name.clone(),
            args: wait.args.clone(),
            expires_at: clock::rfc3339(wait.expires_at),
            ..Self::default()
        };
        match wait.awaits.clone() {
            Awaited::Approval { summary } => Self { summary, ..pending },
            Awaited::Client { schema, .. } => Self { schema, ..pending },
            Awaited::Input { message, schema, key } => {
                Self { message: Some(message), schema, key, ..pending }
            }
            Awaited::Subagent { thread, agent, .. } => {
                Self { thread: Some(thread), agent: Some(agent), ..pending }
            }
            Awaited::Authorization { source, url, .. } => {
                Self { source: Some(source), url: Some(url), ..pending }
            }
            Awaited::Callback { .. } | Awaited::Timer => pending,
        }
    }
}
