use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::format::Format;
use crate::http::Shared;
use crate::http::body::JsonBody;
use crate::http::caller::{Admin, AnyScope, Caller, InPath, InQuery};
use crate::json;
use crate::model::{Refusal, RefusalCode, ToolSpec};
use crate::paging::Paging;
use crate::registry::Catalog;
use crate::telemetry::Subject;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list)).routes(routes!(show, define, delete))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// Gives the value that this provider's SDK takes as its tools.
    format: Option<Format>,
    toolset: Option<String>,
    tag: Option<String>,
    /// Rewrites each schema to the provider's strict subset, where it fits.
    strict: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct ToolList {
    /// A list of `ToolSpec`, or with `format` whatever that provider takes.
    tools: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the tools
#[utoipa::path(get, path = "/v1/tools", tag = "Tools", operation_id = "tools.list", params(Selection, Paging), responses((status = 200, description = "The tools on offer to this caller.", body = ToolList)))]
async fn list(
    State(service): State<Shared>,
    caller: Caller<AnyScope>,
    InQuery(wanted): InQuery<Selection>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<ToolList>, Refusal> {
    let catalog = Catalog::whole(&service.engine.registry(), &caller.principal)
        .await
        .with_toolset(wanted.toolset.as_ref())?;
    let specs = catalog
        .offered()
        .map(|tool| &tool.spec)
        .filter(|spec| wanted.tag.as_ref().is_none_or(|tag| spec.tags.contains(tag)));
    let (specs, next_cursor) = paging.slice(specs.collect())?;
    let tools = match wanted.format {
        Some(format) => format.write_tools(specs, wanted.strict == Some(true)),
        None => json::to_value(&specs),
    };
    Ok(Json(ToolList { tools, next_cursor }))
}

/// Read one tool's definition
#[utoipa::path(get, path = "/v1/tools/{name}", tag = "Tools", operation_id = "tools.get", params(("name" = String, Path)), responses((status = 200, description = "The tool.", body = ToolSpec)))]
async fn show(
    State(service): State<Shared>,
    caller: Caller<AnyScope>,
    InPath(name): InPath<String>,
) -> Result<Json<ToolSpec>, Refusal> {
    let catalog = Catalog::for_names(&service.engine.registry(), &caller.principal, &[&name]).await;
    catalog
        .resolve(&name)
        .map(|tool| Json(tool.spec.clone()))
        .map_err(|error| RefusalCode::NotFound.because(error.message))
}

/// Define a tool of this tenant's own
///
/// The body is a tool as the config writes it. It may name only what `runtime_tools.allow` lists.
#[utoipa::path(put, path = "/v1/tools/{name}", tag = "Tools", operation_id = "tools.put", params(("name" = String, Path)), request_body = HashMap<String, Value>, responses(
    (status = 200, description = "The tool was replaced.", body = ToolSpec),
    (status = 201, description = "The tool is new.", body = ToolSpec),
))]
async fn define(
    State(service): State<Shared>,
    caller: Caller<Admin>,
    InPath(name): InPath<String>,
    mut body: JsonBody,
) -> Result<(StatusCode, Json<ToolSpec>), Refusal> {
    let (spec, is_new) =
        service.engine.registry().put_tool(&caller.principal.space.tenant, &name, body.typed()?).await?;
    caller.audit("tool defined", Subject { tool: Some(&name), ..Subject::default() });
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(spec)))
}

/// Delete a tool of this tenant's own
#[utoipa::path(delete, path = "/v1/tools/{name}", tag = "Tools", operation_id = "tools.delete", params(("name" = String, Path)), responses((status = 204, description = "It is gone.")))]
async fn delete(
    State(service): State<Shared>,
    caller: Caller<Admin>,
    InPath(name): InPath<String>,
) -> Result<StatusCode, Refusal> {
    service.engine.registry().delete_tool(&caller.principal.space.tenant, &name).await?;
    caller.audit("tool deleted", Subject { tool: Some(&name), ..Subject::default() });
    Ok(StatusCode::NO_CONTENT)
}
