//! `${NAME}`, `${file:path}` and their defaults, filled in after parsing, so that a value can never change the file's structure.

use std::path::Path;

use serde_json::Value;

use crate::config_text::{Place, Problems};

pub const FILE: &str = "file:";

/// A variable's value, or why it has none.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Result<String, String>;

/// Its text, less the line end that `echo` and editors add.
pub fn read_file(path: &Path) -> Result<String, String> {
    let text =
        crate::text::read_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // A file that is being written is empty for a moment.
    let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
    if text.is_empty() { Err(format!("{} is empty", path.display())) } else { Ok(text.to_owned()) }
}

/// Fills in every string at or below a place. Under `headers`, which are templates, a value's braces stay text.
pub fn substitute(value: &mut Value, at: &Place, in_template: bool, lookup: Lookup, problems: &mut Problems) {
    match value {
        Value::String(text) if text.contains("${") => {
            let escaped = |name: &str| {
                lookup(name).map(|found| if in_template { found.replace('{', "{{ '{' }}") } else { found })
            };
            match expand(text, &escaped) {
                Ok(expanded) => *text = expanded,
                Err(reason) => problems.push(at.problem(reason)),
            }
            at.mark_substituted();
        }
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .for_each(|(index, item)| substitute(item, &at.child(index), in_template, lookup, problems)),
        Value::Object(members) => {
            members.iter_mut().for_each(|(key, member)| {
                substitute(member, &at.child(key), in_template || key == "headers", lookup, problems)
            });
        }
        _ => {}
    }
}

fn expand(text: &str, lookup: Lookup) -> Result<String, String> {
    let Some((before, rest)) = text.split_once("${") else { return Ok(text.to_owned()) };
    if let Some(before) = before.strip_suffix('$') {
        return Ok(format!("{before}${{{}", expand(rest, lookup)?));
    }
    let mut depth = 1;
    let closes = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    };
    let end =
        rest.find(closes).ok_or("this `${` is never closed. Write `$${` for the characters themselves")?;
    let (name, default) =
        rest[..end].split_once(":-").map_or((&rest[..end], None), |(name, default)| (name, Some(default)));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name && name.strip_prefix(FILE).is_none_or(str::is_empty) {
        return Err("a variable is written `${NAME}`, `${NAME:-default}` or `${file:path}`".to_owned());
    }
    let value = match (lookup(name), default) {
        (found, None) => found?,
        (Ok(value), Some(_)) if !value.is_empty() => value,
        (_, Some(default)) => expand(default, lookup)?,
    };
    Ok(format!("{before}{value}{}", expand(&rest[end + 1..], lookup)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_defaults_and_escapes() {
        let lookup = |name: &str| {
            [("A", "${B}"), ("EMPTY", "")]
                .iter()
                .find(|known| known.0 == name)
                .map(|known| known.1.to_owned())
                .ok_or_else(|| format!("`{name}` is not set"))
        };
        assert_eq!(expand("${A}/${EMPTY:-x}/${B:-${A}}/$${B}", &lookup).unwrap(), "${B}/x/${B}/${B}");
        assert!(expand("${B}", &lookup).unwrap_err().contains("`B` is not set"));
        assert!(expand("${A", &lookup).is_err());
    }
}
