//! All that it takes to run a batch, or to resume it on another replica.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Answer, CallReport, CallStatus, Next, ThreadVersion};
use super::decide::Verdict;
use super::request::{Input, Submission};
use crate::clock;
use crate::format::{Entry, Format, Message, Role};
use crate::json::Object;
use crate::model::{Call, Key, Limits, Principal, Refusal, RefusalCode};
use crate::policy::{Finished, Prelude};
use crate::registry::{Catalog, Registry};
use crate::state::Channels;
use crate::storage::{BatchStatus, Storage};
use crate::thread::{Edit, Stored, Tail, Thread};

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub id: String,
    pub created_at: i64,
    pub caller: Arc<Principal>,
    pub thread_id: Option<String>,
    /// The version of the stored thread that it runs on, if it does.
    pub thread_version: Option<u64>,
    pub format: Format,
    pub calls: Vec<Call>,
    /// The thread as the calls see it: with the request's state and messages. Without a thread, just those.
    pub start: Edit,
    /// Without its secrets.
    pub context: Object,
    pub toolset: Option<String>,
    pub messages_key: String,
    pub on_error: Option<Value>,
    pub reduce: bool,
    pub can_ask: bool,
    pub mark: Option<Key>,
}

/// How far one call has come.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    #[default]
    NotStarted,
    /// Its intent to write is stored.
    Started,
    Pending {
        args: Object,
        expires_at: i64,
        prelude: Prelude,
    },
    Decided {
        args: Object,
        verdict: Verdict,
        prelude: Prelude,
    },
    Finished(Box<Finished>),
}

impl Step {
    pub fn started_a_write(&self) -> bool {
        match self {
            Self::NotStarted => false,
            Self::Started => true,
            Self::Pending { prelude, .. } | Self::Decided { prelude, .. } => !prelude.is_empty(),
            Self::Finished(finished) => finished.started_a_write,
        }
    }
}

/// The messages of a request: those that came in its state, and its input.
#[derive(Clone)]
pub struct Messages {
    pub earlier: Vec<Entry>,
    pub input: Input,
}

impl Plan {
    pub fn without_thread(
        submission: &Submission,
        messages: Messages,
        registry: &Registry,
    ) -> Result<Self, Refusal> {
        let state = submission.request.state.clone().unwrap_or_default();
        let rules = registry.rules();
        rules
            .check_size(&Object::new(), &state)
            .map_err(|reason| RefusalCode::TooLarge.because(format!("`state`: {reason}.")))?;
        rules.channels.check(&state).map_err(|reason| Refusal::invalid(format!("`state`: {reason}.")))?;
        let mut start = Edit { state, ..Edit::default() };
        start.head.agent = rules.speaker(None, &start.state).map(str::to_owned);

        let entries = match messages.input {
            Input::Message(message) => {
                messages.earlier.into_iter().chain([Entry::Message(message)]).collect()
            }
            Input::Conversation(entries) => entries,
            Input::Thread => Vec::new(),
        };
        // The caller owns this conversation, so it is read for its last calls and not held to a thread's rules.
        let mut tail = Tail::default();
        for Message { format, raw, turn } in entries.into_iter().filter_map(Entry::into_message) {
            for reply in &turn.replies {
                tail.answer(reply)
                    .into_iter()
                    .filter(|_| !reply.is_error)
                    .for_each(|call| start.head.tally.add(&call.name));
            }
            match turn.role {
                Role::Assistant => tail = Tail { calls: turn.calls, format: Some(format) },
                Role::User => start.head.tally.turn.clear(),
                Role::System | Role::Tool => {}
            }
            let position = start.added.len() as u64;
            start.added.push(Stored {
                position,
                format,
                message: raw,
                id: None,
                agent: None,
                artifacts: Object::new(),
            });
        }
        if tail.format.is_none() {
            return Err(Refusal::invalid("`messages` holds no assistant message."));
        }
        Self::new(submission, start, tail, registry)
    }

    pub async fn on_thread(
        submission: &Submission,
        messages: Messages,
        thread: &Thread,
        storage: &Storage,
        registry: &Registry,
    ) -> Result<Self, Refusal> {
        let (mut start, rules, mark) = (Edit::of(thread), registry.rules(), messages.input.mark());
        if let Some(update) = &submission.request.state {
            start.update(update.clone(), false, rules)?;
        }
        start.add_messages(messages.earlier, thread, storage, rules).await?;
        match messages.input {
            Input::Thread if thread.head.next_position == 0 && start.added.is_empty() => {
                return Err(Refusal::invalid(
                    "The thread has no messages, so the body needs `message`, `tool_calls` or `messages`.",
                ));
            }
            Input::Thread => {}
            Input::Message(message) if start.head.tail.is_answered() => start.append(message, rules)?,
            // It was posted to the thread first, and is not stored a second time.
            Input::Message(message) if start.head.tail.is_part_of(&message) => {}
            Input::Message(message) => {
                start.add_messages(vec![Entry::Message(message)], thread, storage, rules).await?
            }
            Input::Conversation(entries) => {
                let entries = Box::pin(without_known_start(entries, thread, storage)).await?;
                start.add_messages(entries, thread, storage, rules).await?;
            }
        }
        start.head.agent = rules.speaker(start.head.agent.as_deref(), &start.state).map(str::to_owned);
        let tail = start.head.tail.clone();
        let plan = Self::new(submission, start, tail, registry)?;
        Ok(Self { thread_id: Some(thread.id.clone()), thread_version: Some(thread.version), mark, ..plan })
    }

    fn new(submission: &Submission, start: Edit, tail: Tail, registry: &Registry) -> Result<Self, Refusal> {
        let (request, limit) = (&submission.request, registry.limits.calls_per_batch);
        if tail.calls.len() > limit {
            Limits::hit("calls_per_batch");
            return Err(RefusalCode::TooLarge.because(format!(
                "This has {} calls, and `limits.calls_per_batch` is {limit}.",
                tail.calls.len()
            )));
        }
        Ok(Self {
            id: Storage::new_batch_id(),
            created_at: clock::now(),
            caller: Arc::clone(&submission.caller),
            thread_id: submission.scope.clone(),
            thread_version: None,
            format: request.format.or(tail.format).unwrap_or(Format::Langchain),
            calls: tail.calls,
            start,
            context: request.context.clone().unwrap_or_default(),
            toolset: request.toolset.clone(),
            messages_key: request.messages_key.clone().unwrap_or_else(|| registry.messages_key.clone()),
            on_error: request.on_error.clone(),
            reduce: request.reduce != Some(false),
            can_ask: submission.can_ask,
            mark: None,
        })
    }

    pub fn stored_thread(&self) -> Option<&str> {
        self.thread_id.as_deref().filter(|_| self.thread_version.is_some())
    }

    /// The tools on offer, `toolset` apart.
    pub async fn catalog(&self, registry: &Arc<Registry>) -> Catalog {
        let names = self.calls.iter().map(|call| call.name.as_str()).collect::<Vec<_>>();
        let speaker = self.start.head.agent.as_deref().filter(|_| self.stored_thread().is_some());
        Catalog::for_names(registry, &self.caller, &names).await.narrowed_to(registry.tools_of_agent(speaker))
    }

    /// An answer with nothing in it yet.
    pub fn answer(&self, status: BatchStatus) -> Answer {
        Answer {
            id: self.id.clone(),
            status,
            format: self.format,
            messages: Vec::new(),
            calls: Vec::new(),
            pending: Vec::new(),
            changed: self.reduce.then(Object::new),
            goto: Vec::new(),
            next: (status == BatchStatus::Waiting).then_some(Next::Approval),
            agent: self.start.head.agent.clone(),
            thread: self
                .thread_id
                .clone()
                .zip(self.thread_version)
                .map(|(id, version)| ThreadVersion { id, version }),
            created_at: clock::rfc3339(self.created_at),
        }
    }

    /// The answer of a batch that is running or waiting.
    pub fn interim_answer(&self, status: BatchStatus, steps: &[Step], channels: &Channels) -> Answer {
        let report = |(index, (call, step)): (usize, (&Call, &Step))| match step {
            Step::Finished(finished) => CallReport::of(call, (**finished).clone(), channels).0,
            Step::Pending { args, expires_at, .. } => CallReport {
                index: Some(index),
                args: Some(args.clone()),
                expires_at: Some(clock::rfc3339(*expires_at)),
                ..CallReport::unfinished(call, CallStatus::Pending)
            },
            _ if status == BatchStatus::Waiting => CallReport::unfinished(call, CallStatus::Waiting),
            _ => CallReport::unfinished(call, CallStatus::Running),
        };
        let calls: Vec<_> = self.calls.iter().zip(steps).enumerate().map(report).collect();
        let pending = calls.iter().filter(|call| call.status == CallStatus::Pending).cloned().collect();
        Answer { calls, pending, ..self.answer(status) }
    }
}

/// A client that sends its whole conversation each time, with no ids, must not have it stored twice.
async fn without_known_start(
    mut entries: Vec<Entry>,
    thread: &Thread,
    storage: &Storage,
) -> Result<Vec<Entry>, Refusal> {
    let (first, _) = storage.messages(&thread.key, 0..thread.head.next_position, 1).await?;
    let is_same = |entry: &Entry, stored: &Stored| matches!(entry, Entry::Message(message) if crate::json::same(&message.raw, &stored.message));
    if first
        .first()
        .map(Stored::from_row)
        .transpose()?
        .zip(entries.first())
        .is_some_and(|(stored, entry)| is_same(entry, &stored))
    {
        let transcript = thread.transcript(storage).await?;
        if transcript.len() <= entries.len()
            && entries.iter().zip(&transcript).all(|(entry, stored)| is_same(entry, stored))
        {
            entries.drain(..transcript.len());
        }
    }
    Ok(entries)
}
