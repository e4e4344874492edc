use std::sync::Arc;
use std::time::Duration;

use super::database::Database;
use super::reader::Reader;
use super::sql::{Row, Sql};
use super::{Fence, Fenced, Result, Storage};
use crate::model::Key;

pub struct ThreadRow {
    pub id: String,
    pub fence: Fence,
    pub version: u64,
    /// The batch that holds the thread, running or waiting.
    pub open_batch: Option<String>,
    /// `None` until something has been committed.
    pub head: Option<Vec<u8>>,
    pub state: Option<Vec<u8>>,
    pub created_at: i64,
    pub updated_at: i64,
}

impl ThreadRow {
    pub fn absent(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            fence: Fence::NONE,
            version: 0,
            open_batch: None,
            head: None,
            state: None,
            created_at: 0,
            updated_at: 0,
        }
    }
}

/// Each with where the page before ended.
pub enum ThreadOrder {
    ById { after: String },
    NewestFirst { before: Option<(i64, String)> },
}

pub struct IdleThread {
    pub key: Key,
    pub space: Key,
    pub fence: Fence,
    pub head: Option<Vec<u8>>,
}

pub struct MessageRow {
    pub position: u64,
    /// The key of the id that the message came with.
    pub id: Option<Key>,
    pub payload: Vec<u8>,
}

pub struct VersionRow {
    pub version: u64,
    pub payload: Vec<u8>,
    pub created_at: i64,
}

const THREAD_COLUMNS: &str = "id, fence, version, open_batch, head, state, created_at, updated_at";
const SELECT_MESSAGES: &str = "select position, id, payload from toolyard_messages where thread = $1";

fn thread_row(row: &mut Row) -> Result<ThreadRow> {
    Ok(ThreadRow {
        id: row.take()?,
        fence: Fence(row.take()?),
        version: row.take()?,
        open_batch: row.take()?,
        head: row.take()?,
        state: row.take()?,
        created_at: row.take()?,
        updated_at: row.take()?,
    })
}

fn message_row(row: &mut Row) -> Result<MessageRow> {
    Ok(MessageRow { position: row.take()?, id: row.take()?, payload: row.take()? })
}

pub(super) fn reader(database: &Arc<Database>) -> Reader {
    Reader::start(database, THREAD_COLUMNS, "{given threads}")
}

impl Storage {
    pub async fn thread(&self, key: &Key) -> Result<Option<ThreadRow>> {
        self.threads_by_key.row(key).await?.as_mut().map(thread_row).transpose()
    }

    /// A page of a space's threads whose ids begin with `prefix`.
    pub async fn threads(
        &self,
        space: &Key,
        prefix: &str,
        order: &ThreadOrder,
        limit: usize,
    ) -> Result<(Vec<ThreadRow>, bool)> {
        let end = [prefix.as_bytes(), &[u8::MAX]].concat();
        let sql = Sql::new(format!("select {THREAD_COLUMNS} from toolyard_threads where space = $1 and (head is not null or open_batch is not null)"))
            .bind(space)
            .rows("and id >= ? and id < ?", (!prefix.is_empty()).then(|| [prefix.as_bytes().into(), (&end).into()]));
        let sql = match order {
            ThreadOrder::ById { after } => sql.rows("and id > ? order by id", [[after.as_bytes().into()]]),
            ThreadOrder::NewestFirst { before } => sql
                .rows(
                    "and updated_minute <= ? and (updated_at, id) < (?, ?)",
                    before
                        .as_ref()
                        .map(|(at, id)| [(at / 60_000).into(), (*at).into(), id.as_bytes().into()]),
                )
                .then(" order by updated_minute desc, updated_at desc, id desc"),
        };
        self.database.page(sql, limit, thread_row).await
    }

    /// Some of a space's rows, those that only a failed batch has left among them.
    pub async fn any_threads(&self, space: &Key, limit: usize) -> Result<Vec<ThreadRow>> {
        let sql =
            Sql::new(format!("select {THREAD_COLUMNS} from toolyard_threads where space = $1 order by id"));
        Ok(self.database.page(sql.bind(space), limit, thread_row).await?.0)
    }

    /// A page of the threads of any space that have been idle for this long, and have no open batch or job.
    pub async fn idle_threads(&self, idle_for: Duration, after: &Key) -> Result<(Vec<IdleThread>, bool)> {
        let sql = Sql::new(
            "select key, space, fence, head from toolyard_threads t where updated_at < {today} - $1 and key > $2
             and not exists (select 1 from toolyard_batches b where b.thread = t.key and b.plan is not null) order by key",
        );
        let read = |row: &mut Row| {
            Ok(IdleThread {
                key: row.take()?,
                space: row.take()?,
                fence: Fence(row.take()?),
                head: row.take()?,
            })
        };
        self.database.page(sql.bind(idle_for).bind(after), 256, read).await
    }

    /// The ids of a space's threads that begin with this text.
    pub async fn thread_ids(&self, space: &Key, prefix: &str) -> Result<Vec<String>> {
        let end = [prefix.as_bytes(), &[u8::MAX]].concat();
        let sql = Sql::new("select id from toolyard_threads where space = $1 and id > $2 and id < $3");
        self.database
            .fetch(&sql.bind(space).bind(prefix.as_bytes()).bind(&end))
            .await?
            .iter_mut()
            .map(Row::take)
            .collect()
    }

    /// A page of the messages whose positions are in this range.
    pub async fn messages(
        &self,
        thread: &Key,
        range: std::ops::Range<u64>,
        limit: usize,
    ) -> Result<(Vec<MessageRow>, bool)> {
        let sql = Sql::new(SELECT_MESSAGES).then(" and position >= $2 and position < $3 order by position");
        self.database.page(sql.bind(thread).bind(range.start).bind(range.end), limit, message_row).await
    }

    /// A page of the messages before a position, newest first.
    pub async fn messages_before(
        &self,
        thread: &Key,
        position: u64,
        limit: usize,
    ) -> Result<(Vec<MessageRow>, bool)> {
        let sql = Sql::new(SELECT_MESSAGES).then(" and position < $2 order by position desc");
        self.database.page(sql.bind(thread).bind(position), limit, message_row).await
    }

    /// Whether any of these is the key of a stored message's id.
    pub async fn has_any_message(&self, ids: &[Key]) -> Result<bool> {
        const PER_STATEMENT: usize = 512;
        for ids in ids.chunks(PER_STATEMENT) {
            // SQLite keeps a statement for each number of rows, so that is rounded up.
            let padded = ids.iter().cycle().take(ids.len().next_power_of_two());
            let sql = Sql::with_rows(
                "with given (wanted) as ({rows}) select 1 from given
                 where (select 1 from toolyard_messages where id = wanted limit 1) is not null limit 1",
                padded.map(|id| [id.into()]),
            );
            if !self.database.fetch(&sql).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A page of a thread's history, from just after a version.
    pub async fn versions(&self, thread: &Key, after: u64, limit: usize) -> Result<(Vec<VersionRow>, bool)> {
        let sql = Sql::new(
            "select version, payload, created_at from toolyard_versions where thread = $1 and version > $2 order by version",
        );
        let read = |row: &mut Row| {
            Ok(VersionRow { version: row.take()?, payload: row.take()?, created_at: row.take()? })
        };
        self.database.page(sql.bind(thread).bind(after), limit, read).await
    }

    /// Erases a thread and all that belongs to it, unless its fence has changed.
    pub async fn delete_thread(&self, key: &Key, expected: Fence) -> Result<Fenced> {
        let mut transaction = self.database.begin_patiently().await?;
        let thread =
            Sql::new("delete from toolyard_threads where key = $1 and fence = $2").bind(key).bind(expected.0);
        if transaction.connection.execute(&thread).await? == 0 {
            transaction.rollback().await;
            return Ok(Fenced::Stale);
        }
        for statement in [
            "delete from toolyard_messages where thread = $1",
            "delete from toolyard_versions where thread = $1",
            "delete from toolyard_steps where batch in (select id from toolyard_batches where thread = $1)",
            "delete from toolyard_signals where batch in (select id from toolyard_batches where thread = $1)",
            "delete from toolyard_counts where thread = $1",
            "delete from toolyard_errands where thread = $1",
            "delete from toolyard_batches where thread = $1",
        ] {
            transaction.connection.execute(&Sql::new(statement).bind(key)).await?;
        }
        transaction.commit().await.map(Fenced::Applied)
    }
}
