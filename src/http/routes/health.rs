use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use metrics::gauge;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::Shared;
use crate::http::caller::{AdminOrMetrics, Caller};
use crate::model::{Refusal, RefusalCode};
use crate::storage::StorageError;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(alive)).routes(routes!(ready)).routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Operations", operation_id = "health.alive", responses((status = 200, description = "It is.", body = Health)))]
async fn alive() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether storage can be read and written
#[utoipa::path(get, path = "/readyz", tag = "Operations", operation_id = "health.ready", responses((status = 200, description = "It can.", body = Health)))]
async fn ready(State(service): State<Shared>) -> Result<Json<Health>, Refusal> {
    if service.draining.load(Ordering::Relaxed) {
        return Err(RefusalCode::Overloaded.because("This replica is shutting down."));
    }
    tokio::time::timeout(Duration::from_secs(3), service.engine.storage.check_ready())
        .await
        .unwrap_or(Err(StorageError::TimedOut))?;
    Ok(alive().await)
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "Operations", operation_id = "health.metrics", responses((status = 200, description = "The text format.", body = String, content_type = "text/plain")))]
async fn metrics(State(service): State<Shared>, _: Caller<AdminOrMetrics>) -> impl IntoResponse {
    let (engine, registry) = (&service.engine, service.engine.registry());
    let sources = registry
        .resources
        .sources
        .all_sql()
        .map(|source| (format!("source:{}", source.name), source.pool_usage()));
    for (pool, (open, in_use)) in sources.chain([("storage".to_owned(), engine.storage.pool_usage())]) {
        gauge!("toolyard_pool_connections", "pool" => pool.clone(), "state" => "open").set(open as f64);
        gauge!("toolyard_pool_connections", "pool" => pool, "state" => "in_use").set(in_use as f64);
    }
    let (batches, bytes) = engine.admission.load();
    gauge!("toolyard_batches_in_flight").set(batches as f64);
    gauge!("toolyard_bytes_in_flight").set(bytes as f64);
    gauge!("toolyard_memory_in_flight_bytes").set(crate::capacity::memory::in_use() as f64);
    gauge!("toolyard_script_workers").set(registry.resources.workers.count() as f64);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], service.metrics.render())
}
