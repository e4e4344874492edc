//! One operation, read into a tool's name, description and arguments.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::documents::{Documents, Located};
use super::inputs::Inputs;
use super::request::{OperationBody, Parameter};
use super::schemas::Schemas;
use super::{body, swagger};
use crate::json;
use crate::schema::Arguments;
use crate::source::files::FileSource;
use crate::source::http::{HttpSource, effect_of};
use crate::tool::Built;
use crate::tool::toolkit::Ready;

const METHODS: [&str; 7] = ["get", "put", "post", "delete", "patch", "head", "options"];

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

/// As much of an operation as it takes to choose it. The rest is not parsed yet.
pub struct Listed {
    pub id: String,
    pub tags: Vec<String>,
    path: String,
    method: &'static str,
    /// The path's entry, which holds the parameters that its operations share.
    item: Located,
    own: Result<Located, String>,
}

impl Listed {
    /// A path whose entry cannot be found is named in `skipped`.
    pub fn all(documents: &Documents, skipped: &mut Vec<String>) -> Result<Vec<Self>, String> {
        let Some(paths) = documents.main().child("paths") else { return Ok(Vec::new()) };
        let (paths, mut all) = (documents.follow_unparsed(paths)?, Vec::new());
        for path in paths.node.children().keys().filter(|path| !path.starts_with("x-")) {
            match paths.child(path).map(|item| documents.follow_unparsed(item)) {
                Some(Ok(item)) => all.extend(
                    METHODS.into_iter().filter_map(|method| Self::of(documents, path, method, &item)),
                ),
                Some(Err(reason)) => skipped.push(format!("the path {path} was not imported: {reason}")),
                None => {}
            }
        }
        Ok(all)
    }

    fn of(documents: &Documents, path: &str, method: &'static str, item: &Located) -> Option<Self> {
        let own = documents.follow_unparsed(item.child(method).filter(|own| !own.node.is_null())?);
        let member = |key| own.as_ref().map(|own| own.node.member(key)).unwrap_or_default();
        let words = path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let made_up = || [method].into_iter().chain(words).collect::<Vec<_>>().join("_");
        let id =
            member("operationId").as_str().filter(|id| !id.is_empty()).map_or_else(made_up, str::to_owned);
        let tags = json::items(&member("tags")).iter().map(|tag| json::as_text(tag).into_owned()).collect();
        Some(Self { id, tags, path: path.to_owned(), method, item: item.clone(), own })
    }

    /// A fragment only tells apart two operations that have one address.
    fn path_to_send(&self, parameters: &[Value]) -> String {
        let address = self.path.split('#').next().unwrap_or_default();
        let Some((path, query)) = address.split_once('?') else { return address.to_owned() };
        // Some documents also spell their query parameters out in the path.
        let is_declared = |pair: &str| {
            let mut in_query = parameters.iter().filter(|parameter| parameter["in"] == "query");
            pair.split_once("={").is_some_and(|(name, _)| in_query.any(|parameter| parameter["name"] == name))
        };
        format!("{path}?{}", query.split('&').filter(|pair| !is_declared(pair)).collect::<Vec<_>>().join("&"))
            .trim_end_matches('?')
            .to_owned()
    }

    fn description(&self, own: &Located) -> String {
        let texts = ["summary", "description"].map(|key| own.node.member(key));
        match texts.each_ref().map(|text| text.as_str().unwrap_or_default().trim()) {
            ["", ""] => format!("{} {}", self.method.to_uppercase(), self.path),
            [summary, description] if description.starts_with(summary) => description.to_owned(),
            [summary, description] => format!("{summary}\n\n{description}").trim_end().to_owned(),
        }
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({} {})", self.id, self.method.to_uppercase(), self.path)
    }
}

pub struct Importer<'a> {
    pub documents: &'a Documents,
    pub schemas: &'a Schemas<'a>,
    pub source: &'a Arc<HttpSource>,
    pub files: Option<&'a Arc<FileSource>>,
}

impl Importer<'_> {
    /// The tool, and whether its schema had to be abridged.
    pub fn import(&self, name: &str, listed: &Listed) -> Result<(Ready, bool), String> {
        let (own, mut inputs) = (listed.own.as_ref()?, Inputs::default());
        let mut declared = self.declared_parameters([&listed.item, own])?;
        let consumes = own
            .child("consumes")
            .map_or_else(|| self.documents.top_level("consumes"), |_| own.node.member("consumes"));
        let request_body = match swagger::take_body(&mut declared, &consumes)? {
            Some(body) => body,
            None => self.member(own, "requestBody")?,
        };
        let method: reqwest::Method =
            listed.method.to_uppercase().parse().map_err(|_| "its method is not valid")?;
        let path = listed.path_to_send(&declared);
        let parameters = self.parameters(&path, &declared, &mut inputs)?;
        let reader = body::Reader {
            documents: self.documents,
            schemas: self.schemas,
            has_files: self.files.is_some(),
            method: &method,
        };
        let payload = reader.read(&request_body, &mut inputs)?;
        let (schema, is_abridged) = self.schemas.bundle(inputs.into_schema())?;

        let effect = json::typed(own.node.member("x-effect")).unwrap_or(effect_of(&method));
        let uploads_from = self.files.filter(|_| payload.as_ref().is_some_and(|payload| payload.has_files()));
        let (source, files) = (Arc::clone(self.source), self.files.cloned());
        let built = Built::new(OperationBody { source, files, method, path, parameters, payload }, effect);
        let built = built.logged_in_by(self.source.login()).uploading_from(uploads_from);
        let ready = Ready::imported(name, &listed.description(own), Arguments::of_api(schema), built);
        Ok((Ready { tags: listed.tags.clone(), ..ready }, is_abridged))
    }

    fn member(&self, holder: &Located, key: &str) -> Result<Value, String> {
        holder.child(key).map_or(Ok(Value::Null), |part| self.documents.follow(&self.documents.parse(&part)?))
    }

    /// An operation's own take the place of its path's.
    fn declared_parameters(&self, holders: [&Located; 2]) -> Result<Vec<Value>, String> {
        let mut declared = Vec::<Value>::new();
        for holder in holders {
            let list = self.member(holder, "parameters")?;
            if !list.is_array() && !list.is_null() {
                return Err("its `parameters` are not a list".to_owned());
            }
            for parameter in json::items(&list) {
                let parameter = self.documents.follow(parameter)?;
                declared.retain(|shared| {
                    (&shared["name"], &shared["in"]) != (&parameter["name"], &parameter["in"])
                });
                declared.push(parameter);
            }
        }
        Ok(declared)
    }

    fn parameters(
        &self,
        path: &str,
        declared: &[Value],
        inputs: &mut Inputs,
    ) -> Result<Vec<Parameter>, String> {
        let mut parameters = Vec::new();
        for parameter in declared {
            let (name, place) = parameter["name"]
                .as_str()
                .zip(parameter["in"].as_str())
                .ok_or("a parameter has no `name` or `in`")?;
            if place == "header"
                && (RESERVED_HEADERS.contains(&name.to_lowercase().as_str()) || self.source.sets_header(name))
            {
                continue;
            }
            let content = parameter["content"].as_object().and_then(|content| content.iter().next());
            let schema = content.map_or(parameter, |(_, media)| media).get("schema").cloned();
            let schema = self.schemas.convert(schema.unwrap_or_else(|| json!({"type": "string"})))?;
            let required = if place == "path" {
                path.contains(&format!("{{{name}}}"))
            } else {
                parameter["required"] == true
            };
            let argument = inputs.add(name, place, schema, &parameter["description"], required);
            let as_json = content.is_some_and(|(media_type, _)| !media_type.starts_with("text/plain"));
            parameters.push(Parameter::new(argument, name, place, parameter, as_json)?);
        }
        let mut placeholders = path.split('{').skip(1).filter_map(|rest| rest.split('}').next());
        match placeholders
            .find(|placeholder| !parameters.iter().any(|parameter| parameter.fills(placeholder)))
        {
            Some(placeholder) => Err(format!("no parameter fills {{{placeholder}}}")),
            None => Ok(parameters),
        }
    }
}
