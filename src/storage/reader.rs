//! Lookups of one row by a key. Those that arrive together share a query.

use std::sync::Arc;

use super::database::Database;
use super::queue::{Group, Queue, Turn};
use super::sql::{Row, Sql};
use super::{Result, StorageError};
use crate::model::Key;

const LANES: usize = 4;

pub struct Reader(Queue<Key, Result<Option<Row>>>);

impl Reader {
    /// `from` is the dialect's word for the rows that the `given` keys find.
    pub fn start(database: &Arc<Database>, columns: &str, from: &str) -> Self {
        let (database, query) = (
            Arc::clone(database),
            format!("with given (number, wanted) as ({{rows}}) select number, {columns} from {from}"),
        );
        Self(Queue::start(LANES, move |group, turn| {
            read_together(Arc::clone(&database), query.clone(), group, turn)
        }))
    }

    pub async fn row(&self, key: &Key) -> Result<Option<Row>> {
        self.0.ask(*key).await?
    }
}

async fn read_together(
    database: Arc<Database>,
    query: String,
    group: Group<Key, Result<Option<Row>>>,
    _turn: Turn,
) {
    let sql =
        Sql::with_rows(query, group.iter().enumerate().map(|(number, (key, _))| [number.into(), key.into()]));
    let mut found: Vec<_> = group.iter().map(|_| None).collect();
    let read = database.fetch(&sql).await.and_then(|rows| {
        rows.into_iter().try_for_each(|mut row| {
            let number = row.take::<u64>()? as usize;
            found[number] = Some(row);
            Ok(())
        })
    });
    let read = read.map_err(Arc::new);
    for ((_, waiter), row) in group.into_iter().zip(found) {
        let _ = waiter.send(read.clone().map_err(StorageError::Shared).map(|()| row));
    }
}
