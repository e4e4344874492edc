//! The tools as one caller sees them.

use std::sync::Arc;

use super::Registry;
use super::runtime::TenantTools;
use crate::model::{CallError, ErrorCode, Principal, Refusal, name_as_meant};
use crate::policy::Tool;
use crate::text;
use crate::thread::Head;

#[derive(Clone)]
pub struct Catalog {
    pub registry: Arc<Registry>,
    /// The tenant's own tools, where they were needed.
    own: Option<Arc<TenantTools>>,
    /// A tool is on offer if every one of these lists takes it in.
    lists: Vec<Vec<String>>,
}

impl Catalog {
    /// The config's tools alone, which takes no storage.
    pub fn of_config(registry: &Arc<Registry>, caller: &Principal) -> Self {
        Self { registry: Arc::clone(registry), own: None, lists: Vec::from_iter(caller.tools.clone()) }
    }

    /// The config's tools and the tenant's own.
    pub async fn whole(registry: &Arc<Registry>, caller: &Principal) -> Self {
        Self { own: registry.tools_of(&caller.space.tenant).await, ..Self::of_config(registry, caller) }
    }

    /// Asks storage only if one of these names is not in the config.
    pub async fn for_names(registry: &Arc<Registry>, caller: &Principal, names: &[&str]) -> Self {
        if names.iter().all(|name| registry.tools.by_name.contains_key(*name)) {
            Self::of_config(registry, caller)
        } else {
            Box::pin(Self::whole(registry, caller)).await
        }
    }

    pub fn narrowed_to(mut self, list: Option<&[String]>) -> Self {
        self.lists.extend(list.map(<[_]>::to_vec));
        self
    }

    /// A subagent has no tool that the toolsets of the batches above it leave out.
    pub fn inherited_by(mut self, thread: &Head) -> Self {
        self.lists
            .extend(thread.parent.iter().flat_map(|parent| &parent.toolsets).map(|name| vec![name.clone()]));
        self
    }

    pub fn with_toolset(self, toolset: Option<&String>) -> Result<Self, Refusal> {
        match toolset {
            Some(name) if !self.registry.tools.is_group(name) && self.get(name).is_none() => {
                let advice = text::suggest(name, self.registry.tools.groups.0.keys().map(String::as_str));
                Err(Refusal::invalid(format!(
                    "`toolset`: there is none named `{}`. {advice}",
                    text::excerpt(name, 80)
                )))
            }
            _ => Ok(self.narrowed_to(toolset.map(std::slice::from_ref))),
        }
    }

    /// Any tool, on offer or not.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.registry
            .tools
            .by_name
            .get(name)
            .or_else(|| self.own.as_ref()?.by_name.get(name))
            .map(|tool| &**tool)
    }

    fn offers(&self, tool: &Tool) -> bool {
        !tool.options.is_hidden()
            && self.lists.iter().all(|list| self.registry.tools.groups.covers(list, &tool.spec.name))
    }

    pub fn offered(&self) -> impl Iterator<Item = &Tool> + Clone {
        self.registry
            .tools
            .by_name
            .values()
            .chain(self.own.iter().flat_map(|own| own.by_name.values()))
            .map(|tool| &**tool)
            .filter(|tool| self.offers(tool))
    }

    /// The tool that a model means by a name.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        let offered = |name| self.get(name).filter(|tool| self.offers(tool));
        offered(name).or_else(|| offered(name_as_meant(name)))
    }

    /// The same, or else an error that helps the model to the right name.
    pub fn resolve(&self, name: &str) -> Result<&Tool, CallError> {
        if let Some(tool) = self.find(name) {
            return Ok(tool);
        }
        if self.own.as_ref().is_some_and(|own| own.unready.iter().any(|unready| unready == name)) {
            return Err(ErrorCode::Unavailable.error(format!("`{name}` could not be loaded just now.")));
        }
        if matches!(name_as_meant(name), "multi_tool_use.parallel" | "parallel") {
            return Err(ErrorCode::UnknownTool.error(format!(
                "`{name}` is not a tool, and nothing in it has run. Make the calls one by one, each by its own name."
            )));
        }
        let names = self.offered().map(|tool| tool.spec.name.as_str());
        let nearest = text::nearest(name, names.clone())
            .map(|nearest| format!(" Did you mean `{nearest}`?"))
            .unwrap_or_default();
        let shown = text::excerpt(name, 80);
        match self
            .registry
            .tools
            .pending
            .iter()
            .find(|(_, prefix)| name.starts_with(prefix) && self.get(name).is_none())
        {
            Some((toolkit, _)) => Err(ErrorCode::Unavailable.error(format!(
                "`{shown}` is not known, and the source of the `{toolkit}` tools is down.{nearest}"
            ))),
            None => Err(ErrorCode::UnknownTool.error(format!(
                "There is no tool `{shown}`.{nearest} The tools are: {}.",
                text::list(names)
            ))),
        }
    }
}
