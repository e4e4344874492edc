//! What one replica's batches share.

use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::admission::Admission;
use crate::capacity;
use crate::keyed_lock::KeyedLock;
use crate::model::{Key, Refusal};
use crate::registry::Registry;
use crate::storage::Storage;

pub struct Engine {
    registry: ArcSwap<Registry>,
    pub storage: Arc<Storage>,
    pub admission: Arc<Admission>,
    /// A line for each thread that this replica's requests want, so that only the first has to ask storage.
    pub(super) lines: KeyedLock<Key>,
    /// Stands in for `server.public_url` in a server that is only ever reached from its own machine.
    pub local_url: OnceLock<String>,
    /// Fires when a shutdown begins.
    pub(super) draining: CancellationToken,
    tasks: TaskTracker,
    itself: Weak<Self>,
}

impl Engine {
    pub fn new(registry: Registry, storage: Arc<Storage>) -> Arc<Self> {
        let (admission, lines, local_url, draining, tasks) = Default::default();
        let registry = ArcSwap::from_pointee(registry);
        Arc::new_cyclic(|itself| Self {
            registry,
            storage,
            admission,
            lines,
            local_url,
            draining,
            tasks,
            itself: itself.clone(),
        })
    }

    /// For work that outlives its request.
    pub(super) fn shared(&self) -> Arc<Self> {
        self.itself.upgrade().expect("an engine that is borrowed is alive")
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.load_full()
    }

    /// With no slash at its end.
    pub fn public_url(&self) -> Option<String> {
        self.registry().server.public_url.clone().or_else(|| self.local_url.get().cloned())
    }

    pub fn replace_registry(&self, registry: Registry) {
        self.registry.store(Arc::new(registry));
    }

    /// Runs work in a task of its own, which a caller who disconnects does not stop and a shutdown waits for.
    pub(super) fn to_completion<T, F>(&self, work: F) -> impl Future<Output = Result<T, Refusal>> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Refusal>> + Send + 'static,
    {
        let task = self.tasks.spawn(capacity::accounted(work));
        async { task.await.unwrap_or_else(|_| Err(Refusal::internal())) }
    }

    /// Ends when every batch on this replica has.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        crate::oauth::finish_refreshes().await;
    }
}
