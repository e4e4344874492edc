//! Reading a schema loosely: what could apply to a value, seen through `$ref` and the combinators.

use serde_json::Value;

use crate::json::{self, Object};

/// Past this many, a view takes any value for possible.
const MAX_ALTERNATIVES: usize = 64;

/// Every schema object that may apply at one place in a value.
pub struct View<'a> {
    root: &'a Value,
    nodes: Vec<Node<'a>>,
    /// Some alternative here says nothing about types, so that any value might be meant as it is.
    pub open: bool,
}

#[derive(Clone, Copy)]
struct Node<'a> {
    schema: &'a Object,
    /// It applies for sure, not as one branch among several.
    certain: bool,
    narrows: bool,
}

impl<'a> View<'a> {
    pub fn of(root: &'a Value) -> Self {
        let mut view = Self { root, nodes: Vec::new(), open: false };
        view.open = !view.add(root, true);
        view
    }

    /// Adds a schema and all that it leads to. Says whether it narrows the value's type.
    fn add(&mut self, schema: &'a Value, certain: bool) -> bool {
        let Some(schema) = schema.as_object() else { return schema == false };
        // The branches of a recursive schema all lead back to the same few.
        if let Some(seen) =
            self.nodes.iter().find(|node| std::ptr::eq(node.schema, schema) && node.certain >= certain)
        {
            return seen.narrows;
        }
        if self.nodes.len() >= MAX_ALTERNATIVES {
            return false;
        }
        let index = self.nodes.len();
        self.nodes.push(Node { schema, certain, narrows: false });
        let mut narrows = false;
        for (keyword, value) in schema {
            narrows |= match keyword.as_str() {
                "type" | "enum" | "const" => true,
                "$ref" => resolve(self.root, value).is_some_and(|target| self.add(target, certain)),
                "allOf" => json::items(value).iter().filter(|part| self.add(part, certain)).count() > 0,
                "anyOf" | "oneOf" => {
                    let branches = json::items(value);
                    let alone = branches.iter().filter(|branch| branch["type"] != "null").count() == 1;
                    branches.iter().filter(|branch| !self.add(branch, certain && alone)).count() == 0
                }
                _ => false,
            };
        }
        self.nodes[index].narrows = narrows;
        narrows
    }

    fn child(&self, pick: impl Fn(&'a Object) -> Option<&'a Value>) -> Self {
        let mut child = Self { root: self.root, nodes: Vec::new(), open: false };
        let (mut surely_narrowed, mut some_branch_is_open) = (false, false);
        for node in &self.nodes {
            match pick(node.schema).map(|schema| child.add(schema, node.certain)) {
                Some(true) => surely_narrowed |= node.certain,
                Some(false) => some_branch_is_open = true,
                None => {}
            }
        }
        child.open = child.nodes.is_empty() || (some_branch_is_open && !surely_narrowed);
        child
    }

    pub fn property(&self, name: &str) -> Self {
        self.child(|schema| {
            let others =
                || schema.get("additionalProperties").filter(|_| !schema.contains_key("patternProperties"));
            schema.get("properties").and_then(|properties| properties.get(name)).or_else(others)
        })
    }

    pub fn item(&self, index: usize) -> Self {
        self.child(|schema| {
            match (schema.get("prefixItems").and_then(|items| items.get(index)), schema.get("items")) {
                (Some(item), _) => Some(item),
                (None, Some(Value::Array(items))) => items.get(index),
                (None, items) => items,
            }
        })
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The values of a keyword, in every schema that may apply.
    pub fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.nodes.iter().filter_map(move |node| node.schema.get(keyword))
    }

    /// The values of a keyword, in the schemas that apply for sure.
    pub fn certain(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.nodes.iter().filter(|node| node.certain).filter_map(move |node| node.schema.get(keyword))
    }

    pub fn property_names(&self) -> impl Iterator<Item = &'a str> {
        self.all("properties").filter_map(Value::as_object).flat_map(Object::keys).map(String::as_str)
    }

    /// Whether it names this property, and does not just take it as one of any others.
    pub fn declares(&self, name: &str) -> bool {
        self.all("properties").any(|properties| properties.get(name).is_some())
    }

    pub fn requires(&self, name: &str) -> bool {
        self.all("required").flat_map(json::items).any(|required| required == name)
    }

    pub fn options(&self) -> impl Iterator<Item = &'a Value> {
        self.all("enum").flat_map(json::items).chain(self.all("const"))
    }

    /// Whether some alternative takes strings other than listed ones.
    pub fn takes_free_text(&self) -> bool {
        let lists_options =
            |node: &Node| node.schema.contains_key("enum") || node.schema.contains_key("const");
        let is_free = |node: &Node| {
            !lists_options(node) && node.schema.get("type").is_some_and(|types| names(types, "string"))
        };
        self.open
            || (self.nodes.iter().any(is_free)
                && !self.nodes.iter().any(|node| node.certain && lists_options(node)))
    }

    /// Whether some alternative takes this JSON Schema type.
    pub fn allows(&self, kind: &str) -> bool {
        self.open || self.names_type(kind)
    }

    /// The same, where taking anything does not count.
    pub fn names_type(&self, kind: &str) -> bool {
        self.all("type").any(|types| names(types, kind))
            || self.options().any(|option| type_name(option) == kind)
    }
}

/// Whether the value of a `type` keyword includes this type.
pub fn names(types: &Value, kind: &str) -> bool {
    types == kind || json::items(types).iter().any(|name| name == kind)
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.as_str()?.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8().ok()?)
}

/// Visits a schema and each one inside it, outermost first. Data such as a `default` is left alone.
pub fn for_each_subschema(schema: &mut Value, visit: &mut dyn FnMut(&mut Object)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| for_each_subschema(schema, visit)),
        Value::Object(node) => {
            visit(node);
            for (keyword, value) in node {
                match (keyword.as_str(), value) {
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|schema| for_each_subschema(schema, visit)),
                    (
                        "items"
                        | "prefixItems"
                        | "contains"
                        | "additionalItems"
                        | "unevaluatedItems"
                        | "additionalProperties"
                        | "unevaluatedProperties"
                        | "propertyNames"
                        | "allOf"
                        | "anyOf"
                        | "oneOf"
                        | "not"
                        | "if"
                        | "then"
                        | "else",
                        value,
                    ) => for_each_subschema(value, visit),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
