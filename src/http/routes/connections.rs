use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::engine::Link;
use crate::http::Shared;
use crate::http::body::JsonBody;
use crate::http::caller::{Caller, Execute, InPath, InQuery};
use crate::model::Refusal;
use crate::paging::{self, Paging};
use crate::storage::ConnectionRow;
use crate::telemetry::Subject;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list, start)).routes(routes!(confirm)).routes(routes!(revoke))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Without it, all of the tenant's.
    user: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ConnectionList {
    connections: Vec<ConnectionRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List users' logins to sources
#[utoipa::path(get, path = "/v1/connections", tag = "Connections", operation_id = "connections.list", params(Filter, Paging), responses((status = 200, description = "By user and source.", body = ConnectionList)))]
async fn list(
    State(service): State<Shared>,
    Caller { principal, .. }: Caller<Execute>,
    InQuery(Filter { user }): InQuery<Filter>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<ConnectionList>, Refusal> {
    let (tenant, user, after) =
        (&principal.space.tenant, principal.connection_user(user)?, paging.position()?);
    let (connections, more) = service
        .engine
        .storage
        .connections(tenant, user.as_deref(), after.as_ref(), paging.limit_or(100)?)
        .await?;
    let next_cursor =
        connections.last().filter(|_| more).map(|last| paging::cursor(&(&last.user, &last.source)));
    Ok(Json(ConnectionList { connections, next_cursor }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LinkRequest {
    source: String,
    /// The caller's own unless given.
    user: Option<String>,
}

/// Get a link by which a user logs in, ahead of need
#[utoipa::path(post, path = "/v1/connections", tag = "Connections", operation_id = "connections.start", request_body = LinkRequest, responses((status = 200, description = "The link.", body = Link)))]
async fn start(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    mut body: JsonBody,
) -> Result<Json<Link>, Refusal> {
    let LinkRequest { source, user } = body.typed()?;
    service.engine.new_link(&caller.principal, &source, user).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    /// What the browser brought to `oauth.return_url`.
    code: String,
    /// Who is signed in to your application in that browser. The caller's own unless given.
    user: Option<String>,
}

/// Confirm who consented
///
/// If that is not the user whom the link was for, the answer is 403 and the tokens are dropped.
#[utoipa::path(post, path = "/v1/connections/confirm", tag = "Connections", operation_id = "connections.confirm", request_body = Confirmation, responses((status = 200, description = "The calls that waited for it go on.", body = ConnectionRow)))]
async fn confirm(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    mut body: JsonBody,
) -> Result<Json<ConnectionRow>, Refusal> {
    let Confirmation { code, user } = body.typed()?;
    let connection = service.engine.confirm(&caller.principal, &code, user).await?;
    caller.audit(
        "connect",
        Subject { source: Some(&connection.source), for_user: Some(&connection.user), ..Subject::default() },
    );
    Ok(Json(connection))
}

/// Revoke a user's login
#[utoipa::path(delete, path = "/v1/connections/{source}/{user}", tag = "Connections", operation_id = "connections.revoke", params(("source" = String, Path), ("user" = String, Path)), responses((status = 204, description = "Its tokens are erased.")))]
async fn revoke(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath((source, user)): InPath<(String, String)>,
) -> Result<StatusCode, Refusal> {
    service.engine.disconnect(&caller.principal, &source, user.clone()).await?;
    caller
        .audit("disconnect", Subject { source: Some(&source), for_user: Some(&user), ..Subject::default() });
    Ok(StatusCode::NO_CONTENT)
}
