//! A state under one update after another. Each costs as much as it adds, however large its channel is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::reducer::{concatenated, identity};
use super::{Channels, Reducer};
use crate::json::{self, Object};
use crate::model::{Limits, State};
use crate::units::Size;

pub struct Draft<'a> {
    pub state: State,
    channels: &'a Channels,
    limit: Size,
    /// The length of the state's JSON, to within a comma for each channel. It is measured when it first matters.
    size: Option<usize>,
    /// The items of each `union` channel that has been written.
    members: HashMap<String, HashSet<Vec<u8>>>,
}

#[derive(Debug)]
pub enum Rejected {
    Invalid(String),
    TooLarge(String),
}

/// How to take back one write to one channel.
enum Undo {
    Restore(Option<Arc<Value>>),
    Truncate(usize),
    /// The keys that were merged in, each with the value that it had.
    Unmerge(Vec<(String, Option<Value>)>),
}

fn size(value: &impl serde::Serialize) -> isize {
    json::size(value).cast_signed()
}

impl<'a> Draft<'a> {
    pub fn new(state: State, channels: &'a Channels, limit: Size) -> Self {
        Self { state, channels, limit, size: None, members: HashMap::new() }
    }

    /// Applies all of these updates or none. `check` may refuse the new value of any channel that they write.
    pub fn apply(
        &mut self,
        updates: &[Object],
        overwrite: bool,
        check: impl Fn(&str, &Value) -> Result<(), String>,
    ) -> Result<(), Rejected> {
        let mut undos = Vec::new();
        let applied = self.try_apply(updates, overwrite, check, &mut undos);
        if applied.is_err() {
            undos.into_iter().rev().for_each(|(name, undo)| self.undo(name, undo));
        }
        applied
    }

    fn try_apply<'u>(
        &mut self,
        updates: &'u [Object],
        overwrite: bool,
        check: impl Fn(&str, &Value) -> Result<(), String>,
        undos: &mut Vec<(&'u str, Undo)>,
    ) -> Result<(), Rejected> {
        let (channels, mut growth) = (self.channels, 0);
        for (name, update) in updates.iter().flatten() {
            let reducer = if overwrite { &Reducer::Replace } else { channels.reducer(name) };
            let written = self
                .write_in_place(name, reducer, update)
                .map_or_else(|| self.write_anew(name, reducer, update), Ok);
            let (undo, added) =
                written.map_err(|reason| Rejected::Invalid(channels.complaint(name, &reason)))?;
            undos.push((name, undo));
            growth += added;
        }
        let mut checked = HashSet::new();
        for (name, _) in undos.iter().filter(|(name, _)| checked.insert(*name)) {
            let value = &self.state[*name];
            channels.check(name, value).and_then(|()| check(name, value)).map_err(Rejected::Invalid)?;
        }
        // A state that is over the limit already may still shrink.
        let before = match self.size {
            None if growth <= 0 => return Ok(()),
            None => *self.size.insert(json::size(&self.state).saturating_add_signed(-growth)),
            Some(before) => before,
        };
        let after = before.saturating_add_signed(growth);
        if growth > 0 && after > self.limit.bytes() {
            Limits::hit("state");
            return Err(Rejected::TooLarge(format!(
                "the state would be larger than `limits.state` ({})",
                self.limit
            )));
        }
        self.size = Some(after);
        Ok(())
    }

    /// Adds to a list or an object that the channel holds already, if that is what its reducer does.
    fn write_in_place(&mut self, name: &str, reducer: &Reducer, update: &Value) -> Option<(Undo, isize)> {
        let current = self.state.get_mut(name)?;
        let mut members = match (reducer, &**current) {
            (Reducer::Append, Value::Array(_)) => None,
            (Reducer::Union, Value::Array(items)) => {
                let members = self
                    .members
                    .entry(name.to_owned())
                    .or_insert_with(|| items.iter().map(identity).collect());
                // A list that was overwritten may repeat items, which the reducer must first take out.
                Some((members.len() == items.len()).then_some(members)?)
            }
            (Reducer::Merge, Value::Object(_)) => {
                let (update, merged) = (update.as_object()?, Arc::make_mut(current).as_object_mut()?);
                let replaced: Vec<_> = update
                    .iter()
                    .map(|(key, value)| (key.clone(), merged.insert(key.clone(), value.clone())))
                    .collect();
                let freed = replaced
                    .iter()
                    .filter_map(|(key, old)| Some(size(key) + size(old.as_ref()?) + 2))
                    .sum::<isize>();
                let added = update.iter().map(|(key, value)| size(key) + size(value) + 2).sum::<isize>();
                return Some((Undo::Unmerge(replaced), added - freed));
            }
            _ => return None,
        };
        let items = Arc::make_mut(current).as_array_mut()?;
        let length = items.len();
        let is_new = |item: &&Value| members.as_mut().is_none_or(|members| members.insert(identity(item)));
        items.extend(concatenated(None, update).filter(is_new).cloned());
        Some((Undo::Truncate(length), items[length..].iter().map(|item| size(item) + 1).sum()))
    }

    fn write_anew(&mut self, name: &str, reducer: &Reducer, update: &Value) -> Result<(Undo, isize), String> {
        let value = reducer.apply(self.channels.value(&self.state, name), update)?;
        let added = size(&value);
        self.members.remove(name);
        let old = self.state.insert(name.to_owned(), value.into());
        let growth = added - old.as_ref().map_or(-size(&name) - 2, size);
        Ok((Undo::Restore(old), growth))
    }

    fn undo(&mut self, name: &str, undo: Undo) {
        match (undo, self.state.get_mut(name)) {
            (Undo::Restore(Some(old)), Some(value)) => *value = old,
            (Undo::Truncate(length), Some(value)) => {
                let removed =
                    Arc::make_mut(value).as_array_mut().into_iter().flat_map(|items| items.drain(length..));
                return removed.for_each(|item| {
                    _ = self.members.get_mut(name).map(|members| members.remove(&identity(&item)))
                });
            }
            (Undo::Unmerge(replaced), Some(value)) => {
                let Some(merged) = Arc::make_mut(value).as_object_mut() else { return };
                for (key, old) in replaced.into_iter().rev() {
                    match old {
                        Some(old) => merged.insert(key, old),
                        None => merged.shift_remove(&key),
                    };
                }
            }
            _ => _ = self.state.shift_remove(name),
        }
        self.members.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Channel;

    #[test]
    fn it_agrees_with_the_plain_reducers_and_a_rejected_update_leaves_no_trace() {
        let reducers =
            [("a", Reducer::Append), ("u", Reducer::Union), ("m", Reducer::Merge), ("r", Reducer::Replace)];
        let declared = reducers.iter().map(|(name, reducer)| {
            (name.to_string(), Channel { reducer: reducer.clone(), ..Channel::default() })
        });
        let channels = Channels { declared: declared.collect(), ..Channels::default() };
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..100 {
            let (mut draft, mut plain) = (Draft::new(State::new(), &channels, Size(400)), Object::new());
            for _ in 0..40 {
                let write = |_| {
                    Object::from_iter([(
                        reducers[rng.usize(..4)].0.to_owned(),
                        json::arbitrary::value(&mut rng, &["x", "y", "z"], 2),
                    )])
                };
                let updates: Vec<_> = (0..3).map(write).collect();
                let (overwrite, is_refused) = (rng.u8(..8) == 0, rng.u8(..4) == 0);
                if draft
                    .apply(&updates, overwrite, |_, _| if is_refused { Err("no".to_owned()) } else { Ok(()) })
                    .is_ok()
                {
                    for (name, update) in updates.iter().flatten() {
                        let reducer = if overwrite { &Reducer::Replace } else { channels.reducer(name) };
                        plain.insert(name.clone(), reducer.apply(plain.get(name), update).unwrap());
                    }
                }
                assert_eq!(json::to_string(&draft.state), json::to_string(&plain));
                assert!(json::size(&plain) <= 410);
            }
        }
    }
}
