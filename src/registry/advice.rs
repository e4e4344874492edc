//! What `toolyard check` says of tools that work, but that a model will use badly.

use serde_json::Value;

use super::{Definitions, Registry};
use crate::format::Format;
use crate::model::{Effect, ErrorCode};
use crate::policy::Tool;
use crate::template::{self, Template};
use crate::{json, text};

const FEWEST_WORDS: usize = 5;

impl Registry {
    /// A toolkit's tools get none, since the config's author did not write them.
    pub fn advice(&self, definitions: &Definitions, has_several_tenants: bool) -> Vec<String> {
        let written = definitions
            .tools
            .iter()
            .filter_map(|(name, written)| Some((self.tools.by_name.get(name)?, &written.at)));
        let about_tools = written
            .flat_map(|(tool, at)| advise(tool).into_iter().map(|advice| at.problem(advice).to_string()));
        let shared = self
            .resources
            .sources
            .all_files()
            .filter(|source| has_several_tenants && source.per.is_none() && !source.read_only);
        let about_sources = shared.map(|source| {
            format!("sources.{}: all tenants can write to this one folder. Set `per: tenant`", source.name)
        });
        about_tools.chain(about_sources).collect()
    }
}

fn advise(tool: &Tool) -> Vec<String> {
    let (options, spec) = (&tool.options, &tool.spec);
    let mut advice = slips(tool);
    let mut advise_if = |applies: bool, text: &str| advice.extend(applies.then(|| text.to_owned()));
    advise_if(
        options.sql.as_ref().is_some_and(|sql| sql.looks_like_a_write()) && tool.own_effect == Effect::Read,
        "its SQL looks like a write, which the database will refuse without `effect: write` or `effect: idempotent`",
    );
    for name in injected_but_not_in_once_key(tool) {
        advise_if(
            true,
            &format!(
                "its `once` key ignores the injected `{name}`, so one caller's call can block or answer another's. Add {{{{ args.{name} }}}} to the key"
            ),
        );
    }
    if options.is_hidden() {
        return advice;
    }
    let words = options.description.as_deref().unwrap_or_default().split_whitespace().count();
    advise_if(
        words < FEWEST_WORDS,
        "its description is thin. Say what it does, when to use it and what it returns",
    );
    let is_limited =
        options.rate_limit.is_some() || options.once.is_some() || spec.approval || options.is_capped();
    advise_if(
        spec.effect == Effect::Write && !is_limited,
        "it writes with no limit. Add `rate_limit`, `max_calls_per_turn`, `once` or `approval`",
    );
    let properties = spec.input_schema["properties"].as_object();
    let has_failing_example = options.examples.iter().flatten().any(|example| example.error.is_some());
    advise_if(
        properties.is_some_and(|properties| !properties.is_empty()) && !has_failing_example,
        "it has no failing example to show what is refused",
    );
    let has_root_combinator = ["anyOf", "oneOf", "allOf", "not", "if"]
        .iter()
        .any(|keyword| spec.input_schema.get(keyword).is_some());
    advise_if(
        has_root_combinator,
        "providers refuse a combinator at the root of a schema, so models are shown a looser one",
    );
    advise_if(
        !Format::Openai.can_be_strict(spec),
        "its schema takes free-form values, which providers refuse in strict mode",
    );

    for (name, schema) in properties.into_iter().flatten() {
        advise_if(
            schema.get("description").is_none() && schema.get("$ref").is_none(),
            &format!("the parameter `{name}` has no description"),
        );
        if let Some(bound) = missing_bound(schema) {
            advise_if(true, &format!("the parameter `{name}` is unbounded. Give it `{bound}`"));
        }
    }
    advice
}

/// The injected arguments that differ between callers, and that the `once` key reads neither directly nor at their source.
fn injected_but_not_in_once_key(tool: &Tool) -> Vec<&String> {
    let Some(once) = &tool.options.once else { return Vec::new() };
    let in_key = once.key.reads();
    let is_in_key = |name: &str| {
        in_key
            .iter()
            .any(|read| name.strip_prefix(*read).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    };
    let is_ignored = |(name, template): &(&String, &Template)| {
        !is_in_key(&format!("args.{name}")) && !template.reads().iter().all(|source| is_in_key(source))
    };
    tool.options.inject.iter().flatten().filter(is_ignored).map(|(name, _)| name).collect()
}

/// Names that look misspelt. They are no errors, since `default` may cover one and a type may be any text.
fn slips(tool: &Tool) -> Vec<String> {
    let options = &tool.options;
    let injected = options.inject.iter().flatten();
    let parameters = options.params.iter().flatten().map(|(name, _)| name.as_str());
    let arguments = parameters.chain(injected.clone().map(|(name, _)| name.as_str()));
    let templates =
        [&options.content, &options.artifact, &options.update, &options.goto].into_iter().flatten();
    let reads = (templates.chain(injected.map(|(_, template)| template)).flat_map(Template::reads))
        .chain(options.require.iter().flatten().flat_map(|rule| rule.that.reads()));
    let undefined = reads.filter_map(|read| match read.split('.').collect::<Vec<_>>()[..] {
        ["args", name, ..]
            if options.input_schema.is_none() && !arguments.clone().any(|known| known == name) =>
        {
            Some(format!(
                "a template reads `args.{name}`, which is no parameter. {}",
                text::suggest(name, arguments.clone())
            ))
        }
        [name, ..] if !template::is_variable(name) && name != "headers" => {
            Some(format!("a template reads `{name}`, which is never defined"))
        }
        _ => None,
    });
    let is_no_code = |name: &&String| {
        !name.contains(char::is_uppercase) && json::typed::<ErrorCode>(name.as_str().into()).is_err()
    };
    let uncaught = tool.on_error.caught().iter().filter(is_no_code);
    undefined.chain(uncaught.map(|name| format!("`catch` names `{name}`, which is no error code"))).collect()
}

fn missing_bound(schema: &Value) -> Option<&'static str> {
    let bounds: &[&str] = match schema["type"].as_str()? {
        "string" => &["maxLength", "pattern", "format"],
        "integer" | "number" => &["maximum", "exclusiveMaximum"],
        "array" => &["maxItems"],
        _ => return None,
    };
    (!bounds.iter().chain(&["enum", "const"]).any(|keyword| schema.get(keyword).is_some()))
        .then_some(bounds[0])
}
