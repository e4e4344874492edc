//! The REST door to the engine.

mod body;
mod caller;
mod connections;
mod front;
mod listen;
mod openapi;
mod problem;
mod query;
mod respond;
mod routes;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use metrics_exporter_prometheus::PrometheusHandle;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer, ExposeHeaders};

pub use listen::{bind, serve};
pub use openapi::spec;

use crate::access::Access;
use crate::engine::Engine;
use crate::model::RefusalCode;

/// What every handler can reach.
pub struct Service {
    pub engine: Arc<Engine>,
    pub access: ArcSwap<Access>,
    pub metrics: PrometheusHandle,
    pub draining: AtomicBool,
    pub reloaded: tokio::sync::Notify,
    mcp: crate::mcp::HttpEndpoint,
    /// Many servers never see a query.
    parameters: LazyLock<query::Parameters>,
}

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

type Shared = Arc<Service>;

impl Service {
    /// `server.public_url`, or else the address that a request came to.
    fn address_in(&self, headers: &HeaderMap) -> String {
        self.engine.public_url().unwrap_or_else(|| {
            let scheme = front::header(headers, "x-forwarded-proto")
                .filter(|scheme| *scheme == "https")
                .unwrap_or("http");
            let host = front::header(headers, "host").and_then(|host| host.parse::<Authority>().ok());
            format!("{scheme}://{}", host.as_ref().map_or("localhost", Authority::as_str))
        })
    }

    pub fn new(engine: Arc<Engine>, access: Access, metrics: PrometheusHandle) -> Arc<Self> {
        let mcp = crate::mcp::HttpEndpoint::new(&engine);
        Arc::new(Self {
            engine,
            access: ArcSwap::from_pointee(access),
            metrics,
            draining: AtomicBool::new(false),
            reloaded: Default::default(),
            mcp,
            parameters: LazyLock::new(|| query::Parameters::of(&routes::all().into_openapi())),
        })
    }
}

fn router(service: &Shared) -> Router {
    let for_cors = Arc::clone(service);
    let allows = move |origin: &HeaderValue, _: &_| {
        origin.to_str().is_ok_and(|origin| for_cors.access.load().allows_origin(origin))
    };
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(allows))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(ExposeHeaders::any())
        .max_age(Duration::from_secs(600));
    Router::from(routes::all())
        .fallback(async || RefusalCode::NotFound.because("There is no such route. /docs lists them all."))
        .method_not_allowed_fallback(async || {
            RefusalCode::MethodNotAllowed.because("This route does not take this method.")
        })
        .layer(axum::middleware::from_fn_with_state(Arc::new((Arc::clone(service), cors)), front::receive))
        .with_state(Arc::clone(service))
}
