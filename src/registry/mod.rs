//! Definitions, compiled into an immutable snapshot. A batch keeps the one that it started with.

mod advice;
mod catalog;
mod compile;
mod definitions;
mod draft;
mod link;
mod runtime;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

pub use catalog::Catalog;
pub use definitions::{Definitions, RuntimeToolSettings, StateSettings, ToolkitDefinition};

use crate::model::Limits;
use crate::policy::{Interceptor, Tool, ToolDefinition};
use crate::script::Workers;
use crate::setting::{Place, Placed};
use crate::source::Sources;
use crate::state::Channels;
use crate::store::Store;
use crate::thread::{Routing, Rules};
use crate::tool::Workshop;

pub type Tools = IndexMap<String, Arc<Tool>>;

pub struct Registry {
    pub tools: Tools,
    pub channels: Channels,
    pub messages_key: String,
    pub routing: Option<Routing>,
    pub limits: Limits,
    pub secret_keys: Arc<[String]>,
    pub sources: Sources,
    pub store: Store,
    pub workers: Arc<Workers>,
    /// What could not be imported, and why.
    pub warnings: Vec<String>,
    groups: Groups,
    /// The toolkits whose source is down, each with its prefix.
    pending: Vec<(String, String)>,
    interceptors: Vec<Arc<Interceptor>>,
    defaults: Placed<ToolDefinition>,
    hidden_paths: Vec<PathBuf>,
    /// Where each tool was defined.
    places: HashMap<String, Place>,
    /// Each source as it was written, so that a reload keeps those that have not changed.
    written_sources: HashMap<String, (PathBuf, Value)>,
    runtime: runtime::RuntimeTools,
}

/// Toolkits and toolsets, each with all the tools that it stands for.
#[derive(Default)]
struct Groups(HashMap<String, HashSet<String>>);

impl Groups {
    /// Whether a list of tools, toolkits and toolsets takes in a tool.
    fn covers(&self, list: &[String], tool: &str) -> bool {
        list.iter().any(|name| name == tool || self.0.get(name).is_some_and(|members| members.contains(tool)))
    }
}

impl Registry {
    /// Some toolkit's source was down, so compiling again may find more tools.
    pub fn is_incomplete(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules { channels: &self.channels, routing: self.routing.as_ref(), limits: &self.limits }
    }

    /// The tools that an agent is limited to, if it is.
    pub fn tools_of_agent(&self, agent: Option<&str>) -> Option<&[String]> {
        self.routing.as_ref()?.agents.get(agent?)?.tools.as_deref()
    }

    pub fn is_group(&self, name: &str) -> bool {
        self.groups.0.contains_key(name)
    }

    fn workshop(&self) -> Workshop<'_> {
        Workshop { sources: &self.sources, workers: &self.workers, hidden: &self.hidden_paths }
    }
}
