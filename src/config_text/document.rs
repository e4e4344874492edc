//! A YAML or JSON file, parsed into plain data and a table of where each value stood.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{Location, Options, Spanned};

use super::slips::{self, OddSpaces};
use super::{Place, Problem, Stamp};
use crate::json;

#[derive(Default)]
pub struct Document {
    pub(super) file: PathBuf,
    /// Line and column, by the keys that lead to a value. A member of a map is where its key is.
    pub(super) positions: HashMap<Vec<String>, (u64, u64)>,
    /// Values that came from `${}`, whose type is whatever the setting needs.
    pub(super) substituted: Mutex<HashSet<Vec<String>>>,
    /// Other files that were read on its say-so, such as scripts.
    pub(super) dependencies: Mutex<Vec<Stamp>>,
    pub(super) odd_spaces: OddSpaces,
}

impl Document {
    pub fn read(file: &Path) -> Result<(Value, Place), Problem> {
        let text = crate::text::read_file(file)
            .map_err(|error| Problem::in_file(file, None, format!("cannot read this file: {error}")))?;
        Self::parse(file, &text)
    }

    pub fn parse(file: &Path, text: &str) -> Result<(Value, Place), Problem> {
        let root: Node = parse_yaml(file, text, yaml_options())?;
        let mut document = Self { file: file.to_owned(), odd_spaces: OddSpaces::of(text), ..Self::default() };
        let value = document.absorb(root, &mut Vec::new());
        Ok((value, Place::root(Arc::new(document))))
    }

    fn absorb(&mut self, node: Node, path: &mut Vec<String>) -> Value {
        let mut child = |step: String, at: Location, node: Node| {
            path.push(step);
            self.positions.insert(path.clone(), (at.line(), at.column()));
            let value = self.absorb(node, path);
            path.pop();
            value
        };
        match node {
            Node::Scalar(value) => value,
            Node::List(items) => (items.into_iter().enumerate())
                .map(|(index, item)| child(index.to_string(), item.referenced, item.value))
                .collect(),
            Node::Map(members) => Value::Object(
                (members.into_iter())
                    .map(|(key, node)| (key.value.clone(), child(key.value, key.referenced, node)))
                    .collect(),
            ),
        }
    }
}

pub(super) fn yaml_options() -> Options {
    // Any number of tools may share one anchor. What bounds aliases is the limit on the values that they repeat.
    let budget = serde_saphyr::budget! {
        max_nodes: 5_000_000,
        max_events: 20_000_000,
        enforce_alias_anchor_ratio: false,
    };
    serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        leading_zero_numbers_as_strings: true,
        budget: budget,
    }
}

pub(super) fn parse_yaml<T: DeserializeOwned>(
    file: &Path,
    text: &str,
    options: Options,
) -> Result<T, Problem> {
    if let Some((line, message)) = slips::fatal(text) {
        return Err(Problem::in_file(file, Some((line, 1)), message.to_owned()));
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| syntax_problem(file, text, &error))
}

fn syntax_problem(file: &Path, text: &str, error: &serde_saphyr::Error) -> Problem {
    let position = error.location().map(|at| (at.line(), at.column()));
    let line =
        position.and_then(|(line, _)| text.lines().nth((line as usize).saturating_sub(1))).unwrap_or("");
    let hint = if line.trim_start_matches(' ').starts_with('\t') {
        ". YAML cannot be indented with tabs: use spaces"
    } else if line.contains(": {{") {
        ". A template that starts with {{ needs quotes around it"
    } else {
        ""
    };
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let (position, message) = OddSpaces::of(text).explain(position, format!("{message}{hint}"));
    Problem::in_file(file, position, message)
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(json::to_value(&value)))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
