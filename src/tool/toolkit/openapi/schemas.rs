//! OpenAPI's schemas as self-contained JSON Schema 2020-12.

use serde_json::{Value, json};

use crate::json::{self, Object};
use crate::schema::{apply_nullable, for_each_subschema, resolve};

/// The object that a chain of `$ref`s ends at.
pub fn follow<'a>(spec: &'a Value, mut value: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..32 {
        let Some(reference) = value.get("$ref") else { return Ok(value) };
        value = resolve(spec, reference).ok_or_else(|| dangling(reference))?;
    }
    Err("its references go round in a circle".to_owned())
}

fn dangling(reference: &Value) -> String {
    format!("the reference {reference} leads to nothing in this document")
}

/// Copies every schema that `root` refers to under its `$defs`, so that recursion needs no special case.
pub fn bundle(spec: &Value, mut root: Value) -> Result<Value, String> {
    let (mut references, mut definitions) = (Vec::<Value>::new(), Object::new());
    convert(spec, &mut root, &mut references);
    while let Some(reference) = references.get(definitions.len()).cloned() {
        let mut schema = resolve(spec, &reference).ok_or_else(|| dangling(&reference))?.clone();
        convert(spec, &mut schema, &mut references);
        definitions.insert(definition_name(&references, definitions.len()), schema);
    }
    if !definitions.is_empty() {
        root["$defs"] = definitions.into();
    }
    Ok(root)
}

/// The last part of a reference, numbered if an earlier one ends the same.
fn definition_name(references: &[Value], index: usize) -> String {
    let last_part = |reference: &Value| {
        crate::model::to_tool_name(json::as_text(reference).rsplit('/').next().unwrap_or_default())
    };
    let name = last_part(&references[index]);
    if references[..index].iter().any(|earlier| last_part(earlier) == name) {
        format!("{name}.{index}")
    } else {
        name
    }
}

fn convert(spec: &Value, schema: &mut Value, references: &mut Vec<Value>) {
    for_each_subschema(schema, &mut |node| {
        node.retain(|keyword, _| {
            !["$defs", "$id", "$schema", "discriminator", "xml", "externalDocs"].contains(&keyword.as_str())
                && !keyword.starts_with("x-")
        });
        if let Some(example) = node.shift_remove("example") {
            node.insert("examples".to_owned(), json!([example]));
        }
        // In 3.0 these are flags on the plain bound.
        for (exclusive, plain) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if node.get(exclusive).is_some_and(Value::is_boolean)
                && node.shift_remove(exclusive) == Some(true.into())
            {
                let bound = node.shift_remove(plain);
                node.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
            }
        }
        drop_read_only(spec, node);
        apply_nullable(node);
        if let Some(reference) = node.get_mut("$ref") {
            let index = references.iter().position(|known| known == reference).unwrap_or_else(|| {
                references.push(reference.clone());
                references.len() - 1
            });
            *reference = format!("#/$defs/{}", definition_name(references, index)).into();
        }
    });
}

/// A `readOnly` property is the server's to set, and is required only in responses.
pub fn drop_read_only(spec: &Value, node: &mut Object) {
    let mut dropped = Vec::new();
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.retain(|name, schema| {
            let is_read_only = schema["readOnly"] == true
                || follow(spec, schema).is_ok_and(|schema| schema["readOnly"] == true);
            dropped.extend(is_read_only.then(|| Value::from(name.as_str())));
            !is_read_only
        });
    }
    if let Some(Value::Array(required)) = node.get_mut("required") {
        required.retain(|name| !dropped.contains(name));
    }
}
