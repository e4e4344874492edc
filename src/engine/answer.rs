//! What a batch answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::decision::{Decided, NestedDecision};
use super::pending::{self, Pending};
use crate::format::Format;
use crate::json::{self, Object};
use crate::model::{Call, CallError, Content, ErrorCode, FileRef, State};
use crate::policy::{self, Finished, Journal, NestedCall};
use crate::state::Channels;
use crate::storage::BatchStatus;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Batch)]
pub struct Answer {
    pub id: String,
    pub status: BatchStatus,
    pub format: Format,
    /// To append to the conversation unchanged. Empty until the batch has finished.
    #[schema(value_type = Vec<Value>)]
    pub messages: Vec<Arc<Value>>,
    /// One entry for each call, in request order.
    pub calls: Vec<CallReport>,
    /// What the batch waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub pending: Vec<Pending>,
    /// The decisions or answers of this request that changed nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub ignored: Vec<Ignored>,
    /// The new value of each public channel that changed. Absent with `reduce: false`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub changed: Option<State>,
    pub goto: Vec<String>,
    /// Absent while the batch is running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
    /// Who speaks next, where there is routing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadVersion>,
    pub created_at: String,
    /// In a list: the end user whose batch it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Model,
    End,
    Approval,
    /// It waits, and for no approval.
    Pending,
}

/// A decision or an answer, as it was addressed, and why it changed nothing.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Ignored {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    pub reason: String,
    /// The one that stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decided>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ThreadVersion {
    pub id: String,
    pub version: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    Success,
    Error,
    /// It waits, for what `pending` says.
    Pending,
    /// It has been decided, or is ordered after a pending call.
    Waiting,
    #[default]
    Running,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct CallReport {
    pub tool_call_id: String,
    pub name: String,
    /// The name that the model called, if that only stands for this tool: `call_tool`, or a provider's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    pub status: CallStatus,
    /// From the start of the batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Value>,
    /// What the call wrote, before reducers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub update: Option<Object>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub goto: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub files: Vec<FileRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub repairs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<CallError>,
    /// Of a call that a person decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Box<Decided>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub nested_decisions: Vec<NestedDecision>,
    /// Of the model's own code: the calls that it made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub nested: Vec<NestedCall>,
    /// The job that it goes on as: an id that the batch routes take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Of a job that is running: the last that it emitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Value>,
    /// Of a call that waits for its own approval: its place in the batch, the arguments to decide on, and when that expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub args: Option<Object>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// Of a call that came over MCP: the result as data, which a retry gets too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub structured: Option<Value>,
    /// The raw result, for callers within this process.
    #[serde(skip)]
    pub result: Option<Value>,
}

impl CallReport {
    pub(super) fn unfinished(call: &Call, status: CallStatus) -> Self {
        Self {
            tool_call_id: call.id.clone(),
            name: call.name.clone(),
            via: call.via.clone(),
            status,
            ..Self::default()
        }
    }

    /// With the decisions that its journal holds.
    pub(super) fn decided(mut self, batch: &str, position: usize, journal: &Journal) -> Self {
        for (path, wait) in (!journal.is_empty()).then(|| journal.waits()).into_iter().flatten() {
            let Some(decided) = Decided::of(journal, path, wait) else { continue };
            if path == policy::approval_path("") {
                self.decision = Some(decided.into());
            } else {
                let (id, name) = (pending::id_of(batch, position, path), wait.name.clone());
                self.nested_decisions.push(NestedDecision { id, name, decided });
            }
        }
        self.nested_decisions.sort_by(|a, b| a.decided.at.cmp(&b.decided.at));
        self
    }

    /// Whether the name that was called is unknown, and not one that `call_tool` or code went on to.
    pub fn named_no_tool(&self) -> bool {
        let is_unknown = self.error.as_ref().is_some_and(|error| error.code == ErrorCode::UnknownTool);
        is_unknown && self.via.is_none() && self.nested.is_empty()
    }

    /// The report, and what the model reads.
    pub(super) fn of(call: &Call, finished: Finished, channels: &Channels) -> (Self, Content) {
        let Finished {
            outcome, content, repairs, started_ms, duration_ms, job, nested, updates_so_far, ..
        } = finished;
        let report = Self {
            started_ms: Some(started_ms),
            duration_ms: Some(duration_ms),
            repairs,
            job,
            nested,
            ..Self::unfinished(call, CallStatus::Success)
        };
        let combined = |updates| Some(channels.combine(updates)).filter(|update| !update.is_empty());
        let report = match outcome {
            Err(error) => Self {
                status: CallStatus::Error,
                error: Some(error),
                update: combined(&updates_so_far),
                ..report
            },
            Ok(output) => Self {
                update: combined(&output.updates),
                artifact: output.artifact,
                goto: output.goto,
                files: output.files,
                result: Some(output.result),
                ..report
            },
        };
        (report, content)
    }
}

/// Something that happened to one call, while its batch runs.
pub struct Event {
    /// `started`, `progress` or `result`.
    pub name: &'static str,
    pub data: Value,
}

impl Answer {
    /// The report and content of a batch of one call, made by `BatchRequest::one_call`.
    pub fn take_only_call(&mut self) -> Option<(CallReport, Content)> {
        let content =
            json::typed(Arc::make_mut(self.messages.first_mut()?).get_mut("content")?.take()).ok()?;
        Some((self.calls.pop()?, content))
    }
}
