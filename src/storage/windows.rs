//! Sliding windows and counts that are exact over all replicas.

use std::time::Duration;

use super::sql::Sql;
use super::{Result, Storage};
use crate::model::Key;

impl Storage {
    /// Counts a call against one of a thread's caps, unless `most` have been. `before` were made before counting began here.
    pub async fn count(&self, thread: &Key, key: &Key, before: u64, most: u64) -> Result<bool> {
        let sql = Sql::new(
            "insert into toolyard_counts as c (thread, key, calls) values ($1, $2, $3)
             on conflict (thread, key) do update set calls = c.calls + 1 where c.calls < $4",
        );
        Ok(self.database.execute(&sql.bind(thread).bind(key).bind(before + 1).bind(most)).await? > 0)
    }

    /// Adds one to a thread's count, and gives it.
    pub async fn count_on(&self, thread: &Key, key: &Key) -> Result<i64> {
        let sql = Sql::new(
            "insert into toolyard_counts as c (thread, key, calls) values ($1, $2, 1)
             on conflict (thread, key) do update set calls = c.calls + 1 returning calls",
        );
        Ok(self.database.fetch_one(&sql.bind(thread).bind(key), |row| row.take()).await?.unwrap_or(1))
    }

    /// Admits a call unless `calls` were admitted within the last `per`. If so, gives the time to wait.
    ///
    /// Admissions are numbered, so this looks at one row: the admission `calls` places back.
    pub async fn admit(&self, key: &Key, calls: u64, per: Duration) -> Result<Option<Duration>> {
        let mut transaction = self.database.begin_patiently().await?;
        let connection = &mut transaction.connection;
        let take_turn = Sql::new(
            "insert into toolyard_windows as w (key, admitted, expires_at) values ($1, 1, {now} + $2)
             on conflict (key) do update set admitted = w.admitted + 1, expires_at = {now} + $2
             returning admitted",
        );
        let mut rows = connection.fetch(&take_turn.bind(key).bind(per + Duration::from_secs(60))).await?;
        let number: i64 = rows.first_mut().map_or(Ok(1), |row| row.take())?;

        let blocker =
            Sql::new("select admitted_at + $3 - {now} from toolyard_hits where key = $1 and number = $2");
        let blocker = blocker.bind(key).bind(number.saturating_sub_unsigned(calls)).bind(per);
        let wait: Option<i64> =
            connection.fetch(&blocker).await?.first_mut().map(|row| row.take()).transpose()?;
        if let Some(wait) = wait.and_then(|wait| u64::try_from(wait).ok()) {
            transaction.rollback().await;
            return Ok(Some(Duration::from_millis(wait + 1)));
        }

        let record = Sql::new(
            "insert into toolyard_hits (key, number, admitted_at, expires_at) values ($1, $2, {now}, {now} + $3)
             on conflict (key, number) do update set admitted_at = excluded.admitted_at, expires_at = excluded.expires_at",
        );
        connection.execute(&record.bind(key).bind(number).bind(per)).await?;
        transaction.commit().await.map(|()| None)
    }
}
