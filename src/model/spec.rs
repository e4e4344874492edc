use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::ErrorCode;
use crate::json::Object;

/// Whether a call may be run again, weakest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Idempotent,
    Write,
}

/// A tool as callers and models see it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ToolSpec {
    pub name: String,
    /// What the model reads, examples included.
    pub description: String,
    #[schema(value_type = HashMap<String, Value>)]
    pub input_schema: Arc<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    pub effect: Effect,
    /// Whether a call may need a person's approval.
    pub approval: bool,
    pub return_direct: bool,
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Object::is_empty")]
    #[schema(value_type = HashMap<String, Value>)]
    pub metadata: Object,
    /// Merged into the export for the format that each key names.
    #[serde(skip)]
    pub provider_opts: Object,
    /// Exports leave it out, and a model finds it with a search tool.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub deferred: bool,
    #[serde(skip)]
    pub native: Option<Native>,
}

/// What a toolkit's tool does for the tools that providers define.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Native {
    Execute,
    List,
    Read,
    Write,
    Edit,
    Delete,
    Recall,
    Remember,
    Forget,
}

/// A sample call: shown to the model, and run by `toolyard test`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    pub args: Object,
    pub state: Object,
    pub context: Object,
    /// The expected result.
    #[serde(deserialize_with = "present")]
    pub result: Option<Value>,
    /// The expected error code.
    pub error: Option<ErrorCode>,
}

/// Tells a key that is `null` from one that is absent.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

const MAX_NAME_LENGTH: usize = 64;

/// Whether every provider takes this name.
pub fn is_tool_name(name: &str) -> bool {
    to_tool_name(name) == name
}

/// The nearest name that every provider takes.
pub fn to_tool_name(name: &str) -> String {
    let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    lead.into_iter().chain(rest).take(MAX_NAME_LENGTH).collect()
}

/// A name without what models leak into it: their namespace before it, and their chat template's tokens after it.
pub fn name_as_meant(name: &str) -> &str {
    let name = name.split_once("<|").map_or(name, |(name, _)| name.trim_end());
    name.strip_prefix("functions.").unwrap_or(name)
}
