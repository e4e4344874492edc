//! Users' tokens for upstreams, and the turn to refresh them.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::sql::{Row, Sql};
use super::{Fence, Fenced, Result, Storage, StorageError};
use crate::model::{Key, Space};
use crate::{clock, json};

/// Whose tokens, and for what.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub tenant: String,
    pub user: String,
    pub source: String,
}

impl Holder {
    pub fn key(&self) -> Key {
        Key::of(["connection", &self.tenant, &self.user, &self.source])
    }

    pub(super) fn space(&self) -> Key {
        Space { tenant: self.tenant.clone(), user: Some(self.user.clone()) }.key(&[])
    }
}

/// A user's login to a source.
#[derive(Serialize, ToSchema)]
#[schema(as = Connection)]
pub struct ConnectionRow {
    pub source: String,
    pub user: String,
    /// Those that the issuer granted.
    pub scopes: Vec<String>,
    /// When the user consented.
    pub created_at: String,
    /// When the token was last refreshed.
    pub updated_at: String,
}

pub struct StoredTokens<T> {
    pub grant: T,
    pub revision: Fence,
    pub is_being_refreshed: bool,
    /// A refresh failed a moment ago.
    pub is_resting: bool,
}

impl Storage {
    pub fn can_encrypt(&self) -> bool {
        self.keys.load().current().is_some()
    }

    pub async fn tokens<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<StoredTokens<T>>> {
        let sql = Sql::new(
            "select sealed, revision, refresher, held_until - {now} from toolyard_connections where key = $1",
        );
        let read = |row: &mut Row| {
            let (grant, revision) =
                (self.keys.load().open(key, &row.take::<Vec<u8>>()?)?, Fence(row.take()?));
            let (has_refresher, is_held) = (row.take::<bool>()?, row.take::<i64>()? > 0);
            Ok(StoredTokens {
                grant,
                revision,
                is_being_refreshed: is_held && has_refresher,
                is_resting: is_held && !has_refresher,
            })
        };
        self.database.fetch_one(&sql.bind(key), read).await
    }

    /// Takes the place of whatever the user had.
    pub async fn connect(
        &self,
        holder: &Holder,
        scopes: &[String],
        grant: &impl Serialize,
    ) -> Result<ConnectionRow> {
        let (key, listed, now) = (holder.key(), json::to_vec(&scopes), clock::now());
        let keys = self.keys.load_full();
        let sealed = keys.seal(&key, grant)?;
        let sql = Sql::new(
            "insert into toolyard_connections
               (key, tenant, user_id, source, scopes, sealed, sealed_by, revision, refresher, held_until, created_at, updated_at)
             values ($1, $2, $3, $4, $5, $6, $7, $8, 0, 0, $9, $9)
             on conflict (key) do update set
               scopes = $5, sealed = $6, sealed_by = $7, revision = $8, refresher = 0, held_until = 0, created_at = $9, updated_at = $9",
        );
        let sql = sql
            .bind(&key)
            .bind(holder.tenant.as_bytes())
            .bind(holder.user.as_bytes())
            .bind(holder.source.as_bytes());
        self.database
            .execute(&sql.bind(&listed).bind(&sealed).bind(keys.current()).bind(Fence::fresh().0).bind(now))
            .await?;
        let (Holder { source, user, .. }, now) = (holder.clone(), clock::rfc3339(now));
        Ok(ConnectionRow { source, user, scopes: scopes.to_vec(), created_at: now.clone(), updated_at: now })
    }

    /// It is stale if the tokens have changed, or someone else has the turn.
    pub async fn begin_refresh(&self, key: &Key, seen: Fence, held_for: Duration) -> Result<Fenced> {
        let sql = Sql::new(
            "update toolyard_connections set refresher = $3, held_until = {now} + $4
             where key = $1 and revision = $2 and (held_until <= {now} or refresher = $3)",
        );
        let changed =
            self.database.execute(&sql.bind(key).bind(seen.0).bind(Fence::fresh().0).bind(held_for)).await?;
        Ok(Fenced::applied_if(changed > 0))
    }

    /// It changes nothing if the user has since been disconnected, or has consented again.
    pub async fn end_refresh(&self, key: &Key, seen: Fence, grant: &impl Serialize) -> Result<()> {
        let keys = self.keys.load_full();
        let sealed = keys.seal(key, grant)?;
        let sql = Sql::new(
            "update toolyard_connections set sealed = $3, sealed_by = $4, revision = $5, refresher = 0, held_until = 0, updated_at = {now}
             where key = $1 and revision = $2",
        );
        self.database
            .execute(&sql.bind(key).bind(seen.0).bind(&sealed).bind(keys.current()).bind(Fence::fresh().0))
            .await
            .map(drop)
    }

    pub async fn put_off_refresh(&self, key: &Key, seen: Fence, pause: Duration) -> Result<()> {
        let sql = Sql::new(
            "update toolyard_connections set refresher = 0, held_until = {now} + $3 where key = $1 and revision = $2",
        );
        self.database.execute(&sql.bind(key).bind(seen.0).bind(pause)).await.map(drop)
    }

    /// With `seen`, only if the tokens are still those. Says whether there were any.
    pub async fn disconnect(&self, key: &Key, seen: Option<Fence>) -> Result<bool> {
        let sql = Sql::new("delete from toolyard_connections where key = $1").bind(key);
        Ok(self.database.execute(&sql.rows("and revision = ?", seen.map(|seen| [seen.0.into()]))).await? > 0)
    }

    /// A page of a tenant's connections, by user and source.
    pub async fn connections(
        &self,
        tenant: &str,
        user: Option<&str>,
        after: Option<&(String, String)>,
        limit: usize,
    ) -> Result<(Vec<ConnectionRow>, bool)> {
        let sql = Sql::new("select source, user_id, scopes, created_at, updated_at from toolyard_connections where tenant = $1")
            .bind(tenant.as_bytes())
            .rows("and user_id = ?", user.map(|user| [user.as_bytes().into()]))
            .rows("and (user_id, source) > (?, ?)", after.map(|(user, source)| [user.as_bytes().into(), source.as_bytes().into()]))
            .then(" order by user_id, source");
        let read = |row: &mut Row| {
            Ok(ConnectionRow {
                source: row.take()?,
                user: row.take()?,
                scopes: serde_json::from_slice(&row.take::<Vec<u8>>()?).unwrap_or_default(),
                created_at: clock::rfc3339(row.take()?),
                updated_at: clock::rfc3339(row.take()?),
            })
        };
        self.database.page(sql, limit, read).await
    }

    /// Of all who have connected to a source, or of those with this name: the first, and then the latest few.
    pub async fn some_holders(&self, source: &str, user: Option<&str>) -> Result<Vec<Holder>> {
        let mut holders = Vec::new();
        for order in [" order by created_at limit 1", " order by created_at desc limit 4"] {
            let sql = Sql::new("select tenant, user_id from toolyard_connections where source = $1")
                .bind(source.as_bytes())
                .rows("and user_id = ?", user.map(|user| [user.as_bytes().into()]));
            for mut row in self.database.fetch(&sql.then(order)).await? {
                let holder = Holder { tenant: row.take()?, user: row.take()?, source: source.to_owned() };
                holders.extend((holders.first() != Some(&holder)).then_some(holder));
            }
        }
        Ok(holders)
    }

    /// Encrypts with the first key all that another has. Counts the rows that it changed, and those that it cannot read.
    pub async fn reseal(&self) -> Result<(usize, usize)> {
        let keys = self.keys.load_full();
        let (Some(current), mut after) = (keys.current(), Key::NONE) else { return Ok((0, 0)) };
        let (mut changed, mut unreadable) = (0, 0);
        loop {
            let sql = Sql::new(
                "select key, sealed from toolyard_connections where sealed_by <> $1 and key > $2 order by key",
            );
            let read = |row: &mut Row| Ok((row.take::<Key>()?, row.take::<Vec<u8>>()?));
            let (rows, more) = self.database.page(sql.bind(current).bind(&after), 256, read).await?;
            for (key, old) in rows {
                after = key;
                let new = match keys.open::<Value>(&key, &old) {
                    Err(StorageError::WrongKey) => {
                        unreadable += 1;
                        continue;
                    }
                    grant => keys.seal(&key, &grant?)?,
                };
                // The revision stays, so that a refresh which is under way can still store its tokens.
                let sql = Sql::new(
                    "update toolyard_connections set sealed = $3, sealed_by = $4 where key = $1 and sealed = $2",
                );
                changed += self.database.execute(&sql.bind(&key).bind(&old).bind(&new).bind(current)).await?
                    as usize;
            }
            if !more {
                return Ok((changed, unreadable));
            }
        }
    }
}
