//! One operation, read into a tool's name, description and arguments.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::request::{Encoding, OperationBody, Parameter, Payload};
use super::schemas::{bundle, drop_read_only, follow};
use crate::json::{self, Object};
use crate::schema::Arguments;
use crate::source::http::{HttpSource, effect_of};
use crate::tool::Built;
use crate::tool::toolkit::{Ready, unique_name};

/// Headers that carry a caller's identity or trusted data, which a model must never choose.
const RESERVED_HEADERS: [&str; 11] = [
    "accept",
    "authorization",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "idempotency-key",
    "prefer",
    "toolyard-context",
    "toolyard-thread",
    "toolyard-user",
];

pub struct Operation<'a> {
    pub spec: &'a Value,
    pub path: &'a str,
    pub method: &'a str,
    /// The path's entry, which holds the parameters that its operations share.
    pub item: &'a Value,
}

/// The tool's input schema, as it is built up.
#[derive(Default)]
struct Inputs {
    properties: Object,
    required: Vec<String>,
    is_open: bool,
}

impl Inputs {
    /// Gives the argument's name, which has the place added if another has taken the plain one.
    fn add(
        &mut self,
        name: &str,
        place: &str,
        mut schema: Value,
        description: &Value,
        required: bool,
    ) -> String {
        let name =
            if self.properties.contains_key(name) { format!("{name}_{place}") } else { name.to_owned() };
        if schema.is_object() && description.is_string() {
            schema["description"] = description.clone();
        }
        self.properties.insert(name.clone(), schema);
        self.required.extend(required.then(|| name.clone()));
        name
    }
}

impl Operation<'_> {
    fn own(&self) -> &Value {
        &self.item[self.method]
    }

    pub fn name(&self) -> String {
        let words = self.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let made_up = || [self.method].into_iter().chain(words).collect::<Vec<_>>().join("_");
        self.own()["operationId"].as_str().filter(|id| !id.is_empty()).map_or_else(made_up, str::to_owned)
    }

    fn description(&self) -> String {
        match ["summary", "description"].map(|key| self.own()[key].as_str().unwrap_or_default().trim()) {
            ["", ""] => format!("{} {}", self.method.to_uppercase(), self.path),
            [summary, description] if description.starts_with(summary) => description.to_owned(),
            [summary, description] => format!("{summary}\n\n{description}").trim_end().to_owned(),
        }
    }

    pub fn import(&self, source: &Arc<HttpSource>, taken: &mut HashSet<String>) -> Result<Ready, String> {
        let mut inputs = Inputs::default();
        let parameters = self.parameters(source, &mut inputs)?;
        let payload = self.payload(&mut inputs)?;
        let Inputs { properties, required, is_open } = inputs;
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": is_open});
        let arguments = Arguments::from_schema(bundle(self.spec, schema)?)?.leaving_defaults();

        let method: reqwest::Method =
            self.method.to_uppercase().parse().map_err(|_| "its method is not valid")?;
        let effect = json::typed(self.own()["x-effect"].clone()).unwrap_or(effect_of(&method));
        let body = OperationBody {
            source: Arc::clone(source),
            method,
            path: self.path.to_owned(),
            parameters,
            payload,
        };
        let tags =
            json::items(&self.own()["tags"]).iter().map(|tag| json::as_text(tag).into_owned()).collect();
        Ok(Ready {
            tags,
            ..Ready::imported(
                &unique_name(&self.name(), taken),
                &self.description(),
                arguments,
                Built::new(body, effect),
            )
        })
    }

    fn parameters(&self, source: &HttpSource, inputs: &mut Inputs) -> Result<Vec<Parameter>, String> {
        let mut declared = Vec::<&Value>::new();
        for parameter in
            [self.item, self.own()].into_iter().flat_map(|holder| json::items(&holder["parameters"]))
        {
            let parameter = follow(self.spec, parameter)?;
            declared
                .retain(|shared| (&shared["name"], &shared["in"]) != (&parameter["name"], &parameter["in"]));
            declared.push(parameter);
        }
        let mut parameters = Vec::new();
        for parameter in declared {
            let (name, place) = parameter["name"]
                .as_str()
                .zip(parameter["in"].as_str())
                .ok_or("a parameter has no `name` or `in`")?;
            if place == "header"
                && (RESERVED_HEADERS.contains(&name.to_lowercase().as_str()) || source.sets_header(name))
            {
                continue;
            }
            let as_json = parameter["content"].as_object().and_then(|content| content.values().next());
            let schema = as_json
                .unwrap_or(parameter)
                .get("schema")
                .cloned()
                .unwrap_or_else(|| json!({"type": "string"}));
            let argument = inputs.add(
                name,
                place,
                schema,
                &parameter["description"],
                parameter["required"] == true || place == "path",
            );
            parameters.push(Parameter::new(argument, name, place, parameter, as_json.is_some())?);
        }
        let mut placeholders = self.path.split('{').skip(1).filter_map(|rest| rest.split('}').next());
        match placeholders
            .find(|placeholder| !parameters.iter().any(|parameter| parameter.fills(placeholder)))
        {
            Some(placeholder) => Err(format!("no parameter fills {{{placeholder}}}")),
            None => Ok(parameters),
        }
    }

    /// A body that is a plain object gives its fields as arguments. Any other is the one argument `body`.
    fn payload(&self, inputs: &mut Inputs) -> Result<Option<Payload>, String> {
        let body = follow(self.spec, &self.own()["requestBody"])?;
        let Some(content) = body["content"].as_object().filter(|content| !content.is_empty()) else {
            return Ok(None);
        };
        let usable = content
            .iter()
            .filter_map(|(media_type, media)| Some((Encoding::of(media_type)?, media_type, media)));
        let unusable = || {
            format!(
                "its body is {}, and only JSON, forms and text can be sent",
                crate::text::list(content.keys().map(String::as_str))
            )
        };
        let (encoding, media_type, media) =
            usable.min_by_key(|(encoding, ..)| *encoding).ok_or_else(unusable)?;
        let (required, written) =
            (body["required"] == true, media.get("schema").cloned().unwrap_or_else(|| json!({})));

        let mut schema = json::into_object(follow(self.spec, &written)?.clone());
        drop_read_only(self.spec, &mut schema);
        let is_plain = !["allOf", "anyOf", "oneOf", "not", "if", "patternProperties"]
            .iter()
            .any(|keyword| schema.contains_key(*keyword));
        let others = schema.get("additionalProperties");
        let fields = schema.get("properties").and_then(Value::as_object).filter(|fields| {
            is_plain
                && !others.is_some_and(Value::is_object)
                && !fields.keys().any(|name| inputs.properties.contains_key(name))
        });
        let argument = match fields {
            Some(fields) => {
                let is_required = |name: &str| {
                    required
                        && schema
                            .get("required")
                            .is_some_and(|names| json::items(names).contains(&name.into()))
                };
                fields.iter().for_each(|(name, field)| {
                    drop(inputs.add(name, "body", field.clone(), &Value::Null, is_required(name)))
                });
                inputs.is_open = others == Some(&true.into());
                None
            }
            None => Some(inputs.add("body", "body", written, &body["description"], required)),
        };
        Ok(Some(Payload {
            argument,
            encoding,
            media_type: media_type.replace("*/*", "application/json"),
            required,
        }))
    }
}
