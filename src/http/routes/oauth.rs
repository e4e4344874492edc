//! What browsers and MCP hosts reach with no credential: the two ends of a user's consent, and `/mcp`'s metadata.

use axum::Json;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;

use crate::engine::{Callback, Landing};
use crate::http::caller::{InPath, InQuery};
use crate::http::front::header;
use crate::http::{RESOURCE_METADATA, Shared};
use crate::model::{Refusal, RefusalCode};

pub fn routes() -> OpenApiRouter<Shared> {
    let router = OpenApiRouter::new()
        .route("/oauth/start/{token}", get(start))
        .route("/oauth/callback", get(callback));
    ["", "/mcp", "/mcp/{toolset}"]
        .iter()
        .fold(router, |router, path| router.route(&format!("{RESOURCE_METADATA}{path}"), get(metadata)))
}

/// A person is shown a refusal's words alone.
fn for_browser(headers: &HeaderMap, result: Result<Response, Refusal>) -> Response {
    let response = result.unwrap_or_else(|refusal| {
        let (detail, problem) = (refusal.detail.clone(), refusal.into_response());
        let is_person = header(headers, "accept").is_some_and(|types| types.contains("text/html"));
        if is_person {
            (problem.status(), problem.extensions().clone(), detail).into_response()
        } else {
            problem
        }
    });
    (
        [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer"), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
        response,
    )
        .into_response()
}

async fn start(State(service): State<Shared>, InPath(token): InPath<String>, headers: HeaderMap) -> Response {
    for_browser(
        &headers,
        service.engine.follow_link(&token).await.map(|url| Redirect::to(url.as_str()).into_response()),
    )
}

async fn callback(
    State(service): State<Shared>,
    InQuery(callback): InQuery<Callback>,
    headers: HeaderMap,
) -> Response {
    let landed = service.engine.take_callback(callback).await.map(|landing| match landing {
        Landing::Application(url) => Redirect::to(url.as_str()).into_response(),
        Landing::Connected { source } => {
            format!("You are logged in to {source}. You can close this page.").into_response()
        }
    });
    for_browser(&headers, landed)
}

/// By RFC 9728.
async fn metadata(
    State(service): State<Shared>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let access = service.access.load();
    let jwt = access.jwt().ok_or_else(|| {
        RefusalCode::NotFound.because("This server has no `auth.jwt`, so there is no issuer to name.")
    })?;
    let path = uri.path().strip_prefix(RESOURCE_METADATA).unwrap_or_default();
    let mut metadata = json!({
        "resource": format!("{}{path}", service.address_in(&headers)),
        "authorization_servers": [jwt.issuer],
        "bearer_methods_supported": ["header"],
        "resource_name": "Toolyard",
    });
    if !jwt.scopes.is_empty() {
        metadata["scopes_supported"] = json!(jwt.scopes);
    }
    Ok(Json(metadata))
}
