//! Doing what commits have left to be done.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::errand::{self, Errand, JobUpdate, LANE};
use super::request::Preconditions;
use super::service::Engine;
use super::steps::claim::{Claim, Turn};
use super::{cancel, recovery};
use crate::model::{Key, Limits, Refusal, Space};
use crate::registry::Registry;
use crate::storage::{self, Also, ErrandRow, Fenced, Write, payload};
use crate::thread::{Cause, Edit, Thread};
use crate::webhook::Webhook;

/// How soon an errand is found that another replica left, or that has come due.
const POLL: Duration = Duration::from_millis(500);
const AT_ONCE_IN_A_LANE: usize = 32;
/// Longer work goes on in a task of its own, and its errand is looked at again.
const LONGEST_TRY: Duration = Duration::from_secs(2);
const WEBHOOK_RETRIED_FOR: Duration = Duration::from_secs(24 * 3600);

impl Engine {
    pub async fn run_errands(self: &Arc<Self>) {
        let mut places = HashMap::<Key, Arc<Semaphore>>::new();
        loop {
            let registry = self.registry();
            for webhook in [None].into_iter().chain(registry.webhooks.iter().map(Some)) {
                let lane = webhook.map_or(LANE, |webhook| webhook.lane);
                let places = places.entry(lane).or_insert_with(|| Semaphore::new(AT_ONCE_IN_A_LANE).into());
                if let Err(error) = self.start_errands(lane, webhook, places).await {
                    tracing::debug!(%error, "cannot take errands");
                }
            }
            drop(registry);
            let _ = timeout(POLL, self.storage.nudged()).await;
        }
    }

    async fn start_errands(
        self: &Arc<Self>,
        lane: Key,
        webhook: Option<&Webhook>,
        places: &Arc<Semaphore>,
    ) -> storage::Result<()> {
        let (free, longest) = (places.available_permits(), webhook.map_or(LONGEST_TRY, |_| Webhook::TIMEOUT));
        let rows = if free > 0 {
            self.storage.take_errands(&lane, free, longest + LONGEST_TRY).await?
        } else {
            Vec::new()
        };
        let may_be_more = rows.len() == free;
        for row in rows {
            let (engine, webhook, place) =
                (Arc::clone(self), webhook.cloned(), Arc::clone(places).try_acquire_owned());
            tokio::spawn(async move {
                let again_in = match &webhook {
                    Some(webhook) => deliver(webhook, &row).await,
                    None => engine.try_errand(&row).await,
                };
                // If storage fails here, the errand comes due again by itself.
                let _ = match again_in {
                    Some(pause) => engine.storage.put_off_errand(&row.id, pause).await,
                    None => engine.storage.finish_errand(&row.id).await,
                };
                drop(place);
                if may_be_more {
                    engine.storage.nudge();
                }
                if let Some(pause) = again_in.filter(|pause| *pause < POLL) {
                    sleep(pause).await;
                    engine.storage.nudge();
                }
            });
        }
        Ok(())
    }

    /// Gives the time until the next try, if one is needed.
    async fn try_errand(self: &Arc<Self>, row: &ErrandRow) -> Option<Duration> {
        let (engine, errand) = (Arc::clone(self), payload::decode(&row.payload));
        let work = self.to_completion(async move {
            match errand? {
                Errand::Wake { batch } => recovery::wake(&engine, &batch).await,
                Errand::Cancel { space, batch } => {
                    cancel::stop_batch(&engine, &space, &batch).await.map(|()| true)
                }
                Errand::Dismiss { space, thread } => {
                    cancel::stop_thread(&engine, &space, &thread).await.map(|()| true)
                }
                Errand::Relink { batch, signal } => {
                    let _: Fenced = engine
                        .storage
                        .write(Write::new().and(errand::send_signal(signal, &batch, &Ok(Value::Null), false)))
                        .await?;
                    Ok(true)
                }
                Errand::Update(update) => apply_all(&engine, &update.caller.space, &update.thread).await,
            }
        });
        let is_done = matches!(timeout(LONGEST_TRY, work).await, Ok(Ok(true)));
        (!is_done).then(|| (row.age / 10).clamp(Duration::from_millis(20), Duration::from_secs(3)))
    }

    /// Keeps each webhook's backlog within its limit, and drops that of one which has left the config.
    pub async fn trim_webhooks(&self) -> storage::Result<()> {
        let registry = self.registry();
        for webhook in &registry.webhooks {
            let dropped = self.storage.trim_errands(&webhook.lane, registry.limits.webhook_backlog).await?;
            if dropped > 0 {
                Limits::hit("webhook_backlog");
                tracing::warn!(
                    host = webhook.host(),
                    dropped,
                    "a webhook is past `limits.webhook_backlog`, so its oldest events were dropped"
                );
            }
        }
        self.storage.drop_forgotten_errands(WEBHOOK_RETRIED_FOR, &LANE).await
    }
}

/// Each pause is about half of the time so far, up to an hour.
async fn deliver(webhook: &Webhook, row: &ErrandRow) -> Option<Duration> {
    let delivered = webhook.deliver(row.id, payload::unwrap(&row.payload).ok()?).await;
    metrics::counter!("toolyard_webhook_deliveries_total", "outcome" => if delivered.is_ok() { "success" } else { "error" }).increment(1);
    let (reason, is_last) = (delivered.err()?, row.age > WEBHOOK_RETRIED_FOR);
    if is_last {
        tracing::warn!(
            host = webhook.host(),
            reason,
            "an event was dropped, after a day of tries at its webhook"
        );
    } else {
        tracing::info!(
            host = webhook.host(),
            reason,
            "a webhook did not take an event, which will be sent again"
        );
    }
    (!is_last).then(|| {
        (row.age / 2)
            .clamp(Duration::from_secs(1), Duration::from_secs(3600))
            .mul_f64(1.0 + fastrand::f64() / 4.0)
    })
}

/// Applies the updates of a thread's jobs, in the order that those finished. It is false while a batch is open.
async fn apply_all(engine: &Engine, space: &Space, id: &str) -> Result<bool, Refusal> {
    let registry = engine.registry();
    let mut claim = Claim::new(engine, space, id, Preconditions::default(), &registry.limits);
    claim.deadline = Instant::now() + LONGEST_TRY / 2;
    loop {
        let turn = claim.judge(claim.look().await?).await;
        // Read after the thread, so that a deletion in between makes the write stale.
        let Some((errand, stored)) = engine.storage.next_errand_of(&space.thread_key(id)).await? else {
            return Ok(true);
        };
        match (turn, payload::decode(&stored)?) {
            (Ok(Turn::Free(thread)), Errand::Update(update)) => {
                let write = next_version(&thread, update, &registry).and([Also::FinishErrand(errand)]);
                let _: Fenced = engine.storage.write(write).await?;
            }
            (Ok(Turn::Busy), _) => claim.wait(claim.deadline).await,
            _ => return Ok(false),
        }
    }
}

fn next_version(thread: &Thread, update: JobUpdate, registry: &Registry) -> Write {
    let (JobUpdate { job, caller, writer, updates, .. }, mut edit) = (update, Edit::of(thread));
    edit.head.last_batch = thread.head.last_batch.clone();
    if let Err(refusal) = updates.iter().try_for_each(|update| edit.update(update, false, registry.rules())) {
        tracing::warn!(
            job,
            reason = refusal.detail,
            "a job's update does not fit its thread's state, and was not applied"
        );
        return Write::new();
    }
    let cause = Cause { batch_id: Some(job), writers: vec![writer], ..Cause::new("job", &caller) };
    Write::of_thread(edit.to_write(thread, cause))
}
