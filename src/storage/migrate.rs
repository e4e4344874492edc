use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Connection, SqlStr};

use super::Storage;
use super::database::Database;

/// A name, and the statements for Postgres and for SQLite. A released one is never edited.
const MIGRATIONS: [(&str, &str, &str); 4] = [
    (
        "initial",
        include_str!("../../migrations/postgres/0001_initial.sql"),
        include_str!("../../migrations/sqlite/0001_initial.sql"),
    ),
    (
        "waiting",
        include_str!("../../migrations/postgres/0002_waiting.sql"),
        include_str!("../../migrations/sqlite/0002_waiting.sql"),
    ),
    (
        "logins",
        include_str!("../../migrations/postgres/0003_logins.sql"),
        include_str!("../../migrations/sqlite/0003_logins.sql"),
    ),
    (
        "history",
        include_str!("../../migrations/postgres/0004_history.sql"),
        include_str!("../../migrations/sqlite/0004_history.sql"),
    ),
];

/// Held until the transaction ends, where sqlx's own lock is the session's and would outlive a pooler's loan.
const TAKE_LOCK: &str =
    "set local client_min_messages = warning; select pg_advisory_xact_lock(hashtext('toolyard migrations'))";

impl Storage {
    /// Whether a failure to migrate may pass: Postgres is still starting, or another replica has the SQLite file.
    pub fn may_come_up(&self, error: &sqlx::Error) -> bool {
        match self.file() {
            Some(_) => error.as_database_error().is_some_and(|error| error.message().contains("locked")),
            None => match error {
                sqlx::Error::Tls(_) => false,
                sqlx::Error::Io(error) => error.kind() != std::io::ErrorKind::InvalidData,
                other => crate::pool::is_disconnect(other),
            },
        }
    }

    /// Brings the tables up to date. Replicas that start together take turns.
    pub async fn migrate(&self) -> Result<(), MigrateError> {
        match &*self.database {
            Database::Postgres { pool, .. } => {
                let mut connection = pool.get().await?;
                let mut transaction = connection.begin_with("begin isolation level read committed").await?;
                sqlx::raw_sql(TAKE_LOCK).execute(&mut *transaction).await?;
                migrator(|(_, postgres, _)| postgres).run_direct(None, &mut *transaction, false).await?;
                transaction.commit().await?;
            }
            Database::Sqlite { pool, .. } => {
                if let Some(folder) = self.file().and_then(|file| file.parent()) {
                    std::fs::create_dir_all(folder).map_err(sqlx::Error::Io)?;
                }
                let mut connection = pool.get().await?;
                let mut transaction = connection.begin_with("begin immediate").await?;
                migrator(|(_, _, sqlite)| sqlite).run_direct(None, &mut *transaction, false).await?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}

fn migrator(pick: fn((&'static str, &'static str, &'static str)) -> &'static str) -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, migration)| {
        Migration::new(
            version,
            migration.0.into(),
            MigrationType::Simple,
            SqlStr::from_static(pick(migration)),
            false,
        )
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name("toolyard_migrations");
    migrator.set_locking(false);
    migrator
}
