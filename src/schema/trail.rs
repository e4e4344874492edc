use std::fmt;

use crate::text;

pub const LONGEST_KEY: usize = 80;

/// The way to a value, built on the stack and printed only when there is something to say.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    Root,
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl fmt::Display for Trail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => f.write_str(&text::excerpt(key, LONGEST_KEY)),
            Self::Key(parent, key) => write!(f, "{parent}.{}", text::excerpt(key, LONGEST_KEY)),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

impl Trail<'_> {
    /// The way, with `[]` for any item of a list.
    pub fn shape(&self) -> String {
        match self {
            Self::Root => String::new(),
            Self::Key(Self::Root, key) => (*key).to_owned(),
            Self::Key(parent, key) => format!("{}.{key}", parent.shape()),
            Self::Index(parent, _) => parent.shape() + "[]",
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Root => 0,
            Self::Key(parent, _) | Self::Index(parent, _) => parent.depth() + 1,
        }
    }
}
