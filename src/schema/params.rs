//! The `params` shorthand, expanded to JSON Schema.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::Validator;
use super::view::for_each_subschema;
use crate::json::{self, Object};
use crate::text;

const TYPES: [&str; 9] =
    ["string", "integer", "number", "boolean", "object", "array", "date", "datetime", "any"];
const NORMALIZERS: [&str; 3] = ["trim", "upper", "lower"];
const KEYWORDS: &str = "type description title default enum const format pattern examples example minimum \
    maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength items prefixItems contains minItems \
    maxItems minContains maxContains uniqueItems unevaluatedItems properties required additionalProperties \
    patternProperties propertyNames minProperties maxProperties dependentRequired dependentSchemas \
    unevaluatedProperties allOf anyOf oneOf not if then else contentEncoding contentMediaType contentSchema \
    deprecated readOnly writeOnly definitions nullable normalize hint";

/// One parameter: a type's name, or a JSON Schema with a few keys of ours.
#[derive(Clone)]
pub struct Param {
    schema: Value,
    required: bool,
    /// Otherwise one that takes the place of another is required if that was.
    says_if_required: bool,
}

impl Param {
    fn expand(written: Value) -> Result<Self, String> {
        let mut schema = match written {
            Value::String(_) => json!({"type": written}),
            Value::Object(_) => written,
            other => {
                return Err(format!("expected a type's name or a JSON Schema, not {}", json::kind(&other)));
            }
        };
        let required = schema["required"].as_bool().unwrap_or_else(|| schema.get("default").is_none());
        let says_if_required = schema["required"].is_boolean() || schema.get("default").is_some();
        let mut verdict = Ok(());
        for_each_subschema(&mut schema, &mut |node| {
            verdict = verdict.clone().and_then(|()| expand_node(node))
        });
        verdict?;
        if let Some(default) = schema.get("default").filter(|default| !default.is_null()) {
            let fits = Validator::compile(schema.clone())?.check(default);
            fits.map_err(|reason| format!("the default does not fit: {reason}"))?;
        }
        Ok(Self { schema, required, says_if_required })
    }
}

fn expand_node(node: &mut Object) -> Result<(), String> {
    let is_known =
        |key: &str| key.starts_with('$') || key.starts_with("x-") || KEYWORDS.split(' ').any(|k| k == key);
    if let Some(key) = node.keys().find(|key| !is_known(key)) {
        return Err(format!("unknown key `{key}`. {}", text::suggest(key, KEYWORDS.split(' '))));
    }
    node.retain(|key, value| !(key == "required" && value.is_boolean()));
    if let Some(steps) = node.get_mut("normalize") {
        if steps.is_string() {
            *steps = json!([steps]);
        }
        let known = |step: &Value| NORMALIZERS.iter().any(|name| step == name);
        if !steps.as_array().is_some_and(|steps| steps.iter().all(known)) {
            return Err(format!("`normalize` takes a list of {}", text::list(NORMALIZERS)));
        }
    }
    // The shorthand works one level down too: `items: string`, `properties: {city: string}`.
    for (keyword, value) in node.iter_mut() {
        let nested = match (keyword.as_str(), value) {
            ("items" | "additionalProperties", value) => vec![value],
            ("properties", Value::Object(properties)) => properties.values_mut().collect(),
            _ => Vec::new(),
        };
        nested.into_iter().filter(|value| value.is_string()).for_each(|name| *name = json!({"type": name}));
    }
    match node.get("type").and_then(Value::as_str) {
        Some("any") => drop(node.shift_remove("type")),
        Some("date") => node.extend(json::into_object(json!({"type": "string", "format": "date"}))),
        Some("datetime") => node.extend(json::into_object(json!({"type": "string", "format": "date-time"}))),
        Some(name) if name != "null" && !TYPES.contains(&name) => {
            return Err(format!("unknown type `{name}`. {}", text::suggest(name, TYPES)));
        }
        _ => {}
    }
    apply_nullable(node);
    Ok(())
}

/// Rewrites `nullable: true` as JSON Schema says it.
pub fn apply_nullable(node: &mut Object) {
    if node.shift_remove("nullable") != Some(Value::Bool(true)) {
        return;
    }
    if node.contains_key("$ref") || node.contains_key("allOf") || node.contains_key("const") {
        *node = json::into_object(json!({"anyOf": [std::mem::take(node), {"type": "null"}]}));
        return;
    }
    if let Some(name @ Value::String(_)) = node.get_mut("type") {
        *name = json!([name]);
    }
    let null_branch = json!({"type": "null"});
    let nulls = [
        ("type", json!("null")),
        ("enum", Value::Null),
        ("anyOf", null_branch.clone()),
        ("oneOf", null_branch),
    ];
    for (keyword, null) in nulls {
        if let Some(Value::Array(choices)) = node.get_mut(keyword)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
}

pub fn object_schema<'a>(params: impl IntoIterator<Item = (&'a String, &'a Param)>) -> Value {
    let (mut properties, mut required) = (Object::new(), Vec::new());
    for (name, param) in params {
        properties.insert(name.clone(), param.schema.clone());
        required.extend(param.required.then_some(name));
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Merges a parameter, as `params` writes it, over the one that an object's schema has under that name.
pub fn overlay(object: &mut Value, name: &str, written: Value) -> Result<(), String> {
    let is_new = object["properties"].get(name).is_none();
    let Param { schema, required, says_if_required } =
        Param::expand(written).map_err(|reason| format!("`{name}`: {reason}"))?;
    if schema["enum"].as_array().is_some_and(Vec::is_empty) {
        return Err(format!("`{name}` has an empty `enum`"));
    }
    json::merge(object, &json!({"properties": {name: schema}}));
    if is_new || says_if_required {
        set_required(object, name, required);
    }
    Ok(())
}

pub fn replace(object: &mut Value, name: &str, param: &Param) {
    object["properties"][name] = param.schema.clone();
    if param.says_if_required {
        set_required(object, name, param.required);
    }
}

fn set_required(object: &mut Value, name: &str, required: bool) {
    let others = json::items(&object["required"]).iter().filter(|other| *other != name).cloned();
    object["required"] = others.chain(required.then(|| name.into())).collect();
}

impl<'de> Deserialize<'de> for Param {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::expand(Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl JsonSchema for Param {
    fn schema_name() -> Cow<'static, str> {
        "Param".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            {"enum": TYPES},
            {
                "type": "object",
                "description": "A JSON Schema, with these extra keys.",
                "properties": {
                    "required": {"type": ["boolean", "array"]},
                    "nullable": {"type": "boolean"},
                    "normalize": {"items": {"enum": NORMALIZERS}},
                    "hint": {"type": "string"},
                },
            },
        ]})
    }
}
