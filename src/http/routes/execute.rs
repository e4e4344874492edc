use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::engine::{Answer, BatchRequest, CallReport, Reservation, Submission};
use crate::http::body::JsonBody;
use crate::http::caller::{Caller, Execute, InPath, RunHeaders};
use crate::http::{Shared, respond};
use crate::model::{CallError, Content, ErrorCode, Refusal, RefusalCode};
use crate::registry::Catalog;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(execute))
        .routes(routes!(execute_on_thread))
        .routes(routes!(call_tool))
}

/// Describes [`RunHeaders`] for the spec.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only its annotations are used")]
struct Headers {
    /// With the same key and body, a batch runs once and its answer is replayed.
    #[param(rename = "Idempotency-Key", nullable = false, min_length = 1)]
    idempotency_key: Option<String>,
    /// `respond-async` gives 202 at once; poll the batch.
    #[param(rename = "Prefer", nullable = false)]
    prefer: Option<String>,
    /// Context, as a JSON object.
    #[param(rename = "Toolyard-Context", nullable = false)]
    context: Option<String>,
    /// Where there is no stored thread: an id that scopes files and limits.
    #[param(rename = "Toolyard-Thread", nullable = false)]
    thread: Option<String>,
}

fn submission(
    caller: Caller<Execute>,
    headers: RunHeaders,
    mut request: BatchRequest,
    weight: Reservation,
) -> Submission {
    if let Some(mut context) = headers.context {
        context.extend(request.context.unwrap_or_default());
        request.context = Some(context);
    }
    Submission {
        scope: headers.thread,
        idempotency_key: headers.idempotency_key,
        detach: headers.respond_async && !headers.stream,
        weight: Some(weight),
        ..Submission::new(caller.principal, request, caller.origin)
    }
}

async fn run(service: &Shared, stream: bool, submission: Submission) -> Result<Response, Refusal> {
    if stream {
        respond::stream(&service.engine, submission).await
    } else {
        respond::answer(service.engine.execute(submission).await?)
    }
}

/// Run a model's tool calls
///
/// Keeps no conversation. With `Accept: text/event-stream`, gives the events `started`, `progress` and
/// `result` for each call, then `done`.
#[utoipa::path(post, path = "/v1/execute", tag = "Batches", operation_id = "batches.execute", params(Headers), request_body = BatchRequest, responses(
    (status = 200, description = "The batch has finished. A call may have failed.", content((Answer = "application/json"), (String = "text/event-stream"))),
    (status = 202, description = "The batch is running, or waits.", body = Answer),
))]
async fn execute(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    headers: RunHeaders,
    JsonBody(body, weight): JsonBody,
) -> Result<Response, Refusal> {
    run(&service, headers.stream, submission(caller, headers, BatchRequest::from_body(body)?, weight)).await
}

/// Run a model's tool calls on a thread
///
/// Stores the message, the results and the state together, and makes the thread if it is new.
#[utoipa::path(post, path = "/v1/threads/{id}/execute", tag = "Batches", operation_id = "threads.execute", params(("id" = String, Path), Headers), request_body = BatchRequest, responses(
    (status = 200, description = "The batch has finished. A call may have failed.", content((Answer = "application/json"), (String = "text/event-stream"))),
    (status = 202, description = "The batch is running, or waits.", body = Answer),
))]
async fn execute_on_thread(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    headers: RunHeaders,
    JsonBody(body, weight): JsonBody,
) -> Result<Response, Refusal> {
    let stream = headers.stream;
    let submission = submission(caller, headers, BatchRequest::from_body(body)?, weight);
    run(&service, stream, Submission { thread: Some(id), scope: None, ..submission }).await
}

/// A call's entry in its batch, and what a model would read.
#[derive(Serialize, ToSchema)]
struct CallAnswer {
    #[serde(flatten)]
    report: CallReport,
    content: Content,
}

/// Call one tool
///
/// The body is the arguments.
#[utoipa::path(post, path = "/v1/tools/{name}", tag = "Tools", operation_id = "tools.call", params(("name" = String, Path), Headers), request_body = HashMap<String, Value>, responses(
    (status = 200, description = "The call has finished, and may have failed.", body = CallAnswer),
    (status = 202, description = "The call is running, or waits.", body = Answer),
))]
async fn call_tool(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(name): InPath<String>,
    headers: RunHeaders,
    JsonBody(args, weight): JsonBody,
) -> Result<Response, Refusal> {
    let catalog = Catalog::for_names(&service.engine.registry(), &caller.principal, &[&name]).await;
    let is_unknown = |error: &CallError| error.code == ErrorCode::UnknownTool;
    // Whether a computed tool is on offer shows only in its batch.
    let all_available = catalog.to_tailor(Some(&[&name]));
    if let Some(unknown) = catalog.tailored(all_available).resolve(&name).err().filter(is_unknown) {
        return Err(RefusalCode::NotFound.because(unknown.message));
    }
    let stream = headers.stream;
    let submission = submission(caller, headers, BatchRequest::one_call(&name, args), weight);
    if stream {
        return respond::stream(&service.engine, submission).await;
    }
    respond::answer_with(service.engine.execute(submission).await?, |answered| {
        let (report, content) = answered.into_answer()?.take_only_call().ok_or_else(Refusal::internal)?;
        if let Some(unknown) = report.error.as_ref().filter(|_| report.named_no_tool()) {
            return Err(RefusalCode::NotFound.because(unknown.message.clone()));
        }
        Ok(Json(CallAnswer { report, content }).into_response())
    })
}
