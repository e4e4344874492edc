//! Runs batches: decode, plan, run each call through the policies, reduce, commit, encode.

mod admission;
mod answer;
mod conclude;
mod decide;
mod drive;
mod order;
mod plan;
mod recover;
mod request;
mod run;
mod start;
mod threads;
mod turn;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

pub use admission::{Admission, Reservation};
pub use answer::{Answer, Answered, CallReport, Event};
pub use decide::Decisions;
pub use request::{BatchRequest, OnPending, Submission};
pub use threads::{MessagesPost, Preconditions, Prompt, PromptRequest, StatePatch};

use crate::json::Object;
use crate::keyed_lock::KeyedLock;
use crate::model::{Key, Refusal};
use crate::registry::Registry;
use crate::storage::Storage;
use crate::telemetry::Span;

pub struct Engine {
    registry: ArcSwap<Registry>,
    pub storage: Arc<Storage>,
    pub admission: Arc<Admission>,
    /// Puts this replica's requests for one thread in a line, so that only the first has to ask storage.
    turns: KeyedLock<Key>,
    tasks: TaskTracker,
}

/// The request on whose behalf work is done. None of it is stored.
#[derive(Clone, Default)]
pub struct Origin {
    pub request_id: String,
    pub span: Span,
    /// Where to send events as they happen.
    pub events: Option<mpsc::Sender<Event>>,
    /// The values of `secret_context`.
    secrets: Object,
}

impl Origin {
    pub fn new(request_id: String, span: Span) -> Self {
        Self { request_id, span, ..Self::default() }
    }
}

impl Engine {
    pub fn new(registry: Registry, storage: Arc<Storage>) -> Arc<Self> {
        let (admission, turns, tasks) = Default::default();
        Arc::new(Self { registry: ArcSwap::from_pointee(registry), storage, admission, turns, tasks })
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.load_full()
    }

    pub fn replace_registry(&self, registry: Registry) {
        self.registry.store(Arc::new(registry));
    }

    pub async fn execute(self: &Arc<Self>, mut submission: Submission) -> Result<Answered, Refusal> {
        let (caller, thread) = (&submission.caller, submission.thread.as_deref());
        let seat = self.admission.seat(&self.registry.load().limits, caller, thread)?;
        let (accept, accepted) = oneshot::channel();
        let (engine, accept) = (Arc::clone(self), submission.detach.then_some(accept));
        let finished = self.to_completion(async move {
            let _room = (seat, submission.weight.take());
            engine.start(submission, accept).await
        });
        tokio::select! {
            biased;
            Ok(running) = accepted => Ok(running),
            finished = finished => finished,
        }
    }

    /// Runs work in a task of its own, which a caller who disconnects does not stop and a shutdown waits for.
    fn to_completion<T, F>(&self, work: F) -> impl Future<Output = Result<T, Refusal>> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Refusal>> + Send + 'static,
    {
        let task = self.tasks.spawn(Box::pin(work));
        async { task.await.unwrap_or_else(|_| Err(Refusal::internal())) }
    }

    /// Ends when every batch on this replica has.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
