//! Keeps this replica's running batches alive in the ledger, and learns when one is cancelled or taken over.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::database::Database;
use super::sql::Sql;
use super::{Fence, Fenced, Result, Storage, Write};
use crate::json;

/// How often a batch that is still running checks whether another replica has asked it to stop.
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Leases {
    pub database: Arc<Database>,
    length: Duration,
    held: Mutex<HashMap<Fence, Held>>,
    /// Given up with their batch unfinished. Ending them early lets a retry resume at once.
    abandoned: Mutex<Vec<(Fence, Instant)>>,
}

struct Held {
    batch: String,
    taken: Instant,
    renewed: Instant,
    cancel: CancellationToken,
    stop: CancellationToken,
}

/// The right to run a batch, renewed for as long as this lives.
pub struct Lease {
    leases: Arc<Leases>,
    pub fence: Fence,
    /// Fires when the batch is cancelled or taken over. After a takeover, its writes fail on the fence.
    pub stop: CancellationToken,
    /// The parent of `stop`, which fires only when someone has asked for it.
    cancel: CancellationToken,
    settled: bool,
}

impl Storage {
    /// Applies a write that makes a batch run here, and starts renewing it.
    pub async fn lease(&self, batch: &str, write: Write) -> Result<Fenced<Lease>> {
        let (fence, cancel, taken) = (write.fence, CancellationToken::new(), Instant::now());
        let stop = cancel.child_token();
        // Made first, so that a write which fails but lands is released like any other abandoned lease.
        let lease = Lease {
            leases: Arc::clone(&self.leases),
            fence,
            stop: stop.clone(),
            cancel: cancel.clone(),
            settled: false,
        };
        if self.write(write).await?.is_stale() {
            lease.settle();
            return Ok(Fenced::Stale);
        }
        self.leases
            .held
            .lock()
            .insert(fence, Held { batch: batch.to_owned(), taken, renewed: taken, cancel, stop });
        Ok(Fenced::Applied(lease))
    }
}

impl Lease {
    /// Makes sure that no other replica has taken the batch over. Storage is asked only after a pause or an outage.
    pub async fn confirm(&self) -> Result<Fenced> {
        let Leases { database, length, held, .. } = &*self.leases;
        let Some((batch, renewed)) =
            held.lock().get(&self.fence).map(|held| (held.batch.clone(), held.renewed))
        else {
            return Ok(Fenced::Stale);
        };
        // The margin is for clocks that run at different speeds.
        if renewed.elapsed() < *length - *length / 8 {
            return Ok(Fenced::Applied(()));
        }
        let asked = Instant::now();
        let renew = Sql::new("update toolyard_batches set due_at = {now} + $3 where id = $1 and fence = $2");
        if database.execute(&renew.bind(batch.as_str()).bind(self.fence.0).bind(*length)).await? == 0 {
            return Ok(Fenced::Stale);
        }
        held.lock().entry(self.fence).and_modify(|held| held.renewed = asked);
        // The pause may have come again, while the answer was on its way.
        Box::pin(self.confirm()).await
    }

    /// Ends this lease in favour of the batch's next one, which must stop too if this was asked to.
    ///
    /// `stop` would not do: the write that made the next lease moved the fence, which looks like a takeover.
    pub fn hand_over_to(self, next: &Self) {
        if self.cancel.is_cancelled() {
            next.cancel.cancel();
        }
        self.settle();
    }

    /// Ends the lease of a batch that is no longer running under it.
    pub fn settle(mut self) {
        self.settled = true;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.held.lock().remove(&self.fence);
        if !self.settled {
            self.leases.abandoned.lock().push((self.fence, Instant::now()));
        }
    }
}

impl Leases {
    pub fn start(database: Arc<Database>, length: Duration) -> Arc<Self> {
        let leases = Arc::new(Self { database, length, held: Mutex::default(), abandoned: Mutex::default() });
        tokio::spawn(Self::tend(
            Arc::downgrade(&leases),
            POLL.min(length / 4).max(Duration::from_millis(10)),
        ));
        leases
    }

    pub fn is_held(&self, fence: Fence) -> bool {
        self.held.lock().contains_key(&fence)
    }

    pub fn cancel(&self, batch: &str) {
        self.held.lock().values().filter(|held| held.batch == batch).for_each(|held| held.cancel.cancel());
    }

    async fn tend(leases: Weak<Self>, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            let Some(leases) = leases.upgrade() else { return };
            if let Err(error) = leases.renew().await.and(leases.listen().await).and(leases.release().await) {
                tracing::debug!(%error, "cannot tend the leases");
            }
        }
    }

    fn fences(&self, wanted: impl Fn(&Held) -> bool) -> Vec<i64> {
        self.held.lock().iter().filter(|(_, held)| wanted(held)).map(|(fence, _)| fence.0).collect()
    }

    /// Sets when these leases end, and gives the ones that it reached.
    async fn set_due(&self, fences: &[i64], due_in_millis: i64) -> Result<Vec<Fence>> {
        if fences.is_empty() {
            return Ok(Vec::new());
        }
        let fences = json::to_string(&fences);
        // A locked row is being written by its owner. Waiting for it could deadlock with that write's group.
        let sql = Sql::new(
            "update toolyard_batches set due_at = {now} + $2 where id in (
               select id from toolyard_batches
               where plan is not null and status = 'running' and fence in {numbers in $1} {skip locked}
             ) returning fence",
        );
        let mut rows = self.database.fetch(&sql.bind(fences.as_str()).bind(due_in_millis)).await?;
        rows.iter_mut().map(|row| row.take().map(Fence)).collect()
    }

    async fn renew(&self) -> Result<()> {
        let due = self.fences(|held| held.renewed.elapsed() > self.length / 4);
        let asked = Instant::now();
        for fence in self.set_due(&due, self.length.as_millis().try_into().unwrap_or(i64::MAX)).await? {
            self.held.lock().entry(fence).and_modify(|held| held.renewed = asked);
        }
        Ok(())
    }

    async fn release(&self) -> Result<()> {
        self.abandoned.lock().retain(|(_, since)| since.elapsed() < self.length);
        let fences: Vec<_> = self.abandoned.lock().iter().map(|(fence, _)| fence.0).collect();
        self.set_due(&fences, -1).await?;
        self.abandoned.lock().retain(|(fence, _)| !fences.contains(&fence.0));
        Ok(())
    }

    async fn listen(&self) -> Result<()> {
        let fences = self.fences(|held| held.taken.elapsed() > POLL);
        if fences.is_empty() {
            return Ok(());
        }
        let listed = json::to_string(&fences);
        let sql = Sql::new(
            "select fence, cancel_requested from toolyard_batches where plan is not null and fence in {numbers in $1}",
        );
        let mut rows = self.database.fetch(&sql.bind(listed.as_str())).await?;
        let is_cancelled: HashMap<i64, bool> =
            rows.iter_mut().map(|row| Ok((row.take()?, row.take()?))).collect::<Result<_>>()?;
        let all = self.held.lock();
        for (fence, held) in fences.iter().filter_map(|fence| Some((fence, all.get(&Fence(*fence))?))) {
            match is_cancelled.get(fence) {
                Some(true) => held.cancel.cancel(),
                Some(false) => {}
                None => held.stop.cancel(),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config_text::{Place, Placed};
    use crate::storage::{BatchChange, BatchStatus, BatchWrite, NewBatch, StorageSettings};

    async fn take(storage: &Storage, change: BatchChange) -> Lease {
        let batch = Some(BatchWrite { id: "b".to_owned(), change });
        match storage.lease("b", Write { batch, ..Write::new() }).await.unwrap() {
            Fenced::Applied(lease) => lease,
            Fenced::Stale => panic!("nobody else writes"),
        }
    }

    #[tokio::test]
    async fn a_lease_hands_over_a_cancel_but_not_the_loss_of_its_own_fence() {
        for is_cancelled in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let url = format!("sqlite://{}/storage.db", folder.path().display());
            let value = StorageSettings { url, ..StorageSettings::default() };
            let storage = Storage::open(&Placed { value, at: Place::named("test") }).unwrap();
            storage.migrate().await.unwrap();
            let (status, due_in) = (BatchStatus::Running, Duration::from_secs(60));
            let new = NewBatch {
                space: crate::model::Principal::anonymous().space,
                marks: crate::storage::history::Marks::of([]),
                record: Vec::new(),
                thread: None,
                idempotency_key: None,
                fingerprint: None,
                status,
                due_in,
                plan: Some(Vec::new()),
                answer: Vec::new(),
                steps: Vec::new(),
            };
            let first = take(&storage, BatchChange::Insert(new)).await;
            if is_cancelled {
                storage.request_cancel("b").await.unwrap();
            }
            let (expected, answer, steps) = (first.fence, Vec::new(), Vec::new());
            let next = take(
                &storage,
                BatchChange::Update {
                    expected,
                    status,
                    due_in,
                    plan: None,
                    answer,
                    marks: None,
                    record: None,
                    steps,
                },
            )
            .await;
            first.stop.cancelled().await;
            first.hand_over_to(&next);
            assert_eq!(next.stop.is_cancelled(), is_cancelled);
        }
    }
}
