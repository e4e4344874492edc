//! An interceptor runs again after each wait of the call that it wraps. It reads afresh, so it may take another course,
//! and each of its writes must still be matched to the one that it made before.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::frame::Frame;
use super::journal::Entry;
use crate::model::Key;

const AFTER_NEXT: &str = "after.";

#[derive(Default)]
pub struct EarlierWrites {
    is_after_next: AtomicBool,
    taken: Mutex<Taken>,
}

/// The steps that this run has come to: for any write to their tool, and for the very same write.
#[derive(Default)]
struct Taken {
    by_any: HashSet<String>,
    by_same: HashSet<String>,
}

impl EarlierWrites {
    pub fn note_next(&self) {
        self.is_after_next.store(true, Ordering::Relaxed);
    }

    /// The step of the same write, or else of the next one to the same tool, since arguments may hold the time.
    /// If the interceptor made neither on this side of `next`, it is a new step.
    pub fn path_for(&self, frame: Frame, tool: &str, request: Key) -> Option<String> {
        let (own, journal, mut taken) = (frame.path?, frame.journal(), self.taken.lock());
        let side = if self.is_after_next.load(Ordering::Relaxed) { AFTER_NEXT } else { "" };
        let is_alike = |(path, entry): &(&str, &Entry)| {
            matches!(entry, Entry::Step(step) if step.name.trim_start_matches("rt.") == tool)
                && path[own.len() + 1..].starts_with(AFTER_NEXT) != side.is_empty()
        };
        let mut earlier: Vec<_> = journal.below(own).filter(is_alike).map(|(path, _)| path).collect();
        earlier.sort_by_key(|path| journal.number(path));
        let ending = format!(".{request}");
        let same = earlier.iter().find(|path| path.ends_with(&ending) && !taken.by_same.contains(**path));
        let found = same.or_else(|| earlier.iter().find(|path| !taken.by_any.contains(**path)));
        let path =
            found.map_or_else(|| format!("{own}/{side}{}{ending}", journal.len()), |path| path.to_string());
        if path.ends_with(&ending) {
            taken.by_same.insert(path.clone());
        }
        taken.by_any.insert(path.clone());
        Some(path)
    }
}
