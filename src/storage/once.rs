//! Keys that allow one effect each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::sql::Sql;
use super::{Fenced, Result, Storage};
use crate::model::Key;

/// One call's bid for a key.
pub struct OnceClaim {
    pub key: Key,
    pub tenant: String,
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

const HOLDER_IS_ALIVE: &str = "exists (select 1 from toolyard_batches b where b.id = o.batch
    and (b.status = 'waiting' or (b.status = 'running' and b.due_at > {now})))";

/// A call may wait under its key for longer than the key would be kept.
pub(super) const BATCH_HAS_ENDED: &str = "(outcome is not null or not exists (select 1 from toolyard_batches where id = batch and plan is not null))";

impl Storage {
    pub async fn claim_once(&self, claim: &OnceClaim) -> Result<OnceState> {
        // A holder that died before it started leaves the key free.
        let take = Sql::new(format!(
            "insert into toolyard_once as o (key, batch, holder, started, expires_at, tenant, tool)
             values ($1, $2, $3, 0, {{now}} + $4, $5, $6)
             on conflict (key) do update set
               batch = excluded.batch, holder = excluded.holder, started = 0, outcome = null, expires_at = excluded.expires_at
             where (o.started = 0 and o.outcome is null and (o.holder = excluded.holder or not {HOLDER_IS_ALIVE}))
                or (o.expires_at < {{now}} and (o.outcome is not null or not {HOLDER_IS_ALIVE}))"
        ));
        // Until its outcome is known, a key outlives any batch, however short its `for`.
        let until_settled = claim.keep_for.max(Duration::from_secs(3600));
        let take = take.bind(&claim.key).bind(claim.batch.as_str()).bind(&claim.holder).bind(until_settled);
        let take = take.bind(claim.tenant.as_bytes()).bind(claim.tool.as_str());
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
