//! Swagger 2's parameters, rewritten as OpenAPI 3 has them.

use serde_json::{Value, json};

use crate::json::{self, Object};

/// The keys of a parameter that are not about its value.
const OWN_KEYS: [&str; 7] =
    ["name", "in", "required", "description", "collectionFormat", "allowEmptyValue", "schema"];
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// Modernises the parameters, and takes out those that make up the request's body.
pub fn take_body(parameters: &mut Vec<Value>, consumes: &Value) -> Result<Option<Value>, String> {
    parameters.iter_mut().filter(|parameter| parameter.get("type").is_some()).for_each(modernise);
    let consumes: Vec<_> = json::items(consumes).iter().filter_map(Value::as_str).collect();
    let fields: Vec<_> = parameters.extract_if(.., |parameter| parameter["in"] == "formData").collect();
    let wholes: Vec<_> = parameters.extract_if(.., |parameter| parameter["in"] == "body").collect();
    match (wholes.as_slice(), fields.is_empty()) {
        ([], true) => Ok(None),
        ([], false) => Ok(Some(form(&fields, &consumes))),
        ([body], true) => Ok(Some(whole_body(body, &consumes))),
        _ => Err("it has more than one body".to_owned()),
    }
}

fn modernise(parameter: &mut Value) {
    if parameter.get("schema").is_some() {
        return;
    }
    let members = parameter.as_object().into_iter().flatten();
    let about_value = members.filter(|(key, _)| !OWN_KEYS.contains(&key.as_str()));
    parameter["schema"] =
        about_value.map(|(key, value)| (key.clone(), value.clone())).collect::<Object>().into();
    if parameter["type"] == "array" && parameter.get("style").is_none() {
        let style = match parameter["collectionFormat"].as_str() {
            Some("ssv") => "spaceDelimited",
            Some("tsv") => "tabDelimited",
            Some("pipes") => "pipeDelimited",
            _ => "form",
        };
        parameter["explode"] = (parameter["collectionFormat"] == "multi").into();
        parameter["style"] = style.into();
    }
}

fn whole_body(body: &Value, consumes: &[&str]) -> Value {
    let media = json!({"schema": body.get("schema").unwrap_or(&json!({}))});
    let types = if consumes.is_empty() { &["application/json"] } else { consumes };
    let content: Object = types.iter().map(|name| ((*name).to_owned(), media.clone())).collect();
    json!({"required": body["required"], "description": body["description"], "content": content})
}

fn form(fields: &[Value], consumes: &[&str]) -> Value {
    let (mut properties, mut encoding, mut required) = (Object::new(), Object::new(), Vec::new());
    for field in fields {
        let (name, mut schema) =
            (json::as_text(&field["name"]).into_owned(), json::into_object(field["schema"].clone()));
        schema.extend(field.get("description").map(|text| ("description".to_owned(), text.clone())));
        required.extend((field["required"] == true).then(|| name.clone()));
        encoding.insert(name.clone(), json!({"style": field["style"], "explode": field["explode"]}));
        properties.insert(name, schema.into());
    }
    let takes = |media_type| consumes.iter().any(|name| name.starts_with(media_type));
    let is_multipart =
        fields.iter().any(|field| field["type"] == "file") || (takes(MULTIPART) && !takes(FORM));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let media_type = if is_multipart { MULTIPART } else { FORM };
    json!({"required": !required.is_empty(), "content": {media_type: {"schema": schema, "encoding": encoding}}})
}
