//! The tools as one caller sees them.

use std::sync::Arc;

use super::{Registry, Tools};
use crate::model::{CallError, ErrorCode, Principal, Refusal};
use crate::policy::Tool;
use crate::text;

pub struct Catalog {
    pub registry: Arc<Registry>,
    /// The tenant's own tools, where they were needed.
    pub(super) own: Option<Arc<Tools>>,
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
        if names.iter().all(|name| registry.tools.contains_key(*name)) {
            Self::of_config(registry, caller)
        } else {
            Box::pin(Self::whole(registry, caller)).await
        }
    }

    pub fn narrowed_to(mut self, list: Option<&[String]>) -> Self {
        self.lists.extend(list.map(<[_]>::to_vec));
        self
    }

    pub fn with_toolset(self, toolset: Option<&String>) -> Result<Self, Refusal> {
        match toolset {
            Some(name) if !self.registry.is_group(name) && self.get(name).is_none() => {
                let advice = text::suggest(name, self.registry.groups.0.keys().map(String::as_str));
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
        self.registry.tools.get(name).or_else(|| self.own.as_ref()?.get(name)).map(|tool| &**tool)
    }

    fn offers(&self, tool: &Tool) -> bool {
        !tool.options.is_hidden()
            && self.lists.iter().all(|list| self.registry.groups.covers(list, &tool.spec.name))
    }

    pub fn offered(&self) -> impl Iterator<Item = &Tool> + Clone {
        self.registry
            .tools
            .values()
            .chain(self.own.iter().flat_map(|own| own.values()))
            .map(|tool| &**tool)
            .filter(|tool| self.offers(tool))
    }

    /// The tool that a model means by a name. Some put their namespace in front, as in `functions.add`.
    pub fn resolve(&self, name: &str) -> Result<&Tool, CallError> {
        let offered = |name| self.get(name).filter(|tool| self.offers(tool));
        if let Some(tool) = offered(name).or_else(|| offered(name.strip_prefix("functions.")?)) {
            return Ok(tool);
        }
        let names = self.offered().map(|tool| tool.spec.name.as_str());
        let nearest = text::nearest(name, names.clone())
            .map(|nearest| format!(" Did you mean `{nearest}`?"))
            .unwrap_or_default();
        let shown = text::excerpt(name, 80);
        match self
            .registry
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
