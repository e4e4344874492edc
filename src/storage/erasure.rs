//! Erasing what an end user has left, other than through their threads.

use super::sql::{Row, Sql};
use super::{Result, Storage, payload};
use crate::model::{Key, Space};

/// Small enough not to hold up other writers.
const BITE: usize = 500;

impl Storage {
    /// `blank` takes the place of each result that a `once` key holds.
    pub async fn erase_space(&self, space: &Space, blank: &[u8]) -> Result<()> {
        let key = space.key(&[]);
        while self.erase_some_batches(&key).await? {}
        let success = payload::wrap(br#"{"Ok""#);
        let blank_results =
            Sql::new("update toolyard_once set outcome = $2 where space = $1 and substr(outcome, 1, 6) = $3");
        self.database.execute(&blank_results.bind(&key).bind(blank).bind(&success)).await?;
        self.database
            .execute(&Sql::new("delete from toolyard_links where owner = $1").bind(&key))
            .await
            .map(drop)
    }

    async fn erase_some_batches(&self, space: &Key) -> Result<bool> {
        const SOME: &str = "(select id from toolyard_batches where space = $1 order by id limit $2)";
        let (mut transaction, mut erased) = (self.database.begin_patiently().await?, 0);
        for rows in
            ["toolyard_steps where batch", "toolyard_signals where batch", "toolyard_batches where id"]
        {
            erased = transaction
                .connection
                .execute(&Sql::new(format!("delete from {rows} in {SOME}")).bind(space).bind(BITE))
                .await?;
        }
        transaction.commit().await.map(|()| erased > 0)
    }

    /// `is_doomed` is given each errand's lane and payload.
    pub async fn erase_errands(&self, is_doomed: impl Fn(&Key, &[u8]) -> bool) -> Result<()> {
        let mut after = Key::NONE;
        loop {
            let sql = Sql::new("select id, lane, payload from toolyard_errands where id > $1 order by id")
                .bind(&after);
            let read =
                |row: &mut Row| Ok((row.take::<Key>()?, is_doomed(&row.take()?, &row.take::<Vec<u8>>()?)));
            let (errands, more) = self.database.page(sql, BITE, read).await?;
            for (id, must_go) in errands {
                after = id;
                if must_go {
                    self.finish_errand(&id).await?;
                }
            }
            if !more {
                return Ok(());
            }
        }
    }

    /// SQLite's log holds old copies of pages until it is emptied.
    pub async fn forget_old_pages(&self) -> Result<()> {
        if self.file.is_some() {
            self.database.fetch(&Sql::new("pragma wal_checkpoint(truncate)")).await?;
        }
        Ok(())
    }
}
