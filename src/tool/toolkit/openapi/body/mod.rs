//! An operation's request body: the arguments that stand for it, and how they are sent.

mod encode;
mod media;

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use self::media::{Kind, Media};
use super::documents::Documents;
use super::inputs::Inputs;
use super::schemas::Schemas;
use super::spelling::Spelling;
use crate::json::{self, Object};

pub struct Payload {
    carrier: Carrier,
    kind: Kind,
    media_type: String,
    /// JSON Patch, where an operation takes that beside a patch that is an object.
    media_type_of_lists: Option<String>,
    /// Of a form.
    fields: HashMap<String, Field>,
    required: bool,
}

enum Carrier {
    /// All the arguments that are not parameters. Those that had to take another name are here, with their own.
    Fields(Vec<(String, String)>),
    Argument(String),
    /// For an object of which nothing is known, whose fields may come in this argument or beside it.
    Either(String),
}

#[derive(Default)]
struct Field {
    spelling: Option<Spelling>,
    media_type: Option<String>,
    is_file: bool,
}

impl Payload {
    pub fn has_files(&self) -> bool {
        self.kind == Kind::File || self.fields.values().any(|field| field.is_file)
    }
}

pub struct Reader<'a> {
    pub documents: &'a Documents,
    pub schemas: &'a Schemas<'a>,
    pub has_files: bool,
    pub method: &'a Method,
}

fn path_schema(description: &Value) -> Value {
    let description = format!(
        "{} Give the path of a file in the working folder.",
        description.as_str().unwrap_or_default().trim()
    );
    json!({"type": "string", "format": "file-path", "description": description.trim_start()})
}

impl Reader<'_> {
    pub fn read(&self, body: &Value, inputs: &mut Inputs) -> Result<Option<Payload>, String> {
        let mut offered = self.offered(body)?;
        // Any other would send a file's path in the place of its bytes.
        if self.has_files
            && offered.len() > 1
            && offered.iter().any(|media| media.kind == Kind::Multipart && self.has_file_fields(media))
        {
            offered.retain(|media| {
                media.kind == Kind::Multipart || (media.kind == Kind::Json && !self.has_file_fields(media))
            });
        }
        let Some(media) = media::best(&offered) else { return Ok(None) };
        let (required, description) = (body["required"] == true, &body["description"]);
        let patch = offered
            .iter()
            .find(|other| other.is_json_patch() && !media.is_json_patch() && self.method == Method::PATCH);
        let mut fields = media.fields()?;
        let mut whole = |schema, description| {
            Carrier::Argument(inputs.add("body", "body", schema, description, required))
        };
        let carrier = match media.kind {
            Kind::File => whole(path_schema(description), &Value::Null),
            Kind::Text
                if media.name.starts_with("text/")
                    && !media.name.contains("xml")
                    && self.documents.follow(&media.schema)?["type"] == "string" =>
            {
                whole(self.schemas.convert(media.schema.clone())?, description)
            }
            Kind::Text => whole(media.text_schema(description), &Value::Null),
            Kind::Multipart => self.multipart(media, &mut fields, body, inputs)?,
            Kind::Json | Kind::Form => self.structured(media, patch, body, inputs)?,
        };
        let payload = Payload {
            carrier,
            kind: media.kind,
            media_type: media.name_to_send(),
            media_type_of_lists: patch.map(Media::name_to_send),
            fields,
            required,
        };
        if payload.has_files() && !self.has_files {
            return Err(format!("it uploads a file ({}), so its toolkit needs `files`", media.name));
        }
        Ok(Some(payload))
    }

    fn offered<'b>(&self, body: &'b Value) -> Result<Vec<Media<'b>>, String> {
        let media = |(name, declared): (&'b String, &'b Value)| {
            let schema = declared.get("schema").cloned().unwrap_or_else(|| json!({}));
            let kind = Kind::of(name, self.has_files, self.is_file(&schema));
            Media { name, kind, schema, declared }
        };
        match &body["content"] {
            Value::Object(content) => Ok(content.iter().map(media).collect()),
            Value::Null if body.get("schema").is_none() => Ok(Vec::new()),
            _ => Err("its `requestBody` names no media type".to_owned()),
        }
    }

    fn is_file(&self, schema: &Value) -> bool {
        let is_plainly = |schema: &Value| {
            let schema = self.documents.follow(schema).unwrap_or_default();
            let is_raw = |media_type| {
                Kind::of(media_type, true, false) == Kind::File && schema.get("contentEncoding").is_none()
            };
            schema["type"] == "file"
                || schema["format"] == "binary"
                || schema["contentMediaType"].as_str().is_some_and(is_raw)
        };
        is_plainly(schema) || alternatives(schema).any(is_plainly)
    }

    fn is_list_of_files(&self, schema: &Value) -> bool {
        let followed = self.documents.follow(schema).unwrap_or_default();
        [&followed].into_iter().chain(alternatives(&followed)).any(|list| self.is_file(&list["items"]))
    }

    fn has_file_fields(&self, media: &Media) -> bool {
        let mut fields = Object::new();
        let _ = self.schemas.gather_fields(&media.schema, &mut fields, &mut Vec::new());
        fields.values().any(|field| self.is_file(field) || self.is_list_of_files(field))
    }

    /// A plain object gives its fields as arguments. Anything else is the one argument `body`.
    fn structured(
        &self,
        media: &Media,
        patch: Option<&Media>,
        body: &Value,
        inputs: &mut Inputs,
    ) -> Result<Carrier, String> {
        let (required, mut written) = (body["required"] == true, self.documents.follow(&media.schema)?);
        if let Some(beside) = media.schema.get("properties").filter(|_| media.schema["$ref"].is_string()) {
            json::merge(&mut written, &json!({"properties": beside}));
        }
        let is_plain = !["allOf", "anyOf", "oneOf", "not", "if", "patternProperties"]
            .iter()
            .any(|keyword| written.get(keyword).is_some())
            && !written["additionalProperties"].is_object()
            && written["type"] != "array";
        let declared = written["properties"].as_object().filter(|_| is_plain);
        let is_free_form =
            declared.is_some_and(Object::is_empty) && written.get("additionalProperties").is_none();
        if declared.is_some() && !is_free_form {
            let mut schema = self.schemas.convert(written.clone())?;
            let fields = json::into_object(schema["properties"].take());
            if !fields.keys().any(|name| inputs.has(name)) {
                // The schemas that inherit from one with a discriminator have fields of their own.
                inputs.is_open =
                    written["additionalProperties"] == true || written.get("discriminator").is_some();
                return Ok(add_fields(fields, &schema["required"], required, inputs));
            }
        }
        let mut schema = self.schemas.convert(media.schema.clone())?;
        if let Some(patch) = patch {
            let is_list = self.documents.follow(&patch.schema)?["type"] == "array";
            let list = if is_list {
                self.schemas.convert(patch.schema.clone())?
            } else {
                media::json_patch_schema()
            };
            schema = json!({"anyOf": [schema, list]});
        }
        inputs.is_open = is_free_form;
        let argument = inputs.add("body", "body", schema, &body["description"], required && !is_free_form);
        Ok(if is_free_form { Carrier::Either(argument) } else { Carrier::Argument(argument) })
    }

    /// Each part is an argument, through whatever combinators it was declared, since files must be found among them.
    fn multipart(
        &self,
        media: &Media,
        fields: &mut HashMap<String, Field>,
        body: &Value,
        inputs: &mut Inputs,
    ) -> Result<Carrier, String> {
        let (mut parts, mut names) = (Object::new(), Vec::new());
        self.schemas.gather_fields(&media.schema, &mut parts, &mut names)?;
        if self.is_file(&media.schema) {
            names.push("file".into());
            parts.insert("file".to_owned(), media.schema.clone());
        }
        if parts.is_empty() {
            return Ok(Carrier::Argument(inputs.add(
                "body",
                "body",
                json!({"type": "object"}),
                &body["description"],
                body["required"] == true,
            )));
        }
        for (name, schema) in &mut parts {
            let followed = self.documents.follow(schema)?;
            let is_list = self.is_list_of_files(schema);
            let description = schema.get("description").unwrap_or(&followed["description"]);
            let field = fields.entry(name.clone()).or_default();
            let is_raw =
                field.media_type.as_ref().is_some_and(|name| Kind::of(name, true, false) == Kind::File);
            let is_file = is_list || self.is_file(schema) || (is_raw && followed.get("type").is_none());
            field.is_file = is_file;
            *schema = match is_file {
                true if is_list => json!({"type": "array", "items": path_schema(description)}),
                true => path_schema(description),
                false => self.schemas.convert(schema.take())?,
            };
        }
        let others = &self.documents.follow(&media.schema)?["additionalProperties"];
        inputs.is_open = *others == true || (others.is_object() && !self.is_file(others));
        Ok(add_fields(parts, &names.into(), body["required"] == true, inputs))
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|keyword| json::items(&schema[keyword]))
}

fn add_fields(mut fields: Object, required: &Value, is_body_required: bool, inputs: &mut Inputs) -> Carrier {
    // A document may require a field that it never describes.
    for name in json::items(required).iter().filter_map(Value::as_str) {
        fields.entry(name).or_insert_with(|| json!({}));
    }
    let mut renamed = Vec::new();
    for (name, schema) in fields {
        let is_required = is_body_required && json::items(required).iter().any(|other| *other == name);
        let argument = inputs.add(&name, "body", schema, &Value::Null, is_required);
        renamed.extend((argument != name).then_some((argument, name)));
    }
    Carrier::Fields(renamed)
}
