//! Statements and rows, as Postgres and SQLite each take and give them.

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{AssertSqlSafe, Postgres, Row as _, Sqlite, TypeInfo, ValueRef};

use super::Result;
use super::sql::{Cell, Param, Row, Sql};

/// The words that a statement may use, as Postgres and SQLite spell them.
const WORDS: [(&str, &str, &str); 6] = [
    (
        "{now}",
        "(date_part('epoch', clock_timestamp()) * 1000)::bigint",
        "cast(unixepoch('subsec') * 1000 as integer)",
    ),
    // Fixed for the whole statement, so that an index can serve it.
    ("{today}", "(date_part('epoch', now()) * 1000)::bigint", "cast(unixepoch('subsec') * 1000 as integer)"),
    (
        "{numbers in $1}",
        "(select jsonb_array_elements_text($1::jsonb)::bigint)",
        "(select value from json_each($1))",
    ),
    ("{skip locked}", "for update skip locked", ""),
    // A lookup for each key. Given a plain join, Postgres could keep a scan that it chose while the table was small.
    (
        "{given threads}",
        "given, lateral (select * from toolyard_threads where key = wanted limit 1) as found",
        "given cross join toolyard_threads on key = wanted",
    ),
    (
        "{given keys}",
        "given, lateral (select * from toolyard_batches where idempotency_key = wanted limit 1) as found",
        "given cross join toolyard_batches on idempotency_key = wanted",
    ),
];

macro_rules! bind_each {
    ($query:expr, $params:expr) => {
        $params.iter().fold($query, |query, param| match *param {
            Param::Int(number) => query.bind(number),
            Param::Bytes(bytes) => query.bind(bytes),
            Param::Text(text) => query.bind(text),
        })
    };
}

type PgQuery<'a> = Query<'a, Postgres, PgArguments>;

pub fn postgres_query<'a>(sql: &Sql<'a>) -> PgQuery<'a> {
    let query = sqlx::query(AssertSqlSafe(postgres_text(sql, 0)));
    if sql.width.is_some() { bind_columns(query, sql) } else { bind_each!(query, sql.params) }
}

/// Statements with rows as the parts of one. Each row of its result is a part's number, and a value which that returned.
pub fn postgres_together<'a>(statements: &[(usize, &Sql<'a>)]) -> PgQuery<'a> {
    let (mut parts, mut results, mut bound) = (Vec::new(), String::new(), 0);
    for (number, sql) in statements {
        parts.push(format!("part{number} as ({})", postgres_text(sql, bound)));
        bound += sql.width.unwrap_or_default();
        // A part runs when its result is read, so this also fixes the order in which rows are locked.
        if sql.text.contains("returning") {
            results += &format!(" union all select {number}, value::bytea from part{number} as part (value)");
        }
    }
    let text = format!("with {} select 0, null::bytea where false{results}", parts.join(", "));
    statements.iter().fold(sqlx::query(AssertSqlSafe(text)), |query, (_, sql)| bind_columns(query, sql))
}

/// Rows go as an array for each column, so that one prepared statement serves any number of them.
fn postgres_text(sql: &Sql, bound_before: usize) -> String {
    let text = spelt(&sql.text, WORDS.map(|(word, postgres, _)| (word, postgres)));
    let Some(width) = sql.width else { return text };
    // Each subquery hides an array's length, for which Postgres would otherwise plan anew each time.
    let arrays: Vec<_> = (1..=width).map(|column| format!("(select ${})", bound_before + column)).collect();
    text.replace("{rows}", &format!("select * from unnest({})", arrays.join(", ")))
}

fn bind_columns<'a>(query: PgQuery<'a>, sql: &Sql<'a>) -> PgQuery<'a> {
    let width = sql.width.unwrap_or_default();
    sql.params.iter().take(width).enumerate().fold(query, |query, (at, first)| {
        macro_rules! column {
            ($variant:ident) => {
                (sql.params.chunks(width))
                    .map(|row| if let Param::$variant(value) = row[at] { value } else { None })
                    .collect::<Vec<_>>()
            };
        }
        match first {
            Param::Int(_) => query.bind(column!(Int)),
            Param::Bytes(_) => query.bind(column!(Bytes)),
            Param::Text(_) => query.bind(column!(Text)),
        }
    })
}

pub fn sqlite_query<'a>(sql: &Sql<'a>) -> Query<'a, Sqlite, SqliteArguments> {
    #[cfg(test)]
    let sql = &super::faults::on_simulated_clock(sql);
    // To SQLite `$1` is a name, which it looks up by walking all the others.
    let mut text = spelt(&sql.text, WORDS.map(|(word, _, sqlite)| (word, sqlite))).replace('$', "?");
    if let Some(width) = sql.width {
        let row = format!("({})", vec!["?"; width].join(", "));
        text = text.replace("{rows}", &format!("values {}", vec![row; sql.params.len() / width].join(", ")));
    }
    bind_each!(sqlx::query(AssertSqlSafe(text)), sql.params)
}

fn spelt(text: &str, words: [(&str, &str); WORDS.len()]) -> String {
    let used = words.into_iter().filter(|(word, _)| text.contains(word));
    used.fold(text.to_owned(), |text, (word, spelling)| text.replace(word, spelling))
}

pub fn postgres_row(row: &PgRow) -> Result<Row> {
    let cell = |index| {
        let value = row.try_get_raw(index)?;
        Ok(match value.type_info().name() {
            _ if value.is_null() => Cell::Null,
            "INT8" | "INT4" => Cell::Int(row.try_get_unchecked(index)?),
            _ => Cell::Bytes(row.try_get_unchecked(index)?),
        })
    };
    (0..row.len()).map(cell).collect::<Result<_>>().map(Row::new)
}

pub fn sqlite_row(row: &SqliteRow) -> Result<Row> {
    let cell = |index| {
        let value = row.try_get_raw(index)?;
        Ok(match value.type_info().name() {
            _ if value.is_null() => Cell::Null,
            "INTEGER" => Cell::Int(row.try_get_unchecked(index)?),
            _ => Cell::Bytes(row.try_get_unchecked(index)?),
        })
    };
    (0..row.len()).map(cell).collect::<Result<_>>().map(Row::new)
}
