//! Agents that send batches and retry them, people who decide and cancel, and the sweepers.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::replica::World;
use crate::engine::answer::Answer;
use crate::engine::answered::Answered;
use crate::engine::replies::Decisions;
use crate::engine::request::{BatchRequest, Origin, Submission};
use crate::json;
use crate::model::{Principal, Refusal};
use crate::storage::{BatchFilter, BatchRow, BatchStatus};

pub const THREAD: &str = "t";
const TOOLS: [&str; 10] =
    ["look", "put", "put", "pay", "pay", "pay_twice", "refund", "wire", "scarce", "flaky"];
/// After this long a caller hangs up, and tries the other replica.
const PATIENCE: Duration = Duration::from_millis(2_500);

pub struct Sent {
    /// Each call's id is also its `tag` argument.
    pub calls: Vec<Value>,
    key: Option<String>,
    is_on_thread: bool,
    detach: bool,
    rejects_pending: bool,
    /// The bytes of the finished answer that its caller got, if any.
    pub acknowledged: Option<Vec<u8>>,
}

impl Sent {
    fn new(name: String, rng: &mut Rng) -> Self {
        let call = |index| {
            let id = format!("{name}-{index}");
            json!({"id": id, "name": TOOLS[rng.usize(..TOOLS.len())], "args": {"tag": id}})
        };
        let calls = (0..name.len() % 2 + 3).map(call).collect();
        let (is_on_thread, detach, rejects_pending) = (rng.u8(..4) > 0, rng.u8(..3) == 0, rng.bool());
        Self {
            calls,
            key: (rng.u8(..5) > 0).then_some(name),
            is_on_thread,
            detach,
            rejects_pending,
            acknowledged: None,
        }
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn submission(&self) -> Submission {
        let body = json!({"tool_calls": self.calls, "on_pending": self.rejects_pending.then_some("reject")});
        Submission {
            thread: self.is_on_thread.then(|| THREAD.to_owned()),
            idempotency_key: self.key.clone(),
            detach: self.detach,
            ..Submission::new(
                Principal::anonymous().into(),
                BatchRequest::from_body(body).unwrap(),
                Origin::default(),
            )
        }
    }
}

/// Plays a scenario until every batch has ended.
pub async fn play(world: &Arc<World>, seed: u64) -> Vec<Sent> {
    let mut rng = Rng::with_seed(seed);
    for replica in world.replicas.clone() {
        tokio::spawn(async move {
            loop {
                sleep(Duration::from_secs(1)).await;
                // A sweep that fails is for the next round to try again.
                let _ = replica.sweep().await;
            }
        });
    }
    let people = tokio::spawn(decide_and_cancel(Arc::clone(world), rng.fork()));
    let agents =
        ["ann", "bart", "cy"].map(|name| send(world, Sent::new(name.to_owned(), &mut rng), rng.fork()));
    let sent = join_all(agents).await;
    people.abort();
    // A paused replica wakes in this time, and must find nothing left to do.
    sleep(Duration::from_secs(7)).await;
    for _ in 0..30 {
        if batches(world).await.iter().all(|row| row.status.is_finished()) {
            return sent;
        }
        sleep(Duration::from_secs(1)).await;
    }
    panic!("a batch was never closed");
}

pub async fn batches(world: &World) -> Vec<BatchRow> {
    let filter = BatchFilter {
        space: Principal::anonymous().space.key(&[]),
        thread: None,
        status: None,
        before: None,
    };
    world.observer.batches(&filter, 100).await.unwrap().0
}

/// Without a key a request is sent once. With one it is repeated until it has finished, unless its agent gives up.
async fn send(world: &World, mut sent: Sent, mut rng: Rng) -> Sent {
    sleep(Duration::from_millis(rng.u64(..300))).await;
    let (first, tries) = (rng.usize(..2), if sent.has_key() && rng.u8(..5) > 0 { 12 } else { 1 });
    for replica in world.replicas.iter().cycle().skip(first).take(tries) {
        if let Ok(Ok(answered)) = timeout(PATIENCE, replica.execute(sent.submission())).await
            && answered.status.is_finished()
        {
            sent.acknowledged = Some(answered.into_json());
            break;
        }
        sleep(Duration::from_millis(400)).await;
    }
    sent
}

/// Two people decide a waiting call at once and differently, each through one replica. Now and then one cancels.
async fn decide_and_cancel(world: Arc<World>, mut rng: Rng) {
    let person = Arc::new(Principal::anonymous());
    loop {
        sleep(Duration::from_millis(rng.u64(100..700))).await;
        for row in batches(&world).await.into_iter().filter(|row| !row.status.is_finished()) {
            let answer = Answer::in_brief(&row).unwrap();
            let (cancels, first) = (rng.u8(..5) == 0, rng.usize(..2));
            let kinds = if rng.u8(..3) > 0 { ["approve", "reject"] } else { ["reject", "approve"] };
            for (replica, kind) in world.replicas.iter().cycle().skip(first).zip(kinds) {
                let (replica, person, id) = (Arc::clone(replica), Arc::clone(&person), row.id.clone());
                let decision =
                    answer.pending.first().filter(|_| row.status == BatchStatus::Waiting).map(|call| {
                        json::typed::<Decisions>(json!({"decisions": [{"index": call.index, "type": kind}]}))
                            .unwrap()
                            .read()
                            .unwrap()
                    });
                tokio::spawn(async move {
                    let _: Result<Answered, Refusal> = match decision {
                        _ if cancels && kind == "reject" => {
                            replica.cancel(&person.space, &id, Origin::default()).await
                        }
                        Some(decision) => replica.reply(person, &id, decision, Origin::default()).await,
                        None => return,
                    };
                });
            }
        }
    }
}
