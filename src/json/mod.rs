//! Reading and writing JSON the way the outside world really sends it.

mod large;
mod shared;
mod sorted;

use std::borrow::Cow;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use large::{parsed_size, size_in_memory};
pub use shared::SharedObject;
pub use sorted::Sorted;

use crate::capacity::long_work;

pub type Object = serde_json::Map<String, Value>;

pub const MAX_DEPTH: usize = 128;
/// A buffer that starts with this much room seldom has to grow.
pub const USUAL_SIZE: usize = 512;

/// Parses JSON, allowing a byte-order mark and reading a lone surrogate escape as U+FFFD.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let parsed = match bytes.len() {
        ..long_work::LARGE => serde_json::from_slice(bytes),
        _ => long_work::run(|| large::parse_compactly(bytes)),
    };
    parsed.or_else(|_| {
        if nesting_of_text(bytes) > MAX_DEPTH {
            return Err(serde_json::Error::custom(format!("JSON nests more than {MAX_DEPTH} deep")));
        }
        parse_trusted(&replace_lone_surrogates(bytes))
    })
}

/// Parses JSON that Toolyard wrote, where an envelope may take a value past the depth limit.
pub fn parse_trusted<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    deserializer.disable_recursion_limit();
    let value = long_work::if_large(bytes.len(), || T::deserialize(&mut deserializer))?;
    deserializer.end()?;
    Ok(value)
}

/// Text as JSON, or still as text if it is not JSON or if parsing would round an integer in it.
pub fn parse_exact(text: &str) -> Value {
    parse_unless(text, |number| !number.contains('.') && is_rounded(number))
}

/// The same for stored data, where a long fraction is an amount and not a float's noise.
pub fn parse_lossless(text: &str) -> Value {
    parse_unless(text, is_rounded)
}

fn is_rounded(number: &str) -> bool {
    let significant = |text: &str| text.replace(['-', '.'], "").trim_matches('0').to_owned();
    let is_small_integer = number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    !is_small_integer
        && number.parse::<f64>().is_ok_and(|float| significant(&float.to_string()) != significant(number))
}

fn parse_unless(text: &str, is_lost: impl Fn(&str) -> bool) -> Value {
    const SURELY_EXACT: usize = 15;
    let Ok(value) = parse(text.as_bytes()) else { return text.into() };
    let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.' && c != '-');
    let mut suspects = numbers.filter(|number| number.len() > SURELY_EXACT && is_lost(number)).peekable();
    // Digits that were inside a string are still there when the value is printed.
    let printed = if suspects.peek().is_some() { value.to_string() } else { String::new() };
    if suspects.take(100).all(|digits| printed.contains(digits)) { value } else { text.into() }
}

/// Reads a typed value, naming the field at fault.
pub fn typed<'de, T: Deserialize<'de>>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("`{}`: {}", error.path(), complaint(error.inner())),
        None => complaint(error.inner()),
    })
}

/// Serde's message without the text that it quotes, which may be a secret in the wrong place.
pub fn complaint(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.strip_prefix("invalid type: string \"").and_then(|rest| rest.rsplit_once("\", expected ")) {
        Some((_, expected)) => format!("invalid type: a string, expected {expected}"),
        None => message,
    }
}

const SERIALIZABLE: &str = "Toolyard's types have string keys and infallible serializers";

pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut buffer = Vec::with_capacity(USUAL_SIZE);
    append(&mut buffer, value);
    buffer
}

pub fn append(buffer: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(buffer, value).expect(SERIALIZABLE);
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(SERIALIZABLE)
}

pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect(SERIALIZABLE)
}

/// A string as it is, anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(to_string(other)),
    }
}

/// The members of an object, and none for anything else.
pub fn into_object(value: Value) -> Object {
    match value {
        Value::Object(object) => object,
        _ => Object::new(),
    }
}

/// The items of an array, and none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The length of a value's JSON, without building it.
pub fn size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect(SERIALIZABLE);
    counter.0
}

/// Equality as JSON means it: `1` is `1.0`.
pub fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => compare_numbers(a, b).is_eq(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => left == right,
    }
}

/// Orders two numbers, exactly where both are integers.
pub fn compare_numbers(left: &serde_json::Number, right: &serde_json::Number) -> std::cmp::Ordering {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(std::cmp::Ordering::Equal),
    }
}

/// What to call a value's type in an error message.
pub fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

/// Calls `change` on every string in a value, keys apart.
pub fn for_each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_string(item, change)),
        Value::Object(members) => members.values_mut().for_each(|member| for_each_string(member, change)),
        _ => {}
    }
}

/// Lays one value over another: objects member by member, and anything else whole.
pub fn merge(target: &mut Value, extra: &Value) {
    match (target, extra) {
        (Value::Object(target), Value::Object(extra)) => {
            extra.iter().for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
        }
        (target, extra) => *target = extra.clone(),
    }
}

/// How many arrays and objects deep a value goes.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn nesting_of_text(bytes: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for byte in bytes {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn replace_lone_surrogates(bytes: &[u8]) -> Vec<u8> {
    let escape_at = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = bytes.to_vec();
    let mut at = 0;
    while at < bytes.len() {
        at += match escape_at(at) {
            Some(0xD800..=0xDBFF) if matches!(escape_at(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                mended[at + 2..at + 6].copy_from_slice(b"fffd");
                6
            }
            _ if bytes[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

/// Seeded values for property tests.
#[cfg(test)]
pub mod arbitrary {
    use serde_json::{Value, json};

    pub fn value(rng: &mut fastrand::Rng, words: &[&str], depth: usize) -> Value {
        let word = |rng: &mut fastrand::Rng| words[rng.usize(..words.len())].to_owned();
        match rng.u8(..if depth == 0 { 6 } else { 10 }) {
            0 => Value::Null,
            1 => json!(rng.bool()),
            2 => json!(rng.i64(-3..9)),
            3 => json!(f64::from(rng.i8(..)) / 4.0),
            4 | 5 => json!(word(rng)),
            6 | 7 => (0..rng.u8(..4)).map(|_| value(rng, words, depth - 1)).collect(),
            _ => Value::Object((0..rng.u8(..5)).map(|_| (word(rng), value(rng, words, depth - 1))).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let parsed = parse(br#"["\ud83d", "\ud83d\ude00", "\\ud83d", "\ude00x"]"#).unwrap();
        assert_eq!(parsed, json!(["\u{fffd}", "😀", "\\ud83d", "\u{fffd}x"]));
    }

    #[test]
    fn a_byte_order_mark_is_skipped() {
        assert_eq!(parse("\u{feff}{\"a\":1}".as_bytes()).unwrap(), json!({"a": 1}));
    }

    #[test]
    fn nesting_stops_just_past_the_limit() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(parse(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err().to_string().contains("128 deep"));
        assert!(parse(nested(1_000_000).as_bytes()).is_err());
    }

    #[test]
    fn mangled_text_never_panics_and_whole_text_round_trips() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let value = arbitrary::value(&mut rng, &["a", "\\u", "\"", "\0", "é[", "\\ud800"], 3);
            let mut bytes = to_vec(&value);
            assert_eq!(parse(&bytes).unwrap(), value);
            assert_eq!(size(&value), bytes.len());
            bytes.remove(rng.usize(..bytes.len()));
            let _ = parse(&bytes);
        }
    }
}
