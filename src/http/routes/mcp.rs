//! Hands MCP requests on, once they have passed the same access rules and limits as any other.

use axum::extract::{FromRequestParts, Path, State};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde::Deserialize;
use utoipa_axum::router::OpenApiRouter;

use crate::capacity::memory;
use crate::http::body::Received;
use crate::http::caller::{Caller, Execute, InQuery, RunHeaders};
use crate::http::{RESOURCE_METADATA, Shared};
use crate::json;
use crate::mcp::Client;
use crate::model::{Refusal, check_id};

#[derive(Deserialize)]
struct OnThread {
    thread: Option<String>,
}

/// A caller whose 401 says where an MCP host can learn how to log in.
struct McpCaller(Caller<Execute>);

impl FromRequestParts<Shared> for McpCaller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Self, Response> {
        Caller::from_request_parts(parts, service).await.map(Self).map_err(|refusal| {
            let mut response = refusal.into_response();
            if response.status() == StatusCode::UNAUTHORIZED && service.access.load().jwt().is_some() {
                let metadata =
                    format!("{}{RESOURCE_METADATA}{}", service.address_in(&parts.headers), parts.uri.path());
                let challenge = format!("Bearer resource_metadata=\"{metadata}\"").parse();
                response.headers_mut().extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
            }
            response
        })
    }
}

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().route("/mcp", post(serve)).route("/mcp/{toolset}", post(serve))
}

async fn serve(
    State(service): State<Shared>,
    McpCaller(caller): McpCaller,
    toolset: Result<Option<Path<String>>, axum::extract::rejection::PathRejection>,
    InQuery(OnThread { thread }): InQuery<OnThread>,
    run: RunHeaders,
    (uri, headers): (Uri, HeaderMap),
    body: Received,
) -> Result<Response, Refusal> {
    let toolset = toolset.map_err(|error| Refusal::invalid(error.body_text()))?.map(|Path(name)| name);
    if let Some(name) = toolset.as_ref().filter(|name| !service.engine.registry().tools.is_group(name)) {
        return Err(Refusal::not_found("toolset", name));
    }
    thread.iter().try_for_each(|id| check_id("A thread's id", id))?;
    caller.principal.context_for(run.context.clone())?;
    let client = Client {
        principal: caller.principal,
        origin: caller.origin,
        toolset,
        context: run.context,
        scope: run.thread,
        thread,
        idempotency_key: run.idempotency_key,
    };
    // rmcp parses a request into a form of its own, and then into the one that is wanted.
    let _second_copy = memory::hold(json::parsed_size(&body.bytes))?;
    let mut request = axum::http::Request::new(body.bytes);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (Method::POST, uri, headers);
    Ok(service.mcp.handle(client, request).await)
}
