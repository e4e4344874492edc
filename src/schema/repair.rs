//! Walks arguments beside their schema, to mend and complete them.

use serde_json::{Number, Value};

use super::aliases;
use super::trail::Trail;
use super::view::{View, type_name};
use crate::json::{self, Object};
use crate::text;

/// Above this, a float no longer tells one integer from the next.
const EXACT_FLOATS: f64 = (1u64 << 53) as f64;

/// Repairs past this many are made, and not listed.
const MAX_NOTES: usize = 100;

/// Visits each value that the schema says anything about, parents first.
pub(super) fn walk(
    view: &View,
    value: &mut Value,
    trail: &Trail,
    visit: &mut impl FnMut(&View, &mut Value, &Trail),
) {
    if view.is_empty() {
        return;
    }
    visit(view, value, trail);
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                walk(&view.property(key), member, &Trail::Key(trail, key), visit);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(&view.item(index), item, &Trail::Index(trail, index), visit);
            }
        }
        _ => {}
    }
}

fn any_float(value: &Value, test: &impl Fn(f64) -> bool) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(test),
        Value::Array(items) => items.iter().any(|item| any_float(item, test)),
        Value::Object(members) => members.values().any(|member| any_float(member, test)),
        _ => false,
    }
}

pub fn has_whole_floats(value: &Value) -> bool {
    any_float(value, &|float| float.fract() == 0.0)
}

/// Valid arguments keep their values: all that changes is that `5.0` for an integer is spelled `5`.
pub fn repair(
    schema: &Value,
    args: &mut Value,
    valid: bool,
    keeps_free_nulls: bool,
    repairs: &mut Vec<String>,
) {
    let mut count = 0;
    let mut note = |describe: &dyn Fn() -> String| {
        count += 1;
        repairs.extend((count <= MAX_NOTES).then(describe));
    };
    walk(&View::of(schema), args, &Trail::Root, &mut |view, value, trail| {
        let mended = if valid { whole_float(view, value) } else { reread(view, value) };
        // Text may hold JSON that holds text, and so on, each within the limit on depth and the whole far past it.
        if let Some(mended) = mended.filter(|mended| trail.depth() + json::depth(mended) <= json::MAX_DEPTH) {
            note(&|| {
                let [from, to] =
                    [&*value, &mended].map(|value| text::excerpt(&value.to_string(), 40).into_owned());
                format!("{trail}: read {from} as {to}")
            });
            *value = mended;
        }
        if let (false, Value::Object(members)) = (valid, value) {
            members.retain(|key, member| {
                let kind = match member {
                    Value::Null if keeps_free_nulls && !view.declares(key) => return true,
                    Value::Null => "null",
                    Value::String(text) if text.is_empty() => "string",
                    _ => return true,
                };
                let property = view.property(key);
                let stands_for_omitted =
                    !view.requires(key) && !property.is_empty() && !property.allows(kind);
                if stands_for_omitted {
                    note(&|| format!("{}: read {member} as omitted", Trail::Key(trail, key)));
                }
                !stands_for_omitted
            });
        }
    });
    repairs.extend((count > MAX_NOTES).then(|| format!("and {} more like these", count - MAX_NOTES)));
}

/// Undoes the renaming that an export may have done.
pub fn restore_keys(schema: &Value, args: &mut Value, repairs: &mut Vec<String>) {
    walk(&View::of(schema), args, &Trail::Root, &mut |view, value, trail| {
        let Value::Object(members) = value else { return };
        aliases::restore(view, members, |alias, name| {
            if repairs.len() < MAX_NOTES {
                repairs.push(format!("{}: read as {name}", Trail::Key(trail, alias)));
            }
        });
    });
}

/// The code in a text that is one Markdown fence and nothing else.
pub fn inside_fence(text: &str) -> Option<&str> {
    const LANGUAGES: [&str; 10] =
        ["sql", "postgresql", "postgres", "pgsql", "mysql", "mariadb", "sqlite", "bash", "sh", "shell"];
    let inside =
        text.trim().strip_prefix("```")?.strip_suffix("```").filter(|inside| !inside.contains("```"))?;
    let is_language =
        |word: &str| LANGUAGES.iter().any(|language| word.trim().eq_ignore_ascii_case(language));
    let after_language =
        inside.split_once('\n').filter(|(first, _)| is_language(first)).map(|(_, code)| code);
    Some(after_language.or(inside.strip_prefix("sql ")).unwrap_or(inside).trim())
}

fn whole_float(view: &View, value: &Value) -> Option<Value> {
    let float = value
        .as_f64()
        .filter(|float| value.is_f64() && float.fract() == 0.0 && float.abs() < EXACT_FLOATS)?;
    (view.allows("integer") && !view.allows("number")).then(|| Value::from(float as i64))
}

/// The one other reading of a value that cannot be right as it is.
fn reread(view: &View, value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if view.allows("string") => option_in_another_case(view, text),
        Value::String(text) => {
            let parsed = match text.trim() {
                "True" | "TRUE" => Value::Bool(true),
                "False" | "FALSE" => Value::Bool(false),
                text => json::parse(text.as_bytes()).ok().filter(|parsed| !parsed.is_null())?,
            };
            let lost_digits =
                parsed.is_f64() && text.trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
            let fits = view.allows(type_name(&parsed)) || (parsed.is_number() && view.allows("number"));
            if fits && !lost_digits { Some(parsed) } else { whole_float(view, &parsed) }
        }
        Value::Number(number) if number.is_f64() => whole_float(view, value),
        Value::Number(number)
            if view.allows("string") && !view.allows("integer") && !view.allows("number") =>
        {
            Some(Value::String(Number::to_string(number)))
        }
        _ => None,
    }
}

fn option_in_another_case(view: &View, text: &str) -> Option<Value> {
    if view.takes_free_text() || view.options().any(|option| *option == normalized(view, text)) {
        return None;
    }
    let lowercase = text.to_lowercase();
    let mut matches =
        view.options().filter(|option| option.as_str().is_some_and(|o| o.to_lowercase() == lowercase));
    let first = matches.next()?;
    (first != text && matches.all(|other| other == first)).then(|| first.clone())
}

fn normalized(view: &View, text: &str) -> String {
    view.all("normalize").flat_map(json::items).fold(text.to_owned(), |text, step| match step.as_str() {
        Some("trim") => text.trim().to_owned(),
        Some("upper") => text.to_uppercase(),
        Some("lower") => text.to_lowercase(),
        _ => text,
    })
}

pub fn normalize(schema: &Value, args: &mut Value) {
    walk(&View::of(schema), args, &Trail::Root, &mut |view, value, _| {
        if let (Value::String(text), Some(_)) = (value, view.all("normalize").next()) {
            *text = normalized(view, text);
        }
    });
}

/// Applies `normalize`, and fills in defaults.
pub fn complete(schema: &Value, args: &mut Value) {
    normalize(schema, args);
    fill_defaults(&View::of(schema), args);
}

pub fn complete_top_level(schema: &Value, args: &mut Value, fills: impl Fn(&str) -> bool) {
    normalize(schema, args);
    if let Value::Object(members) = args {
        fill_own_defaults(&View::of(schema), members, fills);
    }
}

/// Children first: a default is taken as written, or a recursive schema's would grow without end.
fn fill_defaults(view: &View, value: &mut Value) {
    match value {
        _ if view.is_empty() => {}
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| fill_defaults(&view.item(at), item))
        }
        Value::Object(members) => {
            members.iter_mut().for_each(|(key, member)| fill_defaults(&view.property(key), member));
            fill_own_defaults(view, members, |_| true);
        }
        _ => {}
    }
}

fn fill_own_defaults(view: &View, members: &mut Object, fills: impl Fn(&str) -> bool) {
    for name in view.certain("properties").filter_map(Value::as_object).flat_map(Object::keys) {
        if members.contains_key(name) || !fills(name) {
            continue;
        }
        let property = view.property(name);
        let default =
            property.certain("default").find(|default| !default.is_null() || property.allows("null"));
        members.extend(default.map(|default| (name.clone(), default.clone())));
    }
}

/// JSON Schema calls `1e30` an integer, but it may be an id that lost digits on the way.
pub fn inexact_integers(schema: &Value, args: &Value) -> Vec<String> {
    let is_huge = |float: f64| float.abs() >= EXACT_FLOATS;
    let mut complaints = Vec::new();
    if any_float(args, &is_huge) {
        walk(&View::of(schema), &mut args.clone(), &Trail::Root, &mut |view, value, trail| {
            if complaints.len() < MAX_NOTES
                && value.is_number()
                && any_float(value, &is_huge)
                && view.allows("integer")
                && !view.allows("number")
            {
                complaints.push(format!("`{trail}` must be an exact integer of at most 64 bits"));
            }
        });
    }
    complaints
}
