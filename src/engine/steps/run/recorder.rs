//! Brings the ledger up to date with running calls, one write at a time for each.

use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::engine::batch::Batch;
use crate::engine::ledger;
use crate::engine::progress::{Progress, Stage};
use crate::model::RefusalCode;
use crate::policy::{Caps, Interruption};
use crate::storage::{self, BatchWrite, Fenced, Lease, Storage, Write};

type UnderWay<'a> = Option<BoxFuture<'a, storage::Result<Fenced>>>;

pub struct Recorder<'a> {
    storage: &'a Storage,
    batch: &'a Batch,
    pub caps: Caps,
    /// Told when the last call has finished.
    pub all_finished: Notify,
    progress: Mutex<Vec<Progress>>,
    /// A write lands even if whoever began it is dropped, so the next must see it out, or it could land after that one.
    under_way: Vec<tokio::sync::Mutex<UnderWay<'a>>>,
}

impl<'a> Recorder<'a> {
    pub fn new(storage: &'a Storage, batch: &'a Batch, progress: Vec<Progress>, caps: Caps) -> Self {
        let under_way = batch.lease.iter().flat_map(|_| &progress).map(|_| Default::default()).collect();
        Self { storage, batch, caps, progress: progress.into(), under_way, all_finished: Notify::new() }
    }

    pub fn all(&self) -> MutexGuard<'_, Vec<Progress>> {
        self.progress.lock()
    }

    pub fn call(&self, position: usize) -> MappedMutexGuard<'_, Progress> {
        MutexGuard::map(self.progress.lock(), |calls| &mut calls[position])
    }

    pub fn into_progress(self) -> Vec<Progress> {
        let mut progress = self.progress.into_inner();
        progress
            .iter_mut()
            .enumerate()
            .for_each(|(position, call)| call.counted = self.caps.counted(position));
        progress
    }

    pub fn lease(&self) -> Result<&'a Lease, Interruption> {
        let unplanned = || RefusalCode::Internal.because("A write was planned outside the ledger.");
        self.batch.lease.as_ref().ok_or_else(|| Interruption::StorageFailed(unplanned()))
    }

    /// The change that stores a call as it is now, or as it will be at another stage.
    pub fn change(&self, position: usize, stage: Option<&Stage>) -> Result<BatchWrite, Interruption> {
        let (fence, mut call) = (self.lease()?.fence, self.call(position));
        self.batch.has_steps.store(true, Ordering::Relaxed);
        call.counted = self.caps.counted(position);
        Ok(ledger::record(&self.batch.plan.id, fence, position, stage.unwrap_or(&call.stage), &call))
    }

    pub async fn store(&self, position: usize, what: Store) -> Result<(), Interruption> {
        self.lease()?;
        if what == Store::Intent && self.batch.plan.first_intents.contains(&position) {
            self.call(position).stage = Stage::Started;
            return Ok(());
        }
        let mut under_way = self.under_way[position].lock().await;
        see_out(&mut under_way).await?;
        let (revision, is_behind) = {
            let call = self.call(position);
            (call.journal.revision(), call.journal.unstored().next().is_some())
        };
        let change = match what {
            // Several steps that ended together were stored by the first of them.
            Store::Journal if !is_behind => return Ok(()),
            Store::Journal | Store::Result => self.change(position, None)?,
            Store::Intent => self.change(position, Some(&Stage::Started))?,
        };
        *under_way = Some(Box::pin(self.storage.write(Write::of_batch(change))));
        see_out(&mut under_way).await?;
        let mut call = self.call(position);
        call.journal.note_stored(revision);
        if what == Store::Intent {
            call.stage = Stage::Started;
        }
        tracing::debug!(batch = self.batch.plan.id, position, "stored {}", what.name());
        Ok(())
    }
}

async fn see_out(under_way: &mut UnderWay<'_>) -> Result<(), Interruption> {
    let Some(write) = under_way else { return Ok(()) };
    let written = write.await;
    *under_way = None;
    Interruption::unless_applied(written)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Intent,
    Journal,
    Result,
}

impl Store {
    fn name(self) -> &'static str {
        match self {
            Self::Intent => "an intent to write",
            Self::Journal => "a journal",
            Self::Result => "a result",
        }
    }
}
