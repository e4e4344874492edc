//! Sticky routing: the agent that was handed the conversation keeps it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::template::Text;

/// The channel that says who answers the next user message.
pub const CURRENT_ROUTE: &str = "current_route";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Routing {
    /// Who speaks while `current_route` is unset.
    pub start: String,
    pub agents: IndexMap<String, Agent>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// What it is for, as other agents read it in `task`.
    pub description: Option<String>,
    /// Its system prompt: a template that sees `state`, `context` and `thread`.
    pub prompt: Option<Text>,
    /// The tools that it may use; all unless given.
    pub tools: Option<Vec<String>>,
}

impl Routing {
    /// Who speaks: the present agent, or else the route's, or else the first. A reload may have removed either.
    pub fn speaker<'a>(&'a self, present: Option<&str>, route: Option<&Value>) -> &'a str {
        let known = |name: Option<&str>| self.agents.get_key_value(name?).map(|(name, _)| name);
        known(present).or(known(route.and_then(Value::as_str))).unwrap_or(&self.start)
    }

    pub fn check_target(&self, target: &str) -> Result<(), String> {
        if self.agents.contains_key(target) {
            return Ok(());
        }
        let agents = crate::text::list(self.agents.keys().map(String::as_str));
        Err(format!("there is no agent `{}`. The agents are: {agents}", crate::text::excerpt(target, 80)))
    }
}
