//! Joins drafts to the tools that they name, and works out what each inherits from those.

use std::collections::HashMap;
use std::sync::Arc;

use super::draft::Draft;
use super::{Groups, Tools};
use crate::config_text::{Place, Problem, Problems};
use crate::model::{Effect, ToolSpec};
use crate::policy::{Gates, Interceptor, Tool, Uses};
use crate::telemetry::ToolMeter;
use crate::tool::Reach;

/// Every name that a list of tools may hold.
pub struct Names<'a> {
    pub tools: Vec<&'a str>,
    pub groups: &'a Groups,
    /// A toolkit's tools are not known yet, or one failed to compile, so a strange name may be one of those.
    pub lenient: bool,
}

impl Names<'_> {
    /// The tools that a list stands for, in its order.
    pub fn expand(&self, list: &[String], at: &Place) -> Result<Vec<String>, Problem> {
        self.expand_except(list, at, |_| false)
    }

    /// For a list that may also name other things.
    pub fn expand_except(
        &self,
        list: &[String],
        at: &Place,
        is_other: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, Problem> {
        let mut expanded = Vec::new();
        for (index, name) in list.iter().enumerate().filter(|(_, name)| !is_other(name)) {
            match self.groups.0.get(name) {
                Some(members) => expanded.extend(
                    self.tools.iter().filter(|tool| members.contains(**tool)).map(|tool| (*tool).to_owned()),
                ),
                None if self.lenient || self.tools.contains(&name.as_str()) => expanded.push(name.clone()),
                None => {
                    let known = self.tools.iter().copied().chain(self.groups.0.keys().map(String::as_str));
                    return Err(at.child(index).dangling("tool, toolkit or toolset", name, known));
                }
            }
        }
        Ok(expanded)
    }

    pub fn uses(&self, list: &[String], at: &Place) -> Result<Uses, Problem> {
        let is_store = |name: &str| name == "store" && !self.tools.contains(&name);
        let tools = self.expand_except(list, at, is_store)?.into_iter().collect();
        Ok(Uses { tools, store: list.iter().any(|name| is_store(name)) })
    }
}

pub struct Linker<'a> {
    pub groups: &'a Groups,
    pub interceptors: &'a [Arc<Interceptor>],
    /// Tools that are linked already, and that the drafts may name.
    pub base: &'a Tools,
    /// The tools of the last snapshot, whose limiters carry over.
    pub previous: Option<&'a Tools>,
    pub lenient: bool,
}

impl Linker<'_> {
    pub fn link(&self, drafts: Vec<Draft>, problems: &mut Problems) -> Tools {
        let own_names: Vec<_> = drafts.iter().map(|draft| draft.name.clone()).collect();
        let tools = own_names.iter().chain(self.base.keys()).map(String::as_str).collect();
        let names = Names { tools, groups: self.groups, lenient: self.lenient };
        let places: Vec<_> = drafts.iter().map(|draft| draft.at.clone()).collect();
        let mut tools: Vec<_> = drafts.into_iter().map(|draft| self.tool(draft, &names, problems)).collect();

        let indexes: HashMap<_, _> = own_names.iter().map(String::as_str).zip(0..).collect();
        for (tool, at) in tools.iter().zip(&places) {
            if let Some(cycle) = fallback_cycle(tool, &tools, &indexes) {
                problems.push(at.child("fallback").problem(format!("these fallbacks form a cycle: {cycle}")));
            }
        }
        // Scripts may call each other in a circle, so this goes round until nothing changes.
        while (0..tools.len()).filter(|index| self.inherit(*index, &mut tools, &indexes)).count() > 0 {}
        for (tool, at) in tools.iter().zip(&places) {
            let find = |name: &str| {
                indexes.get(name).map(|index| &tools[*index]).or(self.base.get(name).map(|tool| &**tool))
            };
            problems.keep(check_lookups(tool, find, &names, at));
        }
        tools.into_iter().map(|tool| (tool.spec.name.clone(), Arc::new(tool))).collect()
    }

    fn tool(&self, draft: Draft, names: &Names, problems: &mut Problems) -> Tool {
        let (own_effect, description) = (draft.own_effect(), draft.description());
        let Draft { name, at, options, arguments, built, witness, on_error, overflow, uses_store, owner } =
            draft;
        let mut uses = problems
            .keep(names.uses(options.uses.as_deref().unwrap_or_default(), &at.child("uses")))
            .unwrap_or_default();
        let fallbacks = options
            .fallback
            .as_ref()
            .and_then(|list| problems.keep(names.expand(list.as_slice(), &at.child("fallback"))));
        let wraps = |interceptor: &&Arc<Interceptor>| {
            interceptor.tools.as_ref().is_none_or(|list| self.groups.covers(list, &name))
        };
        let interceptors: Vec<_> = self.interceptors.iter().filter(wraps).cloned().collect();
        let writes_to_store = uses.store || interceptors.iter().any(|interceptor| interceptor.uses.store);
        uses.store |= uses_store;
        Tool {
            meter: ToolMeter::new(&name),
            gates: Gates::new(
                &options,
                self.previous.and_then(|tools| tools.get(&name)).map(|tool| &*tool.gates),
            )
            .into(),
            spec: ToolSpec {
                name,
                description,
                input_schema: arguments.published(),
                output_schema: options.output_schema.as_ref().map(|validator| validator.schema().clone()),
                effect: if writes_to_store { Effect::Write } else { own_effect },
                approval: options.approval.as_ref().is_some_and(|approval| approval.may_ask()),
                return_direct: options.return_direct == Some(true),
                tags: options.tags.clone().unwrap_or_default(),
                metadata: options.metadata.clone().unwrap_or_default(),
                provider_opts: options.provider_opts.clone().into_iter().flatten().collect(),
                deferred: false,
                native: built.as_ref().and_then(|built| built.native),
            },
            sees_offer: built.as_ref().is_some_and(|built| built.sees_offer),
            overflow,
            reach: built.iter().filter_map(|built| built.reach.clone()).collect(),
            is_metered: options.rate_limit.is_some() || options.is_capped(),
            uses_once: options.once.is_some(),
            fallbacks: fallbacks.unwrap_or_default(),
            options,
            arguments,
            built,
            witness,
            own_effect,
            uses,
            interceptors,
            on_error,
            owner,
        }
    }

    /// Takes on the effect and reach of each tool that this one may call. Says whether that changed anything.
    fn inherit(&self, index: usize, tools: &mut [Tool], indexes: &HashMap<&str, usize>) -> bool {
        let tool = &tools[index];
        let before = (tool.spec.effect, tool.is_metered, tool.uses_once, tool.sees_offer, tool.reach.len());
        let ((mut effect, mut is_metered, mut uses_once, mut sees_offer, _), mut reach) =
            (before, tool.reach.clone());
        let through_interceptors = tool.interceptors.iter().flat_map(|interceptor| &interceptor.uses.tools);
        for name in tool.uses.tools.iter().chain(&tool.fallbacks).chain(through_interceptors) {
            let Some(callee) = indexes
                .get(name.as_str())
                .map(|index| &tools[*index])
                .or(self.base.get(name).map(|tool| &**tool))
            else {
                continue;
            };
            (effect, is_metered, uses_once) = (
                effect.max(callee.spec.effect),
                is_metered | callee.is_metered,
                uses_once | callee.uses_once,
            );
            sees_offer |= callee.sees_offer;
            for whole_folder in
                callee.reach.iter().map(|reach| Reach { path_argument: None, ..reach.clone() })
            {
                if !reach.contains(&whole_folder) {
                    reach.push(whole_folder);
                }
            }
        }
        let changed = (effect, is_metered, uses_once, sees_offer, reach.len()) != before;
        let tool = &mut tools[index];
        (tool.spec.effect, tool.is_metered, tool.uses_once, tool.sees_offer, tool.reach) =
            (effect, is_metered, uses_once, sees_offer, reach);
        changed
    }
}

/// A lookup runs whenever tools are listed, so it must be harmless and answer at once.
fn check_lookups<'a>(
    tool: &Tool,
    find: impl Fn(&str) -> Option<&'a Tool>,
    names: &Names,
    at: &Place,
) -> Result<(), Problem> {
    for (name, lookup) in tool.options.computed.iter().flat_map(|computed| &computed.lookup) {
        let at = at.child("computed").child("lookup").child(name).child("tool");
        match find(&lookup.tool) {
            None if names.lenient => {}
            None => return Err(at.dangling("tool", &lookup.tool, names.tools.iter().copied())),
            Some(tool)
                if tool.spec.effect != Effect::Read
                    || tool.may_start_again()
                    || tool.options.computed.is_some() =>
            {
                return Err(at.problem(
                    "a lookup's tool must have `effect: read`, never wait, and have no `computed`",
                ));
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// A way from a tool back to itself through fallbacks.
fn fallback_cycle(start: &Tool, tools: &[Tool], indexes: &HashMap<&str, usize>) -> Option<String> {
    let mut seen = Vec::new();
    let mut to_visit = vec![(start, start.spec.name.clone())];
    while let Some((tool, way)) = to_visit.pop() {
        for name in &tool.fallbacks {
            let way = format!("{way} -> {name}");
            if *name == start.spec.name {
                return Some(way);
            }
            if let Some(index) = indexes.get(name.as_str()).filter(|index| !seen.contains(index)) {
                seen.push(index);
                to_visit.push((&tools[*index], way));
            }
        }
    }
    None
}
