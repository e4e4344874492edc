//! The media types that an operation takes, and the choice among them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::super::spelling::Spelling;
use super::Field;
use crate::source::http::is_textual;
use crate::{json, text};

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Json,
    Form,
    Text,
    Multipart,
    File,
}

pub struct Media<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub schema: Value,
    pub declared: &'a Value,
}

fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

impl Kind {
    /// `is_binary` is what its schema says.
    pub fn of(media_type: &str, has_files: bool, is_binary: bool) -> Self {
        const BINARY: [&str; 10] = [
            "image/",
            "audio/",
            "video/",
            "font/",
            "octet-stream",
            "pdf",
            "zip",
            "x-tar",
            "binary",
            "officedocument",
        ];
        match essence(media_type).as_str() {
            "*/*" if is_binary && has_files => Self::File,
            lines if lines.ends_with("ndjson") => Self::Text,
            json if json.contains("json") && !json.contains("jsonl") && !json.contains("-seq") => Self::Json,
            "*/*" | "" => Self::Json,
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            other if is_binary && (has_files || !is_textual(other)) => Self::File,
            other if !is_textual(other) && BINARY.iter().any(|mark| other.contains(mark)) => Self::File,
            _ => Self::Text,
        }
    }
}

/// Fields that can be checked are better than XML that cannot. Of patches, the one that is like the resource is best.
pub fn best<'a, 'b>(offered: &'a [Media<'b>]) -> Option<&'a Media<'b>> {
    offered.iter().min_by_key(|media| {
        let is_last_resort = media.kind == Kind::Text && !media.name.starts_with("text/");
        let is_vague = media.name.is_empty() || media.name.contains('*');
        let is_odd = media.is_json_patch() || media.name.contains("strategic") || is_vague;
        (is_last_resort && offered.iter().any(|other| other.kind == Kind::Multipart), media.kind, is_odd)
    })
}

pub fn json_patch_schema() -> Value {
    let operation = json!({"enum": ["add", "remove", "replace", "move", "copy", "test"]});
    let properties =
        json!({"op": operation, "path": {"type": "string"}, "from": {"type": "string"}, "value": {}});
    json!({"type": "array", "description": "A JSON Patch.", "items": {"type": "object", "properties": properties, "required": ["op", "path"]}})
}

impl Media<'_> {
    pub fn is_json_patch(&self) -> bool {
        essence(self.name) == "application/json-patch+json"
    }

    /// A wildcard is left for a file's own name to settle.
    pub fn name_to_send(&self) -> String {
        match self.kind {
            Kind::Json if self.name.contains('*') || self.name.is_empty() => "application/json",
            Kind::Text if self.name.contains('*') => "text/plain",
            _ => self.name,
        }
        .to_owned()
    }

    pub fn text_schema(&self, description: &Value) -> Value {
        let example = self.declared["example"]
            .as_str()
            .map(|text| format!(" For example: {}", text::excerpt(text, 1000)));
        let said = description.as_str().unwrap_or_default().trim();
        let description =
            format!("{said} The whole body, as {}.{}", self.name_to_send(), example.unwrap_or_default());
        json!({"type": "string", "contentMediaType": self.name_to_send(), "description": description.trim_start()})
    }

    /// What its `encoding` says of a form's fields.
    pub(super) fn fields(&self) -> Result<HashMap<String, Field>, String> {
        let field = |(name, encoding): (&String, &Value)| {
            let is_styled = !encoding["style"].is_null() || !encoding["explode"].is_null();
            let spelling = is_styled.then(|| Spelling::of(name, encoding, "form")).transpose()?;
            let media_type = encoding.get("contentType").map(|name| json::as_text(name).into_owned());
            Ok((name.clone(), Field { spelling, media_type, is_file: false }))
        };
        self.declared["encoding"].as_object().into_iter().flatten().map(field).collect()
    }
}
