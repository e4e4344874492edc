//! Definitions, compiled into an immutable snapshot. A batch keeps the one that it started with.

mod advice;
mod catalog;
mod compile;
mod definitions;
mod draft;
mod exports;
mod indirect;
mod link;
mod local;
mod lookups;
mod runtime;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexMap;

pub use catalog::{Catalog, Tailored};
pub use definitions::{Definitions, RuntimeToolSettings, ServerFacts, StateSettings, ToolkitDefinition};
pub use exports::declare;

use crate::config_text::{Place, Placed};
use crate::item_store::ItemStore;
use crate::model::{Limits, Native};
use crate::policy::{Interceptor, Tool, ToolDefinition};
use crate::search::Index;
use crate::state::Channels;
use crate::thread::{Routing, Rules};
use crate::tool::Resources;
use crate::webhook::Webhook;

pub type Tools = IndexMap<String, Arc<Tool>>;

pub struct Registry {
    pub tools: ConfigTools,
    pub channels: Channels,
    pub routing: Option<Routing>,
    pub limits: Limits,
    /// The keys of `context` that are never stored.
    pub secret_keys: Arc<[String]>,
    pub server: ServerFacts,
    pub webhooks: Vec<Webhook>,
    pub resources: Resources,
    pub store: ItemStore,
    pub lookups: lookups::Cache,
    index: Index,
    runtime: runtime::RuntimeTools,
}

/// The tools that the config defines, and what a tenant's own tools inherit from it.
pub struct ConfigTools {
    pub by_name: Tools,
    /// What could not be imported, and why.
    pub warnings: Vec<String>,
    /// Some call may go on outside its thread's own batches: as a job, or through a subagent.
    pub has_offshoots: bool,
    pub has_computed: bool,
    /// The tools that lead to others: by search, as `call_tool`, or in code.
    listings: Vec<Arc<Tool>>,
    native: HashMap<Native, String>,
    groups: Groups,
    /// The toolkits whose source is down, each with its prefix.
    pending: Vec<(String, String)>,
    interceptors: Vec<Arc<Interceptor>>,
    defaults: Placed<ToolDefinition>,
    /// Where each tool, toolkit and toolset was defined.
    places: HashMap<String, Place>,
}

impl ConfigTools {
    pub fn is_group(&self, name: &str) -> bool {
        self.groups.0.contains_key(name)
    }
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
    /// Whether a toolkit whose source was down can now be listed, so that compiling again would find more tools.
    pub async fn has_more_tools(&self, definitions: &Definitions) -> bool {
        let pending = self.tools.pending.iter().filter_map(|(name, _)| definitions.toolkits.get(name));
        let kits = pending.map(|toolkit| async move {
            let wanted = toolkit.wanted(&definitions.defaults, Duration::from_millis(250));
            toolkit.kind.build(&self.resources, &wanted, &toolkit.at).await
        });
        join_all(kits).await.iter().any(|kit| !kit.as_ref().is_ok_and(|kit| kit.pending))
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules { channels: &self.channels, routing: self.routing.as_ref(), limits: &self.limits }
    }

    /// The tools that an agent is limited to, if it is.
    pub fn tools_of_agent(&self, agent: Option<&str>) -> Option<&[String]> {
        self.routing.as_ref()?.agents.get(agent?)?.tools.as_deref()
    }
}
