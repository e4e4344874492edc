//! Where the end of a wait is put by someone who does not hold its batch. The first to send one wins.

use super::sql::{Row, Sql};
use super::{Result, Storage};
use crate::model::Key;

pub struct SignalRow {
    pub batch: String,
    pub status: SignalStatus,
}

pub enum SignalStatus {
    /// With what its sender is to know, if anything.
    Open(Option<Vec<u8>>),
    /// With what was sent, until the batch finishes.
    Sent(Option<Vec<u8>>),
    /// It has expired, or its call no longer waits.
    Closed,
}

impl Storage {
    pub async fn signal(&self, key: &Key) -> Result<Option<SignalRow>> {
        let sql = Sql::new(
            "select batch, status, payload, expires_at - {now} from toolyard_signals where key = $1",
        );
        let read = |row: &mut Row| {
            let (batch, status, payload) = (row.take()?, row.take::<String>()?, row.take()?);
            let status = match (status.as_str(), row.take::<i64>()?) {
                ("open", 0..) => SignalStatus::Open(payload),
                ("sent", _) => SignalStatus::Sent(payload),
                _ => SignalStatus::Closed,
            };
            Ok(SignalRow { batch, status })
        };
        self.database.fetch_one(&sql.bind(key), read).await
    }

    /// What has been sent to a batch, by key.
    pub async fn signals_sent(&self, batch: &str) -> Result<Vec<(Key, Vec<u8>)>> {
        let sql = Sql::new(
            "select key, payload from toolyard_signals where batch = $1 and status = 'sent' and payload is not null",
        );
        self.database
            .fetch(&sql.bind(batch))
            .await?
            .iter_mut()
            .map(|row| Ok((row.take()?, row.take()?)))
            .collect()
    }

    /// Signals outlast the end of their batch, so that a late sender can be told why it is too late.
    pub(super) async fn expire_signals(&self) -> Result<()> {
        let sql =
            "delete from toolyard_signals where not exists (select 1 from toolyard_batches where id = batch)";
        self.database.execute(&Sql::new(sql)).await.map(drop)
    }
}
