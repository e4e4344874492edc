//! The `subagents` toolkit: hands a piece of work to another agent, on a thread of its own.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Ready;
use crate::config_text::{Place, Problem};
use crate::model::{Delegate, Effect, Outcome, Output};
use crate::tool::{Body, Built, Invocation, Pause, Resources};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubagentsToolkit {
    /// Those under `routing.agents` that may be given a task.
    agents: Vec<String>,
}

struct Task;

#[derive(Deserialize)]
struct Args {
    agent: String,
    description: String,
}

impl SubagentsToolkit {
    pub fn build(&self, resources: &Resources, at: &Place) -> Result<Vec<Ready>, Problem> {
        let at = at.child("agents");
        if self.agents.is_empty() {
            return Err(at.problem("name at least one of the agents under `routing.agents`"));
        }
        let mut description = "Give a task to another agent, and get its final answer. The agent sees nothing of this \
            conversation, so say all that it needs. Tasks that you give in one turn run at the same time.\n\nAgents:"
            .to_owned();
        for (index, name) in self.agents.iter().enumerate() {
            let unknown =
                || at.child(index).dangling("agent", name, resources.agents.keys().map(String::as_str));
            description += &match resources.agents.get(name).ok_or_else(unknown)? {
                Some(purpose) => format!("\n- {name}: {}", purpose.trim()),
                None => format!("\n- {name}"),
            };
        }
        let params = json!({
            "agent": {"type": "string", "enum": self.agents},
            "description": {"type": "string", "minLength": 1, "description": "The whole task, and what to answer with."},
        });
        Ok(vec![Ready::own(
            "task",
            &description,
            params,
            Built::new(Task, Effect::Write).pausing(Pause::HandsOver),
        )])
    }
}

#[async_trait]
impl Body for Task {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let Args { agent, description } = call.typed_args()?;
        call.host.hand_over(Delegate::Subagent { agent, description }).await.map(Output::of)
    }
}
