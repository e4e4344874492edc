use std::time::Duration;

use minijinja::Value as Jinja;
use minijinja::value::Serde;
use serde_json::Value;

use crate::json::Object;
use crate::model::{Facts, Limits};

pub const VARIABLES: [&str; 9] =
    ["args", "call", "context", "thread", "state", "result", "error", "current", "update"];

/// The names that a template can see.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    facts: Option<&'a Facts>,
    call: Option<CallScope<'a>>,
    sees_private_state: bool,
    extra: &'a [(&'a str, &'a Value)],
    timeout: Option<Duration>,
}

#[derive(Clone, Copy)]
struct CallScope<'a> {
    id: &'a str,
    name: &'a str,
    args: &'a Object,
}

impl<'a> Scope<'a> {
    /// `state`, `context` and `thread`.
    pub fn batch(facts: &'a Facts) -> Self {
        Self { facts: Some(facts), ..Self::default() }
    }

    /// Those of the batch, and `args` and `call`.
    pub fn call(facts: &'a Facts, id: &'a str, name: &'a str, args: &'a Object) -> Self {
        Self { call: Some(CallScope { id, name, args }), ..Self::batch(facts) }
    }

    pub fn with(self, extra: &'a [(&'a str, &'a Value)]) -> Self {
        Self { extra, ..self }
    }

    pub fn with_private_state(self) -> Self {
        Self { sees_private_state: true, ..self }
    }

    /// Long templates fail once the batch has spent this much time on them.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub(super) fn time_left(&self) -> Duration {
        let spent = self.facts.map_or(Duration::ZERO, |facts| *facts.spent_on_templates.lock());
        self.timeout.unwrap_or(Duration::from_secs(30)).saturating_sub(spent)
    }

    pub(super) fn note_time_spent(&self, time: Duration) {
        self.facts.into_iter().for_each(|facts| *facts.spent_on_templates.lock() += time);
    }

    pub(super) fn limits(&self) -> Limits {
        self.facts.map_or_else(Limits::default, |facts| facts.limits)
    }

    /// A template may pass on a whole request or a whole result, and add to it.
    pub(super) fn largest_output(&self) -> usize {
        let limits = self.limits();
        limits.body.bytes().saturating_add(limits.result.bytes())
    }

    /// Converts only these variables, and the results of lookups.
    pub(super) fn variables(&self, names: &[&'static str]) -> Jinja {
        let named_by_config =
            self.extra.iter().map(|(name, _)| *name).filter(|name| !VARIABLES.contains(name));
        Jinja::from_pairs(
            names
                .iter()
                .copied()
                .chain(named_by_config)
                .filter_map(|name| Some((name, self.variable(name)?))),
        )
    }

    fn variable(&self, name: &str) -> Option<Jinja> {
        if let Some((_, value)) = self.extra.iter().find(|(extra, _)| *extra == name) {
            return Some(Serde(value).into());
        }
        Some(match name {
            "args" => Serde(self.call?.args).into(),
            "call" => Jinja::from_pairs([("id", self.call?.id), ("name", self.call?.name)]),
            "context" => Serde(&self.facts?.context).into(),
            "thread" => Jinja::from_pairs(self.facts?.thread_id.as_deref().map(|id| ("id", id))),
            "state" if self.sees_private_state && !self.facts?.private_state.is_empty() => {
                let channels = self.facts?.state.iter().chain(&self.facts?.private_state);
                Jinja::from_pairs(channels.map(|(name, value)| (name.as_str(), Jinja::from(Serde(value)))))
            }
            "state" => self.facts?.state_for_templates(),
            _ => return None,
        })
    }
}
