use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

use super::{Outcome, Output};
use crate::json;

/// From this length on a value is masked wherever it occurs; a shorter one only as a whole word.
const DISTINCTIVE_LENGTH: usize = 8;

/// Values that must not appear in text that leaves the server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secrets {
    values: Vec<String>,
    has_callbacks: bool,
}

impl Secrets {
    pub const MASK: &str = "[hidden]";
    /// How a callback's token begins. It is known by its shape, so it is masked on any replica and in any run.
    pub const CALLBACK_PREFIX: &str = "tycb_";

    pub fn with_callbacks(self, has_callbacks: bool) -> Self {
        Self { has_callbacks, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && !self.has_callbacks
    }

    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::of_at_least(1, values)
    }

    /// For values that nobody declared secret. Masking one as short as `1` hides nothing and garbles the text.
    pub fn suspected<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::of_at_least(4, values)
    }

    fn of_at_least<'a>(chars: usize, values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut secrets = Self::default();
        values.into_iter().for_each(|value| secrets.add_value(value, chars));
        // Longest first, so that one which holds another is masked whole.
        secrets.values.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.values.dedup();
        secrets
    }

    fn add_value(&mut self, value: &Value, chars: usize) {
        match value {
            Value::String(text) => self.add(text, chars),
            Value::Number(number) => self.add(&number.to_string(), chars),
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item, chars)),
            Value::Object(members) => members.values().for_each(|member| self.add_value(member, chars)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds a value, in each spelling that an upstream is likely to echo.
    fn add(&mut self, secret: &str, chars: usize) {
        if secret.chars().take(chars).count() < chars {
            return;
        }
        let quoted = json::to_string(&secret);
        let in_query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let in_path = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
        for spelling in [secret, &quoted[1..quoted.len() - 1], &in_query, &in_path] {
            if !spelling.trim().is_empty() {
                self.values.push(spelling.to_owned());
            }
        }
    }

    pub fn mask(&self, text: &mut String) {
        static CALLBACK: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&format!("{}[0-9a-f]{{64}}", Secrets::CALLBACK_PREFIX)).expect("the pattern is valid")
        });
        if self.has_callbacks
            && let Cow::Owned(masked) = CALLBACK.replace_all(text, Self::MASK)
        {
            *text = masked;
        }
        for secret in &self.values {
            if text.contains(secret.as_str()) {
                *text = masked(text, secret);
            }
        }
    }

    pub fn mask_value(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(members) => {
                let mask = |(mut key, mut member)| {
                    self.mask(&mut key);
                    self.mask_value(&mut member);
                    (key, member)
                };
                *members = std::mem::take(members).into_iter().map(mask).collect();
            }
            _ => {}
        }
    }

    pub fn mask_outcome(&self, outcome: &mut Outcome) {
        match outcome {
            _ if self.is_empty() => {}
            Err(error) => self.mask(&mut error.message),
            Ok(Output { result, content, artifact, updates, headers, .. }) => {
                let written = updates.iter_mut().flat_map(|update| update.values_mut());
                written
                    .chain(headers.values_mut())
                    .chain([result])
                    .chain(artifact)
                    .for_each(|value| self.mask_value(value));
                content.iter_mut().flat_map(|content| content.texts_mut()).for_each(|text| self.mask(text));
            }
        }
    }
}

fn masked(text: &str, secret: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let inside_a_word =
            text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCTIVE_LENGTH || !inside_a_word {
            result.extend([&text[copied..start], Secrets::MASK]);
            copied = end;
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn short_values_are_masked_as_words_and_long_ones_anywhere() {
        let secrets = Secrets::of(&[json!({"user": "u7", "token": "s3cret/token"})]);
        let mut text = "u7 and menu77 sent xs3cret/token to ?t=s3cret%2Ftoken".to_owned();
        secrets.mask(&mut text);
        assert_eq!(text, "[hidden] and menu77 sent x[hidden] to ?t=[hidden]");
    }
}
