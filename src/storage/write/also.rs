//! What commits together with a change to a thread or a batch.

use std::time::Duration;

use super::BatchWrite;
use crate::model::Key;
use crate::storage::database::Connection;
use crate::storage::sql::Sql;
use crate::storage::{NewErrand, Result};

pub enum Also {
    /// A second batch, which must be as fresh as the first.
    Batch(BatchWrite),
    OpenSignal {
        key: Key,
        batch: String,
        expires_in: Duration,
        for_sender: Option<Vec<u8>>,
    },
    /// If the signal is not open, that changes nothing, or with `or_stale` makes the whole write stale.
    SendSignal {
        key: Key,
        payload: Vec<u8>,
        or_stale: bool,
    },
    CloseSignal(Key),
    /// Closes and erases all the signals of this batch.
    CloseSignals(String),
    /// Erases the progress of this batch, which has ended.
    EraseSteps(String),
    Errand(NewErrand),
    /// The write is this errand's work. It is stale if someone else has done it.
    FinishErrand(Key),
}

impl Also {
    /// Says whether the write may go on.
    pub(super) async fn apply(&self, connection: &mut Connection) -> Result<bool> {
        let (sql, must_change_a_row) = match self {
            Self::Batch(_) => return Ok(true),
            Self::OpenSignal { key, batch, expires_in, for_sender } => {
                let sql = Sql::new(
                    "insert into toolyard_signals (key, batch, status, payload, expires_at)
                     values ($1, $2, 'open', $3, {now} + $4) on conflict do nothing",
                );
                (sql.bind(key).bind(batch.as_str()).bind(for_sender.as_ref()).bind(*expires_in), false)
            }
            Self::SendSignal { key, payload, or_stale } => {
                let sql = Sql::new(
                    "update toolyard_signals set status = 'sent', payload = $2
                     where key = $1 and status = 'open' and expires_at >= {now}",
                );
                (sql.bind(key).bind(payload), *or_stale)
            }
            Self::CloseSignal(key) => (close().then(" where key = $1").bind(key), false),
            Self::CloseSignals(batch) => (close().then(" where batch = $1").bind(batch.as_str()), false),
            Self::EraseSteps(batch) => {
                (Sql::new("delete from toolyard_steps where batch = $1").bind(batch.as_str()), false)
            }
            Self::Errand(NewErrand { id, lane, thread, due_in, payload }) => {
                let sql = Sql::new(
                    "insert into toolyard_errands (id, lane, due_at, created_at, payload, thread)
                     values ($1, $2, {now} + $3, {now}, $4, $5) on conflict do nothing",
                );
                (sql.bind(id).bind(lane).bind(*due_in).bind(payload).bind(thread.as_ref()), false)
            }
            Self::FinishErrand(id) => (Sql::new("delete from toolyard_errands where id = $1").bind(id), true),
        };
        Ok(connection.execute(&sql).await? > 0 || !must_change_a_row)
    }
}

fn close<'a>() -> Sql<'a> {
    Sql::new(
        "update toolyard_signals set payload = null, status = case status when 'sent' then status else 'closed' end",
    )
}
