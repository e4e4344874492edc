//! Where a call stands: its batch, the model's call that it serves, and the writes made beneath it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::MappedMutexGuard;
use serde_json::Value;

use super::branch::{Branch, Halt, Interruption};
use super::journal::{Entry, Journal, StepState};
use super::wait::{self, Audience, Awaited, Resolution, Wait};
use super::{Caps, OnError, Tool};
use crate::item_store::ItemStore;
use crate::json::{self, Object};
use crate::model::{CallError, Facts, Key, MessagesRequest, Outcome, Service};
use crate::script::Workers;
use crate::storage::{OnceClaim, Storage};
use crate::telemetry::Span;
use crate::template::Scope;

/// What the policies need of the batch that they run in. A `position` is that of one of the model's calls.
#[async_trait]
pub trait BatchContext: Sync {
    fn facts(&self) -> &Facts;
    fn storage(&self) -> &Storage;
    fn store(&self) -> &ItemStore;
    fn workers(&self) -> &Arc<Workers>;
    fn span(&self) -> &Span;
    fn caps(&self) -> &Caps;
    /// The request's `on_error`, which wins over a tool's.
    fn on_error(&self) -> Option<&OnError>;
    /// Whether the caller gets a result as data, besides what the model reads.
    fn wants_raw_result(&self) -> bool;
    fn is_private(&self, channel: &str) -> bool;
    /// Any tool, hidden or not.
    fn tool(&self, name: &str) -> Option<&Tool>;
    /// One that is on offer, and that this list takes in.
    fn tool_for_code(&self, among: &[String], name: &str) -> Result<&Tool, CallError>;
    /// The definitions of the tools on offer.
    fn offered(&self) -> Value;
    fn emit(&self, position: usize, progress: Value);
    async fn messages(&self, request: MessagesRequest) -> Result<Vec<Value>, CallError>;

    /// Whether the batch is in the ledger, without which none of its calls can go on later.
    fn is_in_ledger(&self) -> bool;
    fn journal(&self, position: usize) -> MappedMutexGuard<'_, Journal>;
    async fn store_journal(&self, position: usize) -> Result<(), Interruption>;
    /// Records durably that a call is about to write.
    async fn store_intent(&self, position: usize) -> Result<(), Interruption>;
    /// Fails if another replica has taken the batch over.
    async fn confirm_lease(&self) -> Result<(), Interruption>;

    fn audience(&self) -> Audience;
    fn can_have_jobs(&self) -> bool;
    async fn serve(&self, request: Service) -> Outcome;
    /// `server.public_url`, with no slash at its end.
    fn public_url(&self) -> Option<&str>;
    /// Makes a subagent's thread, unless an earlier run has, and gives its id.
    async fn start_subagent(&self, task: Task<'_>) -> Result<Result<String, CallError>, Interruption>;
}

pub struct Task<'a> {
    pub call_id: &'a str,
    pub agent: &'a str,
    pub description: &'a str,
    /// Where its result is to be put. No other task has this key.
    pub signal: Key,
    pub expires_in: Duration,
}

/// What a script may reach.
#[derive(Clone, Default)]
pub struct Uses {
    pub tools: BTreeSet<String>,
    pub store: bool,
}

/// What one of the model's calls shares with all that it causes.
pub struct Root<'a> {
    pub position: usize,
    pub call_id: &'a str,
    pub nested_calls: AtomicUsize,
}

/// Counts the writes that may have happened within a layer, and so within every layer around it.
#[derive(Default)]
pub struct Writes<'a> {
    count: AtomicUsize,
    outer: Option<&'a Writes<'a>>,
}

impl<'a> Writes<'a> {
    pub fn child(&'a self) -> Self {
        Self { count: AtomicUsize::new(0), outer: Some(self) }
    }

    fn layers(&self) -> impl Iterator<Item = &AtomicUsize> {
        std::iter::successors(Some(self), |writes| writes.outer).map(|writes| &writes.count)
    }

    pub fn begin(&self) {
        self.layers().for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed));
    }

    /// Takes back a write that is known to have had no effect.
    pub fn retract(&self) {
        self.layers().for_each(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
    }

    pub fn may_have_happened(&self) -> bool {
        self.count.load(Ordering::Relaxed) > 0
    }
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub batch: &'a dyn BatchContext,
    pub root: &'a Root<'a>,
    pub branch: &'a Branch<'a>,
    pub tool: &'a Tool,
    /// Tells this call from every other, and is the same each time that its batch runs.
    pub identity: &'a str,
    /// Its place in the journal. It has one only if all that is above it can start again, and only then can it wait.
    pub path: Option<&'a str>,
    /// 0 for the model's own call.
    pub depth: usize,
    pub writes: &'a Writes<'a>,
    pub once: Option<&'a OnceClaim>,
    /// A bit for each interceptor that made this call, and so does not wrap it.
    pub made_by_interceptors: u128,
    pub span: &'a Span,
}

impl<'a> Frame<'a> {
    pub fn top(
        batch: &'a dyn BatchContext,
        root: &'a Root,
        branch: &'a Branch,
        tool: &'a Tool,
        identity: &'a str,
        writes: &'a Writes,
    ) -> Self {
        let (path, span) = (batch.is_in_ledger().then_some(branch.path), batch.span());
        Self {
            batch,
            root,
            branch,
            tool,
            identity,
            path,
            depth: 0,
            writes,
            once: None,
            made_by_interceptors: 0,
            span,
        }
    }

    pub fn nested(self, tool: &'a Tool, identity: &'a str) -> Self {
        Self { tool, identity, path: None, depth: self.depth + 1, once: None, ..self }
    }

    pub fn facts(self) -> &'a Facts {
        self.batch.facts()
    }

    pub fn scope(self, args: &'a Object) -> Scope<'a> {
        Scope::call(self.facts(), self.root.call_id, &self.tool.spec.name, args)
            .within(self.tool.options.time_allowed())
    }

    pub fn journal(self) -> MappedMutexGuard<'a, Journal> {
        self.batch.journal(self.root.position)
    }

    pub fn path_to(self, name: impl std::fmt::Display) -> Option<String> {
        self.path.map(|path| format!("{path}/{name}"))
    }

    /// What an earlier run of this call noted under a name.
    pub fn recall(self, name: &str) -> Option<Entry> {
        let journal = self.path.map(|_| self.journal()).filter(|journal| !journal.is_empty())?;
        journal.get(&self.path_to(name)?).cloned()
    }

    pub fn note(self, name: &str, entry: Entry) {
        if let Some(path) = self.path_to(name) {
            self.journal().put(&path, entry);
        }
    }

    /// A wait by this call, which it cannot have unless it has a path and the batch has someone to wait for.
    pub fn new_wait(self, args: &Object, awaits: Awaited, expires_in: Duration) -> Result<Wait, CallError> {
        let (name, args) = (self.tool.spec.name.clone(), self.shown(args));
        let wait = Wait { name, args, awaits, expires_at: wait::after(expires_in), ended: None };
        match self.path.map(|_| self.batch.audience()) {
            Some(audience) if audience.takes(&wait.awaits) => Ok(wait),
            Some(Audience::Gone) => Err(wait.on_being_left()),
            _ => Err(wait.on_being_denied()),
        }
    }

    /// Arguments as they are stored and shown. The model's own hold no secrets, and those of code may.
    pub fn shown(self, args: &Object) -> Object {
        let mut shown = Value::from(args.clone());
        if self.depth > 0 {
            self.facts().secrets.mask_value(&mut shown);
        }
        json::into_object(shown)
    }

    pub fn resolution_at(self, path: &str) -> Option<Resolution> {
        Some(self.journal().wait(path)?.ended.as_ref()?.resolution.clone())
    }

    /// Waits until the journal is stored as it is now, or halts the branch.
    pub async fn store_journal(self) {
        self.or_halt(self.batch.store_journal(self.root.position).await).await;
    }

    /// Waits until the branch's intent to write is stored, or halts it.
    pub async fn store_intent(self) {
        let store = || async {
            if self.branch.path.is_empty() {
                return self.batch.store_intent(self.root.position).await;
            }
            self.journal().set_step_state(self.branch.path, StepState::Writing);
            self.batch.store_journal(self.root.position).await
        };
        self.or_halt(self.branch.intent.get_or_try_init(store).await).await;
    }

    /// Halts the branch if its batch now belongs to another replica.
    pub async fn confirm_lease(self) {
        self.or_halt(self.batch.confirm_lease().await).await;
    }

    pub async fn or_halt<T>(self, result: Result<T, impl Into<Interruption>>) -> T {
        match result {
            Ok(value) => value,
            Err(interruption) => self.branch.halt(Halt::Interrupted(interruption.into())).await,
        }
    }
}
