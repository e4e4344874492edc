//! Reading the ledger.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::database::Database;
use super::history::Whose;
use super::reader::Reader;
use super::sql::{Row, Sql};
use super::{Fence, Result, Steps, Storage, StorageError};
use crate::model::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BatchStatus {
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

impl BatchStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

pub struct BatchRow {
    pub id: String,
    pub space: Key,
    pub thread: Option<Key>,
    pub fingerprint: Option<Key>,
    pub fence: Fence,
    pub status: BatchStatus,
    /// Running: its lease has ended. Waiting: a wait has expired.
    pub overdue: bool,
    pub cancel_requested: bool,
    pub answer: Vec<u8>,
    /// Of an end user's batch.
    pub user: Option<String>,
}

pub struct BatchFilter<'a> {
    pub whose: Whose,
    pub status: Option<BatchStatus>,
    pub before: Option<&'a str>,
}

const BATCH_ID_LENGTH: usize = 34;

macro_rules! columns {
    () => {
        "id, space, thread, fingerprint, fence, status, due_at - {now}, cancel_requested, answer, user_id"
    };
}

const SELECT: &str = concat!("select ", columns!(), " from toolyard_batches");

pub(super) fn reader(database: &Arc<Database>) -> Reader {
    Reader::start(database, columns!(), "{given keys}")
}

impl Storage {
    fn batch_row(&self, row: &mut Row) -> Result<BatchRow> {
        let mut batch = BatchRow {
            id: row.take()?,
            space: row.take()?,
            thread: row.take()?,
            fingerprint: row.take()?,
            fence: Fence(row.take()?),
            status: crate::json::typed(row.take::<String>()?.into()).map_err(StorageError::Unreadable)?,
            overdue: row.take::<i64>()? < 0,
            cancel_requested: row.take()?,
            answer: row.take()?,
            user: row.take()?,
        };
        // After an outage this replica's own leases have lapsed too, and it still has those batches' results.
        batch.overdue &= !self.leases.is_held(batch.fence);
        Ok(batch)
    }

    /// Ids sort by time, so that the ledger lists and expires in the order of its key.
    pub fn new_batch_id() -> String {
        format!("b_{}", uuid::Uuid::now_v7().simple())
    }

    /// A job is a batch of one call, whose id extends that of the batch which the call came in.
    pub fn job_id(batch: &str, position: usize) -> String {
        format!("{batch}{position:04x}")
    }

    pub fn is_job_id(id: &str) -> bool {
        Self::is_batch_id(id) && id.len() > BATCH_ID_LENGTH
    }

    /// The id of a batch, or that of the batch which a job came from.
    pub fn batch_of(id: &str) -> &str {
        id.get(..BATCH_ID_LENGTH).unwrap_or(id)
    }

    pub fn is_batch_id(id: &str) -> bool {
        id.strip_prefix("b_").is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    pub async fn batch(&self, id: &str) -> Result<Option<BatchRow>> {
        self.database
            .fetch_one(&Sql::new(SELECT).then(" where id = $1").bind(id), |row| self.batch_row(row))
            .await
    }

    pub async fn batch_by_key(&self, key: &Key) -> Result<Option<BatchRow>> {
        self.batches_by_key.row(key).await?.as_mut().map(|row| self.batch_row(row)).transpose()
    }

    /// A page of batches, newest first.
    pub async fn batches(&self, filter: &BatchFilter<'_>, limit: usize) -> Result<(Vec<BatchRow>, bool)> {
        let is_open = filter.status.is_some_and(|status| !status.is_finished());
        let narrow = |sql| {
            Sql::then(sql, if is_open { " and plan is not null" } else { "" })
                .rows("and status = ?", filter.status.map(|status| [status.as_str().into()]))
                .rows("and id < ?", filter.before.map(|id| [id.into()]))
                .rows("order by id desc limit ?", [[limit.saturating_add(1).into()]])
        };
        let sql = filter.whose.select(Sql::new(""), columns!(), narrow).then(" order by id desc");
        self.database.page(sql, limit, |row| self.batch_row(row)).await
    }

    /// A thread's jobs, newest first: its open ones, or else all.
    pub async fn jobs(&self, thread: &Key, only_open: bool, limit: usize) -> Result<Vec<BatchRow>> {
        let sql = (Sql::new(SELECT)
            .then(" where thread = $1 and length(id) > $2")
            .bind(thread)
            .bind(BATCH_ID_LENGTH))
        .then(if only_open { " and plan is not null" } else { "" })
        .then(" order by id || '' desc");
        Ok(self.database.page(sql, limit, |row| self.batch_row(row)).await?.0)
    }

    /// Changes what a running batch shows, and nothing else.
    pub async fn show_answer(&self, batch: &str, fence: Fence, answer: &[u8]) -> Result<()> {
        let sql = Sql::new("update toolyard_batches set answer = $3 where id = $1 and fence = $2");
        self.database.execute(&sql.bind(batch).bind(fence.0).bind(answer)).await.map(drop)
    }

    /// A page of the batches whose waits have expired, and of those that nobody has resumed for some leases.
    ///
    /// A job is not given that time, since it has no caller who might retry it.
    pub async fn neglected_batches(&self, after: &str) -> Result<(Vec<BatchRow>, bool)> {
        const LEASES_OF_GRACE: u32 = 3;
        // Sorting by an expression keeps the planner on the index of open batches, and off that of all ids.
        let sql = Sql::new(SELECT)
            .then(" where plan is not null")
            .then(
                " and due_at < {now} - case when status = 'running' and length(id) <= $3 then $1 else 0 end",
            )
            .then(" and id || '' > $2 order by id || ''")
            .bind(self.settings.lease.0 * LEASES_OF_GRACE)
            .bind(after)
            .bind(BATCH_ID_LENGTH);
        self.database.page(sql, 256, |row| self.batch_row(row)).await
    }

    pub async fn plan(&self, batch: &str) -> Result<Option<Vec<u8>>> {
        let sql = Sql::new("select plan from toolyard_batches where id = $1").bind(batch);
        Ok(self.database.fetch_one(&sql, Row::take).await?.flatten())
    }

    pub async fn steps(&self, batch: &str) -> Result<Steps> {
        let sql = Sql::new("select position, payload from toolyard_steps where batch = $1").bind(batch);
        self.database.fetch(&sql).await?.iter_mut().map(|row| Ok((row.take()?, row.take()?))).collect()
    }

    /// Asks whichever replica runs a batch to stop it.
    pub async fn request_cancel(&self, batch: &str) -> Result<()> {
        let sql =
            Sql::new("update toolyard_batches set cancel_requested = 1 where id = $1 and plan is not null");
        self.database.execute(&sql.bind(batch)).await?;
        self.leases.cancel(batch);
        Ok(())
    }

    /// Deletes up to `limit` batches that finished longer ago than the retention, and counts them.
    pub(super) async fn expire_batches(&self, limit: u64) -> Result<u64> {
        let retention = self.settings.retention.0;
        let cutoff = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(retention);
        let started_before = Self::first_batch_id_at(cutoff.as_millis() as i64);
        let sql = Sql::new(
            "delete from toolyard_batches where id in (select id from toolyard_batches
             where id < $1 and plan is null and due_at < {now} - $2 order by id limit $3)",
        );
        self.database.execute(&sql.bind(started_before.as_str()).bind(retention).bind(limit)).await
    }
}
