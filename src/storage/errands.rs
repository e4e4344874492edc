//! Work that a commit leaves for any replica to do. Each is done at least once.

use std::time::Duration;

use super::sql::{Row, Sql};
use super::{Result, Storage};
use crate::model::Key;

pub struct NewErrand {
    pub(super) id: Key,
    pub(super) lane: Key,
    pub(super) thread: Option<Key>,
    pub(super) due_in: Duration,
    pub(super) payload: Vec<u8>,
}

impl NewErrand {
    /// Errands of one lane share its places, so a slow lane holds up no other.
    pub fn new(lane: Key, due_in: Duration, payload: Vec<u8>) -> Self {
        Self { id: Key(uuid::Uuid::now_v7().into_bytes()), lane, thread: None, due_in, payload }
    }

    /// A thread's errands are done in their order, and erased with it.
    pub fn of_thread(self, thread: Key) -> Self {
        Self { thread: Some(thread), ..self }
    }
}

pub struct ErrandRow {
    pub id: Key,
    pub age: Duration,
    pub payload: Vec<u8>,
}

impl Storage {
    /// Ends when this replica has stored an errand, or has room for one.
    pub async fn nudged(&self) {
        self.nudge.notified().await;
    }

    pub fn nudge(&self) {
        self.nudge.notify_one();
    }

    /// Takes up to `most` errands that are due. No other replica is given them for the time `held_for`.
    pub async fn take_errands(&self, lane: &Key, most: usize, held_for: Duration) -> Result<Vec<ErrandRow>> {
        const DUE: &str = "select id from toolyard_errands where lane = $1 and due_at <= {today}";
        // There are mostly none, and to SQLite an update is a write even if it changes nothing.
        if self.database.fetch(&Sql::new(DUE).then(" limit 1").bind(lane)).await?.is_empty() {
            return Ok(Vec::new());
        }
        let take = Sql::new(format!(
            "update toolyard_errands set due_at = {{now}} + $3 where id in ({DUE} order by due_at limit $2 {{skip locked}})
             returning id, {{now}} - created_at, payload"
        ));
        let read = |row: &mut Row| {
            let (id, age) = (row.take()?, row.take::<i64>()?.try_into().unwrap_or(0));
            Ok(ErrandRow { id, age: Duration::from_millis(age), payload: row.take()? })
        };
        self.database.fetch(&take.bind(lane).bind(most).bind(held_for)).await?.iter_mut().map(read).collect()
    }

    /// The id and payload of a thread's oldest errand.
    pub async fn next_errand_of(&self, thread: &Key) -> Result<Option<(Key, Vec<u8>)>> {
        let sql = Sql::new("select id, payload from toolyard_errands where thread = $1 order by id limit 1");
        self.database.fetch_one(&sql.bind(thread), |row| Ok((row.take()?, row.take()?))).await
    }

    pub async fn put_off_errand(&self, id: &Key, due_in: Duration) -> Result<()> {
        let sql = Sql::new("update toolyard_errands set due_at = {now} + $2 where id = $1");
        self.database.execute(&sql.bind(id).bind(due_in)).await.map(drop)
    }

    pub async fn finish_errand(&self, id: &Key) -> Result<()> {
        self.database
            .execute(&Sql::new("delete from toolyard_errands where id = $1").bind(id))
            .await
            .map(drop)
    }

    /// Drops all but the newest errands of a lane, and counts those dropped.
    pub async fn trim_errands(&self, lane: &Key, keep: usize) -> Result<u64> {
        let sql = Sql::new(
            "delete from toolyard_errands where lane = $1
             and id <= (select id from toolyard_errands where lane = $1 order by id desc limit 1 offset $2)",
        );
        self.database.execute(&sql.bind(lane).bind(keep)).await
    }

    /// Drops the errands that have been due for this long, which is what becomes of a lane that nobody serves.
    pub async fn drop_forgotten_errands(&self, overdue_by: Duration, except_lane: &Key) -> Result<()> {
        let sql = Sql::new("delete from toolyard_errands where lane <> $1 and due_at < {today} - $2");
        self.database.execute(&sql.bind(except_lane).bind(overdue_by)).await.map(drop)
    }
}
