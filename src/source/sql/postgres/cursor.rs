//! Rows by way of a cursor and the simple protocol, whose text form exists for every type.

use futures_util::TryStreamExt;
use sqlx::postgres::PgColumn;
use sqlx::{AssertSqlSafe, Column, Connection, Executor, PgConnection, Row, SqlSafeStr, Statement};

use super::values::{Shape, read_text_row};
use super::{ROWS_PER_FETCH, Stream};
use crate::source::sql::lexer::{Dialect, tokens};
use crate::source::sql::{Failure, Table, refused_write};

/// Runs an untrusted query, fetching no more than the table wants.
pub async fn run(connection: &mut PgConnection, query: &str, table: &mut Table) -> Result<Stream, Failure> {
    // Preparing proves that this is one statement, and names the columns even if no row comes.
    let mut shapes = match connection.prepare(AssertSqlSafe(query.to_owned()).into_sql_str()).await {
        Ok(prepared) => Some(start(prepared.columns(), table).await),
        // Postgres took it, and sqlx does not know one of its types.
        Err(sqlx::Error::ColumnDecode { .. }) => None,
        Err(error) => return Err(error.into()),
    };
    connection.clear_cached_statements().await?;

    let is_utility =
        tokens(query, Dialect::Postgres).first().is_some_and(|first| first.is("explain") || first.is("show"));
    let fetch = if is_utility {
        query.to_owned()
    } else {
        declare(connection, query).await.map(|()| fetch_statement("untrusted", table))?
    };
    loop {
        match fetch_text(connection, &fetch, &mut shapes, table, false).await? {
            None => return Ok(Stream::Cut),
            Some(ROWS_PER_FETCH) if !is_utility && table.rows_wanted().is_none() => {}
            Some(_) => return Ok(Stream::Drained),
        }
    }
}

async fn declare(connection: &mut PgConnection, query: &str) -> Result<(), Failure> {
    let declare = sqlx::query(AssertSqlSafe(format!("declare untrusted no scroll cursor for {query}")));
    declare.persistent(false).execute(connection).await.map(drop).map_err(|error| match error {
        // It parsed alone, so what a cursor cannot take is a statement that writes.
        sqlx::Error::Database(error)
            if matches!(error.code().as_deref(), Some("42601" | "0A000" | "42P11")) =>
        {
            refused_write(error.message()).into()
        }
        other => other.into(),
    })
}

pub fn fetch_statement(cursor: &str, table: &Table) -> String {
    format!("fetch {} from {cursor}", table.rows_wanted().unwrap_or(ROWS_PER_FETCH).min(i32::MAX as usize))
}

async fn start(columns: &[PgColumn], table: &mut Table) -> Vec<Shape> {
    table.start(columns.iter().map(|column| column.name().to_owned()).collect()).await;
    columns.iter().map(|column| Shape::of(column.type_info())).collect()
}

/// Counts the rows that came. `None` means that the table filled up while more were coming, unless told to `drain`.
pub async fn fetch_text(
    connection: &mut PgConnection,
    fetch: &str,
    shapes: &mut Option<Vec<Shape>>,
    table: &mut Table,
    drain: bool,
) -> sqlx::Result<Option<usize>> {
    let (mut rows, mut fetched) = (connection.fetch(AssertSqlSafe(fetch.to_owned())), 0);
    while let Some(row) = rows.try_next().await? {
        let shapes = match shapes {
            Some(shapes) => shapes,
            None => shapes.insert(start(row.columns(), table).await),
        };
        fetched += 1;
        if !table.push(read_text_row(&row, shapes)?).await && !drain && table.rows_wanted() != Some(fetched) {
            return Ok(None);
        }
    }
    Ok(Some(fetched))
}
