//! A JSON Schema, and the judgement of values by it.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, OnceLock};

use jiff::fmt::temporal::Pieces;
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::view::for_each_subschema;
use super::{effort, explain, misfit};
use crate::capacity::long_work;

#[derive(Clone)]
pub struct Validator {
    schema: Arc<Value>,
    author: Author,
    compiled: Arc<OnceLock<Compiled>>,
}

type Compiled = Result<jsonschema::Validator, String>;

/// Whose schema it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    Other,
    /// A signature's. Its times need no offset, as the language's own do not, and it can tell a nested field that was
    /// left out from one that has its default.
    Function,
    /// A published API's. There may be thousands, so each is compiled when it is first needed.
    Api,
}

impl Author {
    fn compile(self, schema: &Value) -> Compiled {
        let options = jsonschema::options().should_validate_formats(true);
        let options = match self {
            Self::Other => options,
            Self::Function => options
                .with_format("date-time", |text: &str| Pieces::parse(text).is_ok())
                .with_format("time", |text: &str| {
                    text.trim_end_matches(['Z', 'z']).parse::<jiff::civil::Time>().is_ok()
                }),
            Self::Api => options.with_format("date-time", is_time_of_an_api),
        };
        options.build(schema).map_err(|error| match error.instance_path().as_str() {
            "" => format!("this is not a valid JSON Schema: {error}"),
            path => format!("this is not a valid JSON Schema, at `{path}`: {error}"),
        })
    }
}

/// Some services write an offset with no colon, and take no other.
fn is_time_of_an_api(text: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([0-9-]{10}[Tt ][0-9:]{8})(\.[0-9]+)?([Zz]|[+-][0-9]{2}:?[0-9]{2})$")
            .expect("the pattern is valid")
    });
    TIME.captures(text).is_some_and(|parts| Pieces::parse(&[&parts[1], &parts[3]].concat()).is_ok())
}

/// Services write patterns for their own engines. One that this engine cannot take is left for the service to check.
fn without_foreign_patterns(mut schema: Value) -> Value {
    let compiles = |pattern: &str| jsonschema::validator_for(&json!({"pattern": pattern})).is_ok();
    for_each_subschema(&mut schema, &mut |node| {
        if node.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !compiles(pattern)) {
            node.shift_remove("pattern");
        }
        if node
            .get("patternProperties")
            .and_then(Value::as_object)
            .is_some_and(|all| !all.keys().all(|key| compiles(key)))
        {
            node.retain(|keyword, _| keyword != "patternProperties" && keyword != "additionalProperties");
        }
    });
    schema
}

impl Validator {
    pub fn compile(schema: Value) -> Result<Self, String> {
        Self::by(Author::Other, schema)
    }

    pub(super) fn by(author: Author, schema: Value) -> Result<Self, String> {
        let compiled = match author {
            Author::Api => OnceLock::new(),
            _ => Ok(author.compile(&schema)?).into(),
        };
        Ok(Self { schema: schema.into(), author, compiled: compiled.into() })
    }

    pub(super) fn of_api(schema: Value) -> Self {
        Self { schema: schema.into(), author: Author::Api, compiled: Arc::default() }
    }

    fn compile_late(&self) -> Compiled {
        self.author
            .compile(&self.schema)
            .or_else(|_| self.author.compile(&without_foreign_patterns(Value::clone(&self.schema))))
    }

    pub(super) fn compiled(&self) -> Result<&jsonschema::Validator, &String> {
        self.compiled
            .get()
            .unwrap_or_else(|| long_work::run(|| self.compiled.get_or_init(|| self.compile_late())))
            .as_ref()
    }

    /// Finds now what the first call would, and keeps nothing.
    pub(super) fn check_schema(&self) -> Result<(), String> {
        if self.compiled.get().is_some_and(Result::is_ok) { Ok(()) } else { self.compile_late().map(drop) }
    }

    /// Otherwise the schema only describes values, and any is accepted.
    pub fn enforced_if(self, is_enforced: bool) -> Self {
        if is_enforced {
            self
        } else {
            Self { compiled: Arc::new(Author::Other.compile(&true.into()).into()), ..self }
        }
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    pub(super) fn shared_schema(&self) -> Arc<Value> {
        Arc::clone(&self.schema)
    }

    pub(super) fn author(&self) -> Author {
        self.author
    }

    pub fn accepts(&self, value: &Value) -> bool {
        self.compiled().is_ok_and(|compiled| compiled.is_valid(value))
    }

    /// Names every rule that the value breaks.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.accepts(value) { Ok(()) } else { Err(self.complaints(value).join("; ")) }
    }

    pub(super) fn complaints(&self, value: &Value) -> Vec<String> {
        let compiled = match self.compiled() {
            Ok(compiled) => compiled,
            Err(reason) => {
                return vec![format!(
                    "no value can be checked, since the tool's own schema is at fault: {reason}"
                )];
            }
        };
        // The validator builds every error of every alternative before it gives the first.
        if effort::is_cheap_to_explain(self.schema(), value) {
            return explain::complaints(self.schema(), value, compiled.iter_errors(value));
        }
        let mut complaints = misfit::plain_misfits(self.schema(), value);
        if complaints.is_empty() && effort::is_cheap_to_find_one_error(self.schema(), value) {
            complaints =
                explain::complaints(self.schema(), value, compiled.validate(value).err().into_iter());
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
