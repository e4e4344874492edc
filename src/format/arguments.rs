//! Arguments as models really send them.

use std::sync::Arc;

use serde_json::Value;

use super::turn::string;
use crate::json::{self, Object};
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

pub fn call(id: &Value, name: &Value, arguments: &Value, carried: Carried) -> Call {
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
    let args = decode_arguments(arguments, &mut repairs).map(Arc::new);
    if args.is_err() {
        repairs.clear();
    }
    Call { id: string(id), name: string(name), args, repairs, echo: Object::new() }
}

pub fn decode_arguments(arguments: &Value, repairs: &mut Vec<String>) -> Result<Object, String> {
    match arguments {
        Value::Object(args) => Ok(args.clone()),
        Value::Null => Ok(Object::new()),
        Value::String(text) => match parse_text(text, repairs)? {
            Value::Object(args) => Ok(args),
            inner @ Value::String(_) => {
                repairs.push("arguments: decoded twice".to_owned());
                decode_arguments(&inner, repairs)
            }
            other => decode_arguments(&other, repairs),
        },
        other => Err(format!("they must be a JSON object, not {}", json::kind(other))),
    }
}

fn parse_text(text: &str, repairs: &mut Vec<String>) -> Result<Value, String> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(Value::Null);
    }
    let error = match json::parse(text.as_bytes()) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    if let Some(fenced) = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) {
        repairs.push("arguments: removed a code fence".to_owned());
        return parse_text(fenced.trim_matches('`').trim_start_matches(char::is_alphanumeric), repairs);
    }
    let values: Result<Vec<Object>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    match values.as_deref() {
        Ok([first, rest @ ..]) if rest.iter().all(|other| other == first) => {
            repairs.push("arguments: read a repeated object once".to_owned());
            Ok(first.clone().into())
        }
        Ok(_) => Err("they hold several different JSON objects. Make one call for each".to_owned()),
        Err(_) if error.is_eof() => Err(format!("the JSON is cut off: {}", text::excerpt(text, 200))),
        Err(_) => Err(format!("they are not valid JSON ({error}): {}", text::excerpt(text, 200))),
    }
}
