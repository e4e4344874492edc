//! The lines of JSON that the server and a host exchange. Each has the `id` of its exchange, and one other key.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::Function;
use crate::json::{self, Object};
use crate::model::{CallError, Limits};
use crate::tool::Invocation;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost<'a> {
    Describe(&'a Value),
    Call(Call<'a>),
    Reply(Reply),
    Cancel {},
    /// To the parent alone: where the server listens, why it cannot, and that a body is about to run.
    Listening {
        url: &'a str,
    },
    Failed {
        message: &'a str,
    },
    Running {
        name: &'a str,
        args: &'a Object,
    },
}

#[derive(Serialize)]
pub struct Call<'a> {
    tool: &'a str,
    args: &'a Object,
    call_id: &'a str,
    thread_id: Option<&'a str>,
    context: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stub: bool,
    /// It may be stopped to wait, and its host is to say which version of its code this is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    durable: bool,
}

#[derive(Serialize)]
pub struct Reply {
    pub number: Value,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Value(Value),
    Error(CallError),
}

impl<'a> ToHost<'a> {
    pub fn call(function: &'a Function, call: &Invocation<'a>) -> Self {
        Self::Call(Call {
            tool: &function.name,
            args: call.args,
            call_id: call.id,
            thread_id: call.facts.thread_id.as_deref(),
            context: call.facts.context_without_secrets(),
            state: function.reads_state.then(|| call.facts.state_json().1),
            stub: function.is_stub,
            durable: call.host.replay().is_some(),
        })
    }

    pub fn to_line(&self, id: impl Serialize) -> Vec<u8> {
        #[derive(Serialize)]
        struct Frame<'a, Id> {
            id: Id,
            #[serde(flatten)]
            says: &'a ToHost<'a>,
        }
        let mut line = json::to_vec(&Frame { id, says: self });
        line.push(b'\n');
        line
    }
}

pub enum FromHost {
    Result(Value),
    /// The fields of a script's `rt.result`.
    Answer(Object),
    Error(Value),
    Progress(Value),
    Request(Object),
    /// A line with nothing to act on, such as one that keeps a connection open.
    Nothing,
}

#[derive(Debug)]
pub struct Line {
    bytes: Vec<u8>,
    /// Otherwise `bytes` are only its start.
    is_whole: bool,
}

impl Line {
    /// Room for a result, its content and its artifact, each of which has `limits.result` to itself.
    pub fn longest(limits: &Limits) -> u64 {
        limits.result.0.saturating_mul(3).max(1 << 20)
    }

    /// `None` at the end. A line that the end cuts short was never said.
    pub async fn read(from: &mut (impl AsyncBufRead + Unpin), longest: u64) -> Option<Self> {
        let mut bytes = Vec::new();
        (&mut *from).take(longest).read_until(b'\n', &mut bytes).await.ok()?;
        let (is_whole, mut rest) = (bytes.ends_with(b"\n"), Vec::new());
        while !is_whole && !rest.ends_with(b"\n") {
            bytes.truncate(256);
            rest.clear();
            if (&mut *from).take(1 << 16).read_until(b'\n', &mut rest).await.ok()? == 0 {
                return None;
            }
        }
        Some(Self { bytes, is_whole })
    }

    /// The id comes first, so that it is found without reading a line that may be too long.
    pub fn id(&self) -> Option<u64> {
        static START: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)^\s*\{\s*"id"\s*:\s*\d+"#).expect("the pattern is valid"));
        let digits = START.find(&self.bytes)?.as_bytes().rsplit(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    /// `None` if it was too long.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.is_whole.then_some(&self.bytes)
    }
}

impl FromHost {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        if line.trim_ascii().is_empty() {
            return Ok(Self::Nothing);
        }
        let mut frame: Object = match json::parse(line).map_err(|error| error.to_string())? {
            Value::Object(frame) => frame,
            other => return Err(format!("a frame is an object, not {}", json::kind(&other))),
        };
        let mut take = |key| frame.swap_remove(key);
        Ok(if let Some(error) = take("error").filter(|error| !error.is_null()) {
            Self::Error(error)
        } else if let Some(result) = take("result") {
            Self::Result(exact_result(result, line))
        } else if let Some(answer) = take("answer") {
            Self::Answer(json::into_object(answer))
        } else if let Some(request) = take("request") {
            Self::Request(json::into_object(request))
        } else {
            take("progress").map_or(Self::Nothing, Self::Progress)
        })
    }
}

/// Python's integers have no bound. A result with one that parsing rounded is kept as its text.
fn exact_result(parsed: Value, line: &[u8]) -> Value {
    const DIGITS_OF_64_BITS: usize = 19;
    #[derive(Deserialize)]
    struct Frame<'a> {
        #[serde(borrow)]
        result: &'a RawValue,
    }
    let may_be_rounded = !parsed.is_string()
        && line.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= DIGITS_OF_64_BITS);
    let written = may_be_rounded.then(|| serde_json::from_slice::<Frame>(line).ok()).flatten();
    written.map_or(parsed, |frame| json::parse_exact(frame.result.get()))
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(bytes: &[u8]) {
    let id = Line { bytes: bytes.to_vec(), is_whole: true }.id();
    assert!(id.is_none() || bytes.contains(&b'{'));
    let _ = FromHost::parse(bytes);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_line_that_is_too_long_keeps_its_id_and_costs_no_other_line() {
        let long = format!("{{\"id\": 7, \"result\": \"{}\"}}\n", "x".repeat(200_000));
        let text = format!("{long}{{\"id\":8,\"result\":1}}\n{{\"id\":9,\"res");
        let mut reader = text.as_bytes();
        let first = Line::read(&mut reader, 1000).await.unwrap();
        assert_eq!((first.id(), first.bytes()), (Some(7), None));
        let second = Line::read(&mut reader, 1000).await.unwrap();
        assert!(second.id() == Some(8) && second.bytes().is_some());
        assert!(Line::read(&mut reader, 1000).await.is_none());
    }

    #[test]
    fn any_result_comes_through_as_it_was_written() {
        let mut rng = fastrand::Rng::with_seed(15);
        for id in 0..500u64 {
            let result = json::arbitrary::value(&mut rng, &["id", "error", "result", "\n", "é"], 3);
            let line = Line { bytes: json::to_vec(&json!({"id": id, "result": result})), is_whole: true };
            assert_eq!(line.id(), Some(id));
            assert!(matches!(FromHost::parse(&line.bytes), Ok(FromHost::Result(read)) if read == result));
        }
    }

    #[test]
    fn an_integer_beyond_64_bits_keeps_its_digits() {
        let read = FromHost::parse(br#"{"id":1,"result":265252859812191058636308480000001}"#);
        assert!(matches!(read, Ok(FromHost::Result(text)) if text == "265252859812191058636308480000001"));
    }
}
