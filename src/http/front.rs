//! What happens around every request: its id and span, the browser checks, CORS, and its count.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{ACCESS_CONTROL_REQUEST_METHOD, CONNECTION, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use tower::{Layer, ServiceExt};
use tower_http::cors::CorsLayer;

use super::Shared;
use super::query::Strangers;
use crate::capacity;
use crate::engine::Origin;
use crate::json;
use crate::model::{Refusal, RefusalCode};
use crate::telemetry::Span;

const WARNING: HeaderName = HeaderName::from_static("toolyard-warning");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// A header as text. Ids may hold any UTF-8, which `HeaderValue::to_str` would refuse.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub async fn receive(
    State(shared): State<Arc<(Shared, CorsLayer)>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (started, (service, cors)) = (Instant::now(), &*shared);
    let (method, headers) = (request.method().clone(), request.headers());
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("(none)", MatchedPath::as_str);
    let given_id = header(headers, REQUEST_ID.as_str())
        .filter(|id| (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic()));
    let request_id = given_id.map_or_else(|| format!("{:032x}", fastrand::u128(..)), str::to_owned);
    let span = Span::request(method.as_str(), route, |name| header(headers, name));

    // Probes and callbacks come by whatever name their senders like. The first tell a page nothing, and the second need a secret.
    let checked = if matches!(
        route,
        "/healthz" | "/readyz" | "/v1/callbacks/{token}" | "/oauth/start/{token}" | "/oauth/callback"
    ) {
        Ok(())
    } else {
        service.access.load().check_browser(header(headers, "host"), header(headers, "origin"))
    };
    let is_cross_origin = headers.contains_key(ORIGIN)
        && (method != Method::OPTIONS || headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD));
    let strangers = Strangers::of(&service.parameters, &method, route, request.uri());
    let warning = strangers.as_ref().and_then(Strangers::warning);
    strangers.map(|strangers| request.extensions_mut().insert(strangers));
    request.extensions_mut().insert(Origin::new(request_id.clone(), span.clone()));
    let request = request.map(super::body::drained_if_dropped);
    let handled = async {
        match checked {
            Err(refusal) => refusal.into_response(),
            Ok(()) if is_cross_origin => cors.layer(next).oneshot(request).boxed().await.into_response(),
            Ok(()) => next.run(request).await,
        }
    };
    let panicked = |_| Refusal::internal().into_response();
    let mut response =
        AssertUnwindSafe(capacity::accounted(handled)).catch_unwind().await.unwrap_or_else(panicked);

    let status = response.status();
    span.set_status_code(status.as_u16());
    metrics::counter!("toolyard_http_requests_total", "route" => route.to_owned(), "status" => status.as_str().to_owned()).increment(1);
    if let Some(code) = response.extensions().get::<RefusalCode>() {
        let duration_us = started.elapsed().as_micros() as u64;
        tracing::info!(
            request_id,
            method = method.as_str(),
            route,
            status = status.as_u16(),
            code = &*json::as_text(&json::to_value(code)),
            duration_us,
            "refused"
        );
    }
    response.headers_mut().extend(warning.map(|warning| (WARNING, warning)));
    // A connection that is kept would be cut at the end, perhaps with a request on its way.
    if service.draining.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response.headers_mut().extend(HeaderValue::try_from(request_id).map(|id| (REQUEST_ID, id)));
    response
}
