//! Waiting for a batch to change, on whichever replica it does.

use std::sync::Arc;
use std::time::Duration;

use super::database::Database;
use super::queue::{Group, Queue};
use super::sql::Sql;
use super::{BatchRow, Fence, Result, Storage, StorageError};
use crate::clock;

const TICK_MS: i64 = 100;

/// A batch's fence, and whether it is overdue. `None` if it is gone.
type Glimpse = Option<(Fence, bool)>;

pub(super) type Watcher = Queue<String, Result<Glimpse>>;

pub(super) fn watcher(database: Arc<Database>) -> Watcher {
    Queue::start(1, move |group, _| look_together(Arc::clone(&database), group))
}

async fn look_together(database: Arc<Database>, group: Group<String, Result<Glimpse>>) {
    let sql = Sql::with_rows(
        "with given (number, wanted) as ({rows}) select number,
           (select fence from toolyard_batches where id = wanted),
           (select due_at - {now} from toolyard_batches where id = wanted)
         from given",
        group.iter().enumerate().map(|(number, (id, _))| [number.into(), id.as_str().into()]),
    );
    let mut seen = vec![None; group.len()];
    let read = database.fetch(&sql).await.and_then(|rows| {
        rows.into_iter().try_for_each(|mut row| {
            let (number, fence, due_in) =
                (row.take::<u64>()?, row.take::<Option<i64>>()?, row.take::<Option<i64>>()?);
            seen[number as usize] = fence.zip(due_in).map(|(fence, due_in)| (Fence(fence), due_in < 0));
            Ok(())
        })
    });
    let read = read.map_err(Arc::new);
    for ((_, waiter), glimpse) in group.into_iter().zip(seen) {
        let _ = waiter.send(read.clone().map_err(StorageError::Shared).map(|()| glimpse));
    }
}

impl Storage {
    /// Ends once a batch is no longer as it was read.
    pub async fn batch_changed(&self, row: &BatchRow) -> Result<()> {
        loop {
            // All who wait look at the same moments, and so share their statements.
            tokio::time::sleep(Duration::from_millis((TICK_MS - clock::now() % TICK_MS).unsigned_abs()))
                .await;
            if self.watcher.ask(row.id.clone()).await?? != Some((row.fence, row.overdue)) {
                return Ok(());
            }
        }
    }
}
