//! Finding calls in the ledger, by their batches' marks.

mod marks;

use std::ops::Range;

pub use marks::{Mark, Marks, Outcomes, entries};

use super::sql::{Row, Sql};
use super::{Result, Storage};
use crate::model::{Key, Space};

/// How many batches' marks one query gathers.
const GATHERED_AT_ONCE: u64 = 50_000;

/// Whose batches: one space's, and perhaps those of all its tenant's end users too.
#[derive(Clone, Copy)]
pub struct Whose {
    space: Key,
    tenant: Option<Key>,
    /// Only those on threads of one id: the key of the space's own, and the name of its end users'.
    thread: Option<(Key, Key)>,
}

impl Whose {
    pub fn space(space: &Space) -> Self {
        Self { space: space.key(&[]), tenant: None, thread: None }
    }

    pub fn tenant(tenant: &str) -> Self {
        Self {
            tenant: Some(Key::of([tenant])),
            ..Self::space(&Space { tenant: tenant.to_owned(), user: None })
        }
    }

    pub fn on_thread(self, space: &Space, id: Option<&str>) -> Self {
        Self { thread: id.map(|id| (space.thread_key(id), Key::of([id]))), ..self }
    }

    /// Appends a query of these columns. `filter` ends each of its halves, and should give the order and limit of the
    /// whole too, since Postgres would otherwise sort all the rows of both.
    pub(super) fn select<'a>(
        &'a self,
        sql: Sql<'a>,
        columns: &str,
        filter: impl Fn(Sql<'a>) -> Sql<'a>,
    ) -> Sql<'a> {
        let half = |sql: Sql<'a>,
                    (condition, key): (&str, &'a Key),
                    (on_thread, thread): (&str, Option<&'a Key>)| {
            let sql = sql.then(&format!(" select * from (select {columns} from toolyard_batches where"));
            filter(sql.rows(condition, [[key.into()]]).rows(on_thread, thread.map(|thread| [thread.into()])))
                .then(") as half")
        };
        let (key, name) = self.thread.as_ref().map(|(key, name)| (key, name)).unzip();
        self.tenant
            .iter()
            .fold(half(sql, ("space = ?", &self.space), ("and thread = ?", key)), |sql, tenant| {
                half(sql.then(" union all"), ("tenant = ?", tenant), ("and thread_name = ?", name))
            })
    }
}

pub struct CallSearch<'a> {
    pub whose: &'a Whose,
    pub tool: Option<&'a str>,
    pub outcome: Option<Outcomes>,
}

pub struct HistoryRow {
    pub id: String,
    pub user: Option<String>,
    pub record: Option<Vec<u8>>,
    pub answer: Vec<u8>,
}

/// A batch that a release before marks stored.
pub struct UnmarkedRow {
    pub id: String,
    pub answer: Vec<u8>,
    pub plan: Option<Vec<u8>>,
}

/// What such a batch is given. Only one that is still open has a plan, and so a space and a record.
pub struct Marking {
    pub id: String,
    pub marks: Marks,
    pub opened: Option<Opened>,
}

pub struct Opened {
    pub space: Space,
    pub thread: Option<String>,
    pub record: Vec<u8>,
}

/// The columns by which a tenant finds its end users' batches. Its own have none.
#[derive(Default)]
pub(super) struct EndUser<'a> {
    pub tenant: Option<Key>,
    pub id: Option<&'a [u8]>,
    pub thread_name: Option<Key>,
}

impl<'a> EndUser<'a> {
    pub fn of(space: &'a Space, thread: Option<&str>) -> Self {
        let Some(user) = &space.user else { return Self::default() };
        Self {
            tenant: Some(Key::of([&space.tenant])),
            id: Some(user.as_bytes()),
            thread_name: thread.map(|id| Key::of([id])),
        }
    }
}

impl Storage {
    /// The least id of a batch that began at this time or later.
    pub fn first_batch_id_at(millis: i64) -> String {
        format!("b_{:012x}", millis.clamp(0, (1 << 48) - 1))
    }

    pub fn time_of_batch(id: &str) -> i64 {
        id.get(2..14).and_then(|hex| i64::from_str_radix(hex, 16).ok()).unwrap_or_default()
    }

    /// The newest batches in a range of ids that may have such calls, and whether there may be more.
    pub async fn batches_with_calls(
        &self,
        search: &CallSearch<'_>,
        ids: Range<&str>,
        limit: usize,
    ) -> Result<(Vec<HistoryRow>, bool)> {
        let pattern = (search.tool.is_some() || search.outcome.is_some())
            .then(|| Marks::pattern(search.tool, search.outcome));
        let filter = |sql| {
            Sql::rows(sql, "and id >= ? and id < ?", [[ids.start.into(), ids.end.into()]]).rows(
                "and (marks like ? or marks = ? or marks is null)",
                pattern.as_deref().map(|pattern| [pattern.into(), marks::UNSAID.into()]),
            )
        };
        let sql = Sql::new(
            "select id, user_id, record, answer from toolyard_batches where id in (select id from (",
        );
        let sql = match search.whose {
            // An expression keeps the planner on the index of threads.
            Whose { tenant: None, thread: Some((thread, _)), .. } => {
                filter(sql.rows("select id from toolyard_batches where thread = ?", [[thread.into()]]))
                    .then(" order by id || '' desc")
            }
            whose => whose
                .select(sql, "id", |sql| filter(sql).rows("order by id desc limit ?", [[(limit + 1).into()]]))
                .then(" order by id desc"),
        };
        let sql = sql.rows("limit ?) as found) order by id desc", [[(limit + 1).into()]]);
        let read = |row: &mut Row| {
            Ok(HistoryRow { id: row.take()?, user: row.take()?, record: row.take()?, answer: row.take()? })
        };
        self.database.page(sql, limit, read).await
    }

    /// Visits the marks of all the batches in a range of ids, many batches at a time.
    pub async fn scan_marks(
        &self,
        whose: &Whose,
        ids: Range<String>,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        let (mut after, before) = (ids.start, ids.end);
        loop {
            let sql = Sql::new(format!(
                "select count(*), max(id), string_agg(marks, '') filter (where marks not like '{0}%'),
                   count(*) filter (where marks like '{0}%') from (",
                marks::ABRIDGED
            ));
            let in_range = |sql| {
                Sql::rows(
                    sql,
                    "and id > ? and id < ? order by id limit ?",
                    [[after.as_str().into(), before.as_str().into(), GATHERED_AT_ONCE.into()]],
                )
            };
            let sql = whose
                .select(sql, "id, marks", in_range)
                .rows("order by id limit ?) as gathered", [[GATHERED_AT_ONCE.into()]]);
            let read = |row: &mut Row| {
                Ok((
                    row.take::<u64>()?,
                    row.take::<Option<String>>()?,
                    row.take::<Option<String>>()?,
                    row.take::<bool>()?,
                ))
            };
            let Some((count, Some(last), short, has_long)) = self.database.fetch_one(&sql, read).await?
            else {
                return Ok(());
            };
            visit(&short.unwrap_or_default());
            if has_long {
                let abridged = format!("and id > ? and id <= ? and marks like '{}%'", marks::ABRIDGED);
                let filter = |sql| Sql::rows(sql, &abridged, [[after.as_str().into(), last.as_str().into()]]);
                let long = whose.select(Sql::new(""), "long_marks", filter);
                self.database.scan(&long, |mut row| row.take::<String>().map(|marks| visit(&marks))).await?;
            }
            if count < GATHERED_AT_ONCE {
                return Ok(());
            }
            after = last;
        }
    }

    /// A page of them, newest first.
    pub async fn unmarked_batches(&self) -> Result<Vec<UnmarkedRow>> {
        let sql =
            Sql::new("select id, answer, plan from toolyard_batches where marks is null order by id desc");
        Ok(self
            .database
            .page(sql, 256, |row| Ok(UnmarkedRow { id: row.take()?, answer: row.take()?, plan: row.take()? }))
            .await?
            .0)
    }

    pub async fn mark_batches(&self, markings: &[Marking]) -> Result<()> {
        let mut transaction = self.database.begin_patiently().await?;
        for Marking { id, marks, opened } in markings {
            let owner = opened
                .as_ref()
                .map(|opened| EndUser::of(&opened.space, opened.thread.as_deref()))
                .unwrap_or_default();
            let sql = Sql::new(
                "update toolyard_batches set tenant = $4, user_id = $5, thread_name = $6, record = $7,
                   long_marks = case when marks is null then $3 else long_marks end, marks = coalesce(marks, $2)
                 where id = $1 and record is null",
            );
            let sql = sql
                .bind(id.as_str())
                .bind(marks.short.as_str())
                .bind(marks.long.as_deref())
                .bind(owner.tenant.as_ref())
                .bind(owner.id)
                .bind(owner.thread_name.as_ref());
            transaction.connection.execute(&sql.bind(opened.as_ref().map(|opened| &opened.record))).await?;
        }
        transaction.commit().await
    }
}
