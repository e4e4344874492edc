//! A transcript as one provider takes it.

use std::collections::HashSet;

use serde_json::Value;

use super::Stored;
use crate::format::{Format, Reply, Role, Turn};
use crate::model::{Call, to_tool_name};
use crate::storage;

/// The texts of the system messages, and the rest of the conversation.
///
/// A message in the wanted format is replayed as it was received. Any other is converted: its text,
/// inline images, calls and results.
pub fn convert(transcript: &[Stored], format: Format) -> storage::Result<(Vec<String>, Vec<Value>)> {
    let mut converter = Converter {
        format,
        messages: Vec::new(),
        open: Vec::new(),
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

struct Converter {
    format: Format,
    messages: Vec<Value>,
    /// The last turn's unanswered calls: the id that each came with, and the call as it was written out.
    open: Vec<(String, Call)>,
    /// Gathered, because some providers want all of a turn's results in one message.
    replies: Vec<Reply>,
    ids: HashSet<String>,
}

impl Converter {
    fn add_turn(&mut self, stored: &Stored, mut turn: Turn) {
        self.flush_replies();
        let is_native = stored.format == self.format;
        self.open.clear();
        for (index, call) in turn.calls.iter_mut().enumerate() {
            let received = call.id.clone();
            // Providers refuse ids that are missing, repeated, long or oddly spelled.
            let is_portable = (1..=40).contains(&call.id.len())
                && call.id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
            let is_usable = self.ids.insert(received.clone()) && is_portable;
            if !is_native {
                (call.name, call.echo) = (to_tool_name(&call.name), Default::default());
                if !is_usable {
                    call.id = format!("call_{}_{index}", stored.position);
                }
            }
            self.open.push((received, call.clone()));
        }
        self.messages.extend(if is_native {
            stored.entries().to_vec()
        } else {
            self.format.write_turn(&turn)
        });
    }

    fn add_results(&mut self, stored: &Stored, turn: Turn) {
        let mut replies = Vec::new();
        let mut renamed = false;
        for reply in turn.replies.iter().cloned() {
            let at = self.open.iter().position(|(received, _)| *received == reply.call_id).unwrap_or(0);
            if at < self.open.len() {
                let (_, call) = self.open.remove(at);
                renamed |= call.id != reply.call_id && !reply.call_id.is_empty();
                let is_error = reply.is_error
                    || ["ERROR: ", "RETRY: "].iter().any(|mark| reply.content.text().starts_with(mark));
                let artifact = reply.artifact.or_else(|| stored.artifacts.get(&reply.call_id).cloned());
                replies.push(Reply { artifact, ..Reply::to(&call, reply.content, is_error) });
            }
        }
        if stored.format == self.format && !renamed {
            self.flush_replies();
            return self.messages.extend_from_slice(stored.entries());
        }
        self.replies.extend(replies);
        // A user's words may have shared a message with the results.
        if !turn.blocks.is_empty() {
            self.flush_replies();
            self.messages.extend(self.format.write_turn(&Turn { role: Role::User, ..turn }));
        }
    }

    fn flush_replies(&mut self) {
        self.messages.extend(self.format.write_replies(std::mem::take(&mut self.replies)));
    }
}
