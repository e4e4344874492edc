//! JSON Schema for arguments and results: building it, repairing values to fit it, explaining misfits.

pub mod aliases;
pub mod components;
mod effort;
mod explain;
pub mod export;
mod misfit;
mod params;
mod repair;
pub mod strict;
mod trail;
pub mod typescript;
mod view;

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub use effort::check_complexity;
pub use params::{Param, apply_nullable};
pub use view::{for_each_subschema, resolve};

use crate::json::{Object, SharedObject};

/// Keys of ours that may sit in a schema, and that no provider should see.
const OWN_KEYS: [&str; 2] = ["normalize", "hint"];

/// Marks a parameter that only the calls of a provider's own tool are given.
pub const UNLISTED: &str = "x-toolyard-unlisted";

/// A compiled JSON Schema.
#[derive(Clone)]
pub struct Validator(Arc<(Value, jsonschema::Validator)>);

/// Whose schema it is.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Other,
    /// A signature's. Its times need no offset, as the language's own do not, and it can tell a nested field that was
    /// left out from one that has its default.
    Function,
}

impl Validator {
    pub fn compile(schema: Value) -> Result<Self, String> {
        Self::compile_for(Author::Other, schema)
    }

    fn compile_for(author: Author, schema: Value) -> Result<Self, String> {
        let mut options = jsonschema::options().should_validate_formats(true);
        if author == Author::Function {
            options = options
                .with_format("date-time", |text: &str| jiff::fmt::temporal::Pieces::parse(text).is_ok())
                .with_format("time", |text: &str| {
                    text.trim_end_matches(['Z', 'z']).parse::<jiff::civil::Time>().is_ok()
                });
        }
        let compiled = options.build(&schema).map_err(|error| match error.instance_path().as_str() {
            "" => format!("this is not a valid JSON Schema: {error}"),
            path => format!("this is not a valid JSON Schema, at `{path}`: {error}"),
        })?;
        Ok(Self(Arc::new((schema, compiled))))
    }

    /// Otherwise the schema only describes values, and any is accepted.
    pub fn enforced_if(self, is_enforced: bool) -> Self {
        match jsonschema::validator_for(&Value::Bool(true)) {
            Ok(anything) if !is_enforced => Self(Arc::new((self.schema().clone(), anything))),
            _ => self,
        }
    }

    pub fn schema(&self) -> &Value {
        &self.0.0
    }

    pub fn accepts(&self, value: &Value) -> bool {
        self.0.1.is_valid(value)
    }

    /// Names every rule that the value breaks.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.accepts(value) { Ok(()) } else { Err(self.complaints(value).join("; ")) }
    }

    fn complaints(&self, value: &Value) -> Vec<String> {
        // The validator builds every error of every alternative before it gives the first.
        if effort::is_cheap_to_explain(self.schema(), value) {
            return explain::complaints(self.schema(), value, self.0.1.iter_errors(value));
        }
        let mut complaints = misfit::plain_misfits(self.schema(), value);
        if complaints.is_empty() && effort::is_cheap_to_find_one_error(self.schema(), value) {
            complaints =
                explain::complaints(self.schema(), value, self.0.1.validate(value).err().into_iter());
        }
        if complaints.is_empty() {
            complaints.push(
                "the value does not fit the schema, and is too large or too deep to say where".to_owned(),
            );
        }
        complaints
    }
}

impl<'de> Deserialize<'de> for Validator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::compile(Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl JsonSchema for Validator {
    fn schema_name() -> Cow<'static, str> {
        "JsonSchema".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["object", "boolean"], "description": "A JSON Schema."})
    }
}

/// A tool's input schema, and the steps that take a model's arguments to ones that its body can trust.
#[derive(Clone)]
pub struct Arguments {
    validator: Validator,
    /// Whether the schema has anything for [`Self::complete`] to apply.
    completes: bool,
    has_odd_keys: bool,
    author: Author,
    /// The parameter that holds code, which models like to put in a Markdown fence.
    code: Option<&'static str>,
}

impl Arguments {
    pub fn from_params<'a>(
        params: impl IntoIterator<Item = (&'a String, &'a Param)>,
    ) -> Result<Self, String> {
        Self::from_schema(params::object_schema(params))
    }

    pub fn from_schema(schema: Value) -> Result<Self, String> {
        Self::by(Author::Other, schema)
    }

    pub fn of_function(schema: Value) -> Result<Self, String> {
        Self::by(Author::Function, schema)
    }

    fn by(author: Author, mut schema: Value) -> Result<Self, String> {
        match schema.as_object_mut().map(|root| root.entry("type").or_insert_with(|| "object".into())) {
            Some(kind) if kind == "object" => {}
            _ => return Err("an input schema must describe an object".to_owned()),
        }
        let (mut completes, mut has_odd_keys) = (false, false);
        view::for_each_subschema(&mut schema, &mut |node| {
            completes |= node.contains_key("default") || node.contains_key("normalize");
            let properties = node.get("properties").and_then(Value::as_object);
            has_odd_keys |=
                properties.is_some_and(|properties| properties.keys().any(|name| aliases::is_odd(name)));
        });
        Ok(Self {
            validator: Validator::compile_for(author, schema)?,
            completes,
            has_odd_keys,
            author,
            code: None,
        })
    }

    pub fn with_code_in(self, parameter: &'static str) -> Self {
        Self { code: Some(parameter), ..self }
    }

    /// The parameters that take a date and time, or a list of them.
    pub fn date_times(&self) -> Vec<String> {
        let root = view::View::of(self.validator.schema());
        let is_date_time = |view: &view::View| view.all("format").any(|format| format == "date-time");
        let takes_one =
            |name: &&str| is_date_time(&root.property(name)) || is_date_time(&root.property(name).item(0));
        root.property_names().filter(takes_one).map(str::to_owned).collect()
    }

    /// For an upstream's schema, whose `default`s say what the upstream does by itself. Sent along in a
    /// PATCH, they would overwrite what it has stored.
    pub fn leaving_defaults(self) -> Self {
        Self { completes: false, ..self }
    }

    /// The same schema without these parameters, which the model is not to know of.
    pub fn without<'a>(self, names: impl Iterator<Item = &'a String>) -> Result<Self, String> {
        let hidden: Vec<_> =
            names.filter(|name| self.validator.schema()["properties"].get(name).is_some()).collect();
        if hidden.is_empty() {
            return Ok(self);
        }
        let mut schema = self.validator.schema().clone();
        if let Some(properties) = schema["properties"].as_object_mut() {
            properties.retain(|name, _| !hidden.contains(&name));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| !hidden.iter().any(|hidden| name == *hidden));
        }
        Ok(Self { validator: Validator::compile_for(self.author, schema)?, ..self })
    }

    /// The same, with each of these merged over the parameter of its name, or else added.
    pub fn overlaid(&self, params: Object) -> Result<Self, String> {
        if params.is_empty() {
            return Ok(self.clone());
        }
        let mut schema = self.validator.schema().clone();
        params.into_iter().try_for_each(|(name, written)| params::overlay(&mut schema, &name, written))?;
        check_complexity(&schema)?;
        Ok(Self { code: self.code, ..Self::by(self.author, schema)? })
    }

    /// The schema as callers see it.
    pub fn published(&self) -> Value {
        let mut schema = self.validator.schema().clone();
        view::for_each_subschema(&mut schema, &mut |node| {
            node.retain(|key, _| !OWN_KEYS.contains(&key.as_str()))
        });
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|_, property| property.get(UNLISTED).is_none());
        }
        schema
    }

    /// Mends what has exactly one reading, noting each change.
    pub fn repair(&self, mut args: SharedObject, repairs: &mut Vec<String>) -> SharedObject {
        if self.has_odd_keys {
            repair::restore_keys(self.validator.schema(), args.to_mut(), repairs);
        }
        if let Some(name) = self.code
            && let Some(code) =
                args.get(name).and_then(Value::as_str).and_then(repair::inside_fence).map(Value::from)
        {
            repairs.push(format!("{name}: removed a code fence"));
            args.to_mut()[name] = code;
        }
        let valid = self.validator.accepts(args.as_value());
        if !valid || repair::has_whole_floats(args.as_value()) {
            repair::repair(self.validator.schema(), args.to_mut(), valid, repairs);
        }
        args
    }

    /// Applies defaults and `normalize`, and validates. The error has a line for each bad field.
    pub fn complete(&self, mut args: SharedObject) -> Result<SharedObject, Vec<String>> {
        let accepts = |args: &SharedObject| self.validator.accepts(args.as_value());
        if self.completes {
            let sent = args.clone();
            match self.author {
                Author::Other => repair::complete(self.validator.schema(), args.to_mut()),
                Author::Function => repair::complete_top_level(self.validator.schema(), args.to_mut()),
            }
            // A default that breaks its own schema is not the model's mistake.
            if !accepts(&args) && accepts(&sent) && !self.normalizes(sent.as_value()) {
                args = sent;
            }
        }
        let mut complaints = repair::inexact_integers(self.validator.schema(), args.as_value());
        if !accepts(&args) {
            complaints.extend(self.validator.complaints(args.as_value()));
        }
        if complaints.is_empty() { Ok(args) } else { Err(complaints) }
    }

    fn normalizes(&self, args: &Value) -> bool {
        let mut normalized = args.clone();
        repair::normalize(self.validator.schema(), &mut normalized);
        normalized != *args
    }
}

#[cfg(test)]
mod tests;
