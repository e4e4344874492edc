//! What the workers know together: whose scripts have been disturbing others, and how much memory they all hold.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::heap::GROWTH_STEP;
use crate::units::Size;

/// `None` without `auth`.
pub type Tenant = Option<Arc<str>>;

/// After one of its scripts stalls or crashes a worker, a tenant is kept off the shared ones for this long.
const SUSPECT_FOR: Duration = Duration::from_secs(30);

pub struct Strain {
    suspects: Mutex<HashMap<Arc<str>, Instant>>,
    heaps: AtomicUsize,
    pub heap_limit: Size,
}

impl Strain {
    pub fn new(heap_limit: Size) -> Self {
        Self { suspects: Mutex::default(), heaps: AtomicUsize::new(0), heap_limit }
    }

    pub fn suspect(&self, tenant: &Tenant) {
        let mut suspects = self.suspects.lock();
        suspects.retain(|_, since| since.elapsed() < SUSPECT_FOR);
        suspects.extend(tenant.clone().map(|tenant| (tenant, Instant::now())));
    }

    pub fn is_suspect(&self, tenant: &str) -> bool {
        self.suspects.lock().get(tenant).is_some_and(|since| since.elapsed() < SUSPECT_FOR)
    }

    pub fn note_heap(&self, was: usize, is: usize) {
        self.heaps.fetch_add(is.wrapping_sub(was), Ordering::Relaxed);
    }

    /// Whether a worker with a heap of this size is one too many.
    pub fn must_give_way(&self, heap: usize) -> bool {
        heap >= GROWTH_STEP && self.heaps.load(Ordering::Relaxed) > self.heap_limit.bytes()
    }
}
