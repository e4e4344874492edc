//! Threads, the ledger and the store, in Postgres or SQLite. Each query is written once, for both.

mod batches;
mod connections;
mod database;
mod dialect;
mod erasure;
mod errands;
#[cfg(test)]
pub mod faults;
pub mod history;
mod items;
mod leases;
mod links;
mod migrate;
mod once;
pub mod payload;
mod queue;
mod reader;
mod readiness;
mod sealing;
mod signals;
mod sql;
mod threads;
mod tools;
mod watch;
mod windows;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use batches::{BatchFilter, BatchRow, BatchStatus};
pub use connections::{ConnectionRow, Holder, StoredTokens};
pub use errands::{ErrandRow, NewErrand};
pub use items::{ItemRow, NewItem};
pub use leases::Lease;
pub use links::{LinkRow, LinkStage, NewLink, Waiter};
pub use once::{OnceClaim, OnceRow, OnceState};
pub use signals::SignalStatus;
pub use threads::{MessageRow, ThreadOrder, ThreadRow};
pub use write::{Also, BatchChange, BatchWrite, Fence, Fenced, NewBatch, Steps, ThreadWrite, Write};

use self::database::Database;
use crate::capacity::memory::Exhausted;
use crate::config_text::Placed;
use crate::model::{CallError, ErrorCode, Refusal, RefusalCode};
use crate::units::Period;

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StorageSettings {
    /// `postgres://...` or `sqlite://path`.
    pub url: String,
    pub max_connections: usize,
    /// How long a dead replica keeps its threads from the others.
    pub lease: Period,
    /// How long a finished batch can be read and replayed.
    pub retention: Period,
    /// Which batches are kept in the ledger, and so in the history of calls.
    pub record: Record,
    /// Threads that are idle for this long are erased, with their files. Never unless given.
    pub thread_retention: Option<Period>,
    /// For users' OAuth tokens. The first encrypts, and all decrypt.
    #[serde(deserialize_with = "sealing::long_enough")]
    pub encryption_keys: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// Those that are on a thread, have a key, write or may wait.
    Needed,
    All,
}

impl Default for StorageSettings {
    fn default() -> Self {
        Self {
            url: "sqlite://data/toolyard.db".to_owned(),
            max_connections: 16,
            lease: Period::seconds(15),
            retention: Period::seconds(7 * 24 * 3600),
            record: Record::Needed,
            thread_retention: None,
            encryption_keys: Vec::new(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    /// The failure of a statement that served several callers.
    #[error(transparent)]
    Shared(Arc<Self>),
    #[error("the database did not answer in time")]
    TimedOut,
    #[error("the database did not say whether a commit succeeded")]
    InDoubt,
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    #[error(
        "a stored login cannot be decrypted with any of `storage.encryption_keys`. Put back the key that encrypted it"
    )]
    WrongKey,
    /// There is no memory for what was read.
    #[error(transparent)]
    NoRoom(#[from] Exhausted),
}

pub type Result<T, E = StorageError> = std::result::Result<T, E>;

impl From<StorageError> for Refusal {
    fn from(error: StorageError) -> Self {
        if let StorageError::NoRoom(exhausted) = error {
            return exhausted.into();
        }
        tracing::warn!(%error, "storage failed");
        match error {
            StorageError::Unreadable(_) | StorageError::WrongKey => {
                RefusalCode::Internal.because(format!("{error}."))
            }
            _ => RefusalCode::StorageUnavailable.because("Storage is unavailable. Try again shortly."),
        }
    }
}

impl From<StorageError> for CallError {
    fn from(error: StorageError) -> Self {
        let may_pass = !matches!(error, StorageError::WrongKey);
        ErrorCode::Unavailable.error(Refusal::from(error).detail).retryable(may_pass)
    }
}

pub struct Storage {
    settings: StorageSettings,
    database: Arc<Database>,
    file: Option<PathBuf>,
    keys: ArcSwap<sealing::Keys>,
    threads_by_key: reader::Reader,
    batches_by_key: reader::Reader,
    writer: write::Writer,
    watcher: watch::Watcher,
    nudge: tokio::sync::Notify,
    leases: Arc<leases::Leases>,
    readiness: readiness::Readiness,
}

impl Storage {
    /// Sets up the pools. Nothing connects until it is needed.
    pub fn open(settings: &Placed<StorageSettings>) -> Result<Self, String> {
        let file = crate::pool::sqlite_path(&settings.url).map(|path| settings.at.resolve(path));
        let open =
            |size| Database::open(&settings.url, file.as_deref(), size, settings.lease.0).map(Arc::new);
        let database = open(settings.max_connections)?;
        // Renewals have a connection of their own, so that load cannot make a live replica look dead.
        let leases = leases::Leases::start(open(1)?, settings.lease.0);
        Ok(Self {
            settings: settings.value.clone(),
            watcher: watch::watcher(Arc::clone(&database)),
            nudge: Default::default(),
            threads_by_key: threads::reader(&database),
            batches_by_key: batches::reader(&database),
            writer: write::writer(Arc::clone(&database)),
            database,
            file,
            keys: ArcSwap::from_pointee(sealing::Keys::new(&settings.encryption_keys)),
            leases,
            readiness: Default::default(),
        })
    }

    pub fn replace_encryption_keys(&self, keys: &[String]) {
        self.keys.store(sealing::Keys::new(keys).into());
    }

    pub fn settings(&self) -> &StorageSettings {
        &self.settings
    }

    /// The database's file, where it is SQLite.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn pool_usage(&self) -> (usize, usize) {
        self.database.usage()
    }

    /// Deletes what has expired, in bites small enough not to hold up other writers.
    pub async fn expire(&self) -> Result<()> {
        const BITE: u64 = 2_000;
        let expired = [
            ("toolyard_once", "key", once::BATCH_HAS_ENDED),
            ("toolyard_windows", "key", "true"),
            ("toolyard_hits", "key, number", "true"),
            ("toolyard_items", "id", "true"),
            ("toolyard_links", "key", "true"),
        ];
        let statements = expired.into_iter().map(|(table, key, is_unused)| {
            // The outer condition spares a row that was renewed after the inner query saw it.
            sql::Sql::new(format!(
                "delete from {table} where expires_at < {{now}} and ({key}) in
                 (select {key} from {table} where expires_at < {{today}} and {is_unused} limit $1)"
            ))
        });
        for statement in statements.map(|sql| sql.bind(BITE)) {
            while self.database.execute(&statement).await? == BITE {}
        }
        while self.expire_batches(BITE).await? == BITE {}
        self.expire_signals().await
    }
}
