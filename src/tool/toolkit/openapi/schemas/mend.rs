//! One schema's own keywords, as JSON Schema has them. A keyword whose value makes no sense is dropped.

use serde_json::{Value, json};

use crate::json::{self, Object};

pub fn mend(node: &mut Object) -> Result<(), String> {
    respell(node);
    node.retain(|keyword, value| fit(keyword, value));
    if let Some(types) = node.shift_remove("type") {
        set_type(node, &types)?;
    }
    fit_options(node);
    Ok(())
}

/// What OpenAPI 3.0 and Swagger 2 say in other words.
fn respell(node: &mut Object) {
    if let Some(example) = node.shift_remove("example") {
        node.insert("examples".to_owned(), json!([example]));
    }
    if let Some(nullable) = node.shift_remove("x-nullable") {
        node.entry("nullable").or_insert(nullable);
    }
    for (exclusive, plain) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if node.get(exclusive).is_some_and(Value::is_boolean)
            && node.shift_remove(exclusive) == Some(true.into())
        {
            let bound = node.shift_remove(plain);
            node.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
        }
    }
}

fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

/// Mends a keyword's value, and says whether to keep it.
fn fit(keyword: &str, value: &mut Value) -> bool {
    match (keyword, value) {
        ("type" | "const" | "default", _) => true,
        ("$ref" | "title" | "description" | "format" | "contentEncoding" | "contentMediaType", value) => {
            value.is_string()
        }
        ("nullable" | "deprecated" | "readOnly" | "writeOnly" | "uniqueItems", value) => value.is_boolean(),
        ("enum" | "examples", Value::Array(options)) => !options.is_empty(),
        ("pattern", Value::String(pattern)) => {
            // JavaScript's and Ruby's own ways to write one.
            let bare = pattern
                .strip_prefix("/^")
                .and_then(|rest| rest.strip_suffix('/'))
                .map(|bare| format!("^{bare}"));
            *pattern = bare.unwrap_or_else(|| pattern.clone());
            true
        }
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", value) => {
            // Such a bound stands for the limit of a machine's numbers, as JavaScript rounded it.
            number_in(value).is_some_and(|bound| !value.is_f64() || bound.abs() < 9e18)
        }
        ("multipleOf", value) => number_in(value).is_some_and(|factor| factor > 0.0),
        (
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
            | "minContains" | "maxContains",
            value,
        ) => {
            let count = number_in(value).filter(|count| (0.0..9e15).contains(count));
            count.inspect(|count| *value = (*count as u64).into()).is_some()
        }
        ("required", Value::Array(names)) => {
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| name.is_string() && seen.insert(name.clone()));
            true
        }
        ("dependentRequired", Value::Object(lists)) => lists.values().all(Value::is_array),
        ("properties" | "patternProperties" | "dependentSchemas", Value::Object(schemas)) => {
            schemas.values_mut().filter(|schema| !is_schema(schema)).for_each(|schema| *schema = json!({}));
            true
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
            schemas.retain(is_schema);
            !schemas.is_empty()
        }
        ("items", value @ Value::Array(_)) => {
            *value = json!({"anyOf": value.take()});
            true
        }
        (
            "items"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "unevaluatedItems"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else",
            value,
        ) => is_schema(value),
        _ => false,
    }
}

/// A number in quotes loses them.
fn number_in(value: &mut Value) -> Option<f64> {
    if let Some(number) = value.as_str().and_then(|text| text.parse().ok()) {
        *value = Value::Number(number);
    }
    value.as_f64()
}

fn set_type(node: &mut Object, written: &Value) -> Result<(), String> {
    let mut types = Vec::new();
    for name in written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice) {
        let meant = match json::as_text(name).to_ascii_lowercase().as_str() {
            "string" | "file" | "date" | "datetime" | "date-time" | "uuid" => "string",
            "integer" | "int" | "long" | "int32" | "int64" => "integer",
            "number" | "float" | "double" | "decimal" => "number",
            "boolean" | "bool" => "boolean",
            "array" => "array",
            "object" => "object",
            "null" if !written.is_null() => "null",
            "any" | "null" | "" => return Ok(()),
            _ => return Err(format!("a schema has the unknown type {name}")),
        };
        types.extend((!types.contains(&meant)).then_some(meant));
    }
    match types[..] {
        [] => {}
        [only] if !written.is_array() => drop(node.shift_insert(0, "type".to_owned(), only.into())),
        _ => drop(node.shift_insert(0, "type".to_owned(), types.into())),
    }
    Ok(())
}

/// An `enum` of another type or format than its schema's would leave no value that fits.
fn fit_options(node: &mut Object) {
    let kind = node.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
    if node.contains_key("enum") {
        node.shift_remove("format");
    }
    let Some(Value::Array(options)) = node.get_mut("enum") else { return };
    if kind == "array" && !options.iter().any(Value::is_array) {
        let options = node.shift_remove("enum").unwrap_or_default();
        if let Value::Object(items) = node.entry("items").or_insert_with(|| json!({})) {
            items.entry("enum").or_insert(options);
        }
        return;
    }
    for option in options {
        match (kind.as_str(), &*option) {
            ("string", Value::Number(_) | Value::Bool(_)) => *option = option.to_string().into(),
            ("integer" | "number" | "boolean", Value::String(text)) => *option = json::parse_exact(text),
            _ => {}
        }
    }
}
