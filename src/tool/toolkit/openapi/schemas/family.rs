//! What a schema means only together with its relatives: those that it is composed of, and those that it chooses among.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Schemas, name_in};
use crate::json::{self, Object};
use crate::schema::for_each_subschema;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// How many parts of one schema are copied in to be changed. Copies are visited too, so this ends their recursion.
const MOST_COPIES: usize = 64;

/// Where a branch keeps its discriminator's field for a while, so that it is not taken for a part with fields of its own.
const LABEL: &str = "x-toolyard-label";

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

impl Schemas<'_> {
    pub(super) fn settle_families(&self, schema: &mut Value) {
        self.part_from_parents(schema);
        let mut copies_left = MOST_COPIES;
        for_each_subschema(schema, &mut |node| {
            if node.contains_key("properties") || node.contains_key("allOf") {
                let mut whole = Value::from(std::mem::take(node));
                let (mut read_only, mut described) = (HashSet::new(), 0);
                self.for_each_part(&whole, &["allOf"], &mut HashSet::new(), &mut |part| {
                    described += usize::from(properties(part).next().is_some());
                    read_only.extend(
                        properties(part)
                            .filter(|(_, field)| self.is_read_only(field))
                            .map(|(name, _)| name.clone()),
                    );
                });
                if !read_only.is_empty() || described > 1 {
                    self.loosen(&mut whole, &read_only, described > 1, &mut copies_left);
                }
                *node = json::into_object(whole);
            }
            self.settle_choice(node);
        });
        for_each_subschema(schema, &mut |node| {
            if let Some(label) = node.shift_remove(LABEL) {
                json::merge(node.entry("properties").or_insert(Value::Null), &label);
            }
        });
    }

    /// A child inherits its parent's fields, and not the choice among itself and its siblings.
    fn part_from_parents(&self, child: &mut Value) {
        let parent_alone = |part: &Value| {
            let parent = self.documents.referent(part).ok()??;
            let mut children =
                ["oneOf", "anyOf"].into_iter().flat_map(|keyword| json::items(&parent[keyword]));
            children.find(|branch| {
                self.documents.referent(branch).is_ok_and(|found| found.as_deref() == Some(child))
            })?;
            let mut alone = json::into_object(Value::clone(&parent));
            alone.retain(|keyword, _| !["oneOf", "anyOf", "discriminator"].contains(&keyword.as_str()));
            Some(alone.into())
        };
        let parents: Vec<_> = json::items(&child["allOf"])
            .iter()
            .enumerate()
            .filter_map(|(at, part)| Some((at, parent_alone(part)?)))
            .collect();
        parents.into_iter().for_each(|(at, parent)| child["allOf"][at] = parent);
    }

    /// Visits a schema and those that it leads to through references and these combinators, each once.
    fn for_each_part(
        &self,
        schema: &Value,
        through: &[&str],
        seen: &mut HashSet<String>,
        visit: &mut dyn FnMut(&Value),
    ) {
        visit(schema);
        let reference = schema["$ref"]
            .as_str()
            .filter(|reference| seen.len() < 200 && seen.insert((*reference).to_owned()));
        let target = reference.and_then(|reference| self.documents.target(reference).ok());
        for part in target
            .as_deref()
            .into_iter()
            .chain(through.iter().flat_map(|keyword| json::items(&schema[keyword])))
        {
            self.for_each_part(part, through, seen, visit);
        }
    }

    fn any_part(&self, schema: &Value, test: impl Fn(&Value) -> bool) -> bool {
        let mut found = false;
        self.for_each_part(schema, &["allOf"], &mut HashSet::new(), &mut |part| found |= test(part));
        found
    }

    fn is_read_only(&self, field: &Value) -> bool {
        self.any_part(field, |part| part["readOnly"] == true)
    }

    /// A `readOnly` field is the server's to set, whichever part requires it. And where several parts have fields, one
    /// that forbids all others would forbid theirs.
    fn loosen(&self, schema: &mut Value, read_only: &HashSet<String>, opens: bool, copies_left: &mut usize) {
        let is_in_the_way = |part: &Value| {
            let is_foreign =
                |name: &str| read_only.contains(name) && !self.is_read_only(&part["properties"][name]);
            json::items(&part["required"]).iter().filter_map(Value::as_str).any(is_foreign)
                || (opens && part["additionalProperties"] == false)
        };
        if let Some(reference) =
            schema["$ref"].as_str().filter(|_| *copies_left > 0 && self.any_part(schema, is_in_the_way))
            && let Ok(target) = self.documents.target(reference)
        {
            *copies_left -= 1;
            let mut copy = Value::clone(&target);
            self.part_from_parents(&mut copy);
            schema["allOf"] =
                [copy].into_iter().chain(json::items(&schema["allOf"]).iter().cloned()).collect();
            schema.as_object_mut().map(|node| node.shift_remove("$ref"));
        }
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(fields)) => fields.retain(|name, _| !read_only.contains(name)),
                ("required", Value::Array(names)) => {
                    names.retain(|name| !name.as_str().is_some_and(|name| read_only.contains(name)))
                }
                ("additionalProperties", Value::Bool(others)) => *others |= opens,
                (_, Value::Array(parts)) if COMBINATORS.contains(&keyword.as_str()) => {
                    parts.iter_mut().for_each(|part| {
                        self.loosen(part, read_only, opens && keyword == "allOf", copies_left)
                    });
                }
                _ => {}
            }
        }
    }

    /// Documents say `oneOf` of objects that overlap, and leave it to a discriminator or the server to tell them apart.
    fn settle_choice(&self, node: &mut Object) {
        let discriminator = node.get("discriminator").cloned().unwrap_or_default();
        if let Some(field) = discriminator.as_str().or(discriminator["propertyName"].as_str()) {
            let choices = node.iter_mut().filter(|(keyword, _)| *keyword == "oneOf" || *keyword == "anyOf");
            for branches in choices.filter_map(|(_, branches)| branches.as_array_mut()) {
                let names = branches.iter().filter_map(|branch| branch["$ref"].as_str().map(name_in));
                let mapped = discriminator["mapping"]
                    .as_object()
                    .into_iter()
                    .flat_map(Object::keys)
                    .map(String::as_str);
                let known: Vec<_> = names.chain(mapped).map(str::to_owned).collect();
                branches
                    .iter_mut()
                    .for_each(|branch| self.label(branch, field, &discriminator["mapping"], &known));
            }
        }
        let Some(Value::Array(branches)) = node.get("oneOf").filter(|_| !node.contains_key("anyOf")) else {
            return;
        };
        let mut types = HashSet::new();
        let mut has_own_type = |branch| {
            let followed = self.documents.follow(branch).unwrap_or_default();
            followed["type"].as_str().is_some_and(|kind| types.insert(kind.replace("integer", "number")))
        };
        // Branches that only list `required` are there to forbid giving two of those fields.
        let is_exclusion =
            |branch: &Value| branch.as_object().is_some_and(|keys| keys.keys().all(|key| key == "required"));
        if !branches.iter().all(&mut has_own_type) && !branches.iter().all(is_exclusion) {
            let branches = node.shift_remove("oneOf").unwrap_or_default();
            node.insert("anyOf".to_owned(), branches);
        }
    }

    /// Holds a branch to the values of the discriminator that choose it. `known` are those of all the branches.
    fn label(&self, branch: &mut Value, field: &str, mapping: &Value, known: &[String]) {
        let Some(name) = branch["$ref"].as_str().map(name_in) else { return };
        let mapped = mapping
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, target)| target.as_str().map(name_in) == Some(name));
        let labels: Vec<_> = mapped.map(|(label, _)| label).collect();
        let field_has = |test: fn(&Value) -> bool| {
            self.any_part(branch, |part| self.any_part(&part["properties"][field], test))
        };
        let label = match labels.is_empty() {
            _ if field_has(|field| field["type"].as_str().is_some_and(|kind| kind != "string")) => return,
            false => json!({"enum": labels}),
            true if field_has(|field| field.get("enum").or(field.get("const")).is_some()) => return,
            // By the standard its value is its name. Many services have other words, which their documents leave out.
            true => {
                json!({"examples": [name], "not": {"enum": known.iter().filter(|other| *other != name).chain([&String::new()]).collect::<Vec<_>>()}})
            }
        };
        branch[LABEL] = json!({field: label});
    }

    /// The fields of all of a schema's parts and branches, as written, and the names of those that are surely required.
    pub fn gather_fields(
        &self,
        schema: &Value,
        fields: &mut Object,
        required: &mut Vec<Value>,
    ) -> Result<(), String> {
        let mut verdict = Ok(());
        self.for_each_part(schema, &COMBINATORS, &mut HashSet::new(), &mut |part| {
            if let Err(reason) = self.documents.referent(part) {
                verdict = Err(reason);
            }
            properties(part)
                .for_each(|(name, field)| _ = fields.entry(name).or_insert_with(|| field.clone()));
        });
        self.for_each_part(schema, &["allOf"], &mut HashSet::new(), &mut |part| {
            required.extend_from_slice(json::items(&part["required"]))
        });
        required.retain(|name| {
            !name.as_str().and_then(|name| fields.get(name)).is_some_and(|field| self.is_read_only(field))
        });
        fields.retain(|_, field| !self.is_read_only(field));
        verdict
    }
}
