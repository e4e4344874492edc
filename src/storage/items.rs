//! The rows of the long-term store. A path's descendants are the range from it to it plus the byte FF.

use std::time::Duration;

use super::sql::{Row, Sql};
use super::{Fence, Result, Storage};
use crate::model::Key;

pub struct NewItem<'a> {
    pub id: Key,
    pub path: &'a [u8],
    pub key: &'a str,
    pub value: Vec<u8>,
    pub ttl: Option<Duration>,
    /// The hash and weight of each word.
    pub words: Vec<(i64, i64)>,
    /// The model's key, and the vector.
    pub embedding: Option<(Key, Vec<u8>)>,
}

pub struct ItemRow {
    pub id: Key,
    pub path: Vec<u8>,
    pub key: String,
    pub value: Vec<u8>,
    pub revision: i64,
    pub created_at: i64,
    pub updated_at: i64,
    pub expires_at: Option<i64>,
}

const COLUMNS: &str = "id, path, key, value, revision, created_at, updated_at, expires_at";
const LIVE: &str = "(expires_at is null or expires_at > {today})";
const UNDER: &str = "path >= $1 and path < $2";

fn item_row(row: &mut Row) -> Result<ItemRow> {
    Ok(ItemRow {
        id: row.take()?,
        path: row.take()?,
        key: row.take()?,
        value: row.take()?,
        revision: row.take()?,
        created_at: row.take()?,
        updated_at: row.take()?,
        expires_at: row.take()?,
    })
}

fn end_of(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[0xFF]].concat()
}

impl Storage {
    pub async fn put_item(&self, item: &NewItem<'_>) -> Result<Option<ItemRow>> {
        let (model, vector) = item.embedding.as_ref().map(|(model, vector)| (&model.0[..], vector)).unzip();
        let upsert = Sql::new(format!(
            "insert into toolyard_items as i
               (id, path, key, value, revision, embedded_by, vector, created_at, updated_at, expires_at)
             values ($1, $2, $3, $4, $5, $6, $7, {{today}}, {{today}}, {{today}} + $8)
             on conflict (id) do update set
               value = excluded.value, revision = excluded.revision, embedded_by = excluded.embedded_by,
               vector = excluded.vector, updated_at = excluded.updated_at, expires_at = excluded.expires_at,
               created_at = case when i.expires_at <= {{today}} then excluded.created_at else i.created_at end
             returning {COLUMNS}"
        ));
        let upsert = (upsert.bind(&item.id).bind(item.path).bind(item.key.as_bytes()).bind(&item.value))
            .bind(Fence::fresh().0)
            .bind(model.unwrap_or_default())
            .bind(vector)
            .bind(item.ttl);

        let mut transaction = self.database.begin_patiently().await?;
        let connection = &mut transaction.connection;
        let row = connection.fetch(&upsert).await?.first_mut().map(item_row).transpose()?;
        connection.execute(&Sql::new("delete from toolyard_words where item = $1").bind(&item.id)).await?;
        for words in item.words.chunks(48) {
            let insert = Sql::new("insert into toolyard_words (path, item, word, weight) values")
                .bind(item.path)
                .bind(&item.id);
            let rows = words.iter().map(|(word, weight)| [(*word).into(), (*weight).into()]);
            connection.execute(&insert.rows("($1, $2, ?, ?)", rows)).await?;
        }
        transaction.commit().await.map(|()| row)
    }

    pub async fn delete_item(&self, id: &Key) -> Result<bool> {
        let sql = Sql::new(format!("delete from toolyard_items where id = $1 and {LIVE}")).bind(id);
        Ok(self.database.execute(&sql).await? > 0)
    }

    pub async fn delete_items_under(&self, prefix: &[u8]) -> Result<()> {
        let end = end_of(prefix);
        let sql = Sql::new(format!(
            "delete from toolyard_items where id in (select id from toolyard_items where {UNDER} limit 500)"
        ));
        let sql = sql.bind(prefix).bind(&end);
        while self.database.execute(&sql).await? > 0 {}
        Ok(())
    }

    /// The items among these that have not expired, in no order, and whether some were left out for their size.
    pub async fn items(&self, ids: &[Key]) -> Result<(Vec<ItemRow>, bool)> {
        // Padded to a power of two, so that few shapes of the statement are ever prepared.
        let padded = ids.iter().cycle().take(ids.len().next_power_of_two());
        let sql = Sql::new(format!("select {COLUMNS} from toolyard_items where {LIVE} and id in ("));
        let sql = sql.rows("?", padded.map(|id| [id.into()])).then(")");
        self.database.page(sql, ids.len(), item_row).await
    }

    pub async fn newest_items(&self, prefix: &[u8], limit: usize) -> Result<Vec<Key>> {
        let end = end_of(prefix);
        let sql = format!(
            "select id from toolyard_items where {UNDER} and {LIVE} order by updated_at desc, id limit $3"
        );
        self.database
            .fetch(&Sql::new(sql).bind(prefix).bind(&end).bind(limit))
            .await?
            .iter_mut()
            .map(Row::take)
            .collect()
    }

    /// The items that hold a word, each with the word's weight in it.
    pub async fn items_with_word(&self, prefix: &[u8], word: i64) -> Result<Vec<(Key, i64)>> {
        let end = end_of(prefix);
        let sql = Sql::new(format!("select item, weight from toolyard_words where {UNDER} and word = $3"));
        let mut found = Vec::new();
        let collect = |mut row: Row| {
            found.push((row.take()?, row.take()?));
            Ok(())
        };
        self.database.scan(&sql.bind(prefix).bind(&end).bind(word), collect).await?;
        Ok(found)
    }

    pub async fn scan_vectors(
        &self,
        prefix: &[u8],
        model: &Key,
        mut visit: impl FnMut(Key, &[u8]),
    ) -> Result<()> {
        let end = end_of(prefix);
        let sql = Sql::new(format!(
            "select id, vector from toolyard_items where {UNDER} and embedded_by = $3 and vector is not null"
        ));
        let visit = |mut row: Row| {
            visit(row.take()?, &row.take::<Vec<u8>>()?);
            Ok(())
        };
        self.database.scan(&sql.bind(prefix).bind(&end).bind(model), visit).await
    }

    /// Items that this model has not embedded: under a prefix, or anywhere.
    pub async fn items_to_embed(
        &self,
        prefix: Option<&[u8]>,
        model: &Key,
        limit: usize,
    ) -> Result<Vec<ItemRow>> {
        let (start, end) = prefix.map_or((&[][..], vec![0xFF; 17]), |prefix| (prefix, end_of(prefix)));
        let sql = Sql::new(format!(
            "select {COLUMNS} from toolyard_items where {UNDER} and (embedded_by < $3 or embedded_by > $3) and {LIVE} limit $4"
        ));
        self.database
            .fetch(&sql.bind(start).bind(&end).bind(model).bind(limit))
            .await?
            .iter_mut()
            .map(item_row)
            .collect()
    }

    /// Gives items their vectors, except those that were rewritten meanwhile.
    pub async fn set_vectors(&self, model: &Key, vectors: &[(&ItemRow, Option<Vec<u8>>)]) -> Result<()> {
        let mut transaction = self.database.begin_patiently().await?;
        for (item, vector) in vectors {
            let sql = Sql::new(
                "update toolyard_items set embedded_by = $3, vector = $4 where id = $1 and revision = $2",
            );
            transaction
                .connection
                .execute(&sql.bind(&item.id).bind(item.revision).bind(model).bind(vector.as_ref()))
                .await?;
        }
        transaction.commit().await
    }

    /// The distinct paths under a prefix, from `start` on.
    pub async fn item_paths(&self, prefix: &[u8], start: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
        let end = end_of(prefix);
        let sql = Sql::new(format!(
            "select distinct path from toolyard_items where {UNDER} and {LIVE} order by path limit $3"
        ));
        self.database
            .fetch(&sql.bind(start.max(prefix)).bind(&end).bind(limit))
            .await?
            .iter_mut()
            .map(Row::take)
            .collect()
    }
}
