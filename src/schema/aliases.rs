//! Other names for the parameters that Claude refuses, such as `$filter`, and the way back from them.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::export::describe;
use super::view::{View, for_each_subschema};
use crate::json::Object;
use crate::model::Key;

const LONGEST: usize = 64;

fn is_legal_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

pub fn is_odd(name: &str) -> bool {
    !(1..=LONGEST).contains(&name.len()) || !name.chars().all(is_legal_character)
}

fn plain_alias(name: &str) -> String {
    name.chars().map(|c| if is_legal_character(c) { c } else { '_' }).take(LONGEST).collect()
}

/// For a name whose plain alias is not its alone.
fn distinct_alias(name: &str) -> String {
    let (plain, [a, b, c, ..]) = (plain_alias(name), Key::of([name]).0);
    format!("{}_{a:02x}{b:02x}{c:02x}", &plain[..plain.len().min(LONGEST - 7)])
}

/// The alias of each odd name among these.
pub fn aliases<'a>(names: impl Iterator<Item = &'a str> + Clone) -> HashMap<String, String> {
    let mut uses = HashMap::<String, usize>::new();
    names.clone().for_each(|name| *uses.entry(plain_alias(name)).or_default() += 1);
    let alias = |name| Some(plain_alias(name)).filter(|plain| !plain.is_empty() && uses[plain] == 1);
    let odd = names.filter(|name| is_odd(name));
    odd.map(|name| (name.to_owned(), alias(name).unwrap_or_else(|| distinct_alias(name)))).collect()
}

pub fn rename_odd_keys(schema: &mut Value) {
    let mut everywhere = HashMap::new();
    for_each_subschema(schema, &mut |node| everywhere.extend(rename_in(node)));
    if everywhere.is_empty() {
        return;
    }
    for_each_subschema(schema, &mut |node| {
        let Some(Value::String(reference)) = node.get_mut("$ref") else { return };
        let mut steps: Vec<_> = reference.split('/').collect();
        for at in 1..steps.len() {
            let name =
                percent_decode_str(steps[at]).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
            if let Some(alias) = everywhere.get(&name).filter(|_| steps[at - 1] == "properties") {
                steps[at] = alias;
            }
        }
        *reference = steps.join("/");
    });
}

/// Renames one schema's own properties.
pub fn rename_in(node: &mut Object) -> HashMap<String, String> {
    let properties = node.get_mut("properties").and_then(Value::as_object_mut);
    let Some(properties) = properties.filter(|properties| properties.keys().any(|name| is_odd(name))) else {
        return HashMap::new();
    };
    let aliases = aliases(properties.keys().map(String::as_str).collect::<Vec<_>>().into_iter());
    for (name, mut property) in std::mem::take(properties) {
        if let Some(property) = property.as_object_mut().filter(|_| aliases.contains_key(&name)) {
            describe(property, &format!("Stands for `{name}`"));
        }
        properties.insert(aliases.get(&name).cloned().unwrap_or(name), property);
    }
    for name in node.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(alias) = name.as_str().and_then(|name| aliases.get(name)) {
            *name = alias.as_str().into();
        }
    }
    aliases
}

/// Gives the members that came under an alias their real names, and reports each pair.
pub fn restore(view: &View, members: &mut Object, mut report: impl FnMut(&str, &str)) {
    if !view.property_names().any(is_odd) {
        return;
    }
    let mut names: Vec<_> = view.property_names().collect();
    names.sort_unstable();
    names.dedup();
    // The export may have merged branches that are apart here, so either kind of alias is known.
    let real: HashMap<_, _> = (aliases(names.iter().copied()).into_iter())
        .filter(|(name, _)| !members.contains_key(name))
        .flat_map(|(name, alias)| [(distinct_alias(&name), name.clone()), (alias, name)])
        .collect();
    for (key, member) in std::mem::take(members) {
        let name = real.get(&key).inspect(|name| report(&key, name));
        members.insert(name.cloned().unwrap_or(key), member);
    }
}
