use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::Shared;
use crate::http::caller::{Admin, Caller, InPath, InQuery};
use crate::model::{Key, Refusal, RefusalCode, to_tool_name};
use crate::paging::{self, Paging};
use crate::storage::OnceRow;
use crate::telemetry::{self, Subject};

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(erase_user)).routes(routes!(once_keys)).routes(routes!(free_once_key))
}

/// As in the store's routes, plain values are the segments of one. Several are each a JSON list.
fn namespaces(query: &str) -> Result<Vec<Vec<String>>, Refusal> {
    let values = url::form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "namespace");
    let values: Vec<_> = values.map(|(_, value)| value.into_owned()).collect();
    let lists: Vec<_> = values.iter().filter_map(|value| serde_json::from_str(value).ok()).collect();
    match lists.len() {
        all if all == values.len() => Ok(lists),
        0 if !values.iter().any(|value| value.starts_with('[')) => Ok(vec![values]),
        _ => Err(Refusal::invalid(
            "Give `namespace` once for each segment of one namespace, or each time as a JSON list of texts.",
        )),
    }
}

/// Erase an end user
///
/// Stops their batches, and erases those, their threads, files and connections, and the results of their `once` keys.
#[utoipa::path(delete, path = "/v1/users/{user}", tag = "Operations", operation_id = "users.erase", params(("user" = String, Path), ("namespace" = Option<Vec<String>>, Query, description = "Of the store, to erase with all below it: once for each segment, or else each time a JSON list.")), responses((status = 204, description = "Nothing of theirs is left.")))]
async fn erase_user(
    State(service): State<Shared>,
    caller: Caller<Admin>,
    InPath(user): InPath<String>,
    RawQuery(query): RawQuery,
) -> Result<StatusCode, Refusal> {
    service
        .engine
        .erase_user(&caller.principal, user.clone(), namespaces(&query.unwrap_or_default())?)
        .await?;
    caller.audit("user erased", Subject { for_user: Some(&user), ..Subject::default() });
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    tool: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct OnceKeyList {
    keys: Vec<OnceRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the tenant's `once` keys
#[utoipa::path(get, path = "/v1/once", tag = "Operations", operation_id = "once.list", params(Filter, Paging), responses((status = 200, description = "In the order of their ids.", body = OnceKeyList)))]
async fn once_keys(
    State(service): State<Shared>,
    caller: Caller<Admin>,
    InQuery(Filter { tool }): InQuery<Filter>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<OnceKeyList>, Refusal> {
    let (tool, after) = (tool.as_deref().map(to_tool_name), paging.position()?.unwrap_or(Key::NONE));
    let (keys, more) = service
        .engine
        .storage
        .once_keys(&caller.principal.space.tenant, tool.as_deref(), &after, paging.limit_or(100)?)
        .await?;
    Ok(Json(OnceKeyList {
        next_cursor: keys.last().filter(|_| more).map(|last| paging::cursor(&last.id)),
        keys,
    }))
}

/// Free a `once` key
///
/// The next call with that key runs. It is 409 while an open batch holds the key.
#[utoipa::path(delete, path = "/v1/once/{id}", tag = "Operations", operation_id = "once.free", params(("id" = String, Path)), responses((status = 204, description = "It is free.")))]
async fn free_once_key(
    State(service): State<Shared>,
    caller: Caller<Admin>,
    InPath(id): InPath<String>,
) -> Result<StatusCode, Refusal> {
    let unknown = || Refusal::not_found("`once` key", &id);
    let key = Key::try_from(id.clone()).map_err(|_| unknown())?;
    let freed =
        service.engine.storage.free_once(&caller.principal.space.tenant, &key).await?.ok_or_else(unknown)?;
    let tool = freed.map_err(|batch| {
        RefusalCode::KeyHeld.because("An open batch holds this key. Cancel it, or wait.").about_batch(&batch)
    })?;
    caller.audit("once key freed", Subject { tool: Some(&tool), once_key: Some(&id), ..Subject::default() });
    telemetry::settle_audit().await;
    Ok(StatusCode::NO_CONTENT)
}
