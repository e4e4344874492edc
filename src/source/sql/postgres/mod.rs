//! Postgres: transactions, cursors and roles.

mod binding;
mod cursor;
mod values;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgErrorPosition};
use sqlx::{Column, ConnectOptions, Connection, Executor, PgConnection, Postgres, Row};

use self::binding::Plans;

use super::{
    Access, Driver, Failure, IfAbandoned, Job, Statement, Table, database_error, interrupt, refused_write,
};
use crate::json::Object;
use crate::model::{CallError, ErrorCode};
use crate::pool::{Pool, Pooled, Session};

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
                     'toolyard_steps', 'toolyard_once', 'toolyard_items', 'toolyard_tools'))
            then 'can read Toolyard''s own tables'
    end";

pub struct PostgresDriver {
    pool: Pool<Postgres>,
    plans: Plans,
}

/// Whether a connection has nothing left to send.
#[derive(PartialEq)]
enum Stream {
    Drained,
    Cut,
}

impl PostgresDriver {
    pub fn new(url: &str, size: usize) -> sqlx::Result<Self> {
        // With this default a lone read needs no transaction around it, and so only one round trip.
        let options = url.parse::<PgConnectOptions>()?.options([("default_transaction_read_only", "on")]);
        Ok(Self { pool: Pool::new(options.disable_statement_logging(), size), plans: Plans::default() })
    }

    async fn connect(&self) -> Result<(Pooled<Postgres>, Session), Failure> {
        let mut connection = self.pool.get().await.map_err(Failure::unreachable)?;
        if let Some(session) = *connection.session() {
            return Ok((connection, session));
        }
        let row = connection
            .fetch_one("select pg_backend_pid(), current_setting('transaction_read_only')::bool")
            .await?;
        let session = Session { id: row.try_get::<i32, _>(0)?.into(), read_only: row.try_get(1)? };
        *connection.session() = Some(session);
        Ok((connection, session))
    }

    fn stop_if_abandoned(&self, session: Session) -> IfAbandoned<impl FnOnce()> {
        IfAbandoned(Some(move || {
            interrupt::<Postgres>(self.pool.options(), format!("select pg_cancel_backend({})", session.id))
        }))
    }

    /// Ends a job and leaves nothing of it on the connection, or else closes the connection.
    async fn finish(
        &self,
        mut connection: Pooled<Postgres>,
        ran: Result<Stream, Failure>,
        access: Option<Access>,
    ) -> Result<(), Failure> {
        match &ran {
            Ok(Stream::Drained) => {}
            Err(failure) if failure.leaves_connection_usable() => {}
            Err(Failure::Database(_)) => return ran.map(drop).inspect_err(|_| self.pool.clear()),
            _ => return ran.map(drop),
        }
        let cleaned = match (access, &ran) {
            (None, _) => Ok(()),
            (Some(Access::Write), Ok(_)) => {
                connection.execute("commit").await.map_err(Failure::of_commit)?;
                Ok(())
            }
            (Some(Access::Guarded), _) => {
                connection.execute("rollback; select pg_advisory_unlock_all()").await.map(drop)
            }
            (Some(_), _) => connection.execute("rollback").await.map(drop),
        };
        if cleaned.is_ok() {
            connection.release();
        }
        ran.map(drop)
    }

    async fn run_each(
        &self,
        connection: &mut PgConnection,
        statements: &[Statement],
        args: &Object,
        job: &mut Job<'_>,
        in_transaction: bool,
    ) -> Result<Stream, Failure> {
        if in_transaction {
            begin(connection, job).await?;
        }
        for (index, statement) in statements.iter().enumerate() {
            let plan = self.plans.get(connection, statement, args, in_transaction).await?;
            let query = plan.bind(statement, args)?;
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
            let mut deferred = values::Deferred::default();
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
                    drop(rows);
                    let mut spare = PgConnection::connect_with(self.pool.options()).await?;
                    deferred.fill(&mut spare, &mut job.table.rows).await?;
                    return Ok(Stream::Cut);
                }
            }
            drop(rows);
            deferred.fill(connection, &mut job.table.rows).await?;
        }
        Ok(Stream::Drained)
    }
}

async fn begin(connection: &mut PgConnection, job: &Job<'_>) -> Result<(), Failure> {
    let begin = match job.access {
        Access::Write => "begin read write",
        Access::Read => "begin read only",
        // The guard read the query's strings by this rule.
        Access::Guarded => "begin read only; set local standard_conforming_strings = on",
    };
    connection.execute(begin).await?;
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
        let (mut connection, session) = self.connect().await?;
        let is_lone_read = job.access == Access::Read
            && session.read_only
            && statements.len() == 1
            && job.settings.is_empty();
        let running = self.stop_if_abandoned(session);
        let ran = self.run_each(&mut connection, statements, args, &mut job, !is_lone_read).await;
        if !matches!(ran, Ok(Stream::Cut)) {
            running.disarm();
        }
        self.finish(connection, ran, (!is_lone_read).then_some(job.access)).await
    }

    async fn run_verbatim(&self, query: &str, job: Job<'_>) -> Result<(), Failure> {
        let (mut connection, session) = self.connect().await?;
        let running = self.stop_if_abandoned(session);
        let ran = match begin(&mut connection, &job).await {
            Ok(()) => cursor::run(&mut connection, query, job.table).await,
            Err(failure) => Err(failure),
        };
        if !matches!(ran, Ok(Stream::Cut)) {
            running.disarm();
        }
        self.finish(connection, ran, Some(job.access)).await
    }

    fn usage(&self) -> (usize, usize) {
        self.pool.usage()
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
