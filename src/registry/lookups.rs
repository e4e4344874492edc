//! The results of computed definitions' lookups, for as long as their `cache` says.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::json;
use crate::model::Key;

const MOST_BYTES: usize = 16 << 20;
const ENTRY_OVERHEAD: usize = 128;

#[derive(Default)]
pub struct Cache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    results: HashMap<Key, (Instant, Arc<Value>)>,
    /// All that was put in since it was last emptied.
    bytes: usize,
}

impl Cache {
    pub fn get(&self, key: &Key, fresh_for: Duration) -> Option<Arc<Value>> {
        let kept = self.0.lock();
        kept.results.get(key).filter(|(at, _)| at.elapsed() < fresh_for).map(|(_, result)| Arc::clone(result))
    }

    pub fn put(&self, key: Key, result: &Arc<Value>) {
        let (bytes, mut kept) = (ENTRY_OVERHEAD + json::size_in_memory(result), self.0.lock());
        if kept.bytes + bytes > MOST_BYTES {
            *kept = Kept::default();
        }
        kept.bytes += bytes;
        kept.results.insert(key, (Instant::now(), Arc::clone(result)));
    }
}
