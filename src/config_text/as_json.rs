//! A large document as JSON text, which takes a tenth of the memory of a tree, and can be read a part at a time.

use std::fmt;
use std::path::Path;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::Problem;
use super::document::{parse_yaml, yaml_options};
use crate::json;

/// For JSON or YAML that someone else published, so a repeated key is no error: the last one stands.
pub fn as_json(file: &Path, text: String) -> Result<String, Problem> {
    if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
        return Ok(text);
    }
    let mut options = yaml_options();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    parse_yaml(file, &text, options).map(|Json(json)| json)
}

struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor).map(Self)
    }
}

struct JsonVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<String, E> {
            Ok(json::to_string(&value))
        }
    )*};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
    visit_scalars!(visit_i128(i128), visit_u128(u128));

    fn visit_unit<E>(self) -> Result<String, E> {
        Ok("null".to_owned())
    }

    fn visit_none<E>(self) -> Result<String, E> {
        Ok("null".to_owned())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<String, A::Error> {
        let mut text = "[".to_owned();
        while let Some(Json(item)) = items.next_element()? {
            text.extend([if text.len() > 1 { "," } else { "" }, &item]);
        }
        Ok(text + "]")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<String, A::Error> {
        let mut text = "{".to_owned();
        while let Some((key, Json(member))) = members.next_entry::<String, _>()? {
            text.extend([if text.len() > 1 { "," } else { "" }, &json::to_string(&key), ":", &member]);
        }
        Ok(text + "}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> serde_json::Value {
        json::parse(as_json(Path::new("a.yaml"), text.to_owned()).unwrap().as_bytes()).unwrap()
    }

    #[test]
    fn what_vendors_write_is_read() {
        let read = read("200: &ok {a: 1, a: 2}\nb: {<<: *ok}\nmin: -9223372036854776000\nmax: .inf\n");
        assert_eq!((&read["200"], &read["b"]), (&json!({"a": 2}), &json!({"a": 2})));
    }

    #[test]
    fn any_value_comes_through_yaml_as_it_was() {
        let mut rng = fastrand::Rng::with_seed(18);
        for _ in 0..500 {
            let value = json::arbitrary::value(&mut rng, &["a", "", "\"", "é: [", "null", "1"], 3);
            assert_eq!(read(&format!("root: {value}"))["root"], value);
        }
    }
}
