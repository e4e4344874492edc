//! The `openapi` toolkit: a tool for each operation of an OpenAPI 3.0 or 3.1 document.

mod operation;
mod request;
mod schemas;

use std::collections::HashSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Kit;
use crate::model::ErrorCode;
use crate::setting::{Document, Place, Problem};
use crate::source::http::HttpSource;
use crate::tool::Workshop;

const METHODS: [&str; 7] = ["get", "put", "post", "delete", "patch", "head", "options"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenApiToolkit {
    /// An `http` source, whose `base_url` takes the place of the document's `servers`.
    source: String,
    /// A JSON or YAML file, or a URL.
    spec: String,
}

impl OpenApiToolkit {
    pub async fn build(&self, shop: Workshop<'_>, at: &Place) -> Result<Kit, Problem> {
        let source = shop.sources.http(&self.source, &at.child("source"))?;
        let Some(spec) = self.read_spec(&source, &at.child("spec")).await? else {
            return Ok(Kit::pending(&self.source));
        };
        if !crate::json::as_text(&spec["openapi"]).starts_with('3') {
            return Err(at.child("spec").problem(
                "this is not an OpenAPI 3.0 or 3.1 document. A Swagger 2 one must be converted first",
            ));
        }
        let (mut kit, mut taken) = (Kit::default(), HashSet::new());
        for (path, item) in spec["paths"].as_object().into_iter().flatten() {
            let item = match schemas::follow(&spec, item) {
                Ok(item) => item,
                Err(reason) => {
                    kit.skipped.push(format!("the path {path} was not imported: {reason}"));
                    continue;
                }
            };
            for method in METHODS.into_iter().filter(|method| item[method].is_object()) {
                let found = operation::Operation { spec: &spec, path, method, item };
                match found.import(&source, &mut taken) {
                    Ok(ready) => kit.tools.push(ready),
                    Err(reason) => kit.skipped.push(format!(
                        "the operation `{}` ({} {path}) was not imported: {reason}",
                        found.name(),
                        method.to_uppercase()
                    )),
                }
            }
        }
        Ok(kit)
    }

    /// `None` if it is at a URL that is down.
    async fn read_spec(&self, source: &HttpSource, at: &Place) -> Result<Option<Value>, Problem> {
        if !self.spec.starts_with("http://") && !self.spec.starts_with("https://") {
            return Document::read(&at.depend_on(&self.spec))
                .map(|(spec, _)| Some(spec))
                .map_err(|problem| at.problem(problem));
        }
        match source.fetch_document(&self.spec).await {
            Ok(text) => Document::parse(Path::new("the document"), &text)
                .map(|(spec, _)| Some(spec))
                .map_err(|problem| at.problem(problem)),
            Err(error) if error.retryable || error.code == ErrorCode::Unavailable => Ok(None),
            Err(error) => Err(at.problem(format!(
                "cannot fetch the document: {}",
                crate::text::excerpt(&error.message, 200)
            ))),
        }
    }
}
