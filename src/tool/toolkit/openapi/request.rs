//! From a call's arguments to the request that an operation describes.

use std::sync::Arc;

use async_trait::async_trait;
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use super::body::Payload;
use super::spelling::Spelling;
use crate::model::{CallError, Outcome};
use crate::source::files::FileSource;
use crate::source::http::{HttpSource, Request};
use crate::template::URL_COMPONENT;
use crate::tool::http::{blank_request, refuse_empty_segments};
use crate::tool::{Body, Invocation};

pub struct OperationBody {
    pub source: Arc<HttpSource>,
    pub files: Option<Arc<FileSource>>,
    pub method: reqwest::Method,
    pub path: String,
    pub parameters: Vec<Parameter>,
    pub payload: Option<Payload>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

pub struct Parameter {
    argument: String,
    name: String,
    place: Place,
    spelling: Spelling,
    as_json: bool,
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, URL_COMPONENT).to_string()
}

impl Parameter {
    pub fn new(
        argument: String,
        name: &str,
        place: &str,
        declared: &Value,
        as_json: bool,
    ) -> Result<Self, String> {
        let (place, usual_style) = match place {
            "path" => (Place::Path, "simple"),
            "query" => (Place::Query, "form"),
            "header" => (Place::Header, "simple"),
            "cookie" => (Place::Cookie, "form"),
            other => return Err(format!("the parameter `{name}` is in `{other}`")),
        };
        Ok(Self {
            argument,
            name: name.to_owned(),
            place,
            spelling: Spelling::of(name, declared, usual_style)?,
            as_json,
        })
    }

    pub fn fills(&self, placeholder: &str) -> bool {
        self.place == Place::Path && self.name == placeholder
    }
}

impl OperationBody {
    async fn request<'a>(&'a self, call: &'a Invocation<'_>) -> Result<Request<'a>, CallError> {
        let (mut rest, mut path) = (call.args.clone(), self.path.clone());
        let (mut query, mut headers, mut cookies) = (Vec::new(), Vec::new(), Vec::new());
        for Parameter { argument, name, place, spelling, as_json } in &self.parameters {
            let value = match rest.shift_remove(argument) {
                Some(value) if !value.is_null() => {
                    if *as_json {
                        value.to_string().into()
                    } else {
                        value
                    }
                }
                _ if *place == Place::Path => "".into(),
                _ => continue,
            };
            match place {
                Place::Path => {
                    path = path.replace(&format!("{{{name}}}"), &spelling.as_text(name, &value, escaped))
                }
                Place::Query => query.extend(spelling.in_query(name, &value)),
                Place::Header => headers.push((name.clone(), spelling.as_text(name, &value, str::to_owned))),
                Place::Cookie => cookies.extend(
                    spelling
                        .in_query(name, &value)
                        .iter()
                        .map(|(name, value)| format!("{}={}", escaped(name), escaped(value))),
                ),
            }
        }
        refuse_empty_segments(&self.path, &path)?;
        headers.extend((!cookies.is_empty()).then(|| ("cookie".to_owned(), cookies.join("; "))));
        let body = match &self.payload {
            Some(payload) => payload.encode(rest, self.files.as_ref(), call.facts).await?,
            None => None,
        };
        Ok(Request {
            method: self.method.clone(),
            path,
            query,
            headers,
            body,
            ..blank_request(call, self.files.as_ref())
        })
    }
}

#[async_trait]
impl Body for OperationBody {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        self.source.send(self.request(call).await.map_err(CallError::not_applied)?, &call.scope()).await
    }
}
