//! An answer on its way to a caller or to the ledger, without being encoded or decoded more than once.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::answer::{Answer, Ignored};
use super::pending;
use crate::capacity::memory::Held;
use crate::json;
use crate::storage::{self, BatchRow, BatchStatus, Storage, StorageError, payload};
use crate::{policy, thread};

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
    /// The memory of its results, which is counted until they have been sent.
    _held: Vec<Arc<Held>>,
}

impl Answered {
    pub(super) fn fresh(answer: Answer) -> Self {
        Self {
            id: answer.id.clone(),
            status: answer.status,
            replayed: false,
            answer: Some(answer.into()),
            json: None,
            _held: Vec::new(),
        }
    }

    pub async fn stored(row: &BatchRow, storage: &Storage) -> storage::Result<Self> {
        let json = payload::unwrap(&row.answer)?;
        if row.status == BatchStatus::Waiting {
            return Answer::in_brief(row).map(Self::fresh);
        }
        if !json.starts_with(ABRIDGED) {
            return Ok(Self {
                id: row.id.clone(),
                status: row.status,
                replayed: false,
                answer: None,
                json: Some(json.to_vec()),
                _held: Vec::new(),
            });
        }
        let Abridged::<Answer> { abridged: mut answer } = payload::decode(&row.answer)?;
        if let (Some(key), Some(at), Some(changed)) = (&row.thread, &answer.thread, &mut answer.changed) {
            let mut state = thread::state_at(storage, key, at.version).await?;
            changed.iter_mut().for_each(|(name, value)| *value = state.swap_remove(name).unwrap_or_default());
        }
        Ok(Self::fresh(answer))
    }

    pub(super) fn holding(self, _held: Vec<Arc<Held>>) -> Self {
        Self { _held, ..self }
    }

    pub(super) fn replayed(self) -> Self {
        Self { replayed: true, ..self }
    }

    pub(super) fn ignoring(self, ignored: Vec<Ignored>) -> storage::Result<Self> {
        if ignored.is_empty() {
            return Ok(self);
        }
        Ok(Self { replayed: self.replayed, ..Self::fresh(Answer { ignored, ..self.into_answer()? }) })
    }

    /// Of an answer that has just been made.
    pub(super) fn made(&self) -> Option<&Answer> {
        self.answer.as_deref()
    }

    pub(super) fn payload(&mut self) -> Vec<u8> {
        if let Some(answer) =
            self.answer.as_mut().filter(|answer| json::size(&answer.changed) > LARGEST_STORED_CHANGE)
        {
            let names =
                answer.changed.iter().flatten().map(|(name, _)| (name.clone(), Arc::default())).collect();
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
        Self::brief_of(&row.answer)
    }

    pub(super) fn brief_of(stored: &[u8]) -> storage::Result<Self> {
        if !payload::unwrap(stored)?.starts_with(ABRIDGED) {
            let mut answer: Self = payload::decode(stored)?;
            // The first format had only approvals, and gave them no ids.
            for pending in answer.pending.iter_mut().filter(|pending| pending.id.is_empty()) {
                pending.id = pending::id_of(&answer.id, pending.index, &policy::approval_path(""));
            }
            return Ok(answer);
        }
        payload::decode(stored).map(|Abridged { abridged }| Self { changed: None, ..abridged })
    }
}
