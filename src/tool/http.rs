//! The `http` body.

use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use reqwest::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Body, Built, Invocation, Resources};
use crate::config_text::{Place, Problem};
use crate::json::{self, Object};
use crate::model::{CallError, Effect, ErrorCode, Outcome};
use crate::source::files::FileSource;
use crate::source::http::{
    HttpSource, Multipart, Request, RequestBody, Upload, effect_of, pairs, render_headers,
};
use crate::template::{Scope, Template, Text};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSettings {
    pub source: String,
    /// GET unless given.
    method: Option<Template>,
    /// Below the source's `base_url`. Each value is escaped to stay one segment.
    #[serde(default)]
    path: String,
    /// Null leaves a name out, and a list repeats it.
    query: Option<Template>,
    #[serde(default)]
    headers: IndexMap<String, Template>,
    json: Option<Template>,
    form: Option<Template>,
    /// The fields of a multipart form, other than its files.
    multipart: Option<Template>,
    /// The files of a multipart form, each a path or a list of them. A path alone is sent as the whole body.
    upload: Option<Template>,
    /// The whole body, as text. Give its type under `headers`.
    body: Option<Template>,
    /// A `files` source, from which files are uploaded, and in which a download is saved.
    pub files: Option<String>,
    /// Headers of the response that the model and templates see, such as `link`.
    #[serde(default)]
    response_headers: Vec<String>,
}

struct HttpBody {
    source: Arc<HttpSource>,
    files: Option<Arc<FileSource>>,
    path: Text,
    settings: HttpSettings,
}

fn parse_method(name: &str) -> Result<Method, String> {
    const METHODS: [Method; 7] = [
        Method::GET,
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::DELETE,
        Method::HEAD,
        Method::OPTIONS,
    ];
    let found = METHODS.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("`{name}` is not one of GET, POST, PUT, PATCH, DELETE, HEAD and OPTIONS"))
}

impl HttpSettings {
    fn uploads_parts(&self) -> bool {
        matches!(self.upload, Some(Template::Map(_) | Template::Constant(Value::Object(_))))
    }

    pub fn build(&self, resources: &Resources, at: &Place) -> Result<Built, Problem> {
        let source = resources.sources.http(&self.source, &at.child("source"))?;
        if self.json.is_some() && self.form.is_some() {
            return Err(at.child("form").problem("a request has either `json` or `form`"));
        }
        let has_parts = self.multipart.is_some() || self.uploads_parts();
        let has_file = self.upload.is_some() && !self.uploads_parts();
        if [self.json.is_some() || self.form.is_some(), self.body.is_some(), has_parts, has_file]
            .iter()
            .filter(|has| **has)
            .count()
            > 1
        {
            return Err(at.problem("a request has one body: `json`, `form`, `body`, an `upload` of one path, or `multipart` with an `upload` of named files"));
        }
        let files =
            self.files.as_ref().map(|name| resources.sources.files(name, &at.child("files"))).transpose()?;
        if self.upload.is_some() && files.is_none() {
            return Err(at.child("upload").problem("this needs `files`: the source that the paths are in"));
        }
        if self.path.starts_with("http://") || self.path.starts_with("https://") {
            return Err(at
                .child("path")
                .problem("this is a path below the source's `base_url`, not a whole URL"));
        }
        let inferred = match &self.method {
            None => Effect::Read,
            Some(Template::Constant(name)) => effect_of(
                &parse_method(&json::as_text(name)).map_err(|reason| at.child("method").problem(reason))?,
            ),
            Some(_) => Effect::Write,
        };
        let path = Text::compile_path(&self.path).map_err(|reason| at.child("path").problem(reason))?;
        let body =
            HttpBody { source: Arc::clone(&source), files: files.clone(), path, settings: self.clone() };
        Ok(Built::new(body, inferred)
            .logged_in_by(source.login())
            .uploading_from(self.upload.as_ref().and(files.as_ref())))
    }
}

fn render_pairs(template: &Template, scope: &Scope) -> Result<Vec<(String, String)>, CallError> {
    Ok(render_object(template, scope)?.iter().flat_map(|(name, value)| pairs(name, value)).collect())
}

fn render_object(template: &Template, scope: &Scope) -> Result<Object, CallError> {
    match template.render(scope)? {
        Value::Object(fields) => Ok(fields),
        other => Err(ErrorCode::ToolError
            .error(format!("A query or form must be an object, not {}.", json::kind(&other)))),
    }
}

/// An empty value would turn `/orders/{id}` into a request about all orders.
pub fn refuse_empty_segments(written: &str, rendered: &str) -> Result<(), CallError> {
    let empty_segments = |path: &str| {
        path.split('?')
            .next()
            .unwrap_or_default()
            .trim_start_matches('/')
            .split('/')
            .filter(|s| s.is_empty())
            .count()
    };
    if empty_segments(rendered) > empty_segments(written) {
        return Err(ErrorCode::Denied.error("A value in the URL's path cannot be empty."));
    }
    Ok(())
}

/// A GET of the source's own address, with all that a request takes from its call.
pub fn blank_request<'a>(call: &'a Invocation, files: Option<&'a Arc<FileSource>>) -> Request<'a> {
    Request {
        method: Method::GET,
        path: String::new(),
        query: Vec::new(),
        headers: Vec::new(),
        body: None,
        effect: call.effect,
        idempotency_key: (call.idempotency_key)(),
        facts: call.facts,
        token: call.token,
        files,
        shown_headers: call.response_headers.iter().collect(),
    }
}

impl HttpBody {
    async fn body(&self, call: &Invocation<'_>) -> Result<Option<RequestBody>, CallError> {
        let (HttpSettings { json, form, multipart, upload, body, .. }, scope) =
            (&self.settings, call.scope());
        let (files, upload) =
            (self.files.as_ref(), upload.as_ref().map(|paths| paths.render(&scope)).transpose()?);
        Ok(Some(if let Some(json) = json {
            RequestBody::new("application/json", json::to_vec(&json.render(&scope)?))
        } else if let Some(form) = form {
            RequestBody::form(render_pairs(form, &scope)?)
        } else if let Some(text) = body {
            RequestBody::new("text/plain; charset=utf-8", text.render_text(&scope)?)
        } else if multipart.is_some() || self.settings.uploads_parts() {
            let mut parts = Multipart::default();
            for (name, value) in &multipart
                .as_ref()
                .map(|fields| render_object(fields, &scope))
                .transpose()?
                .unwrap_or_default()
            {
                parts.add(name, value, None);
            }
            for (name, paths) in &json::into_object(upload.unwrap_or_default()) {
                parts.add_files(name, paths, None, files, call.facts).await?;
            }
            parts.into_body().await?
        } else if let Some(path) = upload {
            Upload::read(files, call.facts, &path).await?.into_body(None)
        } else {
            return Ok(None);
        }))
    }

    async fn request<'a>(&'a self, call: &'a Invocation<'_>) -> Result<Request<'a>, CallError> {
        let (settings, scope) = (&self.settings, call.scope());
        let mut request = blank_request(call, self.files.as_ref());
        if let Some(method) = &settings.method {
            request.method = parse_method(&method.render_text(&scope)?)
                .map_err(|reason| ErrorCode::Denied.error(reason))?;
        }
        request.path = self.path.render(&scope)?;
        refuse_empty_segments(self.path.source(), &request.path)?;
        if let Some(query) = &settings.query {
            request.query = render_pairs(query, &scope)?;
        }
        request.headers = render_headers(&settings.headers, &scope)?;
        request.shown_headers.extend(&settings.response_headers);
        request.body = self.body(call).await?;
        Ok(request)
    }
}

#[async_trait]
impl Body for HttpBody {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        self.source.send(self.request(call).await.map_err(CallError::not_applied)?, &call.scope()).await
    }
}
