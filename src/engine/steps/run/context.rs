//! What a batch's running calls share, and how they reach the ledger.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::{MappedMutexGuard, Mutex};
use serde_json::{Value, json};

use tokio::sync::watch;

use super::recorder::{Recorder, Store};
use super::{jobs, subagent};
use crate::engine::answer::Event;
use crate::engine::batch::{Batch, Job};
use crate::engine::progress::Progress;
use crate::engine::request::Origin;
use crate::engine::service::Engine;
use crate::item_store::ItemStore;
use crate::model::{CallError, ErrorCode, Facts, Key, MessagesRequest, Outcome, Output, Secrets, Service};
use crate::policy::{
    Audience, Awaited, BatchContext, Caps, Counting, Interruption, Journal, OnError, Task, Tool,
};
use crate::script::Workers;
use crate::storage::Storage;
use crate::telemetry::Span;
use crate::thread::{self, Stored, Thread};
use crate::{clock, json};

/// Progress is dropped when a slow listener has only this much room left, so that results never are.
const ROOM_FOR_RESULTS: usize = 1024;

/// Starts a job's own task, which takes steps that this one may not know of.
pub type Launch = fn(&Engine, Job);

pub struct Context<'a> {
    pub engine: &'a Engine,
    pub batch: &'a Batch,
    pub facts: Facts,
    pub recorder: Recorder<'a>,
    pub origin: &'a Origin,
    pub launch: Launch,
    /// Of a job: the last progress that it emitted.
    pub latest: Option<watch::Sender<Value>>,
    /// How many subagents the batch has started, in all its runs.
    pub subagents: AtomicUsize,
    storage: &'a Storage,
    on_error: Option<OnError>,
    began: Instant,
    /// How old the batch was when this run of it began.
    age_at_start_ms: f64,
}

impl<'a> Context<'a> {
    pub fn new(
        engine: &'a Engine,
        batch: &'a Batch,
        progress: Vec<Progress>,
        origin: &'a Origin,
        launch: Launch,
    ) -> Self {
        let (plan, registry) = (&batch.plan, &batch.catalog.registry);
        let (state, private_state) = registry.channels.split(&plan.start.state);
        let facts = Facts {
            batch_id: plan.id.clone(),
            request_id: origin.request_id.clone(),
            caller: plan.caller.clone(),
            thread_id: plan.thread_id.clone(),
            root_thread_id: plan.start.head.parent.as_ref().map(|parent| parent.root.id.clone()),
            state,
            private_state,
            context: plan.context.clone().into_iter().chain(origin.secrets.clone()).collect(),
            secret_keys: registry.secret_keys.clone(),
            secrets: Secrets::of(origin.secrets.values()).with_callbacks(plan.resumes_itself),
            limits: registry.limits,
            views: Default::default(),
            spent_on_templates: Mutex::default(),
        };
        let counted = progress.iter().map(|call| call.counted.clone()).collect();
        let counting = match plan.root().map(|root| root.turn) {
            Some(None) => Counting::InWindow,
            Some(Some(turn)) if registry.tools.has_offshoots => Counting::Shared { turn },
            _ => Counting::InThread,
        };
        let waits =
            progress.iter().filter(|call| !call.journal.is_empty()).flat_map(|call| call.journal.waits());
        let subagents = waits.filter(|(_, wait)| matches!(wait.awaits, Awaited::Subagent { .. })).count();
        let (storage, caps) = (&*engine.storage, Caps::new(plan.start.head.tally.clone(), counted, counting));
        Self {
            recorder: Recorder::new(storage, batch, progress, caps),
            on_error: plan.on_error.as_ref().and_then(|written| OnError::from_request(written).ok()),
            latest: plan.is_job().then(Default::default),
            subagents: subagents.into(),
            engine,
            launch,
            began: Instant::now(),
            age_at_start_ms: if batch.lease.is_some() {
                (clock::now() - plan.created_at).max(0) as f64
            } else {
                0.0
            },
            batch,
            facts,
            storage,
            origin,
        }
    }

    pub fn into_progress(self) -> Vec<Progress> {
        self.recorder.into_progress()
    }

    pub fn age_ms(&self) -> f64 {
        self.age_at_start_ms + self.began.elapsed().as_micros() as f64 / 1000.0
    }

    pub fn send(&self, name: &'static str, position: usize, data: impl FnOnce() -> Value) {
        if let Some(events) = &self.origin.events {
            let call = &self.batch.plan.calls[position];
            let mut fields = json::into_object(
                json!({"batch_id": self.batch.plan.id, "index": position, "tool_call_id": call.id, "name": call.name}),
            );
            fields.extend(json::into_object(data()));
            let _ = events.try_send(Event { name, data: fields.into() });
        }
    }
}

#[async_trait]
impl BatchContext for Context<'_> {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn storage(&self) -> &Storage {
        self.storage
    }

    fn store(&self) -> &ItemStore {
        &self.batch.catalog.registry.store
    }

    fn workers(&self) -> &Arc<Workers> {
        &self.batch.catalog.registry.resources.workers
    }

    fn span(&self) -> &Span {
        &self.origin.span
    }

    fn caps(&self) -> &Caps {
        &self.recorder.caps
    }

    fn on_error(&self) -> Option<&OnError> {
        self.on_error.as_ref()
    }

    fn wants_raw_result(&self) -> bool {
        self.batch.plan.calls.len() == 1
    }

    fn is_private(&self, channel: &str) -> bool {
        self.batch.catalog.registry.channels.is_private(channel)
    }

    fn tool(&self, name: &str) -> Option<&Tool> {
        self.batch.catalog.get(name)
    }

    fn tool_for_code(&self, among: &[String], name: &str) -> Result<&Tool, CallError> {
        self.batch.catalog.resolve_for_code(among, name)
    }

    fn offered(&self) -> Value {
        self.batch.catalog.offered().map(|tool| json::to_value(&tool.spec)).collect()
    }

    fn emit(&self, position: usize, progress: Value) {
        self.latest.iter().for_each(|latest| drop(latest.send_replace(progress.clone())));
        if self.origin.events.as_ref().is_some_and(|events| events.capacity() > ROOM_FOR_RESULTS) {
            self.send("progress", position, || json!({"progress": progress}));
        }
    }

    async fn messages(
        &self,
        MessagesRequest { last, format }: MessagesRequest,
    ) -> Result<Vec<Value>, CallError> {
        let (plan, start) = (&self.batch.plan, &self.batch.plan.start);
        let of_job = match plan.own_thread().filter(|_| plan.is_job()) {
            Some(id) => Some(Thread::load(self.storage, &plan.caller.space, id).await?.before(start)),
            None => None,
        };
        let (stored, _held) = match self.batch.thread.as_ref().or(of_job.as_ref()) {
            None => Default::default(),
            Some(thread) => match last {
                None => thread.transcript(self.storage).await?,
                Some(last) => {
                    thread.last_messages(self.storage, last.saturating_add(start.removed.len())).await?
                }
            },
        };
        let transcript = start.laid_over(stored);
        let mut entries: Vec<_> = match format {
            None => transcript.iter().flat_map(Stored::entries).cloned().collect(),
            Some(name) => {
                let format = json::typed(name.into()).map_err(|reason| ErrorCode::ToolError.error(reason))?;
                thread::read_as(&transcript, format)?
            }
        };
        Ok(entries.split_off(entries.len().saturating_sub(last.unwrap_or(usize::MAX))))
    }

    fn is_in_ledger(&self) -> bool {
        self.batch.lease.is_some()
    }

    fn journal(&self, position: usize) -> MappedMutexGuard<'_, Journal> {
        MappedMutexGuard::map(self.recorder.call(position), |call| &mut call.journal)
    }

    async fn store_journal(&self, position: usize) -> Result<(), Interruption> {
        self.recorder.store(position, Store::Journal).await
    }

    async fn store_intent(&self, position: usize) -> Result<(), Interruption> {
        self.recorder.store(position, Store::Intent).await
    }

    fn audience(&self) -> Audience {
        if self.origin.has_moved_on { Audience::Gone } else { self.batch.plan.audience }
    }

    fn can_have_jobs(&self) -> bool {
        // The command line ends with its one call.
        let plan = &self.batch.plan;
        !plan.is_job() && (plan.audience == Audience::Anyone || plan.is_lone_call)
    }

    async fn serve(&self, request: Service) -> Outcome {
        let Batch { plan, catalog, .. } = self.batch;
        match request {
            Service::Jobs(request) => jobs::serve(self.storage, plan, request).await,
            Service::Search { among, query, limit } => {
                let among = catalog.clone().narrowed_to(Some(&among));
                let found = among
                    .search(&query, limit)
                    .await
                    .into_iter()
                    .map(|tool| json::to_value(&catalog.describe(tool)));
                Ok(Output::of(found.collect::<Value>()))
            }
            Service::CountUse { tool } => {
                let thread = plan.caller.space.thread_key(plan.thread_id.as_deref().unwrap_or_default());
                Ok(Output::of(self.storage.count_on(&thread, &Key::of(["uses", &tool])).await?))
            }
        }
    }

    fn public_url(&self) -> Option<&str> {
        self.batch
            .catalog
            .registry
            .server
            .public_url
            .as_ref()
            .or(self.engine.local_url.get())
            .map(String::as_str)
    }

    async fn start_subagent(&self, task: Task<'_>) -> Result<Result<String, CallError>, Interruption> {
        let from = subagent::Delegator {
            batch: self.batch,
            storage: &self.engine.storage,
            limits: &self.facts.limits,
            subagents: &self.subagents,
        };
        subagent::start(&from, task).await
    }

    async fn confirm_lease(&self) -> Result<(), Interruption> {
        match &self.batch.lease {
            Some(lease) => Interruption::unless_applied(lease.confirm().await),
            None => Ok(()),
        }
    }
}
