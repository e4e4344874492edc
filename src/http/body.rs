//! Request bodies: bounded in size and time, counted while they are in flight, and read as JSON whatever their type says.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{BodyDataStream, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Shared;
use crate::engine::Reservation;
use crate::json;
use crate::model::{Principal, Refusal, RefusalCode};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LONGEST_BODY: Duration = Duration::from_secs(120);
/// Parsing more than this would hold up the other requests on an async thread.
const PARSED_IN_PLACE: usize = 256 << 10;

/// A whole body. It must follow a `Caller` among a handler's arguments.
pub struct Received {
    pub bytes: Vec<u8>,
    pub weight: Reservation,
}

fn too_slow() -> Refusal {
    RefusalCode::RequestTimeout.because("The body did not arrive in time.")
}

pub async fn next_chunk(chunks: &mut BodyDataStream) -> Result<Option<Bytes>, Refusal> {
    let chunk = tokio::time::timeout(LONGEST_SILENCE, chunks.next()).await.map_err(|_| too_slow())?;
    chunk.transpose().map_err(|_| RefusalCode::MalformedJson.because("The body broke off before its end."))
}

impl FromRequest<Shared> for Received {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Shared) -> Result<Self, Refusal> {
        let caller = request.extensions().get::<Arc<Principal>>().cloned();
        let caller = caller
            .ok_or_else(|| RefusalCode::Internal.because("A body was read before its caller was known."))?;
        let (limits, started) = (service.engine.registry().limits, std::time::Instant::now());
        let mut weight = service.engine.admission.reservation();
        let mut reserved = 0;
        let mut reserve = |total: usize| {
            if total > limits.body.bytes() {
                metrics::counter!("toolyard_limit_hits_total", "limit" => "body").increment(1);
                return Err(RefusalCode::TooLarge
                    .because(format!("The body is larger than `limits.body` ({}).", limits.body)));
            }
            let more = total.saturating_sub(reserved);
            reserved += more;
            if more == 0 { Ok(()) } else { weight.add_bytes(&limits, &caller, more) }
        };

        let announced = request.body().size_hint().lower().try_into().unwrap_or(usize::MAX);
        let mut chunks = request.into_body().into_data_stream();
        let mut bytes = Vec::new();
        let read = async {
            reserve(announced)?;
            bytes.reserve_exact(announced);
            while let Some(chunk) = next_chunk(&mut chunks).await? {
                reserve(bytes.len() + chunk.len())?;
                bytes.extend_from_slice(&chunk);
                if started.elapsed() > LONGEST_BODY {
                    return Err(too_slow());
                }
            }
            Ok(())
        };
        match read.await {
            Ok(()) => Ok(Self { bytes, weight }),
            Err(refusal) => Err(refusal).inspect_err(|_| discard(chunks)),
        }
    }
}

/// Reads a refused body for a moment and drops it. Closing at once would reset the connection under a
/// client that is still sending, and it would never see the refusal.
pub fn discard(chunks: BodyDataStream) {
    tokio::spawn(tokio::time::timeout(
        Duration::from_secs(5),
        chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count(),
    ));
}

/// A JSON body. An empty one reads as `{}`.
pub struct JsonBody(pub Value, pub Reservation);

impl FromRequest<Shared> for JsonBody {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Shared) -> Result<Self, Refusal> {
        let Received { bytes, weight } = Received::from_request(request, service).await?;
        let parsed = match bytes.len() {
            0 => Ok(json::Object::new().into()),
            1..PARSED_IN_PLACE => json::parse(&bytes),
            _ => tokio::task::spawn_blocking(move || json::parse(&bytes))
                .await
                .map_err(|_| Refusal::internal())?,
        };
        Ok(Self(
            parsed.map_err(|error| {
                RefusalCode::MalformedJson.because(format!("The body is not JSON: {error}."))
            })?,
            weight,
        ))
    }
}

impl JsonBody {
    pub fn typed<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        match self.0.take() {
            fields @ Value::Object(_) => {
                json::typed(fields).map_err(|reason| Refusal::invalid(format!("{reason}.")))
            }
            other => {
                Err(Refusal::invalid(format!("The body must be a JSON object, not {}.", json::kind(&other))))
            }
        }
    }
}
