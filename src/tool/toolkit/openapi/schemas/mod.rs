//! A document's schemas as self-contained JSON Schema 2020-12.

mod circles;
mod family;
mod mend;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::documents::Documents;
use crate::json::{self, Object};
use crate::model::to_tool_name;
use crate::schema::{apply_nullable, for_each_subschema};

/// In some APIs every type leads to every other, so there are limits on the bytes of definitions that one tool is
/// given, and on those of all a toolkit's tools.
const MOST_FOR_A_TOOL: usize = 96 << 10;
const LEAST_FOR_A_TOOL: usize = 8 << 10;
const MOST_FOR_A_TOOLKIT: usize = 64 << 20;

pub struct Schemas<'a> {
    documents: &'a Documents,
    room_for_a_tool: usize,
    /// By reference.
    converted: RefCell<HashMap<String, Rc<Definition>>>,
}

struct Definition {
    schema: Value,
    size: usize,
    references: Vec<String>,
}

fn references_in(schema: &mut Value) -> Vec<String> {
    let mut references = Vec::new();
    for_each_subschema(schema, &mut |node| {
        references.extend(node.get("$ref").and_then(Value::as_str).map(str::to_owned))
    });
    references
}

/// The last part of a reference: a component's name, or a file's.
fn name_in(reference: &str) -> &str {
    let last_part = |path| str::rsplit(path, '/').next().unwrap_or_default();
    match reference.strip_suffix('#').or((!reference.contains('#')).then_some(reference)) {
        Some(file) => {
            [".json", ".yaml", ".yml"].iter().fold(last_part(file), |name, end| name.trim_end_matches(end))
        }
        None => last_part(reference),
    }
}

impl<'a> Schemas<'a> {
    pub fn new(documents: &'a Documents, tools: usize) -> Self {
        let room_for_a_tool = (MOST_FOR_A_TOOLKIT / tools.max(1)).clamp(LEAST_FOR_A_TOOL, MOST_FOR_A_TOOL);
        Self { documents, room_for_a_tool, converted: RefCell::default() }
    }

    /// Converts all but the targets of its references, which `bundle` adds.
    pub fn convert(&self, mut schema: Value) -> Result<Value, String> {
        if !schema.is_object() && !schema.is_boolean() {
            return Err(format!("a schema is {}", json::kind(&schema)));
        }
        // Apart from the rest, since it copies in schemas that are still as the document has them.
        self.settle_families(&mut schema);
        let mut verdict = Ok(());
        for_each_subschema(&mut schema, &mut |node| {
            verdict = std::mem::replace(&mut verdict, Ok(())).and(mend::mend(node));
            apply_nullable(node);
        });
        verdict.map(|()| schema)
    }

    fn definition(&self, reference: &str) -> Result<Rc<Definition>, String> {
        if let Some(known) = self.converted.borrow().get(reference) {
            return Ok(Rc::clone(known));
        }
        let target = self.documents.target(reference)?;
        self.documents.referent(&target)?;
        let mut schema = self.convert(Value::clone(&target))?;
        let definition =
            Rc::new(Definition { size: json::size(&schema), references: references_in(&mut schema), schema });
        self.converted.borrow_mut().insert(reference.to_owned(), Rc::clone(&definition));
        Ok(definition)
    }

    /// Copies the schemas that `root` leads to under its `$defs`, nearest first, so that recursion needs no special
    /// case. Says whether there was no room for some, of which only the type is then kept.
    pub fn bundle(&self, mut root: Value) -> Result<(Value, bool), String> {
        let mut wanted = IndexSet::<String>::from_iter(references_in(&mut root));
        let (own, mut definitions, mut used) = (wanted.len(), IndexMap::new(), 0);
        while let Some(reference) = wanted.get_index(definitions.len()).cloned() {
            if used > self.room_for_a_tool && definitions.len() >= own {
                break;
            }
            let definition = self.definition(&reference)?;
            used += definition.size;
            wanted.extend(definition.references.iter().cloned());
            definitions.insert(reference, definition.schema.clone());
        }
        circles::cut(&mut definitions);

        let mut taken = HashSet::new();
        let name = |(index, reference): (usize, &String)| {
            let name = to_tool_name(name_in(reference));
            (reference.clone(), if taken.insert(name.clone()) { name } else { format!("{name}.{index}") })
        };
        let names: HashMap<_, _> = definitions.keys().enumerate().map(name).collect();
        if !definitions.is_empty() {
            let named =
                definitions.into_iter().map(|(reference, schema)| (names[&reference].clone(), schema));
            root["$defs"] = named.collect::<Object>().into();
        }
        for_each_subschema(&mut root, &mut |node| {
            let Some(Value::String(reference)) = node.get_mut("$ref") else { return };
            if let Some(name) = names.get(reference) {
                *reference = format!("#/$defs/{name}");
            } else {
                let note = json!(format!("A `{}`, whose fields are not listed here.", name_in(reference)));
                let kind = self.documents.target(reference).ok().and_then(|target| {
                    let is_plain = target["type"]
                        .as_str()
                        .is_some_and(|kind| ["object", "array", "string"].contains(&kind));
                    (is_plain && target["nullable"] != true && target["x-nullable"] != true)
                        .then(|| target["type"].clone())
                });
                node.shift_remove("$ref");
                node.extend(kind.map(|kind| ("type".to_owned(), kind)));
                node.entry("description").or_insert(note);
            }
        });
        Ok((root, wanted.len() > names.len()))
    }
}

#[cfg(test)]
mod tests;
