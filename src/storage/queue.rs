//! Requests that arrive together, served together: they share a statement's round trip, or a commit's fsync.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::database::PATIENCE;
use super::{Result, StorageError};

const LENGTH: usize = 4096;
const GROUP_SIZE: usize = 32;
/// A group gathers while the one before it is served, but for no longer than this.
const GATHER_FOR: Duration = Duration::from_millis(5);

pub type Group<Request, Reply> = Vec<(Request, oneshot::Sender<Reply>)>;

/// While a group holds this, the next one gathers.
pub type Turn = oneshot::Sender<()>;

pub struct Queue<Request, Reply>(mpsc::Sender<(Instant, Request, oneshot::Sender<Reply>)>);

impl<Request: Send + 'static, Reply: Send + 'static> Queue<Request, Reply> {
    /// Serves at most `lanes` groups at a time. A request that finds the queue idle does not wait.
    pub fn start<F>(lanes: usize, serve: impl Fn(Group<Request, Reply>, Turn) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel::<(Instant, _, _)>(LENGTH);
        let lanes = Arc::new(Semaphore::new(lanes));
        tokio::spawn(async move {
            let mut queued = Vec::new();
            while let Ok(lane) = Arc::clone(&lanes).acquire_owned().await
                && receiver.recv_many(&mut queued, GROUP_SIZE).await > 0
            {
                // Behind a database that hangs, each group would wait out its own timeout in turn.
                let timely = queued.drain(..).filter(|(since, ..)| since.elapsed() < PATIENCE);
                let group: Vec<_> = timely.map(|(_, request, waiter)| (request, waiter)).collect();
                if group.is_empty() {
                    continue;
                }
                let (turn, ended) = oneshot::channel();
                let serving = serve(group, turn);
                tokio::spawn(async move { (serving.await, drop(lane)) });
                if receiver.len() < GROUP_SIZE {
                    let _ = timeout(GATHER_FOR, ended).await;
                }
            }
        });
        Self(sender)
    }

    pub async fn ask(&self, request: Request) -> Result<Reply> {
        let (waiter, reply) = oneshot::channel();
        self.0.send((Instant::now(), request, waiter)).await.map_err(|_| StorageError::TimedOut)?;
        reply.await.map_err(|_| StorageError::TimedOut)
    }
}
