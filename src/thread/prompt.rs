//! A transcript as one provider takes it.

use std::collections::HashSet;

use serde_json::Value;

use super::{OpenCalls, Stored};
use crate::format::{Format, Reply, Role, Turn};
use crate::model::{Block, Call, CallError, Content, name_as_meant, to_tool_name};
use crate::storage;

/// What becomes of a message that is already in the wanted format.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is given as it was received.
    Reading,
    /// It loses whatever its provider would refuse. Reasoning and signatures stay.
    Prompting,
}

/// The texts of the system messages, and the rest of the conversation.
///
/// Of a message in another format, its text, inline images, calls and results are converted.
pub fn convert(
    transcript: &[Stored],
    format: Format,
    purpose: Purpose,
    whole_from: u64,
) -> storage::Result<(Vec<String>, Vec<Value>)> {
    let mut converter = Converter {
        whole_from,
        format,
        purpose,
        messages: Vec::new(),
        open: OpenCalls::default(),
        written: Vec::new(),
        replies: Vec::new(),
        ids: HashSet::new(),
    };
    let mut system = Vec::new();
    for stored in transcript {
        let turn = stored.read()?.turn;
        match turn.role {
            Role::System => system.push(turn.text()),
            Role::Tool => converter.add_results(stored, turn),
            Role::User | Role::Assistant => converter.add_turn(stored, turn),
        }
    }
    converter.flush_replies();
    Ok((system, converter.messages))
}

/// Each result before the position `whole_from` is a line that says so.
pub fn convert_for_model(
    transcript: &[Stored],
    format: Format,
    whole_from: u64,
) -> storage::Result<(Vec<String>, Vec<Value>)> {
    convert(transcript, format, Purpose::Prompting, whole_from)
}

/// The conversation for a reader, with its system messages first.
pub fn read_as(transcript: &[Stored], format: Format) -> storage::Result<Vec<Value>> {
    let (system, rest) = convert(transcript, format, Purpose::Reading, 0)?;
    Ok(system.iter().filter_map(|text| format.write_system(text)).chain(rest).collect())
}

/// A line in place of a result, unless that is as short.
fn stand_in(content: &Content) -> Option<Content> {
    let size: usize = content.blocks().iter().map(Block::len).sum();
    (size > 100)
        .then(|| Content::Text(format!("[A result of {size} characters was left out, to save room.]")))
}

/// Whether every provider takes this id.
fn is_portable(id: &str) -> bool {
    (1..=40).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

struct Converter {
    format: Format,
    purpose: Purpose,
    whole_from: u64,
    messages: Vec<Value>,
    /// The last turn's unanswered calls, as they were received.
    open: OpenCalls,
    /// All of that turn's calls, as they were written out.
    written: Vec<Call>,
    /// Gathered, because some providers want all of a turn's results in one message.
    replies: Vec<Reply>,
    ids: HashSet<String>,
}

impl Converter {
    fn add_turn(&mut self, stored: &Stored, mut turn: Turn) {
        self.flush_replies();
        let is_native = stored.format == self.format;
        self.open = turn.calls.clone().into();
        for (index, call) in turn.calls.iter_mut().enumerate() {
            let is_new = call.id.is_empty() || self.ids.insert(call.id.clone());
            if is_native && self.purpose == Purpose::Reading {
                continue;
            }
            call.name = to_tool_name(name_as_meant(&call.name));
            let is_taken = if is_native { self.format.takes_id(&call.id) } else { is_portable(&call.id) };
            if !is_new || !is_taken {
                call.id = self.new_id(stored.position, index);
            }
            if !is_native {
                call.echo.clear();
            }
        }
        self.written = turn.calls.clone();
        let entries = if is_native { self.replay(stored, &turn.calls) } else { self.format.write_turn(turn) };
        self.messages.extend(entries);
    }

    fn new_id(&mut self, position: u64, index: usize) -> String {
        let mut id = format!("call_{position}_{index}");
        if !self.ids.insert(id.clone()) {
            id = format!("{id}_{}", self.ids.len());
            self.ids.insert(id.clone());
        }
        id
    }

    fn replay(&self, stored: &Stored, calls: &[Call]) -> Vec<Value> {
        match self.purpose {
            Purpose::Reading => stored.entries().to_vec(),
            Purpose::Prompting => self.format.mend(stored.entries(), calls),
        }
    }

    fn add_results(&mut self, stored: &Stored, turn: Turn) {
        let mut replies = Vec::new();
        let mut is_rewritten = false;
        for reply in turn.replies.iter().cloned() {
            let answered = self.open.answer(&reply);
            // Its call was dropped to save room.
            is_rewritten |= answered.is_none() && self.purpose == Purpose::Prompting;
            if let Some((at, received)) = answered {
                let call = &self.written[at];
                is_rewritten |= match self.purpose {
                    Purpose::Reading => call.id != reply.call_id && !reply.call_id.is_empty(),
                    Purpose::Prompting => call.id != reply.call_id || call.name != received.name,
                };
                let is_error = reply.is_error || CallError::message_in(&reply.content.text()).is_some();
                let artifact = reply.artifact.or_else(|| stored.artifacts.get(&reply.call_id).cloned());
                match stand_in(&reply.content).filter(|_| stored.position < self.whole_from) {
                    Some(line) => {
                        is_rewritten = true;
                        replies.push(Reply::to(call, line, is_error));
                    }
                    None => replies.push(Reply { artifact, ..Reply::to(call, reply.content, is_error) }),
                }
            }
        }
        if stored.format == self.format && !is_rewritten {
            self.flush_replies();
            return self.messages.extend(self.replay(stored, &[]));
        }
        self.replies.extend(replies);
        // A user's words may have shared a message with the results.
        if !turn.blocks.is_empty() {
            self.flush_replies();
            self.messages.extend(self.format.write_turn(Turn { role: Role::User, ..turn }));
        }
    }

    fn flush_replies(&mut self) {
        self.messages.extend(self.format.write_replies(std::mem::take(&mut self.replies)));
    }
}
