//! From a template's values back to JSON, refusing what JSON cannot hold exactly.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value as Jinja};
use serde_json::{Number, Value};

use crate::json;

pub fn defined(value: &Jinja) -> Result<&Jinja, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

pub fn to_json(value: &Jinja) -> Result<Value, Error> {
    nested_to_json(value, json::MAX_DEPTH)
}

pub fn to_text(value: &Jinja) -> Result<String, Error> {
    match value.as_str() {
        Some(text) => Ok(text.to_owned()),
        None => Ok(to_json(value)?.to_string()),
    }
}

/// What is printed. MiniJinja has refused an undefined name by now, so only an `if` with no `else` is undefined.
pub fn to_output(value: &Jinja) -> Result<String, Error> {
    if value.is_undefined() { Ok(String::new()) } else { to_text(value) }
}

pub fn step(parent: &Jinja, key: &Jinja) -> Result<Jinja, Error> {
    if parent.is_undefined() { Ok(Jinja::UNDEFINED) } else { parent.get_item(key) }
}

pub fn join(items: &Jinja, separator: Option<&str>, options: Kwargs) -> Result<String, Error> {
    let attribute: Option<&str> = options.get("attribute")?;
    let text = |item: Jinja| to_text(&attribute.map_or(Ok(item.clone()), |name| item.get_attr(name))?);
    let texts =
        defined(items)?.try_iter()?.checked().map(|item| text(item?)).collect::<Result<Vec<_>, _>>()?;
    Ok(texts.join(separator.unwrap_or_default()))
}

/// `tojson`, without the built-in filter's escaping for HTML.
pub fn to_json_text(value: &Jinja, indent: Option<usize>, options: Kwargs) -> Result<String, Error> {
    let value = to_json(value)?;
    Ok(if indent.or(options.get("indent")?).is_some() { format!("{value:#}") } else { value.to_string() })
}

fn nested_to_json(value: &Jinja, depth_left: usize) -> Result<Value, Error> {
    let invalid = |reason: String| Error::new(ErrorKind::InvalidOperation, reason);
    let inner = |value: &Jinja| match depth_left.checked_sub(1) {
        Some(depth_left) => nested_to_json(value, depth_left),
        None => Err(invalid(format!("the value nests more than {} deep", json::MAX_DEPTH))),
    };
    match defined(value)?.kind() {
        ValueKind::None => Ok(Value::Null),
        ValueKind::Bool => Ok(Value::Bool(value.is_true())),
        ValueKind::String => Ok(value.as_str().into()),
        ValueKind::Number => {
            let number = if value.is_integer() {
                Number::from_i128(value.clone().try_into()?)
            } else {
                Number::from_f64(value.clone().try_into()?)
            };
            number
                .map(Value::Number)
                .ok_or_else(|| invalid(format!("{value} does not fit in a 64-bit number")))
        }
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.checked().map(|item| inner(&item?)).collect()
        }
        ValueKind::Map => (value.try_iter()?)
            .map(|key| Ok((to_text(&key)?, inner(&value.get_item(&key)?)?)))
            .collect::<Result<_, _>>()
            .map(Value::Object),
        other => Err(invalid(format!("JSON has no {other}"))),
    }
}
