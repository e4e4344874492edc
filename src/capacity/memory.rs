//! The memory that requests hold, counted before it is taken.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{share, task};
use crate::units::Size;

/// Less than this is not worth a lock. `limits.batches_in_flight` bounds how much of it there can be.
const UNCOUNTED: usize = 32 << 10;

struct Usage {
    total: usize,
    by_tenant: BTreeMap<Option<Arc<str>>, usize>,
}

static USAGE: Mutex<Usage> = Mutex::new(Usage { total: 0, by_tenant: BTreeMap::new() });

/// Memory that is given back when this is dropped.
#[derive(Debug, Default)]
pub struct Held {
    /// What has been asked for. It is counted once it is worth counting.
    wanted: usize,
    bytes: usize,
    tenant: Option<Arc<str>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Exhausted {
    #[error(
        "This needs more memory than one request may have of `limits.memory` ({0}). Send or ask for less."
    )]
    TooLarge(Size),
    #[error("The server, or this tenant's share of it, is at `limits.memory` ({0}). Try again shortly.")]
    ForNow(Size),
}

pub fn hold(bytes: usize) -> Result<Held, Exhausted> {
    let mut held = Held::default();
    held.grow_to(bytes).map(|()| held)
}

pub fn in_use() -> usize {
    USAGE.lock().total
}

impl Held {
    pub fn grow_by(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.grow_to(self.wanted.saturating_add(bytes))
    }

    /// Chores that run for no request are not counted.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.wanted = self.wanted.max(bytes);
        let Some(account) = (bytes > self.bytes.max(UNCOUNTED)).then(task::account).flatten() else {
            return Ok(());
        };
        let (limit, more) = (account.memory.bytes(), bytes - self.bytes);
        let own_limit = if account.tenant.is_some() { share(limit) } else { limit };
        let mut usage = USAGE.lock();
        let own = usage.by_tenant.get(&account.tenant).copied().unwrap_or(0);
        if usage.total.saturating_add(more) > limit || own + more > own_limit {
            metrics::counter!("toolyard_limit_hits_total", "limit" => "memory").increment(1);
            return Err(if bytes > own_limit { Exhausted::TooLarge } else { Exhausted::ForNow }(
                account.memory,
            ));
        }
        usage.total += more;
        usage.by_tenant.insert(account.tenant.clone(), own + more);
        (self.bytes, self.tenant) = (bytes, account.tenant);
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let mut usage = USAGE.lock();
        usage.total -= self.bytes;
        let left = usage.by_tenant.remove(&self.tenant).unwrap_or(0).saturating_sub(self.bytes);
        usage.by_tenant.extend((left > 0).then(|| (self.tenant.take(), left)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capacity::{Account, accounted, identify};

    async fn hold_as(tenant: &str, mebibytes: usize) -> Result<Held, Exhausted> {
        accounted(async {
            identify(|| Account { tenant: Some(tenant.into()), memory: Size::mebibytes(4000) });
            hold(mebibytes << 20)
        })
        .await
    }

    #[tokio::test]
    async fn one_tenant_leaves_room_for_another_and_gives_back_what_it_held() {
        assert!(matches!(hold_as("a", 3001).await, Err(Exhausted::TooLarge(_))));
        let first = hold_as("a", 2900).await.unwrap();
        assert!(matches!(hold_as("a", 200).await, Err(Exhausted::ForNow(_))));
        let _other = hold_as("b", 900).await.unwrap();
        assert!(matches!(hold_as("c", 900).await, Err(Exhausted::ForNow(_))));
        drop(first);
        assert!(hold_as("a", 2900).await.is_ok());
    }
}
