//! A change to a thread, built up in memory and then written at once.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::addressed::Addressed;
use super::history::{Cause, Record};
use super::{CURRENT_ROUTE, Head, OpenCalls, Routing, Stored, Tail, Thread};
use crate::format::{Entry, Format, Message, Role, Stop};
use crate::json::{self, Object};
use crate::model::{Limits, Refusal, RefusalCode, State};
use crate::state::{Channels, Delta, Draft, Rejected};
use crate::storage::{Storage, ThreadWrite, payload};

/// What the config says about state.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub channels: &'a Channels,
    pub routing: Option<&'a Routing>,
    pub limits: &'a Limits,
}

impl<'a> Rules<'a> {
    pub fn speaker(self, present: Option<&str>, state: &State) -> Option<&'a str> {
        self.routing.map(|routing| routing.speaker(present, self.channels.value(state, CURRENT_ROUTE)))
    }

    pub fn check_route(self, channel: &str, value: &Value) -> Result<(), String> {
        match self.routing {
            Some(routing) if channel == CURRENT_ROUTE && !value.is_null() => {
                routing.check_target(&json::as_text(value))
            }
            _ => Ok(()),
        }
    }

    pub fn draft(self, state: State) -> Draft<'a> {
        Draft::new(state, self.channels, self.limits.state)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Edit {
    pub head: Head,
    /// The whole state, as it will be.
    pub state: State,
    pub added: Vec<Stored>,
    pub removed: Vec<u64>,
}

impl Edit {
    pub fn of(thread: &Thread) -> Self {
        Self {
            head: Head { last_batch: None, ..thread.head.clone() },
            state: thread.state.clone(),
            ..Self::default()
        }
    }

    /// Applies a caller's update, through the reducers unless it overwrites.
    pub fn update(&mut self, update: &Object, overwrite: bool, rules: Rules) -> Result<(), Refusal> {
        let mut draft = rules.draft(std::mem::take(&mut self.state));
        let applied = draft
            .apply(std::slice::from_ref(update), overwrite, |name, value| rules.check_route(name, value));
        self.state = draft.state;
        applied.map_err(|rejected| match rejected {
            Rejected::Invalid(reason) => Refusal::invalid(format!("The state cannot be updated: {reason}.")),
            Rejected::TooLarge(reason) => {
                RefusalCode::TooLarge.because(format!("With this update, {reason}."))
            }
        })
    }

    pub fn append(&mut self, message: Message, rules: Rules) -> Result<(), Refusal> {
        self.head.tail.advance(&message).map_err(orphaned)?;
        let stored = self.place(message, rules);
        self.added.push(stored);
        Ok(())
    }

    /// Gives a message the next position. One from the user starts a turn, and settles who answers it.
    fn place(&mut self, message: Message, rules: Rules) -> Stored {
        if message.turn.role == Role::User {
            self.head.tally.start_turn();
            self.head.agent = None;
        }
        self.head.agent = rules.speaker(self.head.agent.as_deref(), &self.state).map(str::to_owned);
        Stored { id: message.turn.id, stop: message.turn.stop, ..self.next(message.format, message.raw) }
    }

    fn next(&mut self, format: Format, message: Arc<Value>) -> Stored {
        let position = self.head.next_position;
        self.head.next_position += 1;
        Stored {
            position,
            format,
            message,
            id: None,
            agent: self.head.agent.clone(),
            artifacts: Object::new(),
            stop: Stop::Done,
        }
    }

    /// Adds a message of results. Together, a batch's answer every open call.
    pub fn append_results(&mut self, format: Format, message: Arc<Value>, artifacts: Object) {
        let stored = Stored { artifacts, ..self.next(format, message) };
        self.added.push(stored);
        self.head.tail.calls = OpenCalls::default();
    }

    /// LangGraph's `add_messages`: append, replace by id, remove.
    pub async fn add_messages(
        &mut self,
        entries: Vec<Entry>,
        thread: &Thread,
        storage: &Storage,
        rules: Rules<'_>,
    ) -> Result<(), Refusal> {
        if !self.only_appends(&entries, thread, storage).await? {
            let (stored, _held) = thread.transcript(storage).await?;
            let before = self.laid_over(stored);
            return self.rewrite(before, entries, thread, rules);
        }
        entries
            .into_iter()
            .filter_map(Entry::into_message)
            .try_for_each(|message| self.append(message, rules))
    }

    async fn only_appends(
        &self,
        entries: &[Entry],
        thread: &Thread,
        storage: &Storage,
    ) -> Result<bool, Refusal> {
        let mut ids: HashSet<_> = self.added.iter().filter_map(|stored| stored.id.as_ref()).collect();
        let mut keys = Vec::new();
        for entry in entries {
            let Entry::Message(message) = entry else { return Ok(false) };
            let Some(id) = &message.turn.id else { continue };
            if !ids.insert(id) || id.starts_with(Stored::MADE_ID_PREFIX) {
                return Ok(false);
            }
            keys.push(thread.message_key(id));
        }
        Ok(thread.head.next_position == 0 || !storage.has_any_message(&keys).await?)
    }

    fn rewrite(
        &mut self,
        before: Vec<Stored>,
        entries: Vec<Entry>,
        thread: &Thread,
        rules: Rules,
    ) -> Result<(), Refusal> {
        let mut after = Addressed::from_iter(before.iter().cloned());
        for entry in entries {
            match entry {
                Entry::RemoveAll => after = Addressed::default(),
                Entry::Removal(id) => after.remove(&id).ok_or_else(|| {
                    Refusal::invalid(format!("`messages`: there is no message with the id `{id}` to remove."))
                })?,
                Entry::Message(message) => {
                    match message.turn.id.as_deref().and_then(|id| after.get_mut(id)) {
                        Some(stored) => {
                            (stored.format, stored.message) = (message.format, message.raw);
                            stored.stop = message.turn.stop;
                        }
                        None => after.push(self.place(message, rules)),
                    }
                }
            }
        }
        let after = after.into_vec();
        self.head.tail = Tail::default();
        for stored in &after {
            self.head.tail.advance(&stored.read()?).map_err(orphaned)?;
        }

        let is_in = |list: &[Stored], stored: &Stored| {
            list.binary_search_by_key(&stored.position, |s| s.position).is_ok_and(|at| list[at] == *stored)
        };
        let gone = before.iter().filter(|old| !is_in(&after, old)).map(|old| old.position);
        self.removed.extend(gone.filter(|position| *position < thread.head.next_position));
        self.added.retain(|stored| is_in(&after, stored));
        self.added.extend(after.into_iter().filter(|new| !is_in(&before, new)));
        Ok(())
    }

    /// Stored messages, with this edit's removals and additions.
    pub fn laid_over(&self, mut messages: Vec<Stored>) -> Vec<Stored> {
        let removed: HashSet<_> = self.removed.iter().collect();
        let replaced: HashSet<_> = self.added.iter().map(|stored| &stored.position).collect();
        messages.retain(|stored| !removed.contains(&stored.position) && !replaced.contains(&stored.position));
        messages.extend(self.added.iter().cloned());
        messages.sort_by_key(|stored| stored.position);
        messages
    }

    /// The write that makes this the thread's next version, and frees the thread.
    pub fn to_write(&self, thread: &Thread, cause: Cause) -> ThreadWrite {
        let changed = Delta::between(&thread.state, &self.state);
        let state = (!changed.is_empty()).then(|| payload::encode(&self.state));
        let record = Record {
            cause,
            agent: self.head.agent.clone(),
            changed,
            messages_added: self.added.len(),
            messages_removed: self.removed.len(),
        };
        ThreadWrite {
            version: thread.version + 1,
            head: Some(payload::encode(&self.head)),
            state,
            history: Some(payload::encode(&record)),
            removed: self.removed.clone(),
            added: self.added.iter().map(|stored| stored.to_row(thread)).collect(),
            ..thread.held_by(None)
        }
    }
}

fn orphaned(reason: String) -> Refusal {
    Refusal::invalid(format!("`messages`: {reason}."))
}
