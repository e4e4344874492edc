//! All that it takes to run a batch, or to resume it on another replica.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Answer, CallReport, CallStatus, Next, ThreadVersion};
use super::pending::{Pending, PendingKind};
use super::progress::{Progress, Stage};
use super::request::Submission;
use crate::clock;
use crate::format::Format;
use crate::json::Object;
use crate::model::{Call, Key, Principal, Secrets, State};
use crate::policy::Audience;
use crate::registry::{Catalog, Registry};
use crate::state::Channels;
use crate::storage::BatchStatus;
use crate::thread::Edit;
use crate::thread::family::Root;

#[derive(Clone)]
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
    /// The keys of the secrets that its request had.
    pub secret_keys: Vec<String>,
    /// Their values, which are not stored.
    pub secrets: Secrets,
    pub toolset: Option<String>,
    pub messages_key: String,
    pub on_error: Option<Value>,
    pub reduce: bool,
    pub audience: Audience,
    pub is_lone_call: bool,
    /// The model is to go on, even if it made no call.
    pub wants_another_turn: bool,
    /// It is for a computed definition, and so is no part of the history of calls.
    pub is_lookup: bool,
    pub mark: Option<Key>,
    /// The batch still waits for its thread, and this plan only stands in for the one that it will get then.
    pub is_queued: bool,
    /// After a crash it is resumed without a retry, since its caller may be long gone.
    pub resumes_itself: bool,
    pub role: Role,
    /// The calls whose intent to write is stored with the plan, since nothing stands between their start and their body.
    pub first_intents: Vec<usize>,
}

/// What a batch is to others.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Ordinary,
    /// One call that goes on after its batch. It holds no thread, even if that batch ran `on_stored_thread`.
    Job { on_stored_thread: bool },
    /// A turn of a subagent whose task is open. If the turn ends with no call, `last_text` is the task's result.
    Subagent { last_text: String },
    /// A turn of a subagent whose task was given up. None of its calls runs.
    Dismissed,
}

impl Plan {
    /// A plan on no stored thread. `format` is that of the message which holds the calls.
    pub fn new(
        id: &str,
        submission: &Submission,
        calls: Vec<Call>,
        format: Option<Format>,
        registry: &Registry,
    ) -> Self {
        let request = &submission.request;
        Self {
            id: id.to_owned(),
            created_at: clock::now(),
            caller: Arc::clone(&submission.caller),
            thread_id: submission.thread.clone().or_else(|| submission.scope.clone()),
            thread_version: None,
            format: request.format.or(format).unwrap_or(Format::Langchain),
            calls,
            start: Edit::default(),
            context: request.context.clone().unwrap_or_default(),
            secret_keys: submission.origin.secrets.keys().cloned().collect(),
            secrets: Secrets::of(submission.origin.secrets.values()),
            is_lookup: submission.is_lookup,
            toolset: request.toolset.clone(),
            messages_key: request.messages_key.as_ref().unwrap_or(&registry.channels.messages_key).clone(),
            on_error: request.on_error.clone(),
            reduce: request.reduce != Some(false),
            audience: submission.audience,
            is_lone_call: submission.is_lone_call,
            wants_another_turn: false,
            mark: None,
            is_queued: false,
            resumes_itself: false,
            role: Role::Ordinary,
            first_intents: Vec::new(),
        }
    }

    pub fn stored_thread(&self) -> Option<&str> {
        self.thread_id.as_deref().filter(|_| self.thread_version.is_some())
    }

    pub fn is_job(&self) -> bool {
        matches!(self.role, Role::Job { .. })
    }

    /// The stored thread that it belongs to, whether or not it holds it.
    pub fn own_thread(&self) -> Option<&str> {
        match self.role {
            Role::Job { on_stored_thread } => self.thread_id.as_deref().filter(|_| on_stored_thread),
            _ => self.stored_thread(),
        }
    }

    /// The thread whose folders and caps apply.
    pub fn root(&self) -> Option<Root> {
        let turn = self.own_thread().map(|_| self.start.head.tally.turns);
        let own = || Some(Root { id: self.thread_id.clone()?, turn });
        self.start.head.parent.as_ref().map(|parent| parent.root.clone()).or_else(own)
    }

    /// The tools on offer, `toolset` apart.
    pub async fn catalog(&self, registry: &Arc<Registry>) -> Catalog {
        let names = self.calls.iter().map(|call| call.name.as_str()).collect::<Vec<_>>();
        let is_speaking = self.own_thread().is_some() && !self.is_lone_call;
        let speaker = self.start.head.agent.as_deref().filter(|_| is_speaking);
        let catalog = Catalog::for_names(registry, &self.caller, &names).await;
        catalog.narrowed_to(registry.tools_of_agent(speaker)).inherited_by(&self.start.head)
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
            ignored: Vec::new(),
            user: None,
            changed: self.reduce.then(State::new),
            goto: Vec::new(),
            next: None,
            agent: self.start.head.agent.clone(),
            thread: self
                .thread_id
                .clone()
                .zip(self.thread_version)
                .map(|(id, version)| ThreadVersion { id, version }),
            created_at: clock::rfc3339(self.created_at),
        }
    }

    /// The answer of a batch whose calls have not begun.
    pub fn first_answer(&self) -> Answer {
        let calls = self.calls.iter().map(|call| CallReport::unfinished(call, CallStatus::Running));
        Answer { calls: calls.collect(), ..self.answer(BatchStatus::Running) }
    }

    /// The answer of a batch that is running or waiting.
    pub fn interim_answer(&self, status: BatchStatus, progress: &[Progress], channels: &Channels) -> Answer {
        let (mut calls, mut pending) = (Vec::new(), Vec::new());
        for (index, (call, progress)) in self.calls.iter().zip(progress).enumerate() {
            let mut waits: Vec<_> = progress.open_waits().collect();
            waits.sort_by_key(|(path, _)| progress.journal.number(path));
            let report = match (
                &progress.stage,
                progress.own_approval().filter(|approval| approval.ended.is_none()),
            ) {
                (Stage::Finished(finished), _) => CallReport::of(call, (**finished).clone(), channels).0,
                (_, Some(approval)) => CallReport {
                    index: Some(index),
                    args: Some(approval.args.clone()),
                    expires_at: Some(clock::rfc3339(approval.expires_at)),
                    ..CallReport::unfinished(call, CallStatus::Pending)
                },
                _ if !waits.is_empty() => CallReport::unfinished(call, CallStatus::Pending),
                _ if status == BatchStatus::Waiting => CallReport::unfinished(call, CallStatus::Waiting),
                _ => CallReport::unfinished(call, CallStatus::Running),
            };
            calls.push(report.decided(&self.id, index, &progress.journal));
            pending.extend(waits.into_iter().map(|(path, wait)| {
                Pending::new(&self.id, index, call, path, wait).needing(&self.secret_keys)
            }));
        }
        let needs_approval = pending.iter().any(|entry| entry.kind == PendingKind::Approval);
        let next = (status == BatchStatus::Waiting).then_some(if needs_approval {
            Next::Approval
        } else {
            Next::Pending
        });
        Answer { calls, pending, next, ..self.answer(status) }
    }
}
