//! A batch's calls in a line of text, short enough to live in an index, so that filters and statistics read nothing else.
//!
//! There is an entry for each tool and outcome, with the durations in microseconds: `|add:= 120 95|pay:!timeout 30000000`.

use std::fmt::Write;

use crate::model::{ErrorCode, is_tool_name, to_tool_name};

/// Postgres takes an index entry of up to 2,700 bytes.
const LONGEST: usize = 1500;
/// Marks that begin with this have no durations, which are in the long ones.
pub(super) const ABRIDGED: char = '*';
/// Marks that say nothing, and so match every filter.
pub(super) const UNSAID: &str = "**";

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Success,
    Error(ErrorCode),
    Unfinished,
}

#[derive(Clone)]
pub struct Marks {
    pub(in crate::storage) short: String,
    pub(in crate::storage) long: Option<String>,
}

impl Marks {
    /// A call with no duration is listed, and is not counted.
    pub fn of<'a>(calls: impl IntoIterator<Item = (&'a str, Mark, Option<u64>)>) -> Self {
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_by_key(|(tool, mark, _)| (*tool, mark.sign()));
        let write = |with_durations: bool| {
            let mut text = String::new();
            for alike in calls.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
                let (tool, (sign, code)) = (alike[0].0, alike[0].1.sign());
                // A model can make up any name.
                let legal = (!is_tool_name(tool)).then(|| to_tool_name(tool));
                text.extend(["|", legal.as_deref().unwrap_or(tool), ":", sign, code]);
                for micros in alike.iter().filter_map(|call| call.2).filter(|_| with_durations) {
                    let _ = write!(text, " {micros}");
                }
            }
            text
        };
        match write(true) {
            short if short.len() <= LONGEST => Self { short, long: None },
            long => {
                let short =
                    Some(format!("{ABRIDGED}{}", write(false))).filter(|short| short.len() <= LONGEST);
                Self { short: short.unwrap_or_else(|| UNSAID.to_owned()), long: Some(long) }
            }
        }
    }

    /// For `like`. It may match more than it should, and never less.
    pub(super) fn pattern(tool: Option<&str>, outcome: Option<Outcomes>) -> String {
        let outcome = match outcome {
            None => String::new(),
            Some(Outcomes::AnyError) => "!".to_owned(),
            Some(Outcomes::Only(mark)) => <[_; 2]>::from(mark.sign()).concat(),
        };
        format!("%{}:{outcome}%", tool.map(|tool| format!("|{}", to_tool_name(tool))).unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub enum Outcomes {
    AnyError,
    Only(Mark),
}

impl Mark {
    fn sign(self) -> (&'static str, &'static str) {
        match self {
            Self::Success => ("=", ""),
            Self::Error(code) => ("!", code.as_str()),
            Self::Unfinished => ("~", ""),
        }
    }
}

/// The tool, the error's code and the durations of each entry, in any number of batches' marks.
pub fn entries(marks: &str) -> impl Iterator<Item = (&str, Option<&str>, impl Iterator<Item = u64>)> {
    marks.split('|').filter_map(|entry| {
        let (tool, rest) = entry.split_once(':')?;
        let (outcome, durations) = rest.split_once(' ')?;
        Some((tool, outcome.strip_prefix('!'), durations.split(' ').filter_map(|micros| micros.parse().ok())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_is_read_back_and_matches_its_own_filter() {
        let mut rng = fastrand::Rng::with_seed(19);
        for _ in 0..300 {
            let names: Vec<_> = (0..rng.usize(1..200))
                .map(|number| format!("{}{number}", rng.choice(["get", "a|b:c d", "\0é"]).unwrap()))
                .collect();
            let marks = [Mark::Success, Mark::Error(ErrorCode::Timeout), Mark::Error(ErrorCode::Denied)];
            let calls: Vec<_> = (0..rng.usize(..400))
                .map(|_| (&*names[rng.usize(..names.len())], marks[rng.usize(..3)], Some(rng.u64(..99_999))))
                .collect();
            let Marks { short, long } = Marks::of(calls.iter().copied());
            assert!(short.len() <= LONGEST);
            for (tool, mark, _) in &calls {
                let pattern = Marks::pattern(Some(tool), Some(Outcomes::Only(*mark)));
                assert!(short == UNSAID || short.contains(pattern.trim_matches('%')));
            }
            let whole = long.unwrap_or(short);
            let read = entries(&whole)
                .flat_map(|(_, code, durations)| durations.map(move |micros| (code.is_some(), micros)));
            let (mut read, mut given): (Vec<_>, Vec<_>) = (
                read.collect(),
                calls.iter().map(|call| (call.1 != Mark::Success, call.2.unwrap())).collect(),
            );
            read.sort_unstable();
            given.sort_unstable();
            assert_eq!(read, given);
        }
    }
}
