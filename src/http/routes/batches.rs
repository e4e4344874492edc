use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::engine::{Answer, Answers, Decisions};
use crate::http::body::JsonBody;
use crate::http::caller::{Approve, Caller, Execute, ExecuteOrApprove, InPath, InQuery, Users};
use crate::http::{Shared, respond};
use crate::model::Refusal;
use crate::paging::{self, Paging};
use crate::storage::{BatchFilter, BatchStatus, Storage};
use crate::units::Period;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(routes!(show))
        .routes(routes!(decide))
        .routes(routes!(answer))
        .routes(routes!(cancel))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    status: Option<BatchStatus>,
    /// A thread's id.
    thread: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct BatchList {
    batches: Vec<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the batches in the ledger
#[utoipa::path(get, path = "/v1/batches", tag = "Batches", operation_id = "batches.list", params(Filter, Users, Paging), responses((status = 200, description = "Newest first.", body = BatchList)))]
async fn list(
    State(service): State<Shared>,
    caller: Caller<ExecuteOrApprove>,
    InQuery(filter): InQuery<Filter>,
    InQuery(users): InQuery<Users>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<BatchList>, Refusal> {
    let before = paging.position::<String>()?;
    if before.as_deref().is_some_and(|id| !Storage::is_batch_id(id)) {
        return Err(paging::foreign_cursor());
    }
    let filter = BatchFilter {
        whose: caller.whose(users, filter.thread.as_deref())?,

        status: filter.status,
        before: before.as_deref(),
    };
    let (rows, more) = service.engine.storage.batches(&filter, paging.limit_or(100)?).await?;
    Ok(Json(BatchList {
        batches: rows
            .iter()
            .map(|row| Answer::in_brief(row).map(|answer| Answer { user: row.user.clone(), ..answer }))
            .collect::<Result<_, _>>()?,
        next_cursor: rows.last().filter(|_| more).map(|row| paging::cursor(&row.id)),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Patience {
    /// Such as `30s`, and at most `5m`: answers as soon as the batch finishes or its `pending` changes.
    wait: Option<String>,
    /// With `wait`: the ids in `pending` as last seen, with commas between, so that no change is missed.
    pending: Option<String>,
}

const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Read a batch
#[utoipa::path(get, path = "/v1/batches/{id}", tag = "Batches", operation_id = "batches.get", params(("id" = String, Path), Patience), responses((status = 200, description = "Its answer so far, whatever its status.", body = Answer)))]
async fn show(
    State(service): State<Shared>,
    caller: Caller<ExecuteOrApprove>,
    InPath(id): InPath<String>,
    InQuery(Patience { wait, pending }): InQuery<Patience>,
) -> Result<Response, Refusal> {
    let (engine, space) = (&service.engine, &caller.principal.space);
    let answered = match wait
        .map(|wait| wait.parse())
        .transpose()
        .map_err(|reason| Refusal::invalid(format!("`wait`: {reason}.")))?
    {
        Some(Period(wait)) => {
            let known = pending.map(|ids| ids.split_terminator(',').map(str::to_owned).collect());
            engine.await_news(space, &id, known, wait.min(LONGEST_WAIT)).await?
        }
        None => engine.current_batch(space, &id).await?,
    };
    Ok(respond::json_bytes(answered.into_json()))
}

/// Approve, edit, reject or respond to gated calls
#[utoipa::path(post, path = "/v1/batches/{id}/decisions", tag = "Batches", operation_id = "batches.decide", params(("id" = String, Path)), request_body = Decisions, responses(
    (status = 200, description = "The batch has finished.", body = Answer),
    (status = 202, description = "Other calls still wait.", body = Answer),
))]
async fn decide(
    State(service): State<Shared>,
    caller: Caller<Approve>,
    InPath(id): InPath<String>,
    mut body: JsonBody,
) -> Result<Response, Refusal> {
    let replies = body.typed::<Decisions>()?.read()?;
    respond::answer(service.engine.reply(caller.principal, &id, replies, caller.origin).await?)
}

/// Give the results of client tools, and the answers to questions
#[utoipa::path(post, path = "/v1/batches/{id}/answers", tag = "Batches", operation_id = "batches.answer", params(("id" = String, Path)), request_body = Answers, responses(
    (status = 200, description = "The batch has finished.", body = Answer),
    (status = 202, description = "It waits again, or still.", body = Answer),
))]
async fn answer(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
    mut body: JsonBody,
) -> Result<Response, Refusal> {
    let replies = body.typed::<Answers>()?.read()?;
    respond::answer(service.engine.reply(caller.principal, &id, replies, caller.origin).await?)
}

/// Stop a batch
///
/// Finished results stand, started writes are `outcome_unknown`, and the rest are `cancelled`.
#[utoipa::path(post, path = "/v1/batches/{id}/cancel", tag = "Batches", operation_id = "batches.cancel", params(("id" = String, Path)), responses((status = 200, description = "Its last answer.", body = Answer)))]
async fn cancel(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
) -> Result<Response, Refusal> {
    Ok(respond::json_bytes(
        service.engine.cancel(&caller.principal.space, &id, caller.origin).await?.into_json(),
    ))
}
