//! A tool's input schema, and the steps that take a model's arguments to ones that its body can trust.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::validator::{Author, Validator};
use super::{Param, aliases, check_complexity, nulls, params, repair, view};
use crate::json::{Object, SharedObject};
use crate::text;

/// Keys of ours that may sit in a schema, and that no provider should see.
const OWN_KEYS: [&str; 2] = ["normalize", "hint"];

/// Marks a parameter that only the calls of a provider's own tool are given.
pub const UNLISTED: &str = "x-toolyard-unlisted";

#[derive(Clone)]
pub struct Arguments {
    validator: Validator,
    /// Whether the schema has anything for [`Self::complete`] to apply.
    completes: bool,
    /// Of an upstream's schema: the parameters whose defaults are the config's, and so the only ones to be filled in.
    own_defaults: Option<Vec<String>>,
    has_odd_keys: bool,
    /// It has something that callers are not shown as it is.
    has_own_keys: bool,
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
        Self::around(schema, |schema| Validator::by(author, schema))
    }

    pub fn of_api(schema: Value) -> Self {
        let Ok(arguments) = Self::around(schema, |schema| Ok::<_, Infallible>(Validator::of_api(schema)));
        arguments.leaving_defaults()
    }

    fn around<E>(mut schema: Value, compile: impl FnOnce(Value) -> Result<Validator, E>) -> Result<Self, E> {
        let (mut completes, mut has_odd_keys, mut has_own_keys) = (false, false, false);
        view::for_each_subschema(&mut schema, &mut |node| {
            completes |= node.contains_key("default") || node.contains_key("normalize");
            has_own_keys |= OWN_KEYS.iter().chain([&UNLISTED]).any(|key| node.contains_key(*key));
            let properties = node.get("properties").and_then(Value::as_object);
            has_odd_keys |=
                properties.is_some_and(|properties| properties.keys().any(|name| aliases::is_odd(name)));
        });
        Ok(Self {
            validator: compile(schema)?,
            completes,
            own_defaults: None,
            has_odd_keys,
            has_own_keys,
            code: None,
        })
    }

    /// Whether a schema that is not compiled until its first call will compile then.
    pub fn check_schema(&self) -> Result<(), String> {
        self.validator.check_schema()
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
        Self { completes: false, own_defaults: Some(Vec::new()), ..self }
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
        Ok(Self { validator: Validator::by(self.validator.author(), schema)?, ..self })
    }

    /// The same, with each of these merged over the parameter of its name, or else added.
    pub fn overlaid(&self, params: Object) -> Result<Self, String> {
        if params.is_empty() {
            return Ok(self.clone());
        }
        let mut schema = self.validator.schema().clone();
        let with_defaults: Vec<_> = params
            .iter()
            .filter(|(_, param)| param.get("default").is_some())
            .map(|(name, _)| name.clone())
            .collect();
        params.into_iter().try_for_each(|(name, written)| params::overlay(&mut schema, &name, written))?;
        check_complexity(&schema)?;
        self.changed_to(schema, with_defaults)
    }

    /// The same, with each of these in the place of the parameter of its name.
    pub fn with_replaced(&self, params: &IndexMap<String, Param>) -> Result<Self, String> {
        let mut schema = self.validator.schema().clone();
        for (name, param) in params {
            let names =
                schema["properties"].as_object().into_iter().flat_map(Object::keys).map(String::as_str);
            if schema["properties"].get(name).is_none() {
                return Err(format!(
                    "this tool has no parameter `{name}`. {}",
                    text::suggest(name, names.collect::<Vec<_>>())
                ));
            }
            params::replace(&mut schema, name, param);
        }
        Validator::compile(params::object_schema(params))?;
        self.changed_to(schema, params.keys().cloned().collect())
    }

    /// Another schema, which is read as leniently as this one.
    pub fn with_schema(&self, schema: Value) -> Result<Self, String> {
        Validator::compile(schema.clone())?;
        Self::by(self.validator.author(), schema)
    }

    fn changed_to(&self, schema: Value, with_defaults: Vec<String>) -> Result<Self, String> {
        let own_defaults = self.own_defaults.clone().map(|earlier| [earlier, with_defaults].concat());
        Ok(Self { code: self.code, own_defaults, ..Self::by(self.validator.author(), schema)? })
    }

    /// The schema as callers see it.
    pub fn published(&self) -> Arc<Value> {
        // Nobody chose an API's names with models in mind, so they are made legal for every reader.
        let renames = self.has_odd_keys && self.validator.author() == Author::Api;
        if !self.has_own_keys && !renames {
            return self.validator.shared_schema();
        }
        let mut schema = self.validator.schema().clone();
        view::for_each_subschema(&mut schema, &mut |node| {
            node.retain(|key, _| !OWN_KEYS.contains(&key.as_str()))
        });
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|_, property| property.get(UNLISTED).is_none());
        }
        if renames {
            schema.as_object_mut().map(aliases::rename_in);
        }
        schema.into()
    }

    /// Mends what has exactly one reading, noting each change.
    pub fn repair(&self, mut args: SharedObject, repairs: &mut Vec<String>) -> SharedObject {
        if self.has_odd_keys {
            repair::restore_keys(self.validator.schema(), args.to_mut(), repairs);
        }
        if args.contains_key(nulls::SET_TO_NULL) {
            nulls::settle(self.validator.schema(), args.to_mut());
        }
        if let Some(name) = self.code
            && let Some(code) =
                args.get(name).and_then(Value::as_str).and_then(repair::inside_fence).map(Value::from)
        {
            repairs.push(format!("{name}: removed a code fence"));
            args.to_mut()[name] = code;
        }
        let valid = self.accepts(&args);
        if !valid || repair::has_whole_floats(args.as_value()) {
            repair::repair(
                self.validator.schema(),
                args.to_mut(),
                valid,
                self.validator.author() == Author::Api,
                repairs,
            );
        }
        args
    }

    pub fn accepts(&self, args: &SharedObject) -> bool {
        self.validator.accepts(args.as_value())
            || matches!(self.to_be_judged(args), Cow::Owned(rest) if self.validator.accepts(&rest))
    }

    /// An API reads null under a key of a map as "remove it", and few documents think to allow that.
    fn to_be_judged<'a>(&self, args: &'a SharedObject) -> Cow<'a, Value> {
        match self.validator.author() {
            Author::Api => Cow::Owned(nulls::without_free_form(self.validator.schema(), args.as_value())),
            Author::Other | Author::Function => Cow::Borrowed(args.as_value()),
        }
    }

    /// Applies defaults and `normalize`, and validates. The error has a line for each bad field.
    pub fn complete(&self, mut args: SharedObject) -> Result<SharedObject, Vec<String>> {
        let accepts = |args: &SharedObject| self.accepts(args);
        if self.completes {
            let sent = args.clone();
            let schema = self.validator.schema();
            match (&self.own_defaults, self.validator.author()) {
                (Some(own), _) => repair::complete_top_level(schema, args.to_mut(), |name| {
                    own.iter().any(|own| own == name)
                }),
                (None, Author::Function) => repair::complete_top_level(schema, args.to_mut(), |_| true),
                (None, _) => repair::complete(schema, args.to_mut()),
            }
            // A default that breaks its own schema is not the model's mistake.
            if !accepts(&args) && accepts(&sent) && !self.normalizes(sent.as_value()) {
                args = sent;
            }
        }
        let mut complaints = repair::inexact_integers(self.validator.schema(), args.as_value());
        if let Some(complaint) = nulls::complaint(self.validator.schema(), &args) {
            complaints.push(complaint);
        } else if !accepts(&args) {
            complaints.extend(self.validator.complaints(&self.to_be_judged(&args)));
        }
        if complaints.is_empty() { Ok(args) } else { Err(complaints) }
    }

    fn normalizes(&self, args: &Value) -> bool {
        let mut normalized = args.clone();
        repair::normalize(self.validator.schema(), &mut normalized);
        normalized != *args
    }
}
