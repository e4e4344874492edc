//! The text of a config: its YAML, and the places in it that errors point at.

mod as_json;
mod document;
mod place;
mod slips;
mod stamp;

pub use as_json::as_json;
pub use document::Document;
pub use place::{Place, Placed, Problem, Problems};
pub use stamp::Stamp;

/// A name, or a list of them.
#[derive(Clone, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}
