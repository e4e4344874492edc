//! Keys that allow one effect each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sql::{Row, Sql};
use super::{Fenced, Result, Storage, StorageError, payload};
use crate::clock;
use crate::model::{Key, Space};

/// One call's bid for a key.
pub struct OnceClaim {
    pub key: Key,
    pub space: Space,
    pub tool: String,
    pub batch: String,
    /// The same for this call in every run of its batch.
    pub holder: Key,
    pub keep_for: Duration,
    /// This run started it. An earlier run of the same call, paused and then woken, must not free the key.
    pub started_here: AtomicBool,
}

pub enum OnceState {
    /// The key is this call's, and nothing has been done under it.
    Claimed,
    /// Another call is working under it now.
    Busy,
    /// An effect was started, and its end was never recorded.
    Unknown,
    Done {
        outcome: Vec<u8>,
        by_this_call: bool,
    },
}

#[derive(Serialize, ToSchema)]
#[schema(as = OnceKey)]
pub struct OnceRow {
    /// A hash of the key. The key itself is not stored.
    #[schema(value_type = String)]
    pub id: Key,
    pub tool: String,
    #[schema(inline)]
    pub state: KeyState,
    /// Of the call that took it.
    pub batch_id: String,
    pub created_at: String,
    pub expires_at: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyState {
    /// Its batch is open.
    Held,
    /// A repeat gets the first result.
    Done,
    /// A repeat gets `outcome_unknown`.
    Unknown,
}

const IS_HELD: &str = "exists (select 1 from toolyard_batches where id = batch and plan is not null)";

const HOLDER_IS_ALIVE: &str = "exists (select 1 from toolyard_batches b where b.id = o.batch
    and (b.status = 'waiting' or (b.status = 'running' and b.due_at > {now})))";

/// A call may wait under its key for longer than the key would be kept.
pub(super) const BATCH_HAS_ENDED: &str = "(outcome is not null or not exists (select 1 from toolyard_batches where id = batch and plan is not null))";

impl Storage {
    pub async fn claim_once(&self, claim: &OnceClaim) -> Result<OnceState> {
        // A holder that died before it started leaves the key free.
        let take = Sql::new(format!(
            "insert into toolyard_once as o (key, batch, holder, started, expires_at, tenant, tool, space)
             values ($1, $2, $3, 0, {{now}} + $4, $5, $6, $7)
             on conflict (key) do update set
               batch = excluded.batch, holder = excluded.holder, started = 0, outcome = null, expires_at = excluded.expires_at,
               space = excluded.space
             where (o.started = 0 and o.outcome is null and (o.holder = excluded.holder or not {HOLDER_IS_ALIVE}))
                or (o.expires_at < {{now}} and (o.outcome is not null or not {HOLDER_IS_ALIVE}))"
        ));
        // Until its outcome is known, a key outlives any batch, however short its `for`.
        let until_settled = claim.keep_for.max(Duration::from_secs(3600));
        let take = take.bind(&claim.key).bind(claim.batch.as_str()).bind(&claim.holder).bind(until_settled);
        let space = claim.space.key(&[]);
        let take = take.bind(claim.space.tenant.as_bytes()).bind(claim.tool.as_str()).bind(&space);
        if self.database.execute(&take).await? > 0 {
            return Ok(OnceState::Claimed);
        }
        let look = format!(
            "select holder, outcome, case when {HOLDER_IS_ALIVE} then 1 else 0 end from toolyard_once o where key = $1"
        );
        let look = Sql::new(look).bind(&claim.key);
        let state = self.database.fetch_one(&look, |row| {
            let by_this_call = row.take::<Key>()? == claim.holder;
            Ok(match (row.take()?, row.take()?) {
                (Some(outcome), _) => OnceState::Done { outcome, by_this_call },
                (None, true) if !by_this_call => OnceState::Busy,
                (None, _) => OnceState::Unknown,
            })
        });
        Ok(state.await?.unwrap_or(OnceState::Busy))
    }

    /// A page of a tenant's keys that are in force, by id.
    pub async fn once_keys(
        &self,
        tenant: &str,
        tool: Option<&str>,
        after: &Key,
        limit: usize,
    ) -> Result<(Vec<OnceRow>, bool)> {
        let success = payload::wrap(br#"{"Ok""#);
        let sql = Sql::new(format!(
            "select key, tool, case when {IS_HELD} then 'held' when substr(outcome, 1, 6) = $3 then 'done' else 'unknown' end,
               batch, expires_at
             from toolyard_once where tenant = $1 and key > $2 and ({IS_HELD} or (expires_at > {{now}} and (started = 1 or outcome is not null)))"
        ));
        let sql = sql
            .bind(tenant.as_bytes())
            .bind(after)
            .bind(&success)
            .rows("and tool = ?", tool.map(|tool| [tool.into()]));
        let read = |row: &mut Row| {
            let (id, tool, state, batch_id): (_, _, String, String) =
                (row.take()?, row.take()?, row.take()?, row.take()?);
            let state = crate::json::typed(state.into()).map_err(StorageError::Unreadable)?;
            let created_at = clock::rfc3339(Self::time_of_batch(&batch_id));
            Ok(OnceRow { id, tool, state, batch_id, created_at, expires_at: clock::rfc3339(row.take()?) })
        };
        self.database.page(sql.then(" order by key"), limit, read).await
    }

    /// Gives the key's tool, or else the open batch that holds it. `None` if there is no such key.
    pub async fn free_once(&self, tenant: &str, key: &Key) -> Result<Option<Result<String, String>>> {
        let look = Sql::new("select tool, batch from toolyard_once where tenant = $1 and key = $2")
            .bind(tenant.as_bytes())
            .bind(key);
        let Some((tool, batch)) =
            self.database.fetch_one(&look, |row| Ok((row.take()?, row.take::<String>()?))).await?
        else {
            return Ok(None);
        };
        let free =
            Sql::new(format!("delete from toolyard_once where key = $1 and batch = $2 and not {IS_HELD}"));
        let is_freed = self.database.execute(&free.bind(key).bind(batch.as_str())).await? > 0;
        Ok(Some(if is_freed { Ok(tool) } else { Err(batch) }))
    }

    /// Notes that the effect is about to start. It is stale if the key was lost during a pause.
    pub async fn start_once(&self, claim: &OnceClaim) -> Result<Fenced> {
        let sql = Sql::new("update toolyard_once set started = 1 where key = $1 and holder = $2");
        let is_ours = self.database.execute(&sql.bind(&claim.key).bind(&claim.holder)).await? > 0;
        claim.started_here.store(is_ours, Ordering::Relaxed);
        Ok(Fenced::applied_if(is_ours))
    }

    pub async fn unstart_once(&self, claim: &OnceClaim) -> Result<()> {
        let sql = Sql::new("update toolyard_once set started = 0 where key = $1 and holder = $2");
        self.database.execute(&sql.bind(&claim.key).bind(&claim.holder)).await.map(drop)
    }

    /// Keeps the outcome for repeats, or with `None` frees the key.
    pub async fn settle_once(&self, claim: &OnceClaim, outcome: Option<&[u8]>) -> Result<()> {
        let held = |text| {
            Sql::new(text).then(" where key = $1 and holder = $2").bind(&claim.key).bind(&claim.holder)
        };
        let sql = match outcome {
            Some(outcome) => held("update toolyard_once set outcome = $3, expires_at = {now} + $4")
                .bind(outcome)
                .bind(claim.keep_for),
            None => held("delete from toolyard_once")
                .then(" and outcome is null and started <= $3")
                .bind(i64::from(claim.started_here.load(Ordering::Relaxed))),
        };
        self.database.execute(&sql).await.map(drop)
    }
}
