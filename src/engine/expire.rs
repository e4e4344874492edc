//! Settling the batches that nobody has come back for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::recovery;
use super::service::Engine;
use super::steps::claim::Obstacle;
use crate::model::Refusal;
use crate::storage::{BatchRow, StorageError};

const SETTLED_AT_ONCE: usize = 32;
/// An expiry lets a batch's approved calls run, and the sweep does not wait for slow ones.
const LONGEST_WAIT_FOR_ONE: Duration = Duration::from_secs(1);

impl Engine {
    /// Closes or resumes the batches whose replica is gone, and ends the waits that have expired.
    pub async fn sweep(self: &Arc<Self>) -> Result<(), StorageError> {
        let (mut after, mut more) = (String::new(), true);
        while more {
            let rows;
            (rows, more) = self.storage.neglected_batches(&after).await?;
            after = rows.last().map(|row| row.id.clone()).unwrap_or_default();
            let settle =
                |row| async { drop(tokio::time::timeout(LONGEST_WAIT_FOR_ONE, self.settle(row)).await) };
            stream::iter(rows.into_iter().filter(|row| row.overdue))
                .for_each_concurrent(SETTLED_AT_ONCE, settle)
                .await;
        }
        Ok(())
    }

    pub(super) async fn settle(self: &Arc<Self>, row: BatchRow) -> Result<(), Refusal> {
        let engine = Arc::clone(self);
        self.to_completion(async move { recovery::clear(&engine, Obstacle::Overdue(row)).await }).await
    }
}
