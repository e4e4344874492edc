//! Agents that send batches and retry them, subagents, people who decide and cancel, and the sweepers.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::replica::World;
use crate::engine::answer::Answer;
use crate::engine::answered::Answered;
use crate::engine::pending::PendingKind;
use crate::engine::replies::Decisions;
use crate::engine::request::{BatchRequest, Origin, Submission};
use crate::json;
use crate::model::{Principal, Refusal};
use crate::storage::history::Whose;
use crate::storage::{BatchFilter, BatchRow, BatchStatus};

pub const THREAD: &str = "t";
const TOOLS: [&str; 16] = [
    "look",
    "put",
    "put",
    "pay",
    "pay",
    "pay_twice",
    "refund",
    "wire",
    "scarce",
    "flaky",
    "saga",
    "saga",
    "export",
    "export",
    "saga_as_job",
    "task",
];
pub const LAST_WORD: &str = "Helped.";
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
            match TOOLS[rng.usize(..TOOLS.len())] {
                "task" => json!({"id": id, "name": "task", "args": {"agent": "helper", "description": id}}),
                tool => json!({"id": id, "name": tool, "args": {"tag": id}}),
            }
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
        let shared = Arc::clone(&replica);
        tokio::spawn(async move { shared.run_errands().await });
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
            // The last job's update is applied by an errand.
            sleep(Duration::from_secs(6)).await;
            return sent;
        }
        sleep(Duration::from_secs(1)).await;
    }
    panic!("a batch was never closed");
}

pub async fn batches(world: &World) -> Vec<BatchRow> {
    let filter =
        BatchFilter { whose: Whose::space(&Principal::anonymous().space), status: None, before: None };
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

/// A subagent writes once, and then says its last word. Each request is repeated until it has finished.
async fn run_subagent(world: Arc<World>, thread: String) {
    let pays = json!([{"id": thread, "name": "pay", "args": {"tag": thread}}]);
    for (turn, calls) in [pays, json!([])].into_iter().enumerate() {
        for replica in world.replicas.iter().cycle().take(6) {
            let request =
                BatchRequest::from_body(json!({"type": "ai", "content": LAST_WORD, "tool_calls": calls}));
            let submission = Submission {
                thread: Some(thread.clone()),
                idempotency_key: Some(format!("{thread}/{turn}")),
                ..Submission::new(Principal::anonymous().into(), request.unwrap(), Origin::default())
            };
            if let Ok(Ok(_)) = timeout(PATIENCE, replica.execute(submission)).await {
                break;
            }
        }
    }
}

/// Two people decide a waiting call at once and differently, each through one replica. Now and then one cancels.
async fn decide_and_cancel(world: Arc<World>, mut rng: Rng) {
    let (person, mut children) = (Arc::new(Principal::anonymous()), HashSet::new());
    loop {
        sleep(Duration::from_millis(rng.u64(100..700))).await;
        for row in batches(&world).await.into_iter().filter(|row| !row.status.is_finished()) {
            let answer = Answer::in_brief(&row).unwrap();
            for child in answer.pending.iter().filter_map(|pending| pending.thread.clone()) {
                if children.insert(child.clone()) {
                    tokio::spawn(run_subagent(Arc::clone(&world), child));
                }
            }
            let approval = answer.pending.iter().find(|pending| pending.kind == PendingKind::Approval);
            let (cancels, first) = (rng.u8(..5) == 0, rng.usize(..2));
            let kinds = if rng.u8(..3) > 0 { ["approve", "reject"] } else { ["reject", "approve"] };
            for (replica, kind) in world.replicas.iter().cycle().skip(first).zip(kinds) {
                let (replica, person, id) = (Arc::clone(replica), Arc::clone(&person), row.id.clone());
                let decision = approval.filter(|_| row.status == BatchStatus::Waiting).map(|call| {
                    json::typed::<Decisions>(json!({"decisions": [{"id": call.id, "type": kind}]}))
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
