//! The `openapi` toolkit: a tool for each operation of an OpenAPI 3 or Swagger 2 document.

mod body;
mod documents;
mod inputs;
mod node;
mod operation;
mod request;
mod schemas;
mod spelling;
mod swagger;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::documents::{Documents, Shelf};
use self::operation::{Importer, Listed};
use self::schemas::Schemas;
use super::{Kit, Wanted, unique_name};
use crate::config_text::{Place, Problem};
use crate::model::ErrorCode;
use crate::source::files::FileSource;
use crate::source::http::HttpSource;
use crate::tool::Resources;
use crate::{json, text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenApiToolkit {
    /// An `http` source, whose `base_url` takes the place of the document's `servers`.
    source: String,
    /// A JSON or YAML file, or a URL.
    spec: String,
    /// A `files` source. A file argument is a path in the caller's folder there, and a download is saved there.
    files: Option<String>,
}

impl OpenApiToolkit {
    pub async fn build(&self, resources: &Resources, wanted: &Wanted, at: &Place) -> Result<Kit, Problem> {
        let source = resources.sources.http(&self.source, &at.child("source"))?;
        let files =
            self.files.as_ref().map(|name| resources.sources.files(name, &at.child("files"))).transpose()?;
        let at = at.child("spec");
        let shelf = if self.spec.starts_with("http://") || self.spec.starts_with("https://") {
            let url = crate::urls::parse(&self.spec).map_err(|reason| at.problem(reason))?;
            match source.documents(&url, wanted.patience).await {
                Some(Ok(fetched)) => Shelf::Origin(fetched),
                Some(Err(error)) if !error.retryable && error.code != ErrorCode::Unavailable => {
                    return Err(at.problem(text::excerpt(&error.message, 400)));
                }
                _ => return Ok(Kit::pending(&self.source)),
            }
        } else {
            Shelf::Folder { main: PathBuf::from(&self.spec), at: at.clone() }
        };
        let wanted = wanted.clone();
        let imported = tokio::task::spawn_blocking(move || {
            import(&Documents::open(shelf)?, &source, files.as_ref(), &wanted)
        });
        imported
            .await
            .unwrap_or_else(|_| Err("the import failed".to_owned()))
            .map_err(|reason| at.problem(reason))
    }
}

fn import(
    documents: &Documents,
    source: &Arc<HttpSource>,
    files: Option<&Arc<FileSource>>,
    wanted: &Wanted,
) -> Result<Kit, String> {
    let version = |key| json::as_text(&documents.top_level(key)).chars().next();
    if version("openapi") != Some('3') && version("swagger") != Some('2') {
        return Err(
            "this is not an OpenAPI 3 or Swagger 2 document: it has no `openapi` or `swagger` version"
                .to_owned(),
        );
    }
    let (mut kit, mut taken, mut kept) = (Kit::default(), HashSet::new(), Vec::new());
    // Every operation is named first, so that a name does not depend on which others are kept.
    for operation in Listed::all(documents, &mut kit.skipped)? {
        let name = unique_name(&operation.id, &mut taken);
        kit.names.push(name.clone());
        kit.tags.extend(operation.tags.iter().cloned());
        kept.extend(wanted.keeps(&name, &operation.tags).then_some((name, operation)));
    }
    kit.skipped
        .extend(kit.names.is_empty().then(|| "the document has no operations under `paths`".to_owned()));
    let schemas = Schemas::new(documents, kept.len());
    let importer = Importer { documents, schemas: &schemas, source, files };
    let mut abridged = Vec::new();
    for (name, operation) in &kept {
        match importer.import(name, operation) {
            Ok((ready, is_abridged)) => {
                abridged.extend(is_abridged.then_some(name.as_str()));
                kit.tools.push(ready);
            }
            Err(reason) => kit.skipped.push(format!("the operation {operation} was not imported: {reason}")),
        }
    }
    kit.skipped.extend((!abridged.is_empty()).then(|| {
        format!(
            "the schemas of these tools are too large to give whole, so their deepest objects take any fields: {}",
            text::list(abridged)
        )
    }));
    Ok(Kit { pending: documents.are_incomplete(), ..kit })
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(spec: &serde_json::Value, at: &Place) {
    static SOURCE: std::sync::OnceLock<Arc<HttpSource>> = std::sync::OnceLock::new();
    let open = || {
        let settings = json::typed(serde_json::json!({"base_url": "http://api.invalid"}));
        let source = settings.ok().and_then(|settings| HttpSource::open("api", settings, None, at).ok());
        Arc::new(source.expect("these settings are valid"))
    };
    let imported = import(&Documents::of(spec), SOURCE.get_or_init(open), None, &Wanted::default());
    for tool in imported.into_iter().flat_map(|kit| kit.tools) {
        let _ = tool.arguments.complete(json::Object::new().into());
    }
}
