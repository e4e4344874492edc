//! The spec, Swagger UI and the console. The pages are built in, and load nothing from elsewhere.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;

use crate::engine::Origin;
use crate::http::caller::{AnyScope, InPath, Needs, authenticate};
use crate::http::{Shared, spec};
use crate::model::Refusal;

const CONSOLE_POLICY: &str = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

macro_rules! embedded {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../../console/", $name)))),*]
    };
}

const CONSOLE: [(&str, &str); 20] = embedded! {
    "index.html" "style.css" "main.js" "api.js" "dom.js" "form.js" "pending.js" "tools.js" "threads.js" "transcript.js"
    "timeline.js" "files.js" "approvals.js" "overview.js" "chart.js" "calls.js" "cards.js" "blocks.js" "keys.js" "swagger.js"
};

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .route("/", get(async || Redirect::temporary("/console")))
        .route("/openapi.json", get(openapi))
        .route("/docs", get(async || Redirect::temporary("/docs/")))
        .route("/docs/", get(async || swagger_file("index.html")))
        .route("/docs/{file}", get(async |InPath(name): InPath<String>| swagger_file(&name)))
        .route("/console", get(async || console_file("index.html")))
        .route("/console/", get(async || Redirect::temporary("/console")))
        .route("/console/{file}", get(async |InPath(name): InPath<String>| console_file(&name)))
}

/// With no credential it lists the routes and no tools, so that Swagger UI can load before it has a key.
async fn openapi(State(service): State<Shared>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    if service.access.load().needs_credential() && !headers.contains_key("authorization") {
        return Ok(Json(spec([])));
    }
    let caller = authenticate(&service, &headers).await?;
    if caller.require(AnyScope::ANY_OF).is_err() {
        return Ok(Json(spec([])));
    }
    let catalog = service.engine.catalog_for(&caller, (None, None), None, &Origin::default()).await?;
    Ok(Json(spec(catalog.offered().map(|tool| &tool.spec))))
}

fn swagger_file(name: &str) -> Result<Response, Refusal> {
    if name == "swagger-initializer.js" {
        return console_file("swagger.js");
    }
    let file = utoipa_swagger_ui::serve(name, Arc::default())
        .ok()
        .flatten()
        .ok_or_else(|| Refusal::not_found("file", name))?;
    Ok(([(CONTENT_TYPE, file.content_type)], file.bytes.into_owned()).into_response())
}

fn console_file(name: &str) -> Result<Response, Refusal> {
    let (name, built_in) = CONSOLE
        .into_iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| Refusal::not_found("file", name))?;
    // In a debug build an edit shows on the next reload of the page.
    let on_disk = cfg!(debug_assertions)
        .then(|| std::fs::read_to_string(format!("{}/console/{name}", env!("CARGO_MANIFEST_DIR"))));
    let text = on_disk.and_then(Result::ok).map_or(Cow::Borrowed(built_in), Cow::Owned);
    let content_type = format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    let headers = [
        (CONTENT_SECURITY_POLICY, CONSOLE_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, [(CONTENT_TYPE, content_type)], text).into_response())
}
