//! What a batch answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::format::Format;
use crate::json::{self, Object};
use crate::model::{Call, CallError, Content, FileRef};
use crate::policy::Finished;
use crate::state::Channels;
use crate::storage::{self, BatchRow, BatchStatus, Storage, StorageError, payload};
use crate::thread;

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
    /// The calls that wait for a decision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub pending: Vec<CallReport>,
    /// The new value of each public channel that changed. Absent with `reduce: false`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub changed: Option<Object>,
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
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Model,
    End,
    Approval,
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
    /// It needs a decision.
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
    /// Of a pending call: its place in the batch, the arguments to decide on, and when that expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub args: Option<Object>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// The raw result, for callers within this process.
    #[serde(skip)]
    pub result: Option<Value>,
}

impl CallReport {
    pub(super) fn unfinished(call: &Call, status: CallStatus) -> Self {
        Self { tool_call_id: call.id.clone(), name: call.name.clone(), status, ..Self::default() }
    }

    /// The report, and what the model reads.
    pub(super) fn of(call: &Call, finished: Finished, channels: &Channels) -> (Self, Content) {
        let Finished { outcome, content, repairs, started_ms, duration_ms, .. } = finished;
        let report = Self {
            started_ms: Some(started_ms),
            duration_ms: Some(duration_ms),
            repairs,
            ..Self::unfinished(call, CallStatus::Success)
        };
        let report = match outcome {
            Err(error) => Self { status: CallStatus::Error, error: Some(error), ..report },
            Ok(output) => Self {
                update: Some(channels.combine(&output.updates)).filter(|update| !update.is_empty()),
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

/// `changed` holds whole values, so for a list that grows each turn the ledger would grow with the square of
/// the turns. Past this size it keeps the channels' names, and their values come from the thread's history.
const LARGEST_STORED_CHANGE: usize = 1024;

const ABRIDGED: &[u8] = br#"{"abridged""#;

#[derive(Serialize, Deserialize)]
struct Abridged<A> {
    abridged: A,
}

/// An answer as it was made, as it was stored, or both.
pub struct Answered {
    pub id: String,
    pub status: BatchStatus,
    pub replayed: bool,
    answer: Option<Box<Answer>>,
    json: Option<Vec<u8>>,
}

impl Answered {
    pub(super) fn fresh(answer: Answer) -> Self {
        Self {
            id: answer.id.clone(),
            status: answer.status,
            replayed: false,
            answer: Some(answer.into()),
            json: None,
        }
    }

    pub async fn stored(row: &BatchRow, storage: &Storage) -> storage::Result<Self> {
        let json = payload::unwrap(&row.answer)?;
        if !json.starts_with(ABRIDGED) {
            return Ok(Self {
                id: row.id.clone(),
                status: row.status,
                replayed: false,
                answer: None,
                json: Some(json.to_vec()),
            });
        }
        let Abridged::<Answer> { abridged: mut answer } = payload::decode(&row.answer)?;
        if let (Some(key), Some(at), Some(changed)) = (&row.thread, &answer.thread, &mut answer.changed) {
            let mut state = thread::state_at(storage, key, at.version).await?;
            changed.iter_mut().for_each(|(name, value)| *value = state.swap_remove(name).unwrap_or_default());
        }
        Ok(Self::fresh(answer))
    }

    pub(super) fn replayed(self) -> Self {
        Self { replayed: true, ..self }
    }

    pub(super) fn payload(&mut self) -> Vec<u8> {
        if let Some(answer) =
            self.answer.as_mut().filter(|answer| json::size(&answer.changed) > LARGEST_STORED_CHANGE)
        {
            let names =
                answer.changed.iter().flatten().map(|(name, _)| (name.clone(), Value::Null)).collect();
            if answer.thread.is_some() {
                let changed = answer.changed.replace(names);
                let payload = payload::encode(&Abridged { abridged: &answer });
                answer.changed = changed;
                return payload;
            }
        }
        payload::wrap(self.json.get_or_insert_with(|| json::to_vec(&self.answer)))
    }

    pub fn into_json(self) -> Vec<u8> {
        self.json.unwrap_or_else(|| json::to_vec(&self.answer))
    }

    pub fn into_answer(self) -> storage::Result<Answer> {
        match self.answer {
            Some(answer) => Ok(*answer),
            None => json::parse_trusted(&self.into_json())
                .map_err(|error| StorageError::Unreadable(error.to_string())),
        }
    }
}

impl Answer {
    /// For a list, which leaves out a `changed` that would have to be rebuilt from the thread's history.
    pub fn in_brief(row: &BatchRow) -> storage::Result<Self> {
        if !payload::unwrap(&row.answer)?.starts_with(ABRIDGED) {
            return payload::decode(&row.answer);
        }
        payload::decode(&row.answer).map(|Abridged { abridged }| Self { changed: None, ..abridged })
    }

    /// The report and content of a batch of one call, made by [`super::BatchRequest::one_call`].
    pub fn take_only_call(&mut self) -> Option<(CallReport, Content)> {
        let content =
            json::typed(Arc::make_mut(self.messages.first_mut()?).get_mut("content")?.take()).ok()?;
        Some((self.calls.pop()?, content))
    }
}
