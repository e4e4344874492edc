//! Input schemas in the subsets that providers' strict modes accept.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::export::{has_type, move_to_description, portable};
use super::view::{for_each_subschema, resolve};
use super::{apply_nullable, nulls};
use crate::json::{self, Object};

/// A provider's strict mode.
pub struct Subset {
    /// The rules it enforces, beyond those that say what shape a value has.
    pub keywords: &'static [&'static str],
    pub formats: &'static [&'static str],
    /// Every property must be listed as required, so an optional one becomes nullable.
    pub requires_all: bool,
    pub allows_recursion: bool,
    pub per_tool: Extent,
    pub per_request: Extent,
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
    /// The schema within this subset, or `None` if it is too large, or takes tuples or free-form values.
    pub fn rewrite(&self, full: &Value) -> Option<Value> {
        let mut schema = portable(full);
        let (mut expressible, mut is_root) =
            (self.allows_recursion || !is_recursive(full, full, &mut Vec::new(), &mut HashSet::new()), true);
        for_each_subschema(&mut schema, &mut |node| {
            expressible &= self.rewrite_node(node, std::mem::take(&mut is_root));
        });
        if expressible && self.requires_all {
            nulls::add_argument(&mut schema, full);
        }
        (expressible && self.per_tool.less(Extent::of(&mut schema)).is_some()).then_some(schema)
    }

    fn rewrite_node(&self, node: &mut Object, is_root: bool) -> bool {
        if node.contains_key("prefixItems") {
            return false;
        }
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

/// `cleared` are the references that are known to lead to no circle.
fn is_recursive<'a>(
    root: &'a Value,
    value: &'a Value,
    open: &mut Vec<&'a Value>,
    cleared: &mut HashSet<&'a Value>,
) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| is_recursive(root, item, open, cleared)),
        Value::Object(members) => members.iter().any(|(key, member)| match resolve(root, member) {
            Some(_) if key == "$ref" && (open.contains(&member) || open.len() > 16) => true,
            Some(target) if key == "$ref" && cleared.insert(member) => {
                open.push(member);
                let recursive = is_recursive(root, target, open, cleared);
                open.pop();
                recursive
            }
            _ => is_recursive(root, member, open, cleared),
        }),
        _ => false,
    }
}

/// How much there is of each thing that a strict mode limits.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub tools: usize,
    pub properties: usize,
    pub optional_properties: usize,
    pub unions: usize,
    pub options: usize,
    /// In the names of properties and in options.
    pub characters: usize,
    pub depth: usize,
}

impl Extent {
    pub const ANY: Self = Self {
        tools: usize::MAX,
        properties: usize::MAX,
        optional_properties: usize::MAX,
        unions: usize::MAX,
        options: usize::MAX,
        characters: usize::MAX,
        depth: usize::MAX,
    };

    fn of(schema: &mut Value) -> Self {
        let mut extent = Self { tools: 1, depth: depth(schema), ..Self::default() };
        for_each_subschema(schema, &mut |node| {
            let names = node.get("properties").and_then(Value::as_object).into_iter().flat_map(Object::keys);
            let [options, required] =
                ["enum", "required"].map(|key| node.get(key).map_or(&[][..], json::items));
            extent.properties += names.clone().count();
            extent.optional_properties += names.clone().count().saturating_sub(required.len());
            extent.unions +=
                usize::from(node.contains_key("anyOf") || node.get("type").is_some_and(Value::is_array));
            extent.options += options.len();
            extent.characters += names.map(String::len).chain(options.iter().map(json::size)).sum::<usize>();
        });
        extent
    }

    /// What is left of this after another, if that fits.
    fn less(self, used: Self) -> Option<Self> {
        Some(Self {
            tools: self.tools.checked_sub(used.tools)?,
            properties: self.properties.checked_sub(used.properties)?,
            optional_properties: self.optional_properties.checked_sub(used.optional_properties)?,
            unions: self.unions.checked_sub(used.unions)?,
            options: self.options.checked_sub(used.options)?,
            characters: self.characters.checked_sub(used.characters)?,
            depth: (used.depth <= self.depth).then_some(self.depth)?,
        })
    }
}

/// How many objects deep a value may go.
fn depth(schema: &Value) -> usize {
    let deepest = |schemas: &mut dyn Iterator<Item = &Value>| schemas.map(depth).max().unwrap_or(0);
    let inside =
        schema["properties"].as_object().map_or(0, |properties| 1 + deepest(&mut properties.values()));
    inside.max(deepest(&mut json::items(&schema["anyOf"]).iter().chain(schema.get("items"))))
}

/// What one request may still hold of strict tools.
pub struct Allowance {
    subset: &'static Subset,
    left: Extent,
}

impl Allowance {
    pub fn new(subset: &'static Subset) -> Self {
        Self { subset, left: subset.per_request }
    }

    /// The strict form of a schema, if it has one and the request has room for it.
    pub fn spend_on(&mut self, full: &Value) -> Option<Value> {
        let mut schema = self.subset.rewrite(full)?;
        self.left = self.left.less(Extent::of(&mut schema))?;
        Some(schema)
    }
}
