//! Input schemas in the subsets that providers accept. Validation always uses the full schema.

use serde_json::{Value, json};

use super::apply_nullable;
use super::view::{for_each_subschema, names, resolve};
use crate::json::{self, Object};

/// What every provider takes: a plain object at the root, and `items` on every array.
pub fn portable(full: &Value) -> Value {
    let mut root = json::into_object(full.clone());
    root.shift_remove("$schema");
    flatten_root(&mut root, full, 0);
    let conditions = ["not", "if", "then", "else", "enum", "const"];
    move_to_description(&mut root, |keyword, _| conditions.contains(&keyword));
    root.entry("properties").or_insert_with(|| json!({}));
    let mut schema = Value::Object(root);
    for_each_subschema(&mut schema, &mut |node| {
        if has_type(node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
    });
    schema
}

/// A schema that will sit at `pointer` inside another document, with its references to itself adjusted.
pub fn moved_to(schema: &Value, pointer: &str) -> Value {
    let mut schema = schema.clone();
    for_each_subschema(&mut schema, &mut |node| {
        node.shift_remove("$schema");
        if let Some(Value::String(reference)) = node.get_mut("$ref") {
            *reference = reference.replacen('#', pointer, 1);
        }
    });
    schema
}

/// Folds `$ref` and the combinators into one object that allows whatever any branch does.
fn flatten_root(node: &mut Object, full: &Value, depth: usize) {
    for keyword in ["$ref", "allOf", "anyOf", "oneOf"] {
        let Some(value) = node.shift_remove(keyword).filter(|_| depth < 8) else { continue };
        let branches = match keyword {
            "$ref" => resolve(full, &value).into_iter().collect(),
            _ => json::items(&value).iter().collect::<Vec<_>>(),
        };
        let mut required_by_branch = Vec::new();
        for branch in branches {
            let mut branch = json::into_object(branch.clone());
            flatten_root(&mut branch, full, depth + 1);
            for (name, schema) in json::into_object(branch.shift_remove("properties").unwrap_or_default()) {
                let slot = &mut node.entry("properties").or_insert_with(|| json!({}))[name];
                *slot =
                    if slot.is_null() || *slot == schema { schema } else { json!({"anyOf": [slot, schema]}) };
            }
            required_by_branch.push(branch.shift_remove("required").unwrap_or_else(|| json!([])));
        }
        let is_choice = matches!(keyword, "anyOf" | "oneOf");
        let mut required = node.get("required").map_or(&[][..], json::items).to_vec();
        for name in required_by_branch.iter().flat_map(json::items) {
            let always =
                !is_choice || required_by_branch.iter().all(|names| json::items(names).contains(name));
            if always && !required.contains(name) {
                required.push(name.clone());
            }
        }
        node.insert("required".to_owned(), required.into());
        if is_choice {
            describe(node, &format!("Give one of these sets of fields: {}", Value::from(required_by_branch)));
        }
    }
}

/// Repeats each parameter's keywords, other than these, in its description.
pub fn repeat_in_descriptions(schema: &mut Value, understood: &[&str]) {
    let properties =
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Object::values_mut);
    for property in properties.filter_map(Value::as_object_mut) {
        let mut described = property.clone();
        move_to_description(&mut described, |keyword, _| !understood.contains(&keyword));
        property.extend(described);
    }
}

/// A provider's strict mode.
pub struct Subset {
    /// The rules it enforces, beyond those that say what shape a value has.
    pub keywords: &'static [&'static str],
    pub formats: &'static [&'static str],
    /// Every property must be listed as required, so an optional one becomes nullable.
    pub requires_all: bool,
    pub allows_recursion: bool,
}

const SHAPE_KEYWORDS: [&str; 13] = [
    "type",
    "description",
    "title",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
    "$ref",
    "$defs",
    "definitions",
];

impl Subset {
    /// The schema within this subset, or `None` if it takes free-form values, which strict modes cannot.
    pub fn rewrite(&self, full: &Value) -> Option<Value> {
        let mut schema = portable(full);
        let (mut expressible, mut is_root) =
            (self.allows_recursion || !is_recursive(full, full, &mut Vec::new()), true);
        for_each_subschema(&mut schema, &mut |node| {
            expressible &= self.rewrite_node(node, std::mem::take(&mut is_root));
        });
        expressible.then_some(schema)
    }

    fn rewrite_node(&self, node: &mut Object, is_root: bool) -> bool {
        if let Some(branches) = node.shift_remove("oneOf") {
            node.entry("anyOf").or_insert(branches);
        }
        if let Some([only]) = node.get("allOf").map(json::items) {
            let only = json::into_object(only.clone());
            node.shift_remove("allOf");
            node.extend(only);
        }
        if let (false, Some(options)) = (node.contains_key("type"), node.get("enum").map(json::items)) {
            let mut types: Vec<_> = options.iter().map(super::view::type_name).collect();
            types.sort_unstable();
            types.dedup();
            node.insert("type".to_owned(), if let [only] = types[..] { only.into() } else { types.into() });
        }
        move_to_description(node, |keyword, value| match keyword {
            "format" => !self.formats.iter().any(|format| value == format),
            _ => !SHAPE_KEYWORDS.contains(&keyword) && !self.keywords.contains(&keyword),
        });
        if node.contains_key("$ref") {
            node.retain(|keyword, _| keyword == "$ref");
        }
        if has_type(node, "object") {
            let closed = node.insert("additionalProperties".to_owned(), false.into());
            let properties = node.entry("properties").or_insert_with(|| json!({}));
            let free_form = properties == &json!({}) && !is_root && closed != Some(false.into());
            if free_form || closed.is_some_and(|others| others.is_object()) {
                return false;
            }
            if self.requires_all {
                require_all(node);
            }
        }
        ["type", "anyOf", "$ref", "const"].iter().any(|keyword| node.contains_key(*keyword))
    }
}

fn require_all(node: &mut Object) {
    let required = node.shift_remove("required").unwrap_or_default();
    let mut names = Vec::new();
    for (name, property) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let (false, Value::Object(property)) = (json::items(&required).iter().any(|r| r == name), property)
        {
            property.insert("nullable".to_owned(), true.into());
            apply_nullable(property);
        }
        names.push(name.clone());
    }
    node.insert("required".to_owned(), names.into());
}

fn is_recursive<'a>(root: &'a Value, value: &'a Value, open: &mut Vec<&'a Value>) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| is_recursive(root, item, open)),
        Value::Object(members) => members.iter().any(|(key, member)| match resolve(root, member) {
            Some(_) if key == "$ref" && (open.contains(&member) || open.len() > 16) => true,
            Some(target) if key == "$ref" => {
                open.push(member);
                let recursive = is_recursive(root, target, open);
                open.pop();
                recursive
            }
            _ => is_recursive(root, member, open),
        }),
        _ => false,
    }
}

fn has_type(node: &Object, name: &str) -> bool {
    node.get("type").is_some_and(|types| names(types, name))
}

fn move_to_description(node: &mut Object, should_move: impl Fn(&str, &Value) -> bool) {
    let mut moved = Vec::new();
    node.retain(|keyword, value| {
        let moves = should_move(keyword, value);
        moved.extend(moves.then(|| format!("{keyword}: {value}")));
        !moves
    });
    if !moved.is_empty() {
        describe(node, &moved.join(", "));
    }
}

fn describe(node: &mut Object, note: &str) {
    let description = node.get("description").and_then(Value::as_str).unwrap_or_default();
    let described = format!("{description} ({note})").trim_start().to_owned();
    node.insert("description".to_owned(), described.into());
}
