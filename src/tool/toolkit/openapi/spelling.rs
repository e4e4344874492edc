//! How a value is written in a path, a query, a header or a form.

use serde_json::Value;

use crate::json;
use crate::source::http::{bracketed, form_pairs, pairs};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Simple,
    Label,
    Matrix,
    /// `form`, `spaceDelimited` and the like, by what separates their items.
    Delimited(&'static str),
    DeepObject,
}

#[derive(Clone, Copy)]
pub struct Spelling {
    style: Style,
    explode: bool,
}

/// The value's items, or an object's keys and values in turn.
fn flattened(value: &Value) -> Vec<String> {
    let text = |value| json::as_text(value).into_owned();
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| [key.clone(), text(member)]).collect()
        }
        scalar => vec![text(scalar)],
    }
}

impl Spelling {
    /// Reads `style` and `explode`.
    pub fn of(name: &str, declared: &Value, usual_style: &str) -> Result<Self, String> {
        let style = match declared["style"].as_str().unwrap_or(usual_style) {
            "simple" => Style::Simple,
            "label" => Style::Label,
            "matrix" => Style::Matrix,
            "form" => Style::Delimited(","),
            "spaceDelimited" => Style::Delimited(" "),
            "tabDelimited" => Style::Delimited("\t"),
            "pipeDelimited" => Style::Delimited("|"),
            "deepObject" => Style::DeepObject,
            other => return Err(format!("`{name}` has the style `{other}`")),
        };
        Ok(Self { style, explode: declared["explode"].as_bool().unwrap_or(style == Style::Delimited(",")) })
    }

    pub fn in_query(self, name: &str, value: &Value) -> Vec<(String, String)> {
        match (value, self.style) {
            (_, Style::DeepObject) => bracketed(name, value),
            (Value::Object(members), _) if self.explode => {
                members.iter().flat_map(|(key, member)| pairs(key, member)).collect()
            }
            (_, Style::Delimited(separator)) if !self.explode => {
                vec![(name.to_owned(), flattened(value).join(separator))]
            }
            _ => pairs(name, value),
        }
    }

    /// Documents call a nested field's style `form` where their servers read brackets.
    pub fn in_form(self, name: &str, value: &Value) -> Vec<(String, String)> {
        match self.style {
            Style::DeepObject => bracketed(name, value),
            _ if self.explode || value.is_null() => form_pairs(name, value),
            _ => self.in_query(name, value),
        }
    }

    /// For a path or a header.
    pub fn as_text(self, name: &str, value: &Value, escape: fn(&str) -> String) -> String {
        let mut items: Vec<_> = flattened(value).iter().map(|item| escape(item)).collect();
        let names_itself = self.explode && value.is_object();
        if names_itself {
            items = items.chunks(2).map(|pair| pair.join("=")).collect();
        }
        let name = escape(name);
        match self.style {
            Style::Label => format!(".{}", items.join(if self.explode { "." } else { "," })),
            Style::Matrix if names_itself => format!(";{}", items.join(";")),
            Style::Matrix if self.explode => items.iter().map(|item| format!(";{name}={item}")).collect(),
            Style::Matrix => format!(";{name}={}", items.join(",")),
            Style::Delimited(separator) if separator != "," => items.join(&escape(separator)),
            _ => items.join(","),
        }
    }
}
