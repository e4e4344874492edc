//! A request, before it has a source.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Method;
use serde_json::Value;

use crate::capacity::memory::Held;
use crate::json;
use crate::model::{Effect, Facts, Key};
use crate::source::files::FileSource;

pub struct Request<'a> {
    pub method: Method,
    /// Already escaped. It may end in a query.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub body: Option<RequestBody>,
    pub effect: Effect,
    pub idempotency_key: Key,
    pub facts: &'a Facts,
    /// The user's own, where the source has a login for each.
    pub token: Option<&'a str>,
    /// Where a file that comes back is saved.
    pub files: Option<&'a Arc<FileSource>>,
    /// The headers of the response that the model is to see, besides those that the source names.
    pub shown_headers: Vec<&'a String>,
}

pub struct RequestBody {
    pub media_type: String,
    pub bytes: Bytes,
    pub(super) _held: Vec<Held>,
}

impl RequestBody {
    pub fn new(media_type: &str, bytes: impl Into<Bytes>) -> Self {
        Self { media_type: media_type.to_owned(), bytes: bytes.into(), _held: Vec::new() }
    }

    pub fn form(fields: impl IntoIterator<Item = (String, String)>) -> Self {
        let encoded = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Self::new("application/x-www-form-urlencoded", encoded)
    }
}

/// What a method may be trusted to do.
pub fn effect_of(method: &Method) -> Effect {
    match *method {
        Method::GET | Method::HEAD | Method::OPTIONS => Effect::Read,
        Method::PUT | Method::DELETE => Effect::Idempotent,
        _ => Effect::Write,
    }
}

/// Names and values for a query or a form. A list repeats its name, and null leaves it out.
pub fn pairs(name: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(|item| pairs(name, item)).collect(),
        other => vec![(name.to_owned(), json::as_text(other).into_owned())],
    }
}

/// A value at any depth, as `order[lines][0][sku]`. Whatever is null or empty is an empty text, which clears it.
pub fn bracketed(name: &str, value: &Value) -> Vec<(String, String)> {
    let inside = |step: &dyn std::fmt::Display, inner| bracketed(&format!("{name}[{step}]"), inner);
    match value {
        Value::Object(members) if !members.is_empty() => {
            members.iter().flat_map(|(key, member)| inside(key, member)).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().flat_map(|(at, item)| inside(&at, item)).collect()
        }
        Value::Null | Value::Object(_) | Value::Array(_) => vec![(name.to_owned(), String::new())],
        scalar => pairs(name, scalar),
    }
}

/// A form's field, where nothing says how to write it: a flat list repeats its name, and anything deeper has brackets.
pub fn form_pairs(name: &str, value: &Value) -> Vec<(String, String)> {
    if value.is_array() && json::depth(value) == 1 { pairs(name, value) } else { bracketed(name, value) }
}
