use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::capacity::memory::Held;
use crate::clock;
use crate::engine::{MessagesPost, Preview, PreviewRequest, Prompt, PromptRequest, StatePatch};
use crate::format::Format;
use crate::http::Shared;
use crate::http::body::JsonBody;
use crate::http::caller::{Caller, Execute, InPath, InQuery};
use crate::json::{self, Object};
use crate::model::{Refusal, State as Channels};
use crate::paging::{self, MAX_LIMIT, Paging};
use crate::storage::ThreadOrder;
use crate::telemetry::Subject;
use crate::thread::{self, HistoryEntry, Stored, Thread};

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(routes!(show, delete))
        .routes(routes!(patch_state))
        .routes(routes!(messages, post_messages))
        .routes(routes!(history))
        .routes(routes!(prompt))
        .routes(routes!(preview))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Thread)]
struct ThreadView {
    id: String,
    version: u64,
    /// The public channels.
    #[schema(value_type = HashMap<String, Value>)]
    state: Channels,
    /// Who is speaking, where there is routing.
    agent: Option<String>,
    /// The batch that is running on it, or waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    open_batch: Option<String>,
    /// The latest batch, if nothing has come after it but the updates of jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_batch: Option<String>,
    /// Of a subagent's thread: the thread that gave it its task, if that had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    /// Of a subagent's thread: the call that waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<TaskView>,
    created_at: String,
    updated_at: String,
    /// The memory of `state`.
    #[serde(skip)]
    _held: Held,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Task)]
struct TaskView {
    batch_id: String,
    tool_call_id: String,
}

fn view(service: &Shared, thread: Thread) -> ThreadView {
    let registry = service.engine.registry();
    ThreadView {
        agent: registry.rules().speaker(thread.head.agent.as_deref(), &thread.state).map(str::to_owned),
        state: registry.channels.split(&thread.state).0,
        parent: thread.head.parent.as_ref().and_then(|parent| parent.thread.clone()),
        task: (thread.head.parent.as_ref()).map(|parent| TaskView {
            batch_id: parent.batch_id.clone(),
            tool_call_id: parent.tool_call_id.clone(),
        }),
        last_batch: thread.head.last_batch.map(|(_, id)| id),
        id: thread.id,
        version: thread.version,
        open_batch: thread.open_batch,
        created_at: clock::rfc3339(thread.created_at),
        updated_at: clock::rfc3339(thread.updated_at),
        _held: thread.held,
    }
}

#[derive(Serialize, ToSchema)]
struct ThreadList {
    threads: Vec<ThreadView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// `id` unless given. `updated` is newest first.
    #[param(inline)]
    order: Option<Order>,
    /// How their ids begin.
    prefix: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Id,
    Updated,
}

/// List the threads
#[utoipa::path(get, path = "/v1/threads", tag = "Threads", operation_id = "threads.list", params(Selection, Paging), responses((status = 200, description = "A page of them.", body = ThreadList)))]
async fn list(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InQuery(Selection { order, prefix }): InQuery<Selection>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<ThreadList>, Refusal> {
    let (space, prefix) = (&caller.principal.space, prefix.unwrap_or_default());
    let order = match order {
        None | Some(Order::Id) => ThreadOrder::ById { after: paging.position()?.unwrap_or_default() },
        Some(Order::Updated) => ThreadOrder::NewestFirst { before: paging.position()? },
    };
    let (rows, more) =
        service.engine.storage.threads(&space.key(&[]), &prefix, &order, paging.limit_or(100)?).await?;
    let next_cursor = rows.last().filter(|_| more).map(|row| match order {
        ThreadOrder::ById { .. } => paging::cursor(&row.id),
        ThreadOrder::NewestFirst { .. } => paging::cursor(&(row.updated_at, &row.id)),
    });
    let threads = rows
        .into_iter()
        .map(|row| Ok(view(&service, Thread::from_row(space, row)?)))
        .collect::<Result<_, Refusal>>()?;
    Ok(Json(ThreadList { threads, next_cursor }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct At {
    /// An earlier version to read.
    version: Option<u64>,
}

/// Read a thread
#[utoipa::path(get, path = "/v1/threads/{id}", tag = "Threads", operation_id = "threads.get", params(("id" = String, Path), At), responses((status = 200, description = "The thread.", body = ThreadView)))]
async fn show(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    InQuery(at): InQuery<At>,
) -> Result<Json<ThreadView>, Refusal> {
    let mut thread = service.engine.thread(&caller.principal, &id).await?;
    match at.version {
        Some(version) if version > thread.version => {
            return Err(Refusal::not_found("version", &version.to_string()));
        }
        Some(version) if version < thread.version => thread.rewind(&service.engine.storage, version).await?,
        _ => {}
    }
    Ok(Json(view(&service, thread)))
}

/// Delete a thread
///
/// Erases its messages, batches, jobs, subagents and files. It is 409 while a batch runs.
#[utoipa::path(delete, path = "/v1/threads/{id}", tag = "Threads", operation_id = "threads.delete", params(("id" = String, Path)), responses((status = 204, description = "It is gone.")))]
async fn delete(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
) -> Result<StatusCode, Refusal> {
    service.engine.delete_thread(caller.principal.clone(), id.clone()).await?;
    caller.audit("thread deleted", Subject { thread: Some(&id), ..Subject::default() });
    Ok(StatusCode::NO_CONTENT)
}

/// Update a thread's state
#[utoipa::path(patch, path = "/v1/threads/{id}/state", tag = "Threads", operation_id = "threads.patch_state", params(("id" = String, Path)), request_body = StatePatch, responses((status = 200, description = "The thread.", body = ThreadView)))]
async fn patch_state(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    mut body: JsonBody,
) -> Result<Json<ThreadView>, Refusal> {
    Ok(Json(view(&service, service.engine.patch_state(caller.principal, id, body.typed()?).await?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Conversion {
    /// Converts the messages that are in other formats. Such a page has no `details`.
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
struct MessageList {
    /// As they were received, oldest first.
    messages: Vec<Value>,
    /// One for each message: what its format has no place for.
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Vec<MessageDetails>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Clone, Serialize, ToSchema)]
struct MessageDetails {
    /// By which it can be replaced or removed.
    id: String,
    format: Format,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    /// By the id of the call that made each.
    #[serde(skip_serializing_if = "Object::is_empty")]
    #[schema(value_type = HashMap<String, Value>, required = false)]
    artifacts: Object,
}

/// Read a thread's messages
#[utoipa::path(get, path = "/v1/threads/{id}/messages", tag = "Threads", operation_id = "threads.messages", params(("id" = String, Path), Conversion, Paging), responses((status = 200, description = "A page of the transcript.", body = MessageList)))]
async fn messages(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    InQuery(conversion): InQuery<Conversion>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<MessageList>, Refusal> {
    let (thread, storage) = (service.engine.thread(&caller.principal, &id).await?, &service.engine.storage);
    if let Some(format) = conversion.format {
        let (messages, next_cursor) =
            paging.slice(thread::read_as(&thread.transcript(storage).await?.0, format)?)?;
        return Ok(Json(MessageList { messages, details: None, next_cursor }));
    }
    let from = paging.position()?.unwrap_or(0);
    let (rows, more) =
        storage.messages(&thread.key, from..thread.head.next_position, paging.limit_or(MAX_LIMIT)?).await?;
    let (mut messages, mut details, mut held) = (Vec::new(), Vec::new(), Held::default());
    for row in &rows {
        let stored = Stored::from_row(row)?;
        // Each entry of a turn repeats its details.
        let details_size = stored.id.as_ref().map_or(0, String::len) + json::size(&stored.artifacts);
        held.grow_by(2 * (json::parsed_size(&row.payload) + stored.entries().len() * details_size))?;
        messages.extend_from_slice(stored.entries());
        details.resize(
            messages.len(),
            MessageDetails {
                id: stored.address(),
                format: stored.format,
                agent: stored.agent,
                artifacts: stored.artifacts,
            },
        );
    }
    Ok(Json(MessageList {
        messages,
        details: Some(details),
        next_cursor: rows.last().filter(|_| more).map(|row| paging::cursor(&(row.position + 1))),
    }))
}

/// Add, replace or remove messages
///
/// A change that would orphan a call or a result is 422.
#[utoipa::path(post, path = "/v1/threads/{id}/messages", tag = "Threads", operation_id = "threads.post_messages", params(("id" = String, Path)), request_body = MessagesPost, responses((status = 200, description = "The thread.", body = ThreadView)))]
async fn post_messages(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    mut body: JsonBody,
) -> Result<Json<ThreadView>, Refusal> {
    Ok(Json(view(&service, service.engine.post_messages(caller.principal, id, body.typed()?).await?)))
}

#[derive(Serialize, ToSchema)]
struct History {
    history: Vec<HistoryEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// Read who changed what at each version
#[utoipa::path(get, path = "/v1/threads/{id}/history", tag = "Threads", operation_id = "threads.history", params(("id" = String, Path), Paging), responses((status = 200, description = "Oldest first.", body = History)))]
async fn history(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<History>, Refusal> {
    let (engine, after) = (&service.engine, paging.position()?.unwrap_or(0));
    let thread = engine.thread(&caller.principal, &id).await?;
    let (history, more) = thread
        .history(&engine.storage, &engine.registry().channels, after, paging.limit_or(MAX_LIMIT)?)
        .await?;
    Ok(Json(History {
        next_cursor: history.last().filter(|_| more).map(|entry| paging::cursor(&entry.version)),
        history,
    }))
}

/// Build the next request to the model
#[utoipa::path(post, path = "/v1/threads/{id}/prompt", tag = "Threads", operation_id = "threads.prompt", params(("id" = String, Path)), request_body = PromptRequest, responses((status = 200, description = "The speaking agent's prompt, its tools and the conversation.", body = Prompt)))]
async fn prompt(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    mut body: JsonBody,
) -> Result<Json<Prompt>, Refusal> {
    service.engine.prompt(caller.principal, &id, body.typed()?, &caller.origin).await.map(Json)
}

/// Ask whether a call would need approval
///
/// Judges it by the thread's state, and runs and stores nothing.
#[utoipa::path(post, path = "/v1/threads/{id}/preview", tag = "Threads", operation_id = "threads.preview", params(("id" = String, Path)), request_body = PreviewRequest, responses((status = 200, description = "What the call would meet.", body = Preview)))]
async fn preview(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    mut body: JsonBody,
) -> Result<Json<Preview>, Refusal> {
    service.engine.preview(caller.principal, &id, body.typed()?, &caller.origin).await.map(Json)
}
