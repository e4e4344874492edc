use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::format::Format;
use crate::http::Shared;
use crate::http::body::JsonBody;
use crate::http::caller::{Admin, AnyScope, Caller, InPath, InQuery, RunHeaders};
use crate::json::{self, Object};
use crate::model::{Refusal, RefusalCode, Scope, ToolSpec};
use crate::paging::Paging;
use crate::policy::Tool;
use crate::registry::{self, Catalog};
use crate::telemetry::Subject;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list)).routes(routes!(search)).routes(routes!(show, define, delete))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// Gives the value that this provider's SDK takes as its tools, or their declarations in TypeScript. Deferred tools are left out.
    format: Option<Export>,
    toolset: Option<String>,
    tag: Option<String>,
    /// Rewrites each schema to the provider's strict subset, where it fits.
    strict: Option<bool>,
    /// The thread whose state computed definitions see.
    thread: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OnThread {
    /// The thread whose state a computed definition sees.
    thread: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ToolSearch {
    query: String,
    /// 5 unless given.
    #[schema(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    toolset: Option<String>,
    format: Option<Export>,
    #[serde(default)]
    strict: bool,
    /// With `thread`, what computed definitions see.
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
    thread: Option<String>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(untagged)]
enum Export {
    Provider(Format),
    Code(#[schema(inline)] Language),
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Language {
    Typescript,
}

impl<'de> Deserialize<'de> for Export {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)? {
            name if name == "typescript" => Ok(Self::Code(Language::Typescript)),
            name => Format::deserialize(name.into_deserializer()).map(Self::Provider),
        }
    }
}

fn write(catalog: &Catalog, tools: Vec<&Tool>, export: Option<Export>, strict: bool) -> Value {
    let specs = || Vec::from_iter(tools.iter().map(|tool| catalog.describe(tool)));
    match export {
        Some(Export::Provider(format)) => format.write_tools(specs().iter().map(AsRef::as_ref), strict),
        Some(Export::Code(Language::Typescript)) => registry::declare(tools).into(),
        None => json::to_value(&specs()),
    }
}

/// A credential that cannot run tools is not to learn of a thread's state through their definitions.
async fn catalog_for(
    service: &Shared,
    caller: &Caller<AnyScope>,
    (context, thread): (Option<Object>, Option<&str>),
    names: Option<&[&str]>,
) -> Result<Catalog, Refusal> {
    let asked =
        if caller.principal.scopes.contains(&Scope::Execute) { (context, thread) } else { (None, None) };
    service.engine.catalog_for(&caller.principal, asked, names, &caller.origin).await
}

#[derive(Serialize, ToSchema)]
struct ToolList {
    /// A list of `ToolSpec`, or with `format` whatever that provider takes.
    tools: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the tools
#[utoipa::path(get, path = "/v1/tools", tag = "Tools", operation_id = "tools.list", params(Selection, Paging, ("Toolyard-Context" = Option<String>, Header, description = "For computed definitions: context, as a JSON object.")), responses((status = 200, description = "The tools on offer to this caller.", body = ToolList)))]
async fn list(
    State(service): State<Shared>,
    caller: Caller<AnyScope>,
    InQuery(wanted): InQuery<Selection>,
    InQuery(paging): InQuery<Paging>,
    headers: RunHeaders,
) -> Result<Json<ToolList>, Refusal> {
    let asked = (headers.context, wanted.thread.as_deref().or(headers.thread.as_deref()));
    let catalog = catalog_for(&service, &caller, asked, None).await?.with_toolset(wanted.toolset.as_ref())?;
    let mut tools = if wanted.format.is_some() { catalog.exported(&[]) } else { catalog.offered().collect() };
    tools.retain(|tool| wanted.tag.as_ref().is_none_or(|tag| tool.spec.tags.contains(tag)));
    let (tools, next_cursor) = paging.slice(tools)?;
    Ok(Json(ToolList {
        tools: write(&catalog, tools, wanted.format, wanted.strict == Some(true)),
        next_cursor,
    }))
}

/// Search the tools
#[utoipa::path(post, path = "/v1/tool-search", tag = "Tools", operation_id = "tools.search", request_body = ToolSearch, responses((status = 200, description = "The tools on offer that match best, best first.", body = ToolList)))]
async fn search(
    State(service): State<Shared>,
    caller: Caller<AnyScope>,
    headers: RunHeaders,
    mut body: JsonBody,
) -> Result<Json<ToolList>, Refusal> {
    let ToolSearch { query, limit, toolset, format, strict, context, thread } = body.typed()?;
    let limit = Paging { limit, cursor: None }.limit_or(5)?;
    if query.trim().is_empty() {
        return Err(Refusal::invalid("`query` is empty."));
    }
    let asked = (context.or(headers.context), thread.as_deref().or(headers.thread.as_deref()));
    let catalog = catalog_for(&service, &caller, asked, None).await?.with_toolset(toolset.as_ref())?;
    let found = catalog.search(&query, limit).await;
    Ok(Json(ToolList { tools: write(&catalog, found, format, strict), next_cursor: None }))
}

/// Read one tool's definition
#[utoipa::path(get, path = "/v1/tools/{name}", tag = "Tools", operation_id = "tools.get", params(("name" = String, Path), OnThread), responses((status = 200, description = "The tool.", body = ToolSpec)))]
async fn show(
    State(service): State<Shared>,
    caller: Caller<AnyScope>,
    InPath(name): InPath<String>,
    InQuery(OnThread { thread }): InQuery<OnThread>,
    headers: RunHeaders,
) -> Result<Json<ToolSpec>, Refusal> {
    let catalog = catalog_for(
        &service,
        &caller,
        (headers.context, thread.or(headers.thread).as_deref()),
        Some(&[&name]),
    )
    .await?;
    catalog
        .resolve(&name)
        .map(|tool| Json(catalog.describe(tool).into_owned()))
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
