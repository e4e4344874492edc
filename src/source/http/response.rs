//! Reading a response's body.

use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderMap};

use crate::capacity::long_work;
use crate::capacity::memory::Held;
use crate::model::CallError;
use crate::units::Size;

/// A body after decompression, up to a cap.
pub struct Received {
    pub bytes: Vec<u8>,
    pub whole: bool,
    pub held: Held,
}

pub async fn read_capped(
    mut response: Response,
    cap: Size,
    broken: impl Fn(reqwest::Error) -> CallError,
) -> Result<Received, CallError> {
    let mut body = Received { bytes: Vec::new(), whole: true, held: Held::default() };
    while let Some(chunk) = response.chunk().await.map_err(&broken)? {
        body.whole = body.bytes.len() + chunk.len() <= cap.bytes();
        if !body.whole {
            break;
        }
        body.held.grow_to(body.bytes.len() + chunk.len())?;
        long_work::if_large(body.bytes.len() + chunk.len(), || body.bytes.extend_from_slice(&chunk));
    }
    Ok(body)
}

pub fn content_type(headers: &HeaderMap) -> String {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}
