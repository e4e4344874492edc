//! The tools' bodies, and the outside world that counts their writes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::json;
use crate::model::{CallError, Effect, ErrorCode, Outcome, Output};
use crate::registry::Registry;
use crate::storage::faults::Saboteur;
use crate::storage::{BatchStatus, Storage};
use crate::tool::{Body, Built, Code, Invocation, Pause};

pub struct Upstream {
    pub writes: Mutex<Vec<Written>>,
    /// The calls that a replica started although the batch was no longer its own.
    pub trespasses: Mutex<Vec<String>>,
    refused: Mutex<HashSet<String>>,
    observer: Arc<Storage>,
}

#[derive(Clone, Debug)]
pub struct Written {
    pub tool: String,
    /// Tells this write from all others that the scenario asks for.
    pub tag: String,
    /// The model's call that it came from.
    pub call: String,
    pub is_on_thread: bool,
}

impl Upstream {
    pub fn new(observer: Arc<Storage>) -> Self {
        let (writes, trespasses, refused) = Default::default();
        Self { writes, trespasses, refused, observer }
    }
}

struct SimulatedBody {
    upstream: Arc<Upstream>,
    storage: Arc<Storage>,
    link: Arc<dyn Saboteur>,
}

/// Gives each of one replica's tools a body.
pub fn connect(
    registry: &mut Registry,
    upstream: &Arc<Upstream>,
    storage: &Arc<Storage>,
    link: &Arc<dyn Saboteur>,
) {
    let tools = registry.tools.by_name.values_mut().filter(|tool| tool.spec.name != "task");
    for tool in tools.map(|tool| Arc::get_mut(tool).unwrap()) {
        let body = SimulatedBody {
            upstream: Arc::clone(upstream),
            storage: Arc::clone(storage),
            link: Arc::clone(link),
        };
        tool.options.durable = Some(tool.spec.name.starts_with("saga"));
        tool.built =
            Some(Built::new(body, tool.own_effect).pausing(Pause::ByReplay(Code::Function("".into()))));
    }
}

#[async_trait]
impl Body for SimulatedBody {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let (upstream, tag) = (&self.upstream, json::as_text(&call.args["tag"]).into_owned());
        if call.effect != Effect::Read
            && let Some(row) = upstream.observer.batch(&call.facts.batch_id).await?
            && !(row.status == BatchStatus::Running && self.storage.holds(row.fence))
        {
            upstream.trespasses.lock().push(tag.clone());
        }
        if call.name == "flaky" && upstream.refused.lock().insert(tag.clone()) {
            return Err(ErrorCode::Unavailable.error("Refused.").not_applied());
        }
        if call.effect == Effect::Write {
            let (tool, is_on_thread) = (call.name.to_owned(), call.facts.thread_id.is_some());
            upstream.writes.lock().push(Written {
                tool,
                tag: tag.clone(),
                call: call.id.to_owned(),
                is_on_thread,
            });
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1..200))).await;
        self.link.awake().await;
        match call.name {
            "flaky" => return Err(ErrorCode::Unavailable.error("The proxy gave up.")),
            "pay_twice" => {
                for part in ["a", "b"] {
                    call.host.call("pay", json::into_object(json!({"tag": format!("{tag}{part}")}))).await?;
                }
            }
            "saga" | "saga_as_job" => {
                durably(call, "pay", format!("{tag}a")).await?;
                match durably(call, "wire", format!("{tag}b")).await {
                    Err(error) if error.code != ErrorCode::Rejected => return Err(error),
                    _ => durably(call, "pay", format!("{tag}c")).await?,
                };
            }
            _ => {}
        }
        Ok(Output::of(tag))
    }
}

/// A nested call, made as the host of a script or a function makes it.
async fn durably(call: &Invocation<'_>, tool: &str, tag: String) -> Result<Value, CallError> {
    let replay = call.host.replay().expect("a saga is durable");
    tokio::select! {
        biased;
        answer = call.host.call(tool, json::into_object(json!({"tag": tag}))) => answer,
        () = replay.stuck(1) => match replay.stop().await {},
    }
}
