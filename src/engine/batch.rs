//! A batch in this replica's hands, as it passes from step to step.

use std::sync::atomic::AtomicBool;

use tokio::sync::oneshot;

use super::admission::Reservation;
use super::answered::Answered;
use super::plan::Plan;
use super::progress::Progress;
use super::request::Origin;
use crate::model::ErrorCode;
use crate::registry::Catalog;
use crate::storage::{Also, Lease, ThreadWrite};
use crate::thread::Thread;

pub struct Batch {
    pub plan: Plan,
    pub catalog: Catalog,
    pub thread: Option<Thread>,
    /// One for each call of the plan.
    pub progress: Vec<Progress>,
    /// Held once the batch is in the ledger.
    pub lease: Option<Lease>,
    /// Storage may have rows of its progress, which its end must erase.
    pub has_steps: AtomicBool,
}

impl Batch {
    pub fn new(plan: Plan, catalog: Catalog, thread: Option<Thread>) -> Box<Self> {
        let progress = vec![Progress::default(); plan.calls.len()];
        Box::new(Self { plan, catalog, thread, progress, lease: None, has_steps: false.into() })
    }

    /// Notes that the batch has entered the ledger, in a write that also gave its thread the lease's fence.
    pub fn entered(&mut self, lease: Lease) {
        self.thread.iter_mut().for_each(|thread| thread.fence = lease.fence);
        self.lease = Some(lease);
    }
}

/// A call that has left its batch, as a batch of its own.
pub struct Job {
    pub batch: Box<Batch>,
    pub origin: Origin,
    pub seat: Reservation,
    /// Its batch listens here for a while, and takes it back if it finishes in that time.
    pub hand_back: oneshot::Sender<Box<Batch>>,
}

/// Why a batch's calls are no longer running.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// Each has finished, is suspended, or must follow one that is suspended.
    Settled,
    TimedOut,
    /// By a caller, or because its replica died and nobody resumed it.
    Cancelled,
    /// It was queued, and then could not run, for this reason.
    Refused(String),
}

/// What a batch has come to, ready to be committed.
pub enum Conclusion {
    /// Some call is suspended.
    Waiting,
    Finished {
        answered: Answered,
        thread: Option<Box<ThreadWrite>>,
        /// What commits with it.
        also: Vec<Also>,
        /// The calls that were stopped before their end, which no policy has put in the audit log.
        stopped: Vec<(usize, ErrorCode)>,
        /// The calls' progress, kept if a write has started, in case the commit fails.
        to_salvage: Vec<Progress>,
    },
}

impl Conclusion {
    pub fn ends_a_task(&self) -> bool {
        matches!(self, Self::Finished { also, .. } if also.iter().any(|also| matches!(also, Also::SendSignal { .. })))
    }
}
