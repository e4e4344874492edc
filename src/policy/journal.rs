//! What one of the model's calls has done so far. A call that goes on after a wait or a crash starts again from its
//! top, and each layer finds here what it must not do twice.
//!
//! Entries are found by path. A nested call's are below that of its step, as in `/0/<step>/approval`. They are stored
//! as they are, so a field may be added with a default, and none renamed or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::wait::{Awaited, Ending, Resolution, Wait};
use crate::json::{self, Object};
use crate::model::{CallError, Outcome, Readings};
use crate::tool::Code;
use crate::{clock, text};

/// What an entry costs beyond its text, so that a flood of small ones is bounded too.
const ENTRY_OVERHEAD: usize = 128;

#[derive(Clone, Default)]
pub struct Journal {
    entries: BTreeMap<String, Slot>,
    /// The paths that storage is behind on, each with the revision that last changed it.
    unstored: BTreeMap<String, u64>,
    revision: u64,
    bytes: usize,
    /// Webhooks have been told of all that it waits for.
    pub is_announced: bool,
}

#[derive(Clone)]
struct Slot {
    /// Its place in the order in which entries were first made.
    number: u32,
    bytes: usize,
    entry: Entry,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The call has passed this point.
    Passed,
    /// The attempt that is under way, from 0. It has been counted against the tool's limits.
    Attempt(u32),
    /// What the call began on.
    Code(Code),
    /// The arguments that durable code began with, before injection.
    Args(Object),
    Run(Run),
    Clock(Readings),
    Step(Step),
    Wait(Wait),
}

/// What all the runs of one durable body have in common.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Run {
    pub seed: u64,
    pub spent_ms: u64,
    /// How many lines of log and progress it has given.
    pub told: u64,
}

/// One request by durable code, or one write by an interceptor.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The tool that it calls, or the member of `rt` that it uses.
    pub name: String,
    pub asked_at: i64,
    pub state: StepState,
    /// The time that it has run for, without its waits.
    #[serde(default)]
    pub took_ms: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    /// Nothing that it has done would matter if it ran again.
    Asked,
    /// It waits, and nothing that it waits for has ended since.
    Suspended,
    /// Its intent to write is stored, so it will never be started again.
    Writing,
    /// `order` is its place among the answers that its code was given.
    Answered { order: usize, outcome: Box<Outcome>, wrote: bool },
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path).map(|slot| &slot.entry)
    }

    /// The place of an entry among all, in the order that they were made.
    pub fn number(&self, path: &str) -> Option<u32> {
        self.entries.get(path).map(|slot| slot.number)
    }

    pub fn put(&mut self, path: &str, entry: Entry) {
        self.is_announced &= !matches!(entry, Entry::Wait(Wait { ended: None, .. }));
        let number = self.number(path).unwrap_or(self.entries.len() as u32);
        self.restore(number, path.to_owned(), json::size(&entry), entry);
        self.revision += 1;
        self.unstored.insert(path.to_owned(), self.revision);
    }

    /// Adds an entry that storage has.
    pub fn restore(&mut self, number: u32, path: String, size: usize, entry: Entry) {
        let bytes = ENTRY_OVERHEAD + size;
        self.bytes += bytes;
        self.bytes -= self.entries.insert(path, Slot { number, bytes, entry }).map_or(0, |old| old.bytes);
    }

    /// The entries that storage is behind on, with their numbers.
    pub fn unstored(&self) -> impl Iterator<Item = (u32, &str, &Entry)> {
        self.unstored.keys().map(|path| (self.entries[path].number, path.as_str(), &self.entries[path].entry))
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn note_stored(&mut self, revision: u64) {
        self.unstored.retain(|_, changed| *changed > revision);
    }

    /// The same entries, for another batch to store.
    pub fn copy(&self) -> Self {
        Self {
            unstored: self.entries.keys().map(|path| (path.clone(), self.revision)).collect(),
            ..self.clone()
        }
    }

    /// The entries below a path, at any depth.
    pub fn below(&self, path: &str) -> impl Iterator<Item = (&str, &Entry)> {
        // `0` is the character after `/`.
        let range = (Bound::Included(format!("{path}/")), Bound::Excluded(format!("{path}0")));
        self.entries.range(range).map(|(path, slot)| (path.as_str(), &slot.entry))
    }

    pub fn step(&self, path: &str) -> Option<&Step> {
        if let Entry::Step(step) = self.get(path)? { Some(step) } else { None }
    }

    pub fn set_step_state(&mut self, path: &str, state: StepState) {
        self.advance_step(path, state, Duration::ZERO);
    }

    pub fn advance_step(&mut self, path: &str, state: StepState, took: Duration) {
        if let Some(Step { name, asked_at, took_ms, .. }) = self.step(path) {
            let took_ms = took_ms + took.as_micros() as f64 / 1000.0;
            self.put(path, Entry::Step(Step { name: name.clone(), asked_at: *asked_at, state, took_ms }));
        }
    }

    pub fn wait(&self, path: &str) -> Option<&Wait> {
        if let Entry::Wait(wait) = self.get(path)? { Some(wait) } else { None }
    }

    /// Every wait below a path, ended or not.
    pub fn waits_below(&self, path: &str) -> impl Iterator<Item = (&str, &Wait)> {
        self.below(path)
            .filter_map(|(path, entry)| if let Entry::Wait(wait) = entry { Some((path, wait)) } else { None })
    }

    pub fn waits(&self) -> impl Iterator<Item = (&str, &Wait)> {
        self.waits_below("")
    }

    /// Ends a wait, and lets the steps above it go on. The first ending stands.
    pub fn end_wait(&mut self, path: &str, ending: Ending) {
        let Some(wait) = self.wait(path).filter(|wait| wait.ended.is_none()) else { return };
        self.put(path, Entry::Wait(wait.ended_by(ending)));
        for above in path.match_indices('/').map(|(end, _)| &path[..end]) {
            if matches!(self.step(above), Some(Step { state: StepState::Suspended, .. })) {
                self.set_step_state(above, StepState::Asked);
            }
        }
    }

    /// Ends the waits below a path, because what waited has ended without them.
    pub fn withdraw_below(&mut self, path: &str) {
        if self.is_empty() {
            return;
        }
        let open = self.waits_below(path).filter(|(_, wait)| wait.ended.is_none());
        for path in open.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
            self.end_wait(&path, Ending::now(Resolution::withdrawn()));
        }
    }

    /// The names of what may have changed the world below a path.
    pub fn writes_below(&self, path: &str) -> impl Iterator<Item = &str> {
        self.below(path).filter_map(|(_, entry)| match entry {
            Entry::Step(Step {
                name,
                state: StepState::Writing | StepState::Answered { wrote: true, .. },
                ..
            })
            | Entry::Wait(Wait {
                name,
                awaits: Awaited::Client { writes: true, .. } | Awaited::Subagent { .. },
                ..
            }) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Otherwise the model would take an error to mean that nothing was done.
    pub fn own_up_to_writes(&self, error: &mut CallError) {
        let writes: BTreeSet<_> = self.writes_below("").collect();
        if !writes.is_empty() {
            (error.retryable, error.retry_after_ms) = (false, None);
            error.message += &format!(" It had already used {}, which is not undone.", text::list(writes));
        }
    }

    /// Sets a timer for a call whose code cannot be reached just now, unless it has been tried for half an hour.
    pub fn try_again_later(&mut self, path: &str, name: &str, args: Object) -> bool {
        let tries = self.below(&format!("{path}/away")).count() as u32;
        let expires_at = clock::now() + 1000 * 2i64.saturating_pow(tries).min(60);
        let timer = Wait { name: name.to_owned(), args, awaits: Awaited::Timer, expires_at, ended: None };
        (tries < 36).then(|| self.put(&format!("{path}/away/{tries}"), Entry::Wait(timer))).is_some()
    }

    pub fn has_writes(&self) -> bool {
        !self.is_empty() && self.writes_below("").next().is_some()
    }

    /// Whether a write was started, or handed to a client, and its end was not seen.
    pub fn has_write_in_doubt(&self) -> bool {
        self.below("").any(|(_, entry)| {
            matches!(
                entry,
                Entry::Step(Step { state: StepState::Writing, .. })
                    | Entry::Wait(Wait { awaits: Awaited::Client { writes: true, .. }, ended: None, .. })
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(state: StepState) -> Entry {
        Entry::Step(Step { name: "pay".to_owned(), asked_at: 0, state, took_ms: 0.0 })
    }

    #[test]
    fn below_a_path_are_its_own_entries_and_no_neighbours() {
        let mut rng = fastrand::Rng::with_seed(16);
        let mut path = || {
            (0..rng.usize(1..4))
                .map(|_| ["/0", "/1", "/10", "/0.1", "/0-"][rng.usize(..5)])
                .collect::<String>()
        };
        let (mut journal, paths) = (Journal::default(), Vec::from_iter((0..200).map(|_| path())));
        paths.iter().for_each(|path| journal.put(path, Entry::Passed));
        for above in &paths {
            let expected = journal.entries.keys().filter(|path| path.starts_with(&format!("{above}/")));
            assert!(journal.below(above).map(|(path, _)| path).eq(expected), "{above}");
        }
    }

    #[test]
    fn a_change_during_a_write_is_still_unstored_after_it() {
        let mut journal = Journal::default();
        journal.put("/a", step(StepState::Asked));
        journal.put("/b", step(StepState::Asked));
        let being_written = journal.revision();
        journal.set_step_state("/b", StepState::Writing);
        journal.note_stored(being_written);
        assert!(journal.unstored().map(|(number, path, _)| (number, path)).eq([(1, "/b")]));
    }

    #[test]
    fn the_end_of_a_wait_wakes_the_steps_above_it_alone() {
        let mut journal = Journal::default();
        ["/0/a", "/0/a/0/b", "/0/c"].iter().for_each(|path| journal.put(path, step(StepState::Suspended)));
        let wait = Wait {
            name: "nap".to_owned(),
            args: Object::new(),
            awaits: Awaited::Timer,
            expires_at: 0,
            ended: None,
        };
        journal.put("/0/a/0/b/wait", Entry::Wait(wait));
        journal.withdraw_below("/0/a/0/b");
        let is_awake = |path| matches!(journal.step(path).unwrap().state, StepState::Asked);
        assert_eq!(["/0/a", "/0/a/0/b", "/0/c"].map(is_awake), [true, true, false]);
    }
}
