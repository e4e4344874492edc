//! The calls of one batch, run at once except where they would race.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::decide::Verdict;
use super::drive::{Job, step_write};
use super::order::would_race;
use super::plan::{Plan, Step};
use super::{CallReport, Engine, Event, Origin};
use crate::json::Object;
use crate::model::{Call, CallError, Effect, ErrorCode, Facts, Refusal, RefusalCode, Secrets};
use crate::policy::{self, Approval, Batch, Caps, Finished, Halt, OnError, Prelude, Tool};
use crate::registry::Catalog;
use crate::script::Workers;
use crate::storage::{Fence, Storage};
use crate::store::Store;
use crate::telemetry::{self, Span};
use crate::thread::{Stored, Thread};
use crate::{clock, json};

/// Progress is dropped when a slow listener has only this much room left, so that results never are.
const ROOM_FOR_RESULTS: usize = 1024;

pub struct Run<'a> {
    storage: &'a Storage,
    plan: &'a Plan,
    catalog: &'a Catalog,
    thread: Option<&'a Thread>,
    origin: &'a Origin,
    facts: Facts,
    caps: Caps,
    on_error: Option<OnError>,
    /// Set if the batch is in the ledger from the start, as any that may write is.
    fence: Option<Fence>,
    steps: Mutex<Vec<Step>>,
    /// When this run began, and how old the batch was then.
    began: (Instant, f64),
}

enum Ran {
    Finished,
    /// It finished, but storage did not take its result.
    Unstored(Refusal),
    /// For an approval.
    Waiting,
}

impl<'a> Run<'a> {
    pub fn new(engine: &'a Engine, job: &mut Job<'a>) -> Self {
        let Job { plan, catalog, thread, origin, .. } = *job;
        let registry = &catalog.registry;
        let (state, private_state) = registry.channels.split(&plan.start.state);
        let facts = Facts {
            batch_id: plan.id.clone(),
            request_id: origin.request_id.clone(),
            caller: plan.caller.clone(),
            thread_id: plan.thread_id.clone(),
            state,
            private_state,
            context: plan.context.clone().into_iter().chain(origin.secrets.clone()).collect(),
            secret_keys: registry.secret_keys.clone(),
            secrets: Secrets::of(origin.secrets.values()),
            limits: registry.limits,
            views: Default::default(),
        };
        let mut tally = plan.start.head.tally.clone();
        let counted = job.steps.iter().filter_map(|step| {
            if let Step::Finished(finished) = step { Some(&finished.counted) } else { None }
        });
        counted.flatten().for_each(|tool| tally.add(tool));
        Self {
            storage: &engine.storage,
            caps: Caps::new(tally, plan.thread_id.is_some() && thread.is_none()),
            on_error: plan.on_error.as_ref().and_then(|written| OnError::from_request(written).ok()),
            fence: job.lease.as_ref().map(|lease| lease.fence),
            steps: std::mem::take(&mut job.steps).into(),
            began: (
                Instant::now(),
                if job.lease.is_some() { (clock::now() - plan.created_at).max(0) as f64 } else { 0.0 },
            ),
            plan,
            catalog,
            thread,
            origin,
            facts,
        }
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps.into_inner()
    }

    /// The arguments that a call is to run with, which an approver may have changed.
    fn args(&self, position: usize) -> Option<Arc<Object>> {
        match &self.steps.lock()[position] {
            Step::Decided { verdict: Verdict::Edit(args), .. } => Some(args.clone().into()),
            _ => self.plan.calls[position].args.clone().ok(),
        }
    }

    /// Runs every call that can run. One that must follow a call which is waiting for approval waits too.
    pub async fn calls(&self) -> Result<(), Refusal> {
        let tools: Vec<_> = self.plan.calls.iter().map(|call| self.catalog.resolve(&call.name)).collect();
        let must_follow = |later: usize, earlier: usize| match (&tools[later], &tools[earlier]) {
            (Ok(second), Ok(first)) => {
                would_race((first, || self.args(earlier)), (second, || self.args(later)))
            }
            _ => false,
        };
        let mut is_done: Vec<_> =
            self.steps.lock().iter().map(|step| matches!(step, Step::Finished(_))).collect();
        let mut queued: Vec<(usize, Vec<usize>)> = (0..tools.len())
            .filter(|position| !is_done[*position])
            .map(|later| (later, (0..later).filter(|earlier| must_follow(later, *earlier)).collect()))
            .collect();
        let (mut running, mut verdict) = (FuturesUnordered::new(), Ok(()));
        loop {
            let ready = queued.extract_if(.., |(_, before)| before.iter().all(|earlier| is_done[*earlier]));
            running.extend(ready.map(|(at, _)| self.call(at, &tools[at]).map(move |ran| (at, ran))));
            let Some((position, ran)) = running.next().await else { return verdict };
            let has_followers = || queued.iter().any(|(_, before)| before.contains(&position));
            match ran {
                Ok(Ran::Finished) => is_done[position] = true,
                // A resume would run it again, over whatever its followers had done.
                Ok(Ran::Unstored(refusal)) if has_followers() => verdict = verdict.and(Err(refusal)),
                Ok(Ran::Unstored(_) | Ran::Waiting) => {}
                Err(refusal) => verdict = verdict.and(Err(refusal)),
            }
        }
    }

    async fn call(&self, position: usize, tool: &Result<&Tool, CallError>) -> Result<Ran, Refusal> {
        let call = &self.plan.calls[position];
        let started_ms = self.began.1 + self.began.0.elapsed().as_micros() as f64 / 1000.0;
        self.send("started", position, || json!({}));
        let step = self.steps.lock()[position].clone();
        let prelude =
            if let Step::Decided { prelude, .. } = &step { prelude.clone() } else { Prelude::default() };
        let wrote_earlier = step.started_a_write();
        let approval = match step {
            Step::Started => Err(Finished::outcome_unknown()),
            Step::Decided { args, verdict: Verdict::Approve, .. } => Ok(Approval::Approved(args)),
            Step::Decided { verdict: Verdict::Edit(args), .. } => Ok(Approval::Edited(args)),
            Step::Decided { verdict: Verdict::Reject(reason), .. } => {
                Err(Finished::failed(ErrorCode::Rejected.error(reason)))
            }
            Step::Decided { verdict: Verdict::Respond(text), .. } => Err(Finished::answered(text)),
            _ if self.plan.can_ask && self.fence.is_some() => Ok(Approval::CanAsk),
            _ => Ok(Approval::NobodyToAsk),
        };
        let ran = match (approval, tool) {
            (Ok(approval), Ok(tool)) => policy::run(self, position, call, tool, approval, prelude).await,
            (Ok(_), Err(error)) => Ok(self.audited(call, None, Finished::failed(error.clone()))),
            (Err(finished), tool) => Ok(self.audited(call, tool.as_ref().ok().copied(), finished)),
        };
        let mut finished = match ran {
            Ok(finished) => Finished {
                started_ms,
                started_a_write: wrote_earlier || finished.started_a_write,
                ..finished
            },
            Err(Halt::Storage(refusal)) => return Err(refusal),
            Err(Halt::Approval { args, expires_in, prelude }) => {
                self.steps.lock()[position] =
                    Step::Pending { args, expires_at: clock::now() + expires_in.as_millis() as i64, prelude };
                return Ok(Ran::Waiting);
            }
        };
        if let Some(tool) = tool.as_ref().ok().filter(|tool| tool.spec.name != call.name) {
            finished.repairs.insert(0, format!("name: read {} as {}", call.name, tool.spec.name));
        }
        self.send("result", position, || {
            let (report, content) = CallReport::of(call, finished.clone(), &self.catalog.registry.channels);
            let mut data = json::to_value(&report);
            data["content"] = json::to_value(&content);
            data
        });
        Ok(self
            .record(position, finished, tool.as_ref().is_ok_and(|tool| tool.spec.effect != Effect::Read))
            .await)
    }

    fn audited(&self, call: &Call, tool: Option<&Tool>, finished: Finished) -> Finished {
        telemetry::call_finished(
            &self.facts,
            &call.id,
            tool.map(|tool| &tool.meter),
            0,
            &finished.outcome,
            Duration::ZERO,
        );
        finished
    }

    /// Keeps a result, and stores it if running the call again would matter. The last needs no write of its own.
    async fn record(&self, position: usize, finished: Finished, has_effect: bool) -> Ran {
        let write = {
            let mut steps = self.steps.lock();
            steps[position] = Step::Finished(finished.into());
            let worth_storing = has_effect && !steps.iter().all(|step| matches!(step, Step::Finished(_)));
            self.fence
                .filter(|_| worth_storing)
                .map(|fence| step_write(&self.plan.id, fence, position, &steps[position]))
        };
        let Some(write) = write else { return Ran::Finished };
        // If storage is really down the commit fails too, and the result is salvaged from there.
        match Box::pin(self.storage.write(write)).await {
            Ok(_) => Ran::Finished,
            Err(error) => Ran::Unstored(error.into()),
        }
    }

    fn send(&self, name: &'static str, position: usize, data: impl FnOnce() -> Value) {
        if let Some(events) = &self.origin.events {
            let call = &self.plan.calls[position];
            let mut fields = json::into_object(
                json!({"batch_id": self.plan.id, "index": position, "tool_call_id": call.id, "name": call.name}),
            );
            fields.extend(json::into_object(data()));
            let _ = events.try_send(Event { name, data: fields.into() });
        }
    }
}

#[async_trait]
impl Batch for Run<'_> {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn storage(&self) -> &Storage {
        self.storage
    }

    fn store(&self) -> &Store {
        &self.catalog.registry.store
    }

    fn workers(&self) -> &Workers {
        &self.catalog.registry.workers
    }

    fn span(&self) -> &Span {
        &self.origin.span
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn on_error(&self) -> Option<&OnError> {
        self.on_error.as_ref()
    }

    fn is_private(&self, channel: &str) -> bool {
        self.catalog.registry.channels.is_private(channel)
    }

    fn tool(&self, name: &str) -> Option<&Tool> {
        self.catalog.get(name)
    }

    fn offered(&self) -> Value {
        self.catalog.offered().map(|tool| json::to_value(&tool.spec)).collect()
    }

    fn emit(&self, position: usize, progress: Value) {
        if self.origin.events.as_ref().is_some_and(|events| events.capacity() > ROOM_FOR_RESULTS) {
            self.send("progress", position, || json!({"progress": progress}));
        }
    }

    async fn messages(&self, last: Option<usize>) -> Result<Vec<Value>, CallError> {
        let start = &self.plan.start;
        let stored = match (self.thread, last) {
            (None, _) => Vec::new(),
            (Some(thread), None) => thread.transcript(self.storage).await?,
            (Some(thread), Some(last)) => {
                let rows =
                    self.storage.last_messages(&thread.key, last.saturating_add(start.removed.len())).await?;
                rows.iter().map(Stored::from_row).collect::<Result<_, _>>()?
            }
        };
        let mut entries: Vec<_> = start.laid_over(stored).iter().flat_map(Stored::entries).cloned().collect();
        Ok(entries.split_off(entries.len().saturating_sub(last.unwrap_or(usize::MAX))))
    }

    async fn store_intent(&self, position: usize) -> Result<(), Refusal> {
        let fence = self
            .fence
            .ok_or_else(|| RefusalCode::Internal.because("A write was planned outside the ledger."))?;
        if !self.storage.write(step_write(&self.plan.id, fence, position, &Step::Started)).await? {
            // The lease will be found lost within moments, and the caller given the new owner's answer.
            std::future::pending::<()>().await;
        }
        self.steps.lock()[position] = Step::Started;
        Ok(())
    }
}
