//! JSON Schema for arguments and results: building it, repairing values to fit it, explaining misfits.

mod explain;
pub mod export;
mod params;
mod repair;
mod view;

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub use params::{Param, apply_nullable};
pub use view::{for_each_subschema, resolve};

use crate::json::{self, Object};

/// Keys of ours that may sit in a schema, and that no provider should see.
const OWN_KEYS: [&str; 2] = ["normalize", "hint"];

/// A compiled JSON Schema.
#[derive(Clone)]
pub struct Validator(Arc<(Value, jsonschema::Validator)>);

impl Validator {
    pub fn compile(schema: Value) -> Result<Self, String> {
        let compiled = jsonschema::options().should_validate_formats(true).build(&schema).map_err(
            |error| match error.instance_path().as_str() {
                "" => format!("this is not a valid JSON Schema: {error}"),
                path => format!("this is not a valid JSON Schema, at `{path}`: {error}"),
            },
        )?;
        Ok(Self(Arc::new((schema, compiled))))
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
        explain::complaints(self.schema(), value, self.0.1.iter_errors(value))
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
pub struct Arguments {
    validator: Validator,
    /// Whether the schema has anything for [`Self::complete`] to apply.
    completes: bool,
}

impl Arguments {
    pub fn from_params<'a>(
        params: impl IntoIterator<Item = (&'a String, &'a Param)>,
    ) -> Result<Self, String> {
        Self::from_schema(params::object_schema(params))
    }

    pub fn from_schema(mut schema: Value) -> Result<Self, String> {
        match schema.as_object_mut().map(|root| root.entry("type").or_insert_with(|| "object".into())) {
            Some(kind) if kind == "object" => {}
            _ => return Err("an input schema must describe an object".to_owned()),
        }
        let mut completes = false;
        view::for_each_subschema(&mut schema, &mut |node| {
            completes |= node.contains_key("default") || node.contains_key("normalize");
        });
        Ok(Self { validator: Validator::compile(schema)?, completes })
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
        Ok(Self { validator: Validator::compile(schema)?, ..self })
    }

    /// The schema as callers see it.
    pub fn published(&self) -> Value {
        let mut schema = self.validator.schema().clone();
        view::for_each_subschema(&mut schema, &mut |node| {
            node.retain(|key, _| !OWN_KEYS.contains(&key.as_str()))
        });
        schema
    }

    /// Mends what has exactly one reading, noting each change.
    pub fn repair(&self, args: Object, repairs: &mut Vec<String>) -> Object {
        let mut args = Value::Object(args);
        let valid = self.validator.accepts(&args);
        repair::repair(self.validator.schema(), &mut args, valid, repairs);
        json::into_object(args)
    }

    /// Applies defaults and `normalize`, and validates. The error has a line for each bad field.
    pub fn complete(&self, args: Object) -> Result<Object, Vec<String>> {
        let mut args = Value::Object(args);
        if self.completes {
            let sent = args.clone();
            repair::complete(self.validator.schema(), &mut args);
            // A default that breaks its own schema is not the model's mistake.
            if !self.validator.accepts(&args) && self.validator.accepts(&sent) && !self.normalizes(&sent) {
                args = sent;
            }
        }
        let mut complaints = repair::inexact_integers(self.validator.schema(), &args);
        if !self.validator.accepts(&args) {
            complaints.extend(self.validator.complaints(&args));
        }
        if complaints.is_empty() { Ok(json::into_object(args)) } else { Err(complaints) }
    }

    fn normalizes(&self, args: &Value) -> bool {
        let mut normalized = args.clone();
        repair::normalize(self.validator.schema(), &mut normalized);
        normalized != *args
    }
}

#[cfg(test)]
mod tests;
