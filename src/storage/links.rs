//! Links that lead to a user's consent. Each is open, then used, and for a while between may hold unconfirmed tokens.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Row, Sql};
use super::{Fenced, Holder, Result, Storage};
use crate::model::Key;

#[derive(Clone, Copy)]
pub enum LinkStage {
    Open,
    Granted,
}

/// A call that waits for a link.
pub struct Waiter {
    pub batch: String,
    pub signal: Key,
}

pub struct NewLink<'a> {
    pub key: Key,
    pub holder: &'a Holder,
    pub waiter: Option<Waiter>,
    pub expires_in: Duration,
}

pub struct LinkRow<T> {
    pub key: Key,
    pub waiter: Option<Waiter>,
    /// `None` once it is past the stage that was looked for.
    pub content: Option<T>,
}

impl LinkStage {
    fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Granted => "granted",
        }
    }
}

fn waiter(row: &mut Row) -> Result<Option<Waiter>> {
    Ok(Option::zip(row.take()?, row.take()?).map(|(batch, signal)| Waiter { batch, signal }))
}

impl Storage {
    pub async fn add_link(&self, link: NewLink<'_>, content: &impl Serialize) -> Result<()> {
        let (connection, owner, sealed) =
            (link.holder.key(), link.holder.space(), self.keys.load().seal(&link.key, content)?);
        let sql = Sql::new(
            "insert into toolyard_links (key, connection, owner, batch, signal, stage, sealed, expires_at)
             values ($1, $2, $3, $4, $5, 'open', $6, {now} + $7) on conflict do nothing",
        );
        let (batch, signal) =
            link.waiter.as_ref().map(|waiter| (waiter.batch.as_str(), &waiter.signal)).unzip();
        let sql = sql.bind(&link.key).bind(&connection).bind(&owner).bind(batch).bind(signal);
        self.database.execute(&sql.bind(&sealed).bind(link.expires_in)).await.map(drop)
    }

    /// An open link is found by its key, and a granted one by its code.
    pub async fn link<T: DeserializeOwned>(&self, stage: LinkStage, by: &Key) -> Result<Option<LinkRow<T>>> {
        let sql = Sql::new("select key, batch, signal, case when stage = $2 then sealed end from toolyard_links where expires_at > {now}")
            .then(if matches!(stage, LinkStage::Open) { " and key = $1" } else { " and code = $1" });
        let read = |row: &mut Row| {
            let (key, waiter, sealed) = (row.take()?, waiter(row)?, row.take::<Option<Vec<u8>>>()?);
            Ok(LinkRow {
                key,
                waiter,
                content: sealed.map(|sealed| self.keys.load().open(&key, &sealed)).transpose()?,
            })
        };
        self.database.fetch_one(&sql.bind(by).bind(stage.as_str()), read).await
    }

    pub async fn amend_link(&self, key: &Key, content: &impl Serialize) -> Result<()> {
        let sql = Sql::new("update toolyard_links set sealed = $2 where key = $1 and stage = 'open'");
        self.database.execute(&sql.bind(key).bind(&self.keys.load().seal(key, content)?)).await.map(drop)
    }

    /// It is stale if someone else has used it.
    pub async fn use_link(&self, key: &Key, stage: LinkStage) -> Result<Fenced> {
        let sql =
            Sql::new("update toolyard_links set stage = 'used', sealed = null where key = $1 and stage = $2");
        Ok(Fenced::applied_if(self.database.execute(&sql.bind(key).bind(stage.as_str())).await? > 0))
    }

    pub async fn grant_link(&self, key: &Key, code: &Key, content: &impl Serialize) -> Result<()> {
        let sql =
            Sql::new("update toolyard_links set stage = 'granted', code = $2, sealed = $3 where key = $1");
        self.database
            .execute(&sql.bind(key).bind(code).bind(&self.keys.load().seal(key, content)?))
            .await
            .map(drop)
    }

    /// The calls that still wait for any link to this connection.
    pub async fn waiters(&self, connection: &Key) -> Result<Vec<Waiter>> {
        let sql = Sql::new(
            "select l.batch, l.signal from toolyard_links l join toolyard_signals s on s.key = l.signal
             where l.connection = $1 and s.status = 'open'",
        );
        self.database
            .fetch(&sql.bind(connection))
            .await?
            .iter_mut()
            .filter_map(|row| waiter(row).transpose())
            .collect()
    }

    /// Ends the links to a connection: all of them, or those of one batch.
    pub async fn close_links(&self, connection: &Key, batch: Option<&str>) -> Result<()> {
        let sql = Sql::new(
            "update toolyard_links set stage = 'used', sealed = null where connection = $1 and stage <> 'used'",
        );
        self.database
            .execute(&sql.bind(connection).rows("and batch = ?", batch.map(|batch| [batch.into()])))
            .await
            .map(drop)
    }
}
