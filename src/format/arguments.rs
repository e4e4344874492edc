//! Arguments as models really send them.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::turn::string;

use crate::json::{self, Object, SharedObject};
use crate::model::Call;
use crate::text;

/// Models mix these up, and a call whose arguments were overlooked would run on its defaults.
pub const ARGUMENT_KEYS: [&str; 3] = ["arguments", "args", "parameters"];

/// How a format is meant to carry arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Carried {
    AsObject,
    AsText,
}

pub fn call(message: &Arc<Value>, id: &Value, name: &Value, arguments: &Value, carried: Carried) -> Call {
    let mut repairs = Vec::new();
    match (arguments, carried) {
        (Value::Object(_), Carried::AsText) => {
            repairs.push("arguments: read an object where text is due".to_owned())
        }
        (Value::String(_), Carried::AsObject) => {
            repairs.push("arguments: read text where an object is due".to_owned())
        }
        _ => {}
    }
    let args = match arguments {
        Value::Object(_) => Ok(SharedObject::within(message, arguments)),
        _ => decode_arguments(arguments, &mut repairs).map(SharedObject::from),
    };
    if args.is_err() {
        repairs.clear();
    }
    Call { repairs, ..Call::new(string(id), string(name), args) }
}

/// A call to a tool that takes free text. Which parameter that is for is settled once the tool is known.
pub fn custom_call(id: &Value, name: &Value, input: &Value) -> Call {
    let text = string(input);
    let as_given = || Object::from_iter([("input".to_owned(), text.as_str().into())]);
    let args = decode_arguments(input, &mut Vec::new()).unwrap_or_else(|_| as_given());
    Call { free_text: Some(text), ..Call::new(string(id), string(name), Ok(args.into())) }
}

/// A model may wrap its arguments in a fence or a string, and that in another. None needs more layers than this.
const MAX_LAYERS: usize = 8;

pub fn decode_arguments(arguments: &Value, repairs: &mut Vec<String>) -> Result<Object, String> {
    let mut arguments = Cow::Borrowed(arguments);
    for _ in 0..=MAX_LAYERS {
        let Value::String(text) = &*arguments else {
            return match arguments.into_owned() {
                Value::Object(args) => Ok(args),
                Value::Null => Ok(Object::new()),
                other => Err(format!("they must be a JSON object, not {}", json::kind(&other))),
            };
        };
        arguments = Cow::Owned(unwrap_one_layer(text, repairs)?);
    }
    Err(format!("they are wrapped in more than {MAX_LAYERS} code fences or strings"))
}

fn unwrap_one_layer(text: &str, repairs: &mut Vec<String>) -> Result<Value, String> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(Value::Null);
    }

    let error = match json::parse(text.as_bytes()) {
        Ok(value) => {
            repairs.extend(value.is_string().then(|| "arguments: decoded twice".to_owned()));
            return Ok(value);
        }
        Err(error) => error,
    };
    if let Some(fenced) = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) {
        repairs.push("arguments: removed a code fence".to_owned());
        return Ok(fenced.trim_matches('`').trim_start_matches(char::is_alphanumeric).into());
    }
    if let Some(escaped) = escape_raw_controls(text) {
        repairs.push("arguments: read a raw line break or tab in a string".to_owned());
        return Ok(escaped.into());
    }
    // A stream that was put together badly repeats the object, or starts with an empty one.
    let values: Result<Vec<Object>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    match values {
        Ok(mut objects) => {
            let count = objects.len();
            objects.retain(|object| !object.is_empty());
            let repair =
                if objects.len() < count { "dropped an empty object" } else { "read a repeated object once" };
            objects.dedup();
            if objects.len() > 1 {
                return Err("they hold several different JSON objects. Make one call for each".to_owned());
            }
            repairs.push(format!("arguments: {repair}"));
            Ok(objects.pop().unwrap_or_default().into())
        }
        Err(later) if error.is_eof() || later.is_eof() => {
            Err(format!("the JSON is cut off: {}", text::excerpt(text, 200)))
        }
        Err(_) => Err(format!("they are not valid JSON ({error}): {}", text::excerpt(text, 200))),
    }
}

/// The text with each control character inside a string escaped, if it has any.
fn escape_raw_controls(text: &str) -> Option<String> {
    let (mut escaped, mut in_string, mut after_backslash) = (String::with_capacity(text.len()), false, false);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' if in_string && !after_backslash => escaped.extend(character.escape_default()),
            _ => escaped.push(character),
        }
        in_string ^= character == '"' && !after_backslash;
        after_backslash = in_string && character == '\\' && !after_backslash;
    }
    (escaped.len() > text.len()).then_some(escaped)
}
