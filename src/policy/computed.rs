//! The part of a definition that depends on who asks, and when.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Tool;
use crate::json::Object;
use crate::model::{Facts, ToolSpec};
use crate::template::{Expression, Scope, Template, Text};
use crate::units::Period;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Computed {
    /// Calls to tools that only read, made as the caller. The other keys see each result under its name.
    #[serde(default)]
    pub lookup: IndexMap<String, Lookup>,
    /// The tool is on offer only while this is true.
    available: Option<Expression>,
    description: Option<Text>,
    /// Merged over the parameters of the same names. Any other is added.
    #[serde(default)]
    params: IndexMap<String, Template>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub tool: String,
    #[serde(default)]
    args: IndexMap<String, Template>,
    /// How long a result serves the same caller, with the same context, thread and state.
    pub cache: Option<Period>,
}

impl Lookup {
    pub fn args(&self, facts: &Facts) -> Result<Object, String> {
        render(&self.args, &Scope::batch(facts))
    }
}

fn render(templates: &IndexMap<String, Template>, scope: &Scope) -> Result<Object, String> {
    let member = |(name, template): (&String, &Template)| {
        Ok((name.clone(), template.render(scope).map_err(|error| error.to_string())?))
    };
    templates.iter().map(member).collect()
}

impl Computed {
    /// Whether `available` is false whatever the lookups give, which then need not run.
    pub fn is_ruled_out(&self, facts: &Facts) -> bool {
        let is_lookup = |name: &String| self.lookup.contains_key(name.split('.').next().unwrap_or_default());
        let own = self
            .available
            .as_ref()
            .filter(|available| !available.reads().is_empty() && !available.reads().iter().any(is_lookup));
        own.is_some_and(|available| !available.holds(&Scope::batch(facts)).unwrap_or(false))
    }

    /// The tool as this caller gets it, if it is available. `results` are those of the lookups, in their order.
    pub fn apply(
        &self,
        tool: &Arc<Tool>,
        facts: &Facts,
        results: &[&Value],
    ) -> Result<Option<Arc<Tool>>, String> {
        let found: Vec<_> = self.lookup.keys().map(String::as_str).zip(results.iter().copied()).collect();
        let scope = Scope::batch(facts).with(&found);
        if !self
            .available
            .as_ref()
            .map_or(Ok(true), |available| available.holds(&scope))
            .map_err(|error| error.to_string())?
        {
            return Ok(None);
        }
        if self.description.is_none() && self.params.is_empty() {
            return Ok(Some(Arc::clone(tool)));
        }
        let injected = tool.options.inject.iter().flat_map(|inject| inject.keys());
        let arguments = tool.arguments.overlaid(render(&self.params, &scope)?)?.without(injected)?;
        let mut spec = ToolSpec { input_schema: arguments.published(), ..tool.spec.clone() };
        if let Some(description) = &self.description {
            let written = tool.options.description.as_deref().unwrap_or_default().trim();
            let examples = tool.spec.description.strip_prefix(written).unwrap_or_default();
            spec.description =
                description.render(&scope).map_err(|error| error.to_string())?.trim().to_owned() + examples;
        }
        Ok(Some(Tool { spec, arguments, ..Tool::clone(tool) }.into()))
    }
}
