//! A user's database. Values are always bound, and for untrusted queries the database is the boundary.

mod catalog;
mod fitting;
mod guard;
mod in_helper;
mod isolated;
mod lexer;
mod mysql;
mod postgres;
mod sqlite;
mod statement;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use isolated::IsolatedQuery;
pub use lexer::Dialect;
#[cfg(any(test, feature = "fuzz"))]
pub use postgres::fuzz_value as fuzz_postgres_value;
pub use statement::Statement;
pub use table::{Spilled, Table, spill};

use crate::capacity::Places;
use crate::config_text::{Place, Problem};
use crate::json::Object;
use crate::model::{CallError, ErrorCode};
use crate::pool;
use crate::template::{Scope, Template};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlSourceSettings {
    /// `postgres://...`, `mysql://...` or `sqlite://path`.
    url: String,
    /// 10 unless given.
    max_connections: Option<usize>,
    /// The most rows that a result holds; 1,000 unless given.
    max_rows: Option<usize>,
    /// A SQL file that is run once, when a SQLite file is first made.
    setup: Option<PathBuf>,
    /// Postgres settings for each transaction, as row-level security policies read them.
    #[serde(default)]
    settings: IndexMap<String, Template>,
    /// The time zone of sessions, such as `UTC`. The database's own unless given.
    time_zone: Option<String>,
}

pub struct SqlSource {
    pub name: String,
    pub max_rows: usize,
    pub dialect: Dialect,
    file: Option<PathBuf>,
    settings: IndexMap<String, Template>,
    driver: Box<dyn Driver>,
    /// One for each connection, so that one tenant cannot take them all.
    places: Places,
}

/// How far a statement's author is trusted, and what it may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// Written by a model or a tenant.
    Guarded,
}

struct Job<'a> {
    access: Access,
    settings: Vec<(&'a str, String)>,
    table: &'a mut Table,
}

/// What each database supplies. Dropping a future stops its query in the database.
#[async_trait]
trait Driver: Send + Sync {
    /// Runs statements as one transaction. The table gets the last one's result.
    async fn run(&self, statements: &[Statement], args: &Object, job: Job<'_>) -> Result<(), Failure>;

    /// Runs one query that has passed the guard, as it was written.
    async fn run_verbatim(&self, query: &str, job: Job<'_>) -> Result<(), Failure>;

    fn usage(&self) -> (usize, usize);
}

enum Failure {
    Database(sqlx::Error),
    /// The connection broke during a commit, or in a database that cannot roll everything back.
    InDoubt,
    /// The transaction failed, and a part of it stays.
    PartlyApplied(sqlx::Error),
    Call(CallError),
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self::Call(error)
    }
}

impl Failure {
    /// Whatever keeps a connection from being made, a wrong password too, is not the model's to fix.
    fn unreachable(error: sqlx::Error) -> Self {
        Self::Database(sqlx::Error::Io(std::io::Error::other(error)))
    }

    fn of_commit(error: sqlx::Error) -> Self {
        if pool::is_disconnect(&error) { Self::InDoubt } else { Self::Database(error) }
    }

    fn leaves_connection_usable(&self) -> bool {
        matches!(self, Self::Database(error @ sqlx::Error::Database(_)) if !pool::is_disconnect(error))
    }
}

impl SqlSource {
    pub async fn open(name: &str, settings: SqlSourceSettings, at: &Place) -> Result<Self, Problem> {
        let size = settings.max_connections.unwrap_or(10);
        let file = pool::sqlite_path(&settings.url).map(|path| at.resolve(path));
        let url = || crate::urls::parse(&settings.url).map_err(|reason| at.child("url").problem(reason));
        let zone = settings.time_zone.as_deref();
        let invalid = |error: sqlx::Error| at.child("url").problem(format!("the URL is not valid: {error}"));
        let (dialect, driver): (_, Box<dyn Driver>) = match (&file, settings.url.split(':').next()) {
            (Some(file), _) => {
                if let Some(setup) = &settings.setup {
                    sqlite::set_up(file, &at.resolve(setup))
                        .await
                        .map_err(|error| at.child("setup").problem(error))?;
                }
                (Dialect::Sqlite, Box::new(sqlite::SqliteDriver::new(file, size)))
            }
            (_, Some("postgres" | "postgresql")) => (
                Dialect::Postgres,
                Box::new(postgres::PostgresDriver::new(&url()?, zone, size).map_err(invalid)?),
            ),
            (_, Some("mysql" | "mariadb")) => {
                (Dialect::MySql, Box::new(mysql::MySqlDriver::new(&url()?, zone, size).map_err(invalid)?))
            }
            _ => {
                return Err(at
                    .child("url")
                    .problem("the URL must start with postgres://, mysql:// or sqlite://"));
            }
        };
        if dialect != Dialect::Sqlite && settings.setup.is_some() {
            return Err(at.child("setup").problem("only a SQLite source has `setup`"));
        }
        if dialect == Dialect::Sqlite && zone.is_some() {
            return Err(at.child("time_zone").problem("a SQLite source has no time zone"));
        }
        if dialect != Dialect::Postgres && !settings.settings.is_empty() {
            return Err(at.child("settings").problem("only a Postgres source has `settings`"));
        }
        let max_rows = settings.max_rows.unwrap_or(1000);
        Ok(Self {
            name: name.to_owned(),
            max_rows,
            dialect,
            file,
            settings: settings.settings,
            driver,
            places: Places::new(size),
        })
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn pool_usage(&self) -> (usize, usize) {
        self.driver.usage()
    }

    /// Holds a statement to the rules for model-written SQL, as far as its text can tell.
    pub fn check_untrusted(&self, query: &str) -> Result<(), CallError> {
        guard::check_with(query, self.dialect, true).map(drop)
    }

    pub async fn run(
        &self,
        statements: &[Statement],
        args: &Object,
        access: Access,
        scope: &Scope<'_>,
        table: &mut Table,
    ) -> Result<(), CallError> {
        let job = self.job(access, scope, table).map_err(CallError::not_applied)?;
        let (statements, args) =
            fitting::fit(statements, args, self.dialect).map_err(CallError::not_applied)?;
        let _place = self.places.take().await;
        self.driver.run(&statements, &args, job).await.map_err(|failure| {
            let was_rolled_back = !matches!(failure, Failure::InDoubt | Failure::PartlyApplied(_))
                && !statements.iter().any(|statement| statement.may_commit);
            self.explain(failure).not_applied_if(was_rolled_back)
        })
    }

    /// Runs a model's query, read-only.
    pub async fn query(&self, query: &str, scope: &Scope<'_>, table: &mut Table) -> Result<(), CallError> {
        let query = guard::check(query, self.dialect)?;
        let job = self.job(Access::Guarded, scope, table)?;
        let _place = self.places.take().await;
        self.driver.run_verbatim(query, job).await.map_err(|failure| self.explain(failure))
    }

    fn job<'a>(&'a self, access: Access, scope: &Scope, table: &'a mut Table) -> Result<Job<'a>, CallError> {
        let settings =
            self.settings.iter().map(|(name, value)| Ok((name.as_str(), value.render_text(scope)?)));
        Ok(Job { access, settings: settings.collect::<Result<_, CallError>>()?, table })
    }

    fn explain(&self, failure: Failure) -> CallError {
        match failure {
            Failure::Call(error) => error,
            Failure::InDoubt => ErrorCode::OutcomeUnknown
                .error("The connection to the database broke, so the write may have taken effect."),
            Failure::PartlyApplied(error) => {
                let mut error = self.explain(Failure::Database(error)).retryable(false);
                error.message +=
                    "\nA part of the write could not be rolled back. Check before you repeat it.";
                error
            }
            Failure::Database(error) if pool::is_disconnect(&error) => {
                tracing::warn!(source = self.name, %error, "a database cannot be reached");
                ErrorCode::Unavailable.error(format!("The database `{}` is unavailable.", self.name))
            }
            Failure::Database(sqlx::Error::Database(error)) => match self.dialect {
                Dialect::Postgres => postgres::explain(&*error),
                Dialect::Sqlite => sqlite::explain(&*error),
                Dialect::MySql => mysql::explain(&*error),
            },
            Failure::Database(error) => database_error(error.to_string()),
        }
    }
}

fn database_error(message: String) -> CallError {
    ErrorCode::ToolError.error(message).typed("DatabaseError")
}

fn refused_write(message: &str) -> CallError {
    ErrorCode::Denied.error(format!("This tool may only read, and the database said: {message}."))
}

/// Runs its action when dropped, unless it was disarmed: how an abandoned query gets stopped.
struct IfAbandoned<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> IfAbandoned<F> {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for IfAbandoned<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}

/// Sends one command on a new connection, since the one that it is about is busy.
fn interrupt<DB: pool::Backend>(pool: &pool::Pool<DB>, command: String)
where
    for<'c> &'c mut DB::Connection: sqlx::Executor<'c, Database = DB>,
{
    use sqlx::{Connection, Executor};
    let dialer = Arc::clone(pool.dialer());
    let send = async move {
        let (mut connection, _) = dialer.dial().await?;
        connection.execute(sqlx::AssertSqlSafe(command)).await?;
        connection.close().await
    };
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(tokio::time::timeout(std::time::Duration::from_secs(10), send));
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(sql: &str, args: &Object) {
    for dialect in [Dialect::Postgres, Dialect::MySql, Dialect::Sqlite] {
        let _ = guard::check(sql, dialect);
        if let Ok(statement) = Statement::parse(sql, dialect) {
            let _ = fitting::fit(&[statement.with_date_times(&["at".to_owned()])], args, dialect);
        }
    }
}
