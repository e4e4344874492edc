//! What the rest of a toolkit's definition, and the moment, ask of it.

use std::time::Duration;

#[derive(Clone, Default)]
pub struct Wanted {
    /// False under `sandbox: none`.
    pub confine: bool,
    /// A source that takes longer leaves the kit pending.
    pub patience: Duration,
    pub prefix: String,
    pub only: Option<Vec<String>>,
    pub only_tags: Option<Vec<String>>,
}

fn is_pattern(written: &str) -> bool {
    written.contains(['*', '?'])
}

impl Wanted {
    fn spellings<'a>(&self, written: &'a str) -> [&'a str; 2] {
        [written, written.strip_prefix(&self.prefix).unwrap_or(written)]
    }

    /// Whether a name or a pattern, written with or without the prefix, takes in the tool of this name.
    pub fn means(&self, written: &str, name: &str) -> bool {
        let matches = |pattern| {
            is_pattern(pattern) && glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name))
        };
        self.spellings(written).into_iter().any(|written| written == name || matches(written))
    }

    pub fn keeps(&self, name: &str, tags: &[String]) -> bool {
        self.only.as_ref().is_none_or(|only| only.iter().any(|written| self.means(written, name)))
            && self.only_tags.as_ref().is_none_or(|only| only.iter().any(|tag| tags.contains(tag)))
    }

    /// The names under `only`, with and without the prefix. There are none if a pattern is among them.
    pub fn exact_names(&self) -> Vec<&str> {
        let only = self.only.as_ref().filter(|only| !only.iter().any(|written| is_pattern(written)));
        only.into_iter().flatten().flat_map(|written| self.spellings(written)).collect()
    }
}
