//! JSON Schema as TypeScript, in which a model reads a tool in a fraction of the tokens.

use std::fmt::Write;

use serde_json::Value;

use super::view::resolve;
use crate::{json, text};

/// References are written out, so without this a small schema could become a huge type.
const MOST_NODES: usize = 1_000;
const DEEPEST: usize = 12;

/// One method of `tools`. `result` is a type.
pub fn method(name: &str, description: &str, input: &Value, result: &str) -> String {
    let optional = if json::items(&input["required"]).is_empty() { "?" } else { "" };
    format!(
        "  {}\n  {}(args{optional}: {}): Promise<{result}>;\n",
        comment(description),
        key(name),
        type_of(input)
    )
}

pub fn declaration(methods: impl Iterator<Item = String>) -> String {
    format!("declare const tools: {{\n{}}};\n", methods.collect::<String>())
}

pub fn type_of(schema: &Value) -> String {
    Writer { root: schema, above: Vec::new(), nodes_left: MOST_NODES }.write(schema)
}

fn comment(text: &str) -> String {
    format!("/** {} */", text.split_whitespace().collect::<Vec<_>>().join(" ").replace("*/", "* /"))
}

fn key(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit());
    // A method named `new` would be read as a constructor.
    if is_plain && name != "new" { name.to_owned() } else { json::to_string(&name) }
}

/// In brackets, if it must be to stand beside others.
fn grouped(written: String) -> String {
    if written.contains(" | ") || written.contains(" & ") { format!("({written})") } else { written }
}

struct Writer<'a> {
    root: &'a Value,
    above: Vec<&'a Value>,
    nodes_left: usize,
}

impl<'a> Writer<'a> {
    fn write(&mut self, schema: &'a Value) -> String {
        let is_circle = self.above.iter().any(|above| std::ptr::eq(*above, schema));
        if is_circle || self.above.len() > DEEPEST || self.nodes_left == 0 {
            return "any".to_owned();
        }
        self.nodes_left -= 1;
        self.above.push(schema);
        let mut parts = Vec::from_iter(self.own(schema));
        let joined = resolve(self.root, &schema["$ref"]).into_iter().chain(json::items(&schema["allOf"]));
        parts.extend(joined.map(|part| self.write(part)));
        for choices in ["anyOf", "oneOf"].map(|keyword| json::items(&schema[keyword])) {
            parts.extend(union(choices.iter().map(|choice| self.write(choice))));
        }
        self.above.pop();
        parts.retain(|part| part != "any");
        match parts.len() {
            0 => "any".to_owned(),
            1 => parts.concat(),
            _ => parts.into_iter().map(grouped).collect::<Vec<_>>().join(" & "),
        }
    }

    /// What its `type`, `enum` or `const` says.
    fn own(&mut self, schema: &'a Value) -> Option<String> {
        let values = schema.get("const").map_or(json::items(&schema["enum"]), std::slice::from_ref);
        let kinds = match &schema["type"] {
            _ if !values.is_empty() => return union(values.iter().map(json::to_string)),
            Value::Null if schema["properties"].is_object() => return Some(self.object(schema)),
            Value::Array(kinds) => kinds.as_slice(),
            kind => std::slice::from_ref(kind),
        };
        union(kinds.iter().filter_map(Value::as_str).map(|kind| match kind {
            "object" => self.object(schema),
            "array" if schema["prefixItems"].is_null() => grouped(self.write(&schema["items"])) + "[]",
            "array" => "any[]".to_owned(),
            "integer" | "number" => "number".to_owned(),
            "string" | "boolean" | "null" => kind.to_owned(),
            _ => "any".to_owned(),
        }))
    }

    fn object(&mut self, schema: &'a Value) -> String {
        let Some(properties) = schema["properties"].as_object().filter(|properties| !properties.is_empty())
        else {
            return match &schema["additionalProperties"] {
                Value::Bool(false) => "{}".to_owned(),
                values => format!("Record<string, {}>", self.write(values)),
            };
        };
        let mut written = "{".to_owned();
        for (name, property) in properties {
            let mut notes = Vec::from_iter(
                property["description"].as_str().map(|about| text::excerpt(about, 300).into_owned()),
            );
            let rules = ["format", "minimum", "maximum", "pattern", "default"].into_iter();
            notes.extend(
                rules.filter_map(|rule| Some(format!("@{rule} {}", json::as_text(property.get(rule)?)))),
            );
            let about = if notes.is_empty() { String::new() } else { comment(&notes.join(" ")) + " " };
            let optional = if json::items(&schema["required"]).iter().any(|required| required == name) {
                ""
            } else {
                "?"
            };
            let _ = write!(written, " {about}{}{optional}: {};", key(name), self.write(property));
        }
        written.trim_end_matches(';').to_owned() + " }"
    }
}

fn union(choices: impl Iterator<Item = String>) -> Option<String> {
    let choices: indexmap::IndexSet<_> = choices.collect();
    (!choices.is_empty()).then(|| Vec::from_iter(choices).join(" | "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_schema_has_its_type() {
        let tree =
            json!({"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}});
        for (schema, expected) in [
            (json!({"type": "array", "items": {"enum": ["a", 1]}}), r#"("a" | 1)[]"#),
            (json!({"type": ["integer", "null"]}), "number | null"),
            (
                json!({"properties": {"a-b": {"description": "*/"}}, "required": ["a-b"]}),
                r#"{ /** * / */ "a-b": any }"#,
            ),
            (json!({"type": "object", "additionalProperties": {"type": "string"}}), "Record<string, string>"),
            (tree, "{ kids?: any[] }"),
        ] {
            assert_eq!(type_of(&schema), expected);
        }
    }

    #[test]
    fn references_that_fan_out_give_a_type_of_bounded_size() {
        let level = |at: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", at + 1)});
            (
                at.to_string(),
                json!({"properties": Value::from_iter((0..30).map(|name| (name.to_string(), next.clone())))}),
            )
        };
        let schema = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..20).map(level))});
        assert!(type_of(&schema).len() < 100_000);
    }
}
