//! Runs batches. Start with [`pipeline`], which takes one through all of its steps.
//!
//! Each group below imports only from itself and from those above it.

// What a batch is made of.
mod admission;
mod answer;
mod answered;
mod arrival;
mod backoff;
mod batch;
mod decision;
mod pending;
mod plan;
mod progress;
mod request;
mod service;

// How it is stored.
mod errand;
mod ledger;
mod record;
mod stored;

// The steps, none of which imports another.
mod steps;

// The orders in which they are taken.
mod endings;
mod job;
mod pipeline;
mod queue;
mod recovery;

// What can happen to a batch or a thread from outside.
mod callback;
mod cancel;
mod children;
mod connections;
mod erasure;
mod errands;
mod expire;
mod history;
mod preview;
mod prompt;
mod repeated;
mod replies;
mod reply;
mod statistics;
mod tailor;
mod threads;
mod watch;

#[cfg(test)]
mod simulation;

pub use admission::Reservation;
pub use answer::{Answer, CallReport, CallStatus, Event};
pub use answered::Answered;
pub use callback::Posted;
pub use connections::{Callback, Landing, Link};
pub use history::{CallEntry, CallFilter};
pub use pending::{Pending, PendingKind};
pub use preview::{Preview, PreviewRequest};
pub use prompt::{Prompt, PromptRequest};
pub use replies::{Answers, Decisions, Replies, Reply};
pub use request::{BatchRequest, Origin, Submission};
pub use service::Engine;
pub use statistics::Statistics;
pub use threads::{MessagesPost, StatePatch};
