use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::engine::Posted;
use crate::http::Shared;
use crate::http::body::JsonBody;
use crate::http::caller::InPath;
use crate::model::{Principal, Refusal};

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(post))
}

/// Give a waiting call an outside job's result
///
/// The URL comes from `rt.callback`, and is the only credential. The body is any JSON.
#[utoipa::path(post, path = "/v1/callbacks/{token}", tag = "Batches", operation_id = "callbacks.post", params(("token" = String, Path)), request_body = Value, security(()), responses(
    (status = 200, description = "It is stored, unless an earlier post stands.", body = Posted),
))]
async fn post(
    State(service): State<Shared>,
    InPath(token): InPath<String>,
    mut request: Request,
) -> Result<Json<Posted>, Refusal> {
    // A stranger's body is never read.
    if let Err(posted) = service.engine.find_callback(&token).await? {
        return Ok(Json(posted));
    }
    let nobody = Arc::new(Principal::anonymous());
    service.engine.registry().limits.apply_to(&nobody);
    request.extensions_mut().insert(nobody);
    let JsonBody(value, _weight) = JsonBody::from_request(request, &service).await?;
    service.engine.post_callback(&token, value).await.map(Json)
}
