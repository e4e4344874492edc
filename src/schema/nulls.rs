//! Null's two meanings. In strict mode a model sends it for each field that it leaves out, and an API reads it as "erase".
//!
//! So a strict export has one more argument, which lists the fields for which null is meant.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::aliases;
use super::repair::walk;
use super::trail::Trail;
use super::view::View;
use crate::json::{self, Object};
use crate::text;

pub const SET_TO_NULL: &str = "set_to_null";

/// Strict schemas are no deeper, and recursive ones must end somewhere.
const DEEPEST: usize = 10;
const MOST_VISITS: usize = 5_000;
/// More names than this would use up a provider's limit on options.
const MOST_OPTIONS: usize = 100;

/// The optional fields that may be null, as `due`, `address.floor` or `lines[].note`, outermost first.
fn nullable_fields(schema: &Value) -> Vec<String> {
    let (mut found, root) = (Vec::new(), View::of(schema));
    if root.declares(SET_TO_NULL) {
        return found;
    }
    let (mut to_visit, mut visits) = (std::collections::VecDeque::from([(root, String::new(), 0)]), 0);
    while let Some((view, above, depth)) = to_visit.pop_front().filter(|_| visits < MOST_VISITS) {
        for name in view.property_names().collect::<IndexSet<_>>() {
            let (mut field, mut path) = (view.property(name), format!("{above}{name}"));
            found.extend((!view.requires(name) && field.names_type("null")).then(|| path.clone()));
            if field.names_type("array") {
                (field, path) = (field.item(0), path + "[]");
            }
            to_visit.extend((depth < DEEPEST).then(|| (field, path + ".", depth + 1)));
            visits += 1;
        }
    }
    found
}

/// Adds the argument to a strict schema, if the `full` one has fields for it to list.
pub fn add_argument(strict: &mut Value, full: &Value) {
    let fields = nullable_fields(full);
    let items = match fields.len() {
        0 => return,
        1..=MOST_OPTIONS => json!({"type": "string", "enum": fields}),
        _ => json!({"type": "string", "description": "A field's name, with dots for one that is nested."}),
    };
    let description = "The fields to set to null, which erases them. Usually none. Any other field that is null is left out.";
    strict["properties"][SET_TO_NULL] = json!({"type": "array", "description": description, "items": items});
    strict["required"].as_array_mut().into_iter().for_each(|names| names.push(SET_TO_NULL.into()));
}

fn listed(schema: &Value, args: &Object) -> Option<Vec<String>> {
    let names: Vec<String> = match args.get(SET_TO_NULL)? {
        Value::Null => Vec::new(),
        Value::String(text) => serde_json::from_str(text).ok()?,
        list => json::typed(list.clone()).ok()?,
    };
    let root = View::of(schema);
    let aliases = aliases::aliases(root.property_names().collect::<IndexSet<_>>().into_iter());
    let restored = |path: String| {
        let below =
            |alias| path.strip_prefix(alias).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        aliases
            .iter()
            .find_map(|(name, alias)| Some(format!("{name}{}", below(alias)?)))
            .unwrap_or_else(|| path.clone())
    };
    Some(names.into_iter().map(restored).collect())
}

/// The field at a path that goes through objects alone. A name may itself hold dots.
fn way_to<'a>(view: &View, path: &'a str) -> Option<Vec<&'a str>> {
    if view.declares(path) {
        return Some(vec![path]);
    }
    path.match_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..])).find_map(|(name, rest)| {
        let below = way_to(&view.declares(name).then(|| view.property(name))?, rest)?;
        Some([vec![name], below].concat())
    })
}

/// Why the list cannot be followed, if the arguments have one.
pub fn complaint(schema: &Value, args: &Object) -> Option<String> {
    let fields = args
        .contains_key(SET_TO_NULL)
        .then(|| nullable_fields(schema))
        .filter(|fields| !fields.is_empty())?;
    let Some(listed) = listed(schema, args).filter(|listed| listed.iter().all(|path| fields.contains(path)))
    else {
        return Some(format!(
            "`{SET_TO_NULL}` takes a list, of some of these: {}",
            text::list(fields.iter().map(String::as_str))
        ));
    };
    let has_value = |path: &&String| {
        let way = way_to(&View::of(schema), path).unwrap_or_default();
        let found = way
            .split_first()
            .and_then(|(first, rest)| rest.iter().try_fold(args.get(*first)?, |value, step| value.get(step)));
        found.is_some_and(|value| !value.is_null())
    };
    listed
        .iter()
        .find(has_value)
        .map(|path| format!("`{path}` has a value, and is in `{SET_TO_NULL}` too. Give one or the other"))
}

/// Takes the list out of the arguments, and with it each null that it does not name. A faulty list stays.
pub fn settle(schema: &Value, args: &mut Value) {
    let Some(members) = args.as_object_mut() else { return };
    let applies = !nullable_fields(schema).is_empty() && complaint(schema, members).is_none();
    let Some(listed) = listed(schema, members).filter(|_| applies) else { return };
    members.shift_remove(SET_TO_NULL);
    let root = View::of(schema);
    walk(&root, args, &Trail::Root, &mut |view, value, trail| {
        let Value::Object(members) = value else { return };
        members.retain(|key, member| {
            !member.is_null()
                || !view.declares(key)
                || view.requires(key)
                || listed.contains(&Trail::Key(trail, key).shape())
        });
    });
    for way in listed.iter().filter_map(|path| way_to(&root, path)) {
        way.into_iter().try_fold(&mut *args, |value, step| {
            (value.is_object() || value.is_null()).then(|| &mut value[step])
        });
    }
}

/// The arguments without the nulls that are under keys of the model's own choosing, in a map.
pub fn without_free_form(schema: &Value, args: &Value) -> Value {
    let mut rest = args.clone();
    walk(&View::of(schema), &mut rest, &Trail::Root, &mut |view, value, _| {
        if let Value::Object(members) = value {
            members.retain(|key, member| {
                !member.is_null() || view.declares(key) || view.property(key).is_empty()
            });
        }
    });
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema() -> Value {
        let (text, maybe) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
        let part = json!({"type": "object", "properties": {"note": maybe, "sku": text}});
        let properties = json!({"title": text, "due": maybe, "owner": maybe, "part": part, "lines": {"type": "array", "items": part}});
        json!({"type": "object", "properties": properties, "required": ["owner"]})
    }

    fn settled(mut args: Value) -> Value {
        settle(&schema(), &mut args);
        args
    }

    #[test]
    fn only_the_nulls_that_are_listed_or_required_stay() {
        assert_eq!(nullable_fields(&schema()), ["due", "part.note", "lines[].note"]);
        let args = |listed: Value| json!({"title": null, "due": null, "owner": null, "part": null, "lines": [{"note": null, "sku": null}], SET_TO_NULL: listed});
        assert_eq!(settled(args(json!([]))), json!({"owner": null, "lines": [{}]}));
        let all = json!({"due": null, "owner": null, "lines": [{"note": null}], "part": {"note": null}});
        assert_eq!(settled(args(json!(["due", "part.note", "lines[].note"]))), all);
    }

    #[test]
    fn a_faulty_list_changes_nothing_and_is_complained_of() {
        for args in [
            json!({SET_TO_NULL: ["title"]}),
            json!({SET_TO_NULL: 1}),
            json!({"due": "May", SET_TO_NULL: ["due"]}),
        ] {
            assert_eq!(settled(args.clone()), args);
            assert!(complaint(&schema(), args.as_object().unwrap()).is_some());
        }
    }
}
