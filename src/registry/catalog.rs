//! The tools as one caller sees them.

use std::collections::HashMap;
use std::sync::Arc;

use super::Registry;
use super::runtime::TenantTools;
use crate::model::{CallError, ErrorCode, Principal, Refusal, name_as_meant};
use crate::policy::Tool;
use crate::text;
use crate::thread::Head;
use crate::tool::Purpose;

#[derive(Clone)]
pub struct Catalog {
    pub registry: Arc<Registry>,
    /// The tenant's own tools, where they were needed.
    own: Option<Arc<TenantTools>>,
    /// A tool is on offer if every one of these lists takes it in.
    lists: Vec<Vec<String>>,
    /// Tools with `computed`, as they came out for this request. Any other such tool is not on offer.
    tailored: Option<Arc<Tailored>>,
    /// For a lookup, which may use the hidden tools that its config names.
    reaches_hidden: bool,
}

#[derive(Default)]
pub struct Tailored {
    pub by_name: HashMap<String, Arc<Tool>>,
    /// Those that are off offer only because a lookup is down just now.
    pub unsettled: Vec<String>,
}

impl From<Vec<Arc<Tool>>> for Tailored {
    fn from(tools: Vec<Arc<Tool>>) -> Self {
        Self {
            by_name: tools.into_iter().map(|tool| (tool.spec.name.clone(), tool)).collect(),
            unsettled: Vec::new(),
        }
    }
}

impl Catalog {
    /// The config's tools alone, which takes no storage.
    pub fn of_config(registry: &Arc<Registry>, caller: &Principal) -> Self {
        let (registry, lists) = (Arc::clone(registry), Vec::from_iter(caller.tools.clone()));
        Self { registry, own: None, lists, tailored: None, reaches_hidden: false }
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

    pub fn for_a_lookup(self) -> Self {
        Self { reaches_hidden: true, ..self }
    }

    pub fn tailored(self, tools: impl Into<Tailored>) -> Self {
        Self { tailored: Some(Arc::new(tools.into())), ..self }
    }

    pub fn is_unsettled(&self, name: &str) -> bool {
        self.tailored.as_ref().is_some_and(|tailored| tailored.unsettled.iter().any(|tool| tool == name))
    }

    fn written(&self, name: &str) -> Option<&Arc<Tool>> {
        self.registry.tools.by_name.get(name).or_else(|| self.own.as_ref()?.by_name.get(name))
    }

    /// Any tool as it is written, on offer or not.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.written(name).map(|tool| &**tool)
    }

    /// The config's tools in their order, and then the tenant's own.
    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Tool>> + Clone {
        self.registry.tools.by_name.values().chain(self.own.iter().flat_map(|own| own.by_name.values()))
    }

    pub(super) fn covers(&self, list: &[String], tool: &Tool) -> bool {
        self.registry.tools.groups.covers(list, &tool.spec.name)
    }

    /// Whether it is on offer, `computed` apart.
    pub(super) fn allows(&self, tool: &Tool) -> bool {
        if tool.options.is_hidden() {
            self.reaches_hidden
        } else {
            self.lists.iter().all(|list| self.covers(list, tool))
        }
    }

    /// The tool as it is on offer, if it is.
    pub(super) fn offer<'a>(&'a self, tool: &'a Tool) -> Option<&'a Tool> {
        match &tool.options.computed {
            _ if !self.allows(tool) => None,
            None => Some(tool),
            Some(_) => self.tailored.as_ref()?.by_name.get(&tool.spec.name).map(|tool| &**tool),
        }
    }

    pub fn offered(&self) -> impl Iterator<Item = &Tool> + Clone {
        self.all().filter_map(|tool| self.offer(tool))
    }

    /// The tools with `computed` that may be on offer: all of them, or those that calls by these names can come to.
    pub fn to_tailor(&self, names: Option<&[&str]>) -> Vec<Arc<Tool>> {
        if !self.registry.tools.has_computed && self.own.is_none() {
            return Vec::new();
        }
        let named = |name: &&str| self.written(name).or_else(|| self.written(name_as_meant(name)));
        let tools: Vec<_> = match names.map(|names| Vec::from_iter(names.iter().filter_map(named))) {
            Some(named) if !named.iter().any(|tool| tool.sees_offer) => named,
            Some(named) => {
                let lists: Vec<_> = named
                    .iter()
                    .filter(|tool| tool.sees_offer)
                    .map(|tool| self.all_that_it_sees(tool))
                    .collect();
                let is_seen =
                    |tool: &Tool| lists.iter().any(|list| list.is_none_or(|list| self.covers(list, tool)));
                self.all()
                    .filter(|tool| is_seen(tool) || named.iter().any(|one| Arc::ptr_eq(one, tool)))
                    .collect()
            }
            None => self.all().collect(),
        };
        tools
            .into_iter()
            .filter(|tool| tool.options.computed.is_some() && self.allows(tool))
            .cloned()
            .collect()
    }

    /// `None` if it may see any tool on offer.
    fn all_that_it_sees<'a>(&self, tool: &'a Tool) -> Option<&'a [String]> {
        let leads_further = |list| self.all().any(|other| other.sees_offer && self.covers(list, other));
        tool.lists(Purpose::Search).or(tool.lists(Purpose::Code).filter(|list| !leads_further(list)))
    }

    /// The tool that a model means by a name.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        let offered = |name| self.offer(self.get(name)?);
        offered(name).or_else(|| offered(name_as_meant(name)))
    }

    /// The same, or else an error that helps the model to the right name.
    pub fn resolve(&self, name: &str) -> Result<&Tool, CallError> {
        self.resolve_among(name, |_| true)
    }

    pub fn resolve_for_code(&self, among: &[String], name: &str) -> Result<&Tool, CallError> {
        self.resolve_among(name, |tool| self.is_for_code(among, tool))
    }

    pub(super) fn is_for_code(&self, among: &[String], tool: &Tool) -> bool {
        self.covers(among, tool) && tool.can_be_called_by_code()
    }

    fn resolve_among(&self, name: &str, is_among: impl Fn(&Tool) -> bool + Copy) -> Result<&Tool, CallError> {
        if let Some(tool) = self.find(name).filter(|tool| is_among(tool)) {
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
        let names = self.offered().filter(|tool| is_among(tool)).map(|tool| tool.spec.name.as_str());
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
