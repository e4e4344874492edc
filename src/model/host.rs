//! What a running tool may ask of Toolyard.

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallError, Outcome};
use crate::json::Object;

#[async_trait]
pub trait Host: Sync {
    /// Runs a tool that this one `uses`, and gives its raw result.
    async fn call(&self, name: &str, args: Object) -> Result<Value, CallError>;

    async fn messages(&self, request: MessagesRequest) -> Result<Vec<Value>, CallError>;

    async fn store(&self, request: StoreRequest) -> Result<Value, CallError>;

    async fn wait(&self, request: WaitRequest) -> Result<Value, CallError>;

    /// Gives the whole call to someone else, and waits for their result.
    async fn hand_over(&self, to: Delegate) -> Result<Value, CallError>;

    async fn serve(&self, request: Service) -> Outcome;

    /// Reports progress to whoever is streaming the batch.
    fn emit(&self, progress: Value);

    /// The definitions of the tools on offer in this batch.
    fn tools(&self) -> Value;

    /// Forgets the nested calls so far, so that the body can run again. It is refused if a write may be repeated.
    fn start_over(&self) -> bool;

    /// Present if the body is durable code, whose requests are in a stored journal.
    fn replay(&self) -> Option<&dyn Replay> {
        None
    }
}

/// Readings of the clock in milliseconds, each with how many times in a row it was seen.
pub type Readings = Vec<(f64, u32)>;

/// What the runner of durable code and its journal tell each other.
#[async_trait]
pub trait Replay: Sync {
    /// The random seed, and the readings of the clock so far.
    fn chance(&self) -> (u64, Readings);

    fn note_clock(&self, readings: &Readings);

    /// Stops the call if it began on another version of its code.
    async fn check_version(&self, version: &str);

    /// Counts a line of log or progress. It is false for one that an earlier run gave.
    fn is_news(&self) -> bool;

    /// The code has ended, so nobody needs its questions, timers and callbacks.
    fn note_end(&self);

    /// Ends once none of the code's requests, of which it has this many open, can get an answer in this run.
    ///
    /// It must be polled by the task that polls those requests, and after them.
    async fn stuck(&self, open_requests: usize);

    /// How long to give stuck code to ask for something more, where there is no telling whether it will.
    fn patience(&self) -> Duration;

    /// Drops code that is stuck and idle. Its call waits, or fails if the code has strayed from its journal.
    async fn stop(&self) -> Infallible;

    fn has_stopped(&self) -> bool;

    /// Whether the code has asked for anything, in this run or an earlier one.
    fn has_begun(&self) -> bool;

    /// For a function whose program is down. It returns only if the call cannot wait for that to come back.
    async fn wait_for_program(&self);
}

/// Once code has ended, a nested call that it did not await must still finish, or wait, and be accounted for.
pub async fn finish_requests<F: Future>(open: &mut FuturesUnordered<F>, replay: Option<&dyn Replay>) {
    replay.inspect(|replay| replay.note_end());
    while !open.is_empty() {
        let count = open.len();
        let stopped = replay.map(|replay| async move {
            replay.stuck(count).await;
            replay.stop().await
        });
        tokio::select! {
            biased;
            _ = open.next() => {}
            Some(never) = OptionFuture::from(stopped) => match never {},
        }
    }
}

/// The conversation, or its `last` messages: as they were received, or converted to the `format` of this name.
#[derive(Debug, Serialize, Deserialize)]
pub struct MessagesRequest {
    pub last: Option<usize>,
    pub format: Option<String>,
}

/// An operation on the long-term store. Each carries the body that the matching route takes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreRequest {
    Get(Value),
    Put(Value),
    Delete(Value),
    Search(Value),
    Namespaces(Value),
}

impl StoreRequest {
    pub fn is_change(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Delete(_))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum WaitRequest {
    Ask(Question),
    /// Gives a callback's `url` and `id` at once.
    Callback {
        expires: Option<Value>,
    },
    /// What is posted to the callback with this id.
    Posted(String),
    /// In milliseconds.
    Sleep(f64),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub message: String,
    pub schema: Option<Value>,
    /// The author's name for it.
    pub key: Option<String>,
    /// A duration, or milliseconds.
    pub expires: Option<Value>,
}

pub enum Delegate {
    Client,
    Subagent { agent: String, description: String },
}

/// What only Toolyard's own toolkits ask of the engine.
pub enum Service {
    Jobs(JobRequest),
    /// The definitions of the best matches, among the tools on offer that this list takes in.
    Search {
        among: Vec<String>,
        query: String,
        limit: usize,
    },
    /// How often this tool has asked this on its thread, over all replicas.
    CountUse {
        tool: String,
    },
}

pub enum JobRequest {
    List,
    Wait { job: String, patience: Duration },
    Cancel { job: String },
}
