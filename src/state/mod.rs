//! Channels, and how updates change them.

mod delta;
mod reducer;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use delta::Delta;
pub use reducer::Reducer;

use crate::json::{self, Object};
use crate::schema::Validator;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Channel {
    pub reducer: Reducer,
    /// The value before anything is written.
    pub default: Option<Value>,
    /// A JSON Schema that the value must keep to.
    pub schema: Option<Validator>,
    /// Readable by `inject` alone.
    pub private: bool,
}

/// The declared channels. Any other key is a public `replace` channel.
#[derive(Default)]
pub struct Channels(pub IndexMap<String, Channel>);

impl Channels {
    pub fn is_private(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|channel| channel.private)
    }

    pub fn reducer(&self, name: &str) -> &Reducer {
        self.0.get(name).map_or(&Reducer::Replace, |channel| &channel.reducer)
    }

    /// The state as readers see it, defaults included: its public part, and its private part.
    pub fn split(&self, state: &Object) -> (Object, Object) {
        let defaults = (self.0.iter())
            .filter(|(name, _)| !state.contains_key(*name))
            .filter_map(|(name, channel)| Some((name, channel.default.as_ref()?)));
        (state.iter().chain(defaults))
            .map(|(name, value)| (name.clone(), value.clone()))
            .partition(|(name, _)| !self.is_private(name))
    }

    /// A channel's value: what was written, or else its default.
    pub fn value<'a>(&'a self, state: &'a Object, name: &str) -> Option<&'a Value> {
        state.get(name).or_else(|| self.0.get(name)?.default.as_ref())
    }

    /// The new values of the channels that these updates write, through their reducers.
    pub fn reduce<'a>(
        &self,
        state: &Object,
        updates: impl IntoIterator<Item = &'a Object>,
    ) -> Result<Object, String> {
        let mut written = Object::new();
        for (name, update) in updates.into_iter().flatten() {
            let reduced =
                self.reducer(name).apply(written.get(name).or_else(|| self.value(state, name)), update);
            written.insert(name.clone(), reduced.map_err(|reason| self.complaint(name, &reason))?);
        }
        self.check(&written)?;
        Ok(written)
    }

    /// Holds values to their channels' schemas.
    pub fn check(&self, values: &Object) -> Result<(), String> {
        values.iter().try_for_each(|(name, value)| match self.0.get(name).and_then(|c| c.schema.as_ref()) {
            Some(schema) => schema.check(value).map_err(|reason| self.complaint(name, &reason)),
            None => Ok(()),
        })
    }

    fn complaint(&self, name: &str, reason: &str) -> String {
        if self.is_private(name) {
            "a private channel refused its value".to_owned()
        } else {
            format!("channel `{name}` refused the value: {reason}")
        }
    }

    /// The public channels whose values differ between two states, as they are in the second.
    pub fn changed(&self, before: &Object, after: &Object) -> Object {
        (after.iter())
            .filter(|(name, _)| !self.is_private(name))
            .filter(|(name, value)| !self.value(before, name).is_some_and(|old| json::same(old, value)))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// One call's public writes as a single update with the same effect, as near as its reducers allow.
    pub fn combine(&self, updates: &[Object]) -> Object {
        let mut combined = Object::new();
        for (name, update) in updates.iter().flatten().filter(|(name, _)| !self.is_private(name)) {
            let joined = combined.get(name).and_then(|earlier| {
                let reducer = self.reducer(name);
                reducer.apply(Some(&reducer.apply(None, earlier).ok()?), update).ok()
            });
            combined.insert(name.clone(), joined.unwrap_or_else(|| update.clone()));
        }
        combined
    }
}
