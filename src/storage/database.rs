//! Connections and transactions, on Postgres or SQLite.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Postgres, Sqlite};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::dialect::{postgres_query, postgres_row, postgres_together, sqlite_query, sqlite_row};
use super::sql::{Row, Sql};
use super::{Result, StorageError};
use crate::pool::{self, Certificates, Dialer, Pool, Pooled};

/// How long a statement, or the wait for a connection, may take before storage counts as down.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// A page of rows ends early once it holds this much.
const PAGE_BYTES: usize = 16 << 20;
const STATEMENT_CACHE: usize = 256;

pub enum Database {
    Postgres {
        pool: Pool<Postgres>,
        /// Ends the transaction of a replica that froze in the middle of it, and frees its locks.
        idle_limit: Duration,
    },
    Sqlite {
        pool: Pool<Sqlite>,
        /// SQLite has one writer at a time. Queueing here is fair, where its own busy wait is not.
        write_turn: Arc<Mutex<()>>,
        #[cfg(test)]
        faults: super::faults::Slot,
    },
}

pub enum Connection {
    Postgres(Pooled<Postgres>),
    Sqlite(Pooled<Sqlite>),
}

/// Dropped without an end, it closes its connection, which rolls it back.
pub struct Transaction {
    pub connection: Connection,
    _write_turn: Option<OwnedMutexGuard<()>>,
    #[cfg(test)]
    pub(super) faults: super::faults::Slot,
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    #[cfg(test)]
    let work = super::faults::in_no_time(work);
    tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(StorageError::TimedOut))
}

impl Database {
    pub fn open(url: &str, file: Option<&Path>, size: usize, lease: Duration) -> Result<Self, String> {
        if let Some(file) = file {
            if file.ends_with(":memory:") {
                return Err("storage must outlive the process, so it cannot be SQLite's :memory:".to_owned());
            }
            let options = SqliteConnectOptions::new()
                .filename(file)
                .create_if_missing(true)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
                .pragma("secure_delete", "on")
                .statement_cache_capacity(STATEMENT_CACHE);
            return Ok(Self::Sqlite {
                pool: Pool::new(Dialer::sqlite(options), size.min(4)),
                write_turn: Arc::default(),
                #[cfg(test)]
                faults: Default::default(),
            });
        }
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("the storage URL must start with postgres:// or sqlite://".to_owned());
        }
        let url = crate::urls::parse(url).map_err(|reason| format!("storage: {reason}"))?;
        let options = PgConnectOptions::from_url(&url)
            .map_err(|error| format!("the storage URL is not valid: {error}"))?;
        let dialer = Dialer::postgres(
            &Certificates::for_postgres(&url),
            options.statement_cache_capacity(STATEMENT_CACHE),
        );
        let idle_limit = (lease / 2).clamp(Duration::from_millis(500), Duration::from_secs(5));
        Ok(Self::Postgres { pool: Pool::new(dialer, size), idle_limit })
    }

    pub fn usage(&self) -> (usize, usize) {
        match self {
            Self::Postgres { pool, .. } => pool.usage(),
            Self::Sqlite { pool, .. } => pool.usage(),
        }
    }

    /// How many groups of writes are worth having under way at once.
    pub fn writers(&self) -> usize {
        match self {
            Self::Postgres { .. } => 4,
            Self::Sqlite { .. } => 1,
        }
    }

    async fn connect(&self) -> Result<Connection> {
        Ok(match self {
            Self::Postgres { pool, .. } => Connection::Postgres(pool.get().await?),
            Self::Sqlite { pool, .. } => Connection::Sqlite(pool.get().await?),
        })
    }

    /// Runs a first step on a connection, and once more on a new one if the pooled one was dead.
    async fn with_live_connection<T, F>(&self, step: impl Fn(Connection) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        #[cfg(test)]
        self.faults().reach().await?;
        match (step(patiently(self.connect()).await?).await, self) {
            (Err(StorageError::Database(error)), Self::Postgres { pool, .. })
                if pool::is_disconnect(&error) =>
            {
                pool.clear();
                step(patiently(self.connect()).await?).await
            }
            (result, _) => result,
        }
    }

    /// Runs a statement that is safe to repeat.
    pub async fn fetch(&self, sql: &Sql<'_>) -> Result<Vec<Row>> {
        self.with_live_connection(|mut connection| async move {
            connection.start_alone().await?;
            let rows = connection.fetch(sql).await?;
            connection.end_alone().await?;
            Ok(rows)
        })
        .await
    }

    pub async fn fetch_one<T>(
        &self,
        sql: &Sql<'_>,
        read: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.fetch(sql).await?.first_mut().map(read).transpose()
    }

    /// Visits rows as they arrive.
    pub async fn scan(&self, sql: &Sql<'_>, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut connection = patiently(self.connect()).await?;
        connection.start_alone().await?;
        if connection.scan(sql, |row| visit(row).map(ControlFlow::Continue)).await?.is_continue() {
            connection.end_alone().await?;
        }
        Ok(())
    }

    /// Up to `limit` rows, fewer if they are large, and whether more follow. The statement must end in its order.
    pub async fn page<T>(
        &self,
        sql: Sql<'_>,
        limit: usize,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<(Vec<T>, bool)> {
        let sql = sql.rows("limit ?", [[limit.saturating_add(1).into()]]);
        let (sql, read) = (&sql, &read);
        self.with_live_connection(|mut connection| async move {
            connection.start_alone().await?;
            let (mut items, mut bytes, mut more) = (Vec::new(), 0, false);
            let flow = connection.scan(sql, |mut row| {
                more = items.len() == limit || bytes > PAGE_BYTES;
                if !more {
                    bytes += row.size();
                    items.push(read(&mut row)?);
                }
                Ok(if more && items.len() < limit {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            });
            if flow.await?.is_continue() {
                connection.end_alone().await?;
            }
            Ok((items, more))
        })
        .await
    }

    /// Runs one write that is safe to repeat, and counts the rows that it changed.
    pub async fn execute(&self, sql: &Sql<'_>) -> Result<u64> {
        let mut tries_left = 3;
        loop {
            tries_left -= 1;
            let mut transaction = self.begin(PATIENCE).await?;
            let committed = match transaction.connection.execute(sql).await {
                Ok(changed) => transaction.commit().await.map(|()| changed),
                failed => failed,
            };
            match committed {
                Err(StorageError::InDoubt) if tries_left > 0 => {}
                Err(StorageError::Database(error)) if tries_left > 0 && pool::is_disconnect(&error) => {}
                committed => return committed,
            }
        }
    }

    /// Starts a transaction that gives up on a row's lock after `lock_wait`.
    pub async fn begin(&self, lock_wait: Duration) -> Result<Transaction> {
        #[cfg(test)]
        self.faults().reach().await?;
        let (begin, write_turn) = match self {
            Self::Postgres { idle_limit, .. } => {
                let (idle, lock) = (idle_limit.as_millis(), lock_wait.as_millis());
                let limits = format!(
                    "set local idle_in_transaction_session_timeout = {idle}; set local lock_timeout = {lock}"
                );
                (format!("begin isolation level read committed; {limits}"), None)
            }
            Self::Sqlite { write_turn, .. } => {
                let turn = patiently(async { Ok(Arc::clone(write_turn).lock_owned().await) }).await?;
                ("begin immediate".to_owned(), Some(turn))
            }
        };
        let begin = begin.as_str();
        let start =
            |mut connection: Connection| async move { connection.command(begin).await.map(|()| connection) };
        Ok(Transaction {
            connection: self.with_live_connection(start).await?,
            _write_turn: write_turn,
            #[cfg(test)]
            faults: self.faults(),
        })
    }

    pub async fn begin_patiently(&self) -> Result<Transaction> {
        self.begin(PATIENCE).await
    }
}

impl Transaction {
    pub async fn commit(mut self) -> Result<()> {
        #[cfg(test)]
        if let Some(saboteur) = std::mem::take(&mut self.faults).saboteur() {
            return Box::pin(super::faults::commit(saboteur, self)).await;
        }
        match self.connection.command("commit").await {
            Ok(()) => {
                self.connection.release();
                Ok(())
            }
            Err(StorageError::Database(error)) if !pool::is_disconnect(&error) => Err(error.into()),
            Err(_) => Err(StorageError::InDoubt),
        }
    }

    pub async fn rollback(mut self) {
        if self.connection.command("rollback").await.is_ok() {
            self.connection.release();
        }
    }
}

/// Evaluates `$body` with `$query` bound for, and `$executor` set to, whichever database this is.
macro_rules! on_either {
    ($connection:expr, $sql:expr, |$query:ident, $executor:ident, $read:ident| $body:expr) => {
        match $connection {
            Connection::Postgres(pooled) => {
                let ($query, $executor, $read) = (postgres_query($sql), &mut **pooled, postgres_row);
                $body
            }
            Connection::Sqlite(pooled) => {
                let ($query, $executor, $read) = (sqlite_query($sql), &mut **pooled, sqlite_row);
                $body
            }
        }
    };
}

impl Connection {
    /// SQLite prepares a statement for each number of rows, so this bounds how many it keeps.
    pub fn rows_per_statement(&self) -> usize {
        match self {
            Self::Postgres(_) => 1024,
            Self::Sqlite(_) => 48,
        }
    }

    fn release(self) {
        match self {
            Self::Postgres(pooled) => pooled.release(),
            Self::Sqlite(pooled) => pooled.release(),
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(pooled) if pooled.is_shared())
    }

    /// A lone statement is prepared and run in two exchanges. Only a transaction keeps a pooler from giving
    /// the second to another session.
    async fn start_alone(&mut self) -> Result<()> {
        if self.is_shared() { self.command("begin").await } else { Ok(()) }
    }

    async fn end_alone(mut self) -> Result<()> {
        if self.is_shared() {
            self.command("commit").await?;
        }
        self.release();
        Ok(())
    }

    async fn command(&mut self, text: &str) -> Result<()> {
        let command = sqlx::raw_sql(AssertSqlSafe(text.to_owned()));
        patiently(async {
            Ok(match self {
                Self::Postgres(pooled) => command.execute(&mut **pooled).await.map(drop),
                Self::Sqlite(pooled) => command.execute(&mut **pooled).await.map(drop),
            }?)
        })
        .await
    }

    pub async fn execute(&mut self, sql: &Sql<'_>) -> Result<u64> {
        patiently(async {
            Ok(on_either!(self, sql, |query, executor, _read| query.execute(executor).await?.rows_affected()))
        })
        .await
    }

    pub async fn fetch(&mut self, sql: &Sql<'_>) -> Result<Vec<Row>> {
        patiently(async {
            on_either!(self, sql, |query, executor, read| query
                .fetch_all(executor)
                .await?
                .iter()
                .map(read)
                .collect())
        })
        .await
    }

    /// Runs statements that write rows of which none depends on another's, in one round trip where that counts.
    /// Gives for each the values of the one column that it returns. One that has no rows is left out.
    pub async fn write_together(&mut self, statements: &[Sql<'_>]) -> Result<Vec<HashSet<Vec<u8>>>> {
        let mut returned = vec![HashSet::new(); statements.len()];
        let due: Vec<_> = statements.iter().enumerate().filter(|(_, sql)| !sql.params.is_empty()).collect();
        if let (Self::Postgres(pooled), [_, ..]) = (&mut *self, &due[..]) {
            for row in
                patiently(async { Ok(postgres_together(&due).fetch_all(&mut **pooled).await?) }).await?
            {
                let mut row = postgres_row(&row)?;
                returned[row.take::<u64>()? as usize].extend(row.take::<Option<_>>()?);
            }
            return Ok(returned);
        }
        for (number, sql) in due {
            for mut row in self.fetch(sql).await? {
                returned[number].extend(row.take::<Option<_>>()?);
            }
        }
        Ok(returned)
    }

    async fn scan(
        &mut self,
        sql: &Sql<'_>,
        mut visit: impl FnMut(Row) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        patiently(async {
            on_either!(self, sql, |query, executor, read| {
                let mut rows = query.fetch(executor);
                while let Some(row) = rows.try_next().await? {
                    if visit(read(&row)?)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Ok(ControlFlow::Continue(()))
            })
        })
        .await
    }
}
