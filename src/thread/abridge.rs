//! A conversation that fits a bound. Old results go first, each for a line, and then old turns.

use std::num::NonZeroUsize;

use serde_json::Value;

use super::prompt::convert_for_model;
use super::{Stored, Thread};
use crate::capacity::long_work;
use crate::capacity::memory::Held;
use crate::format::{Format, Role};
use crate::storage::{self, Storage};

/// How many messages are read at first, from the end for the conversation and from the start for system messages.
const PAGE: usize = 32;

/// One way to shorten the messages that were read.
#[derive(Clone, Copy)]
struct Cut {
    /// The first that is kept.
    from: usize,
    /// The user's message, if `from` lies within its turn.
    question: Option<usize>,
    /// Results before this one are left out.
    whole_from: usize,
}

struct Window {
    format: Format,
    /// The texts of the system prompt that come before those of `messages`.
    system: Vec<String>,
    messages: Vec<Stored>,
    roles: Vec<Role>,
    /// The user's last words, if they share a message with results.
    aside: Option<usize>,
}

impl Thread {
    /// The system prompt, which starts with `system`, and the conversation.
    pub async fn for_a_model(
        &self,
        storage: &Storage,
        format: Format,
        system: Vec<String>,
        max_chars: Option<NonZeroUsize>,
    ) -> storage::Result<(Option<String>, Vec<Value>, Held)> {
        let Some(max_chars) = max_chars.map(usize::from) else {
            let (messages, held) = self.transcript(storage).await?;
            return write(format, &system, &messages, 0).map(|(system, messages)| (system, messages, held));
        };
        let mut count = PAGE;
        loop {
            let (messages, held) = self.last_messages(storage, count).await?;
            let is_whole = messages.len() < count;
            let earlier = if is_whole {
                Vec::new()
            } else {
                self.first_system_texts(storage, messages[0].position).await?
            };
            let (mut roles, mut aside) = (Vec::new(), None);
            for (at, stored) in messages.iter().enumerate() {
                let turn = stored.read()?.turn;
                match turn.role {
                    Role::User => aside = None,
                    Role::Tool if !turn.blocks.is_empty() => aside = Some(at),
                    _ => {}
                }
                roles.push(turn.role);
            }
            let window =
                Window { format, system: [system.as_slice(), &earlier].concat(), messages, roles, aside };
            if let Some((system, messages)) = long_work::run(|| window.fit(max_chars, is_whole))? {
                return Ok((system, messages, held));
            }
            count *= 2;
        }
    }

    async fn first_system_texts(&self, storage: &Storage, before: u64) -> storage::Result<Vec<String>> {
        let mut texts = Vec::new();
        for row in storage.messages(&self.key, 0..before, PAGE).await?.0 {
            let turn = Stored::from_row(&row)?.read()?.turn;
            texts.extend((turn.role == Role::System).then(|| turn.text()));
        }
        Ok(texts)
    }
}

type Written = (Option<String>, Vec<Value>);

fn write(
    format: Format,
    system: &[String],
    messages: &[Stored],
    whole_from: u64,
) -> storage::Result<Written> {
    let (own, messages) = convert_for_model(messages, format, whole_from)?;
    let texts: Vec<_> =
        system.iter().chain(&own).filter(|text| !text.trim().is_empty()).map(String::as_str).collect();
    Ok(((!texts.is_empty()).then(|| texts.join("\n\n")), messages))
}

impl Window {
    /// It is `None` if earlier messages may fit too.
    fn fit(&self, max_chars: usize, is_whole: bool) -> storage::Result<Option<Written>> {
        let with = |role: Role| (0..self.roles.len()).filter(move |at| self.roles[*at] == role);
        // The model has yet to read the results of its last message.
        let last = with(Role::User).chain(with(Role::Assistant)).max().unwrap_or(0);
        let all_abridged = Cut { from: 0, question: None, whole_from: last };
        let question = with(Role::User).next_back();
        let fits = |cut: &Cut| {
            self.write(*cut)
                .is_ok_and(|(system, messages)| self.format.conversation_chars(system, messages) <= max_chars)
        };
        if !is_whole && (question.is_none() || fits(&all_abridged)) {
            return Ok(None);
        }
        let turns = with(Role::User).map(|from| Cut { from, ..all_abridged });
        let steps = with(Role::Assistant).filter(|at| Some(*at) > question).map(|from| Cut {
            from,
            question,
            ..all_abridged
        });
        // Each is shorter than the one before it.
        let first_to_fit = |cuts: Vec<Cut>| cuts[cuts.partition_point(|cut| !fits(cut)).min(cuts.len() - 1)];
        let kept =
            first_to_fit(is_whole.then_some(all_abridged).into_iter().chain(turns).chain(steps).collect());
        // What room is left goes to the newest results.
        let results = with(Role::Tool).filter(|at| (kept.from..last).contains(at)).chain([last]);
        self.write(first_to_fit(results.map(|whole_from| Cut { whole_from, ..kept }).collect())).map(Some)
    }

    fn write(&self, Cut { from, question, whole_from }: Cut) -> storage::Result<Written> {
        let is_kept = |at: &usize| {
            *at >= from || [question, self.aside].contains(&Some(*at)) || self.roles[*at] == Role::System
        };
        let kept: Vec<_> =
            (0..self.messages.len()).filter(is_kept).map(|at| self.messages[at].clone()).collect();
        write(
            self.format,
            &self.system,
            &kept,
            self.messages.get(whole_from).map_or(0, |stored| stored.position),
        )
    }
}
