//! MCP over streamable HTTP.
//!
//! rmcp starts a service, three tasks and their channels for each request, which costs more than a call to a
//! script. So a `tools/call` with nothing unusual about it is answered here, and all else is left to rmcp.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use rmcp::model::{ClientCapabilities, Implementation, RequestId, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::running::Running;
use super::{Client, Server, call, has_header_parameters};
use crate::capacity::long_work;
use crate::engine::Engine;
use crate::json::{self, Object};

pub const STATELESS_REVISION: &str = "2026-07-28";
const HANDSHAKE_REVISIONS: [&str; 2] = ["2025-11-25", "2025-06-18"];

pub struct HttpEndpoint {
    engine: Arc<Engine>,
    running: Arc<Running>,
    rmcp: StreamableHttpService<Server, NeverSessionManager>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: &'a str,
    #[serde(default)]
    arguments: Object,
    #[serde(rename = "_meta")]
    meta: Option<Meta<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: &'a str,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: ClientCapabilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    _client: Option<Implementation>,
}

impl HttpEndpoint {
    pub fn new(engine: &Arc<Engine>) -> Self {
        // The REST door has already checked the host, the origin and the body's size.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(usize::MAX)
            .disable_allowed_hosts()
            .disable_allowed_origins();
        let running = Arc::<Running>::default();
        let shared = (Arc::clone(engine), Arc::clone(&running));
        let server = move || {
            Ok(Server { engine: Arc::clone(&shared.0), client: None, running: Arc::clone(&shared.1) })
        };
        Self {
            engine: Arc::clone(engine),
            running,
            rmcp: StreamableHttpService::new(server, Arc::default(), config),
        }
    }

    pub async fn handle(&self, mut client: Client, mut request: Request<Vec<u8>>) -> Response {
        // In the stateless revision a client cancels by hanging up. The earlier ones forbid reading it so.
        // A client that sent a key will come back for the result.
        let cancels_by_leaving = client.idempotency_key.is_none()
            && is_only_header(request.headers(), "mcp-protocol-version", STATELESS_REVISION);
        client.origin.cancelled = cancels_by_leaving.then(CancellationToken::new);
        let Some(PlainCall { id, params, .. }) =
            long_work::if_large(request.body().len(), || self.plain_call(&request))
        else {
            if let Some(id) = cancelled_id(request.body()) {
                self.running.cancel(&client, &id);
            }
            request.extensions_mut().insert(client);
            return Box::pin(self.rmcp.handle(request.map(Body::from))).await.map(Body::new);
        };
        let _if_left = client.origin.cancelled.clone().map(CancellationToken::drop_guard);
        let _listed = self.running.list(&mut client, &id);
        let answer = match call(&self.engine, client, None, params.name, params.arguments).await {
            Ok(result) => {
                let mut result = ServerResult::CallToolResult(result);
                if params.meta.is_none() {
                    result.strip_result_type_for_legacy_peer();
                }
                ServerJsonRpcMessage::response(result, id)
            }
            Err(error) => ServerJsonRpcMessage::error(error, Some(id)),
        };
        ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json::to_vec(&answer))
            .into_response()
    }

    /// The request, if it is a call that asks for no progress and has its headers exactly as clients send them.
    fn plain_call<'a>(&self, request: &'a Request<Vec<u8>>) -> Option<PlainCall<'a>> {
        let says = |name, value| is_only_header(request.headers(), name, value);
        let call: PlainCall = serde_json::from_slice(request.body()).ok()?;
        let headers_agree = match &call.params.meta {
            None => HANDSHAKE_REVISIONS.iter().any(|revision| says("mcp-protocol-version", revision)),
            Some(meta) => {
                meta.revision == STATELESS_REVISION
                    && says("mcp-protocol-version", meta.revision)
                    && says("mcp-method", call.method)
                    && says("mcp-name", call.params.name)
            }
        };
        let is_plain = (call.jsonrpc, call.method) == ("2.0", "tools/call")
            && headers_agree
            && says("content-type", "application/json")
            && says("accept", "application/json, text/event-stream")
            && !request.headers().contains_key("mcp-session-id");
        let registry = self.engine.registry();
        let tool = registry.tools.by_name.get(call.params.name)?;
        let may_elicit = tool.may_start_again()
            && call.params.meta.as_ref().is_some_and(|meta| meta.capabilities.elicitation.is_some());
        (is_plain && !may_elicit && !has_header_parameters(&tool.spec)).then_some(call)
    }
}

fn cancelled_id(body: &[u8]) -> Option<RequestId> {
    const LONGEST_NOTICE: usize = 16 << 10;
    let notice = json::parse(Some(body).filter(|body| body.len() <= LONGEST_NOTICE)?).ok()?;
    RequestId::deserialize(&notice["params"]["requestId"])
        .ok()
        .filter(|_| notice["method"] == "notifications/cancelled")
}

fn is_only_header(headers: &HeaderMap, name: &str, value: &str) -> bool {
    headers.get_all(name).iter().eq([value])
}
