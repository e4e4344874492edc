//! Stored messages, and the rule that keeps a transcript one that a provider accepts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Thread;
use crate::format::{Format, Message, Reply, Role};
use crate::json::Object;
use crate::model::{Call, Key};
use crate::paging::MAX_LIMIT;
use crate::storage::{self, MessageRow, Storage, StorageError, payload};

/// A message as it was received, and what its format has no place for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub position: u64,
    pub format: Format,
    pub message: Arc<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// By the id of the call that made each.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub artifacts: Object,
}

impl Stored {
    /// The id that it came with, or else one made from its position.
    pub fn address(&self) -> String {
        self.id.clone().unwrap_or_else(|| format!("{}{}", Self::MADE_ID_PREFIX, self.position))
    }

    pub const MADE_ID_PREFIX: &str = "toolyard-";

    /// As entries of a conversation. A Responses turn is stored as one list, and is several.
    pub fn entries(&self) -> &[Value] {
        self.message.as_array().map_or(std::slice::from_ref(&*self.message), Vec::as_slice)
    }

    pub fn read(&self) -> storage::Result<Message> {
        Message::read_as(self.format, Arc::clone(&self.message)).map_err(StorageError::Unreadable)
    }

    pub fn from_row(row: &MessageRow) -> storage::Result<Self> {
        payload::decode(&row.payload)
    }

    pub(super) fn to_row(&self, thread: &Thread) -> MessageRow {
        MessageRow {
            position: self.position,
            id: self.id.as_deref().map(|id| thread.message_key(id)),
            payload: payload::encode(self),
        }
    }
}

impl Thread {
    pub(super) fn message_key(&self, id: &str) -> Key {
        Key::of([&self.key.0, id.as_bytes()])
    }

    /// Every message, as of this version.
    pub async fn transcript(&self, storage: &Storage) -> storage::Result<Vec<Stored>> {
        let mut messages = Vec::<Stored>::new();
        let mut more = self.head.next_position > 0;
        while more {
            let from = messages.last().map_or(0, |last| last.position + 1);
            let rows;
            (rows, more) = storage.messages(&self.key, from..self.head.next_position, MAX_LIMIT).await?;
            messages.extend(rows.iter().map(Stored::from_row).collect::<storage::Result<Vec<_>>>()?);
        }
        Ok(messages)
    }
}

/// The calls of the last assistant message that have no result yet.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tail {
    pub calls: Vec<Call>,
    /// That of the last assistant message.
    pub format: Option<Format>,
}

impl Tail {
    pub fn is_answered(&self) -> bool {
        self.calls.is_empty()
    }

    /// Whether every open call is one of this message's.
    pub fn is_part_of(&self, message: &Message) -> bool {
        let is_same = |open: &Call, call: &Call| {
            (&open.id, &open.name, &open.args) == (&call.id, &call.name, &call.args)
        };
        self.calls.iter().all(|open| message.turn.calls.iter().any(|call| is_same(open, call)))
    }

    /// Takes out the call that a result answers. Some formats have no ids, and go by name and order.
    pub fn answer(&mut self, reply: &Reply) -> Option<Call> {
        let by_id = |call: &Call| call.id == reply.call_id && !call.id.is_empty();
        let by_name = |call: &Call| {
            (call.id.is_empty() || reply.call_id.is_empty())
                && (reply.name.is_empty() || reply.name == call.name)
        };
        let answered = self.calls.iter().position(by_id).or_else(|| self.calls.iter().position(by_name))?;
        Some(self.calls.remove(answered))
    }

    /// Takes the next message, unless it would orphan a call or a result.
    pub fn advance(&mut self, message: &Message) -> Result<(), String> {
        if let Some(orphan) = message.turn.replies.iter().find(|reply| self.answer(reply).is_none()) {
            return Err(format!(
                "the result for `{}` would answer no open call of the message before it",
                orphan.call_id
            ));
        }
        if message.turn.role == Role::Tool {
            return Ok(());
        }
        if let Some(call) = self.calls.first() {
            return Err(format!("the call `{}` to `{}` would be left without a result", call.id, call.name));
        }
        let format = if message.turn.role == Role::Assistant { Some(message.format) } else { self.format };
        *self = Self { calls: message.turn.calls.clone(), format };
        Ok(())
    }
}
