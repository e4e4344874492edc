//! Fuzz targets for every parser and repair that is Toolyard's own. `scripts/fuzz` runs them.
//!
//! An input is text. Where a target needs several, they are separated by a line of `--`. None may panic, hang or
//! fill the memory, and each asserts what else must hold.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde_json::{Value, json};

use crate::config_text::Document;
use crate::format::{self, Entry, Format};
use crate::json::{self, Object};
use crate::model::{Effect, State, ToolSpec};
use crate::paging::Paging;
use crate::schema::{self, Arguments, Param};
use crate::source::files::FilePath;
use crate::state::{Delta, Reducer};
use crate::template::{self, Author, Expression, Template, Text};
use crate::text::Charset;
use crate::thread::{self, Purpose, Stored};
use crate::units::{Period, Size};
use crate::{config, item_store, sandbox, source, tool, urls};

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 7] = [
    ("documents", documents),
    ("messages", messages),
    ("schemas", schemas),
    ("sql", sql),
    ("templates", templates),
    ("texts", texts),
    ("values", values),
];

#[cfg(feature = "fuzz")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static CHOSEN: std::sync::LazyLock<Target> = std::sync::LazyLock::new(|| {
        let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
        TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a target").1
    });
    CHOSEN(input);
});

fn parts<const N: usize>(input: &[u8]) -> [String; N] {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.splitn(N, "\n--\n");
    std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned())
}

fn parsed(text: &str) -> Value {
    json::parse(text.as_bytes()).unwrap_or_default()
}

/// Configs and OpenAPI documents, and the small languages inside them.
fn documents(input: &[u8]) {
    let [text] = parts(input);
    let _ = (text.parse::<Period>(), text.parse::<Size>(), source::http::parse_retry_after(&text));
    let _ = Paging { limit: None, cursor: Some(text.clone()) }.position::<Value>();
    let _ = sandbox::address::is_loopback(&text);
    if let Ok(url) = urls::parse(&text) {
        sandbox::address::matches(&text, &url);
    }
    if let Ok((document, at)) = Document::parse(Path::new("fuzz.yaml"), &text) {
        tool::toolkit::fuzz_openapi(&document, &at);
        config::fuzz(document, &at);
    }
}

/// A conversation in any formats, which every format must then be able to replay.
fn messages(input: &[u8]) {
    let body = json::parse(input).unwrap_or_default();
    let _ = format::read_assistant(body.clone(), None);
    let Ok(entries) = format::read_conversation(json::items(&body).to_vec(), None) else { return };
    let store = |(message, position): (format::Message, u64)| Stored {
        position,
        format: message.format,
        message: message.raw,
        id: message.turn.id,
        agent: None,
        artifacts: Object::new(),
        stop: message.turn.stop,
    };
    let transcript: Vec<_> =
        entries.into_iter().filter_map(Entry::into_message).zip(0..).map(store).collect();
    for format in Format::ALL {
        for purpose in [Purpose::Reading, Purpose::Prompting] {
            thread::convert(&transcript, format, purpose, 0).expect("what was accepted can be read again");
        }
    }
}

/// A schema or a list of parameters, and arguments for it.
fn schemas(input: &[u8]) {
    let [written, args] = parts(input).map(|part| parsed(&part));
    if schema::check_complexity(&written).is_err() {
        return;
    }
    let from_params = json::typed::<IndexMap<String, Param>>(written.clone());
    let readings =
        [from_params.and_then(|params| Arguments::from_params(&params)), Arguments::from_schema(written)];
    for arguments in readings.into_iter().flatten() {
        let _ = arguments.complete(arguments.repair(json::into_object(args.clone()).into(), &mut Vec::new()));
        let tool = ToolSpec {
            deferred: false,
            native: None,
            name: "tool".to_owned(),
            description: String::new(),
            input_schema: arguments.published(),
            output_schema: None,
            effect: Effect::Read,
            approval: false,
            return_direct: false,
            tags: Vec::new(),
            metadata: Object::new(),
            provider_opts: Object::new(),
        };
        schema::components::of(&tool.name, &tool.input_schema);
        for format in Format::ALL {
            format.write_tools([&tool], false);
            format.write_tools([&tool], true);
        }
    }
}

/// A statement, and arguments for it.
fn sql(input: &[u8]) {
    let [statement, args] = parts(input);
    source::sql::fuzz(&statement, &json::into_object(parsed(&args)));
    source::sql::fuzz_postgres_value(input);
}

/// Only compiling, since a tenant's template is rendered in a process that can be killed.
fn templates(input: &[u8]) {
    let [text] = parts(input);
    template::by_author(Author::Tenant, || {
        let _ =
            (Expression::compile(&text), Text::compile_path(&text), Template::compile(&text.as_str().into()));
    });
}

/// A file, a page or a program's output, and a path or a pattern.
fn texts(input: &[u8]) {
    let [text, name] = parts(input);
    let charset = Charset::of(input, true);
    if let Some(encoded) = charset.decode(input).and_then(|decoded| charset.encode(&decoded)) {
        let _ = charset.decode(&encoded);
    }
    let html = HeaderMap::from_iter([(CONTENT_TYPE, reqwest::header::HeaderValue::from_static("text/html"))]);
    source::http::decode_text(input, &html);
    if let Ok(path) = FilePath::parse(&name) {
        assert!(!path.as_str().split('/').any(|step| step == ".."), "{path} leaves its folder");
    }
    tool::toolkit::fuzz_files(&text, &name);
    tool::process::fuzz(input);
    tool::toolkit::fuzz_functions(input);
}

/// Two values: as arguments, as a state and its update, and as an item and a filter.
fn values(input: &[u8]) {
    let texts: [_; 2] = parts(input);
    let _ = (json::parse(input), json::parse_exact(&texts[0]), json::parse_lossless(&texts[0]));
    let _ = json::parsed_size(input);
    let call = json!({"id": "c", "type": "function", "function": {"name": texts[1], "arguments": texts[0]}});
    let _ = format::read_calls(vec![call], None);

    let [current, update] = texts.map(|text| parsed(&text));
    let state = |value: &Value| State::from_iter([("channel".to_owned(), Arc::new(value.clone()))]);
    for name in ["replace", "append", "union", "merge", "sum", "min", "max"] {
        let reducer: Reducer = json::typed(name.into()).expect("it is a reducer's name");
        let Ok(next) = reducer.apply(Some(&current), &update) else { continue };
        let stored = json::to_vec(&Delta::between(&state(&current), &state(&next)));
        let mut rebuilt = json::into_object(json!({"channel": current}));
        json::parse_trusted::<Delta>(&stored).expect("a stored delta opens").apply(&mut rebuilt);
        assert!(json::same(&rebuilt["channel"], &next), "{next} was rebuilt as {}", rebuilt["channel"]);
    }
    item_store::fuzz(&current, &json::into_object(update));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seeds include every input that a target has failed on.
    #[test]
    fn every_target_takes_its_seeds() {
        for (name, target) in TARGETS {
            let file = format!("{}/tests/fuzz/seeds/{name}.txt", env!("CARGO_MANIFEST_DIR"));
            std::fs::read_to_string(file).unwrap().split("\n%%\n").for_each(|seed| target(seed.as_bytes()));
        }
    }
}
