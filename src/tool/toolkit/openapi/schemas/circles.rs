//! Schemas that lead back to themselves without going into a value, as a parent's `oneOf` and its children's `allOf` do.
//! A validator would go round for ever.

use indexmap::IndexMap;
use serde_json::Value;

const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Due,
    UnderWay,
    Done,
}

/// Drops each reference that closes such a circle. What it leads to is being checked already.
pub fn cut(definitions: &mut IndexMap<String, Value>) {
    let mut visits = vec![Visit::Due; definitions.len()];
    (0..definitions.len()).for_each(|index| visit(index, definitions, &mut visits));
}

fn visit(index: usize, definitions: &mut IndexMap<String, Value>, visits: &mut [Visit]) {
    if visits[index] == Visit::Due {
        visits[index] = Visit::UnderWay;
        let mut schema = definitions[index].take();
        follow(&mut schema, definitions, visits);
        (definitions[index], visits[index]) = (schema, Visit::Done);
    }
}

fn follow(schema: &mut Value, definitions: &mut IndexMap<String, Value>, visits: &mut [Visit]) {
    match schema {
        Value::Array(branches) => branches.iter_mut().for_each(|branch| follow(branch, definitions, visits)),
        Value::Object(node) => {
            match node.get("$ref").and_then(|reference| definitions.get_index_of(reference.as_str()?)) {
                Some(target) if visits[target] == Visit::UnderWay => drop(node.shift_remove("$ref")),
                Some(target) => visit(target, definitions, visits),
                None => {}
            }
            let inner = node.iter_mut().filter(|(keyword, _)| SAME_VALUE.contains(&keyword.as_str()));
            inner.for_each(|(_, inner)| follow(inner, definitions, visits));
        }
        _ => {}
    }
}
