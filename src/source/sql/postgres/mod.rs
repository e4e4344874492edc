//! Postgres: transactions, cursors and roles.

mod binding;
mod cursor;
mod habits;
mod sessions;
mod values;

#[cfg(any(test, feature = "fuzz"))]
pub use values::fuzz as fuzz_value;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgDatabaseError, PgErrorPosition};
use sqlx::{Column, Executor, PgConnection, Row};
use url::Url;

use self::binding::Plans;
use self::sessions::{Loan, Sessions};
use self::values::Deferred;
use super::{Access, Driver, Failure, Job, Statement, Table, database_error, refused_write};
use crate::json::Object;
use crate::model::{CallError, ErrorCode};

const ROWS_PER_FETCH: usize = 5_000;

/// Why a role is too strong to run untrusted queries, if it is.
const ROLE_CHECK: &str = "
    select current_user::text, case
        when exists (select from pg_roles where rolsuper and rolname in (current_user, session_user))
            then 'is a superuser'
        when exists (select from pg_roles where pg_has_role(current_user, oid, 'usage')
                     and rolname in ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'))
            then 'can reach the database server''s files'
        when exists (select from pg_class where has_any_column_privilege(oid, 'select') and relname in (
                     'toolyard_threads', 'toolyard_messages', 'toolyard_versions', 'toolyard_batches',
                     'toolyard_steps', 'toolyard_once', 'toolyard_items', 'toolyard_tools', 'toolyard_connections'))
            then 'can read Toolyard''s own tables'
    end";

pub struct PostgresDriver {
    sessions: Sessions,
    plans: Plans,
}

/// Whether a connection has nothing left to send.
#[derive(PartialEq)]
enum Stream {
    Drained,
    Cut,
}

impl PostgresDriver {
    pub fn new(url: &Url, time_zone: Option<&str>, size: usize) -> sqlx::Result<Self> {
        Ok(Self { sessions: Sessions::new(url, time_zone, size)?, plans: Plans::default() })
    }

    /// A result that was cut leaves some of its values in `deferred`.
    async fn run_each(
        &self,
        loan: &mut Loan,
        statements: &[Statement],
        args: &Object,
        job: &mut Job<'_>,
        deferred: &mut Deferred,
    ) -> Result<Stream, Failure> {
        let (in_transaction, keeps_statements) = (loan.access.is_some(), !loan.connection.is_shared());
        let connection = &mut *loan.connection;
        enter(connection, job).await?;
        for (index, statement) in statements.iter().enumerate() {
            let plan = self.plans.get(connection, statement, args, in_transaction).await?;
            let query = plan.bind(statement, args)?.persistent(keeps_statements && plan.is_kept);
            if plan.declares_cursor {
                query.execute(&mut *connection).await?;
                let mut unwanted = Table::new(0, 0, None);
                let table = if index + 1 == statements.len() { &mut *job.table } else { &mut unwanted };
                let fetch = format!("{}; close held", cursor::fetch_statement("held", table));
                cursor::fetch_text(connection, &fetch, &mut None, table, true).await?;
                continue;
            }
            if index + 1 < statements.len() || !plan.gives_rows {
                let affected = query
                    .execute(&mut *connection)
                    .await
                    .inspect_err(|_| self.plans.forget(&plan))?
                    .rows_affected();
                job.table.rows_affected = (index + 1 == statements.len()).then_some(affected);
                continue;
            }
            let mut rows = query.fetch(&mut *connection);
            let mut surplus = 0;
            while let Some(row) = rows.try_next().await.inspect_err(|_| self.plans.forget(&plan))? {
                if job.table.columns.is_empty() {
                    job.table
                        .start(row.columns().iter().map(|column| column.name().to_owned()).collect())
                        .await;
                }
                if !job.table.truncated {
                    let (size, row) = deferred.read_row(&row, job.table.rows.len())?;
                    job.table.push_sized(size, row).await;
                }
                // A write must run to its end. A read is drained while that is cheaper than reconnecting.
                surplus += usize::from(job.table.truncated);
                if surplus > ROWS_PER_FETCH && job.access != Access::Write {
                    return Ok(Stream::Cut);
                }
            }
            drop(rows);
            deferred.fill(connection, keeps_statements, &mut job.table.rows).await?;
        }
        Ok(Stream::Drained)
    }
}

/// Gives the transaction the job's settings, and checks the role if the job is not trusted.
async fn enter(connection: &mut PgConnection, job: &Job<'_>) -> Result<(), Failure> {
    for (name, value) in &job.settings {
        sqlx::query("select set_config($1, $2, true)")
            .bind(name)
            .bind(value)
            .execute(&mut *connection)
            .await?;
    }
    if job.access != Access::Guarded {
        return Ok(());
    }
    let row = connection.fetch_one(ROLE_CHECK).await?;
    let (role, Some(reason)) = (row.try_get::<&str, _>(0)?, row.try_get::<Option<&str>, _>(1)?) else {
        return Ok(());
    };
    Err(Failure::Call(ErrorCode::Denied.error(format!(
        "The database role `{role}` {reason}, so it may not run queries that a model wrote. The operator can give \
         this source a role of its own: CREATE ROLE reader LOGIN PASSWORD '...'; GRANT USAGE ON SCHEMA public TO \
         reader; GRANT SELECT ON <the tables to share> TO reader;"
    ))))
}

#[async_trait]
impl Driver for PostgresDriver {
    async fn run(&self, statements: &[Statement], args: &Object, mut job: Job<'_>) -> Result<(), Failure> {
        let stands_alone = statements.len() == 1 && job.settings.is_empty();
        let (mut loan, mut deferred) =
            (self.sessions.borrow(job.access, stands_alone).await?, Deferred::default());
        let running = self.sessions.stop_if_abandoned(&mut loan);
        let ran = self.run_each(&mut loan, statements, args, &mut job, &mut deferred).await;
        if !matches!(ran, Ok(Stream::Cut)) {
            running.disarm();
            return self.sessions.give_back(loan, ran).await;
        }
        // Given up first, since a pooler may have no second session to lend.
        drop((running, loan));
        let mut loan = self.sessions.borrow(Access::Read, true).await?;
        let filled = deferred.fill(&mut loan.connection, false, &mut job.table.rows).await;
        self.sessions.give_back(loan, filled.map(|()| Stream::Drained).map_err(Failure::from)).await
    }

    async fn run_verbatim(&self, query: &str, job: Job<'_>) -> Result<(), Failure> {
        let mut loan = self.sessions.borrow(job.access, false).await?;
        let running = self.sessions.stop_if_abandoned(&mut loan);
        let ran = match enter(&mut loan.connection, &job).await {
            Ok(()) => cursor::run(&mut loan.connection, query, job.table).await,
            Err(failure) => Err(failure),
        };
        if !matches!(ran, Ok(Stream::Cut)) {
            running.disarm();
        }
        self.sessions.give_back(loan, ran).await
    }

    fn usage(&self) -> (usize, usize) {
        self.sessions.usage()
    }
}

pub fn explain(error: &dyn DatabaseError) -> CallError {
    let Some(error) = error.try_downcast_ref::<PgDatabaseError>() else {
        return database_error(error.to_string());
    };
    let mut message = error.message().to_owned();
    if let Some(PgErrorPosition::Original(position)) = error.position() {
        message += &format!(" (at position {position})");
    }
    for (label, text) in [("Detail", error.detail()), ("Hint", error.hint())] {
        message.extend(text.map(|text| format!("\n{label}: {text}")));
    }
    match error.code() {
        "25006" => refused_write(&message),
        "42501" => ErrorCode::Denied.error(message),
        // A serialization failure or a deadlock: the transaction was rolled back, and may well succeed next time.
        "40001" | "40P01" => database_error(message).retryable(true),
        _ => database_error(message),
    }
}
