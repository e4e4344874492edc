//! From a service's last response to a call's outcome.

use reqwest::Response;
use reqwest::header::HeaderMap;

use super::{
    Failed, HttpSource, Received, Request, content_type, decode_text, download, mask_headers, read_capped,
    retry_after,
};
use crate::json::{self, Object};
use crate::model::{Block, Effect, ErrorCode, Outcome, Output};

impl HttpSource {
    pub(super) async fn read(
        &self,
        response: Response,
        request: &Request<'_>,
        own_headers: &[(String, String)],
        may_have_acted: bool,
    ) -> Outcome {
        let shown = shown_headers(
            response.headers(),
            self.response_headers.iter().chain(request.shown_headers.iter().copied()),
        );
        match self.read_body(response, request, own_headers, may_have_acted).await {
            Ok(output) => Ok(Output { headers: shown, ..output }),
            Err(mut error) => {
                error.message.extend(Output::header_lines(&shown).map(|line| format!("\n[{line}]")));
                Err(error)
            }
        }
    }

    async fn read_body(
        &self,
        response: Response,
        request: &Request<'_>,
        own_headers: &[(String, String)],
        may_have_acted: bool,
    ) -> Outcome {
        let (writes, limits) = (request.effect == Effect::Write, &request.facts.limits);
        let (url, status, headers) = (response.url().clone(), response.status(), response.headers().clone());
        let files = request
            .files
            .filter(|files| !files.read_only && status.is_success() && download::is_download(&headers));
        let folder = files.and_then(|files| files.locate_for(request.facts).ok());
        let cap = if folder.is_some() { limits.transfer } else { limits.result };
        let Received { bytes, whole, mut held } =
            read_capped(response, cap, |error| self.broken(error, writes, true)).await?;
        match &folder {
            Some(_) if !whole => return Err(limits.transfer_too_large()),
            Some(folder) if !bytes.is_empty() => {
                // An image grows by a third as base64.
                return download::save(
                    folder,
                    (&url, &headers, bytes),
                    request.idempotency_key,
                    limits.result.bytes() / 2,
                )
                .await;
            }
            _ => {}
        }
        let unsaved =
            if files.is_some() { ". They were not saved, since this call has no thread" } else { "" };
        let mut text = decode_text(&bytes, &headers)
            .unwrap_or_else(|| format!("[{} bytes that are not text{unsaved}]", bytes.len()));
        if !status.is_success() {
            // Before it is cut, which could leave most of a credential.
            mask_headers(own_headers, &mut text);
            let is_not_applied = !may_have_acted && self.not_applied.is_proved_by(status);
            let error = Failed { status, body: &text, retry_after: retry_after(&headers), is_not_applied }
                .into_error(writes);
            if writes && may_have_acted && error.code != ErrorCode::OutcomeUnknown {
                let message = format!(
                    "The request may have taken effect. It was redirected, and then: {}",
                    error.message
                );
                return Err(ErrorCode::OutcomeUnknown.error(message));
            }
            return Err(error);
        }
        if !whole {
            let message = format!("The response is larger than `limits.result` ({cap}). Ask for less.");
            return Err(ErrorCode::TooLarge.error(message));
        }
        if let Some(image) = image_in(&bytes, &headers) {
            return Ok(image);
        }
        held.grow_to(json::parsed_size(&bytes) + 3 * bytes.len())?;
        let says_json = content_type(&headers).contains("json") || text.trim_start().starts_with(['{', '[']);
        Ok(Output::of(if says_json { json::parse_exact(&text) } else { text.into() }))
    }
}

/// Under their names in lower case. One that is repeated has commas between its values.
fn shown_headers<'a>(headers: &HeaderMap, names: impl Iterator<Item = &'a String>) -> Object {
    let found = |name: String| {
        let values: Vec<_> =
            headers.get_all(&name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        (!values.is_empty()).then(|| (name, values.join(", ").into()))
    };
    names.map(|name| name.to_ascii_lowercase()).filter_map(found).collect()
}

/// Servers mislabel images, or call them plain bytes. What they call anything else is that, however it starts.
pub fn image_in(bytes: &[u8], headers: &HeaderMap) -> Option<Output> {
    let label = content_type(headers);
    let may_be_image = label.is_empty() || label.starts_with("image/") || label.contains("/octet-stream");
    let mime_type = Block::image_type(bytes).filter(|_| may_be_image)?;
    Some(Output::of_image(bytes, mime_type))
}
