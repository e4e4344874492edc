//! The MCP door to the engine. It keeps no session, so any replica can answer any request.

mod elicitation;
mod http;
mod running;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProgressToken, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use http::HttpEndpoint;

use self::elicitation::Round;
use self::running::Running;
use crate::engine::{Answer, BatchRequest, CallReport, Engine, Event, Origin, Submission};
use crate::json::{self, Object};
use crate::model::{Block, Content, Effect, Principal, Refusal, Scope, ToolSpec};
use crate::policy::Audience;
use crate::registry::{Catalog, Registry};
use crate::schema::export;
use crate::source::mcp::RETRYABLE_KEY;
use crate::storage::BatchStatus;

/// In a call's `_meta`: its id, by which a repeat is known for a retry.
const CALL_ID_KEY: &str = "toolyard/call_id";

/// Who is asking, and what came with the request outside its body.
#[derive(Clone)]
pub struct Client {
    pub principal: Arc<Principal>,
    pub origin: Origin,
    pub toolset: Option<String>,
    pub context: Option<Object>,
    /// An id that scopes files and limits.
    pub scope: Option<String>,
    /// The stored thread that each call runs on.
    pub thread: Option<String>,
    pub idempotency_key: Option<String>,
}

impl Client {
    fn may_approve(&self, registry: &Registry) -> bool {
        registry.server.mcp_approvals && self.principal.scopes.contains(&Scope::Approve)
    }
}

struct Server {
    engine: Arc<Engine>,
    /// Over standard input there is one. Over HTTP each request brings its own.
    client: Option<Client>,
    running: Arc<Running>,
}

/// Serves one client on standard input and output, until it closes them.
pub async fn serve_stdio(engine: Arc<Engine>, client: Client) -> Result<(), String> {
    let running = Server { engine, client: Some(client), running: Arc::default() }
        .serve(rmcp::transport::stdio())
        .await
        .map_err(|error| error.to_string())?;
    running.waiting().await.map(drop).map_err(|error| error.to_string())
}

fn refused(refusal: Refusal) -> ErrorData {
    let mut data = json!({"code": refusal.code});
    if refusal.may_have_run {
        (data["may_have_run"], data["batch_id"]) = (true.into(), refusal.batch_id.into());
    }
    ErrorData::internal_error(refusal.detail, Some(data))
}

impl Server {
    fn client(&self, context: &mut RequestContext<RoleServer>) -> Result<Client, ErrorData> {
        let over_http = context
            .extensions
            .get_mut::<axum::http::request::Parts>()
            .and_then(|parts| parts.extensions.remove());
        over_http.or_else(|| self.client.clone()).ok_or_else(|| refused(Refusal::internal()))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let identity = Implementation::new("toolyard", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(identity)
    }

    /// For checking a call's `Mcp-Param-*` headers against its body.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let registry = self.engine.registry();
        let spec = &registry.tools.by_name.get(name)?.spec;
        has_header_parameters(spec).then(|| describe(spec))?
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        mut context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let client = self.client(&mut context)?;
        let asked = (client.context, client.thread.as_deref().or(client.scope.as_deref()));
        let catalog = self.engine.catalog_for(&client.principal, asked, None, &client.origin).await;
        let catalog =
            catalog.and_then(|catalog| catalog.with_toolset(client.toolset.as_ref())).map_err(refused)?;
        let tools = catalog.exported(&[]).into_iter().filter_map(|tool| describe(&catalog.describe(tool)));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut client = self.client(&mut context)?;
        let call_id = match context.meta.get(CALL_ID_KEY) {
            None | Some(Value::Null) => None,
            Some(id @ (Value::String(_) | Value::Number(_))) => Some(json::as_text(id).into_owned()),
            Some(_) => {
                return Err(ErrorData::invalid_params(format!("`{CALL_ID_KEY}` must be a string."), None));
            }
        };
        if call_id.is_some() {
            (client.idempotency_key, client.origin.cancelled) = (call_id.clone(), None);
        }
        // rmcp knows of a notice on standard input, and of a closed connection, which cancels only where no notice can.
        if self.client.is_some() || client.origin.cancelled.is_some() {
            client.origin.cancelled = Some(context.ct.child_token());
        }
        let _listed = self.running.list(&mut client, &context.id);
        let progress = context.meta.get_progress_token().map(|token| {
            let (sender, events) = mpsc::channel(2048);
            client.origin.events = Some(sender);
            relay_progress(events, token, &context.peer)
        });
        let is_stateless =
            context.protocol_version().is_some_and(|revision| revision.as_str() >= http::STATELESS_REVISION);
        let elicitation = context
            .client_capabilities()
            .and_then(|capabilities| capabilities.elicitation)
            .filter(|_| is_stateless);
        let takes_urls = elicitation.as_ref().is_some_and(|elicitation| elicitation.url.is_some());
        let takes_forms =
            elicitation.is_some_and(|elicitation| elicitation.form.is_some() || elicitation.url.is_none());
        let call = async {
            if takes_forms || takes_urls {
                return call_with_forms(
                    &self.engine,
                    client,
                    call_id.as_deref(),
                    &params,
                    (takes_forms, takes_urls),
                )
                .await;
            }
            let arguments = params.arguments.clone().unwrap_or_default();
            call(&self.engine, client, call_id.as_deref(), &params.name, arguments).await.map(Into::into)
        };
        tokio::join!(call, OptionFuture::from(progress)).0
    }
}

async fn call(
    engine: &Arc<Engine>,
    client: Client,
    call_id: Option<&str>,
    name: &str,
    arguments: Object,
) -> Result<CallToolResult, ErrorData> {
    let principal = Arc::clone(&client.principal);
    let answer = execute(engine, client, call_id, name, arguments, Audience::Nobody).await?;
    finished(engine, &principal, name, answer).await
}

async fn call_with_forms(
    engine: &Arc<Engine>,
    client: Client,
    call_id: Option<&str>,
    call: &CallToolRequestParams,
    (takes_forms, takes_urls): (bool, bool),
) -> Result<CallToolResponse, ErrorData> {
    let responses = call.input_responses.clone().unwrap_or_default();
    let (answer, complaint) = match &call.request_state {
        Some(state) => Round::read(state, &client, call)?.respond(engine, &client, &responses).await?,
        None => {
            let (arguments, may_approve) =
                (call.arguments.clone().unwrap_or_default(), client.may_approve(&engine.registry()));
            match execute(
                engine,
                client.clone(),
                call_id,
                &call.name,
                arguments,
                if takes_forms { Audience::Elicited { may_approve } } else { Audience::Linked },
            )
            .await?
            {
                answer if answer.pending.is_empty() || responses.is_empty() => (answer, None),
                answer => Round::ahead_of_asking(&answer).respond(engine, &client, &responses).await?,
            }
        }
    };
    match answer.status {
        BatchStatus::Waiting => {
            elicitation::ask(&answer, complaint.as_deref(), takes_urls, &client, call).map(Into::into)
        }
        _ => finished(engine, &client.principal, &call.name, answer).await.map(Into::into),
    }
}

async fn execute(
    engine: &Arc<Engine>,
    client: Client,
    call_id: Option<&str>,
    name: &str,
    arguments: Object,
    audience: Audience,
) -> Result<Answer, ErrorData> {
    let Client { principal, origin, toolset, context, scope, thread, idempotency_key } = client;
    let request = BatchRequest {
        toolset,
        context,
        ..BatchRequest::one_call_as(call_id.unwrap_or("call"), name, arguments.into())
    };
    let submission = Submission {
        scope: scope.filter(|_| thread.is_none()),
        thread,
        idempotency_key,
        audience,
        is_lone_call: true,
        ..Submission::new(principal, request, origin)
    };
    engine.execute(submission).await.and_then(|answered| Ok(answered.into_answer()?)).map_err(refused)
}

async fn finished(
    engine: &Engine,
    caller: &Principal,
    name: &str,
    mut answer: Answer,
) -> Result<CallToolResult, ErrorData> {
    let catalog = Catalog::for_names(&engine.registry(), caller, &[name]).await;
    let output_schema = catalog.get(name).and_then(|tool| tool.spec.output_schema.as_ref());
    let (report, content) = answer.take_only_call().ok_or_else(|| refused(Refusal::internal()))?;
    match report.error.as_ref().filter(|_| report.named_no_tool()) {
        Some(error) => Err(ErrorData::invalid_params(error.message.clone(), None)),
        None => Ok(result(report, &content, output_schema)),
    }
}

/// Whether a call must repeat some of its arguments in `Mcp-Param-*` headers.
fn has_header_parameters(spec: &ToolSpec) -> bool {
    let parameters = spec.input_schema["properties"].as_object();
    parameters
        .is_some_and(|parameters| parameters.values().any(|schema| schema.get("x-mcp-header").is_some()))
}

/// Earlier revisions take only an object as structured output, so any other result is wrapped in one.
fn needs_wrapping(output_schema: &Value) -> bool {
    output_schema["type"] != "object"
}

fn describe(spec: &ToolSpec) -> Option<Tool> {
    let annotations = json!({
        "readOnlyHint": spec.effect == Effect::Read,
        "idempotentHint": spec.effect != Effect::Write,
        "destructiveHint": spec.effect != Effect::Read,
    });
    let mut tool = json!({"name": spec.name, "description": spec.description, "inputSchema": spec.input_schema, "annotations": annotations});
    if let Some(schema) = &spec.output_schema {
        let wrapped = || json!({"type": "object", "properties": {"result": export::moved_to(schema, "#/properties/result")}, "required": ["result"]});
        tool["outputSchema"] = if needs_wrapping(schema) { wrapped() } else { schema.clone() };
    }
    for key in ["inputSchema", "outputSchema"] {
        tool.get_mut(key)
            .into_iter()
            .for_each(|schema| *schema = export::without_true_properties(schema.take()));
    }
    json::typed(tool).ok()
}

fn result(report: CallReport, content: &Content, output_schema: Option<&Value>) -> CallToolResult {
    let block = |block: &Block| match block {
        Block::Text { text } => ContentBlock::text(text),
        Block::Image { base64, mime_type } => ContentBlock::image(base64, mime_type),
    };
    let blocks = content.blocks().iter().map(block).collect();
    if let Some(error) = &report.error {
        let mut result = CallToolResult::error(blocks);
        result.meta = error.retryable.then(|| json::into_object(json!({RETRYABLE_KEY: true})).into());
        return result;
    }

    // A client holds a success to the tool's output schema, which the news of a job cannot fit.
    if report.job.is_some() && output_schema.is_some() {
        return CallToolResult::error(blocks);
    }
    let mut result = CallToolResult::success(blocks);
    result.structured_content = match output_schema {
        Some(schema) if needs_wrapping(schema) => Some(json!({"result": report.structured})),
        Some(_) => report.structured,
        None => report.structured.filter(Value::is_object),
    };
    result
}

/// A script emits a text, a number, or `{progress, total, message}`. MCP needs a number that only grows.
async fn relay_progress(mut events: mpsc::Receiver<Event>, token: ProgressToken, peer: &Peer<RoleServer>) {
    let mut last = None::<f64>;
    while let Some(Event { name, data }) = events.recv().await {
        let emitted = &data["progress"];
        if name != "progress" {
            continue;
        }
        let stated = emitted.as_f64().or(emitted["progress"].as_f64());
        let progress = stated
            .filter(|stated| last.is_none_or(|last| *stated > last))
            .unwrap_or(last.unwrap_or(0.0) + 1.0);
        last = Some(progress);
        let mut notification = ProgressNotificationParam::new(token.clone(), progress);
        notification.total = emitted["total"].as_f64();
        notification.message = emitted
            .get("message")
            .or(stated.is_none().then_some(emitted))
            .map(|said| json::as_text(said).into_owned());
        let _ = peer.notify_progress(notification).await;
    }
}
