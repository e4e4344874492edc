//! A user's database. Values are always bound, and for untrusted queries the database is the boundary.

mod catalog;
mod guard;
mod lexer;
mod mysql;
mod postgres;
mod sqlite;
mod statement;
mod table;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use lexer::Dialect;
pub use statement::Statement;
pub use table::Table;

use crate::json::Object;
use crate::model::{CallError, ErrorCode};
use crate::pool;
use crate::setting::{Place, Problem};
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
}

pub struct SqlSource {
    pub name: String,
    pub max_rows: usize,
    pub dialect: Dialect,
    file: Option<PathBuf>,
    settings: IndexMap<String, Template>,
    driver: Box<dyn Driver>,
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
    /// The connection broke during a commit.
    InDoubt,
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
                Box::new(postgres::PostgresDriver::new(&settings.url, size).map_err(invalid)?),
            ),
            (_, Some("mysql" | "mariadb")) => {
                (Dialect::MySql, Box::new(mysql::MySqlDriver::new(&settings.url, size).map_err(invalid)?))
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
        if dialect != Dialect::Postgres && !settings.settings.is_empty() {
            return Err(at.child("settings").problem("only a Postgres source has `settings`"));
        }
        let max_rows = settings.max_rows.unwrap_or(1000);
        Ok(Self { name: name.to_owned(), max_rows, dialect, file, settings: settings.settings, driver })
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
        let job = self.job(access, scope, table)?;
        self.driver.run(statements, args, job).await.map_err(|failure| self.explain(failure))
    }

    /// Runs a model's query, read-only.
    pub async fn query(&self, query: &str, scope: &Scope<'_>, table: &mut Table) -> Result<(), CallError> {
        let query = guard::check(query, self.dialect)?;
        let job = self.job(Access::Guarded, scope, table)?;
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
            Failure::InDoubt => ErrorCode::OutcomeUnknown.error(
                "The connection to the database broke during the commit, so the write may have taken effect.",
            ),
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
fn interrupt<DB: sqlx::Database>(options: &pool::Options<DB>, command: String)
where
    for<'c> &'c mut DB::Connection: sqlx::Executor<'c, Database = DB>,
{
    use sqlx::{Connection, Executor};
    let options = options.clone();
    let send = async move {
        let mut connection = DB::Connection::connect_with(&options).await?;
        connection.execute(sqlx::AssertSqlSafe(command)).await?;
        connection.close().await
    };
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(tokio::time::timeout(std::time::Duration::from_secs(10), send));
    }
}
