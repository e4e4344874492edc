//! A service's own description: one document, and those on its origin that it refers to.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use miniz_oxide::{deflate, inflate};
use regex::Regex;
use url::Url;

use super::{Failed, HttpSource, Received, available_headers, decode_text, header_map, read_capped};
use crate::config_text::as_json;
use crate::model::{CallError, ErrorCode};
use crate::oauth::with_bearer;
use crate::template::Scope;
use crate::units::Size;

const LARGEST: Size = Size::mebibytes(64);
const MOST_DOCUMENTS: usize = 10_000;
const AT_ONCE: usize = 16;

pub struct Fetched {
    pub main: Url,
    /// JSON. It is kept, in case the service is down at a reload, so it is compressed.
    packed: HashMap<Url, Result<Vec<u8>, CallError>>,
}

impl Fetched {
    pub fn none(main: Url) -> Self {
        Self { main, packed: HashMap::new() }
    }

    /// Whether it could not be fetched for a reason that may pass.
    pub fn is_down(&self, url: &Url) -> bool {
        self.packed.get(url).is_some_and(|packed| packed.as_ref().is_err_and(|error| error.retryable))
    }

    pub fn json(&self, url: &Url) -> Result<String, String> {
        let packed = self
            .packed
            .get(url)
            .ok_or("it is outside the document's origin")?
            .as_ref()
            .map_err(|error| error.message.clone())?;
        let text = inflate::decompress_to_vec(packed).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        Ok(text.unwrap_or_default())
    }
}

/// A document as it is kept, and the others that it refers to.
fn pack(url: &Url, text: String) -> Result<(Vec<u8>, Vec<Url>), CallError> {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r##""\$ref"\s*:\s*("[^#"][^"]*")"##).expect("the pattern is valid"));
    let json = as_json(Path::new(url.path()), text)
        .map_err(|problem| ErrorCode::ToolError.error(problem.to_string()))?;
    let target = |found: regex::Captures| {
        let reference: String = serde_json::from_str(&found[1]).ok()?;
        url.join(reference.split('#').next()?).ok().filter(|target| target.origin() == url.origin())
    };
    let targets = REFERENCE.captures_iter(&json).filter_map(target).collect();
    Ok((deflate::compress_to_vec(json.as_bytes(), 1), targets))
}

impl HttpSource {
    /// `None` if they have not come yet.
    pub async fn documents(
        self: &Arc<Self>,
        url: &Url,
        patience: Duration,
    ) -> Option<Result<Arc<Fetched>, CallError>> {
        let lookup = self.documents.lock().entry(url.clone()).or_default().clone();
        let (source, url) = (Arc::clone(self), url.clone());
        lookup.within(patience, async move { source.fetch_all(url).await.map(Arc::new) }).await
    }

    async fn fetch_all(&self, main: Url) -> Result<Fetched, CallError> {
        let (mut fetched, mut wanted, mut size) = (Fetched::none(main.clone()), HashSet::from([main]), 0);
        while !wanted.is_empty() {
            let fetch = |url: Url| async move { (self.fetch(&url).await, url) };
            let mut round = stream::iter(std::mem::take(&mut wanted)).map(fetch).buffer_unordered(AT_ONCE);
            while let Some((result, url)) = round.next().await {
                let packed = match result {
                    Ok((packed, targets)) => {
                        size += packed.len();
                        wanted.extend(targets);
                        Ok(packed)
                    }
                    Err(error) if url == fetched.main => return Err(error),
                    Err(error) => Err(error),
                };
                fetched.packed.insert(url, packed);
                if fetched.packed.len() > MOST_DOCUMENTS || size > LARGEST.bytes() {
                    let reason =
                        format!("it refers to more than {MOST_DOCUMENTS} documents, or {LARGEST} of them");
                    return Err(ErrorCode::TooLarge.error(reason));
                }
            }
            wanted.retain(|url| !fetched.packed.contains_key(url));
        }
        Ok(fetched)
    }

    /// The source's headers and its own login go along only to its own host, and only those that need no caller.
    async fn fetch(&self, url: &Url) -> Result<(Vec<u8>, Vec<Url>), CallError> {
        let mut headers = Vec::new();
        if url.origin() == self.base.origin() {
            let token = self.own_token(None).await.unwrap_or_default();
            headers = with_bearer(&available_headers(&self.headers, &Scope::default()), token.as_deref());
        }
        let request =
            self.client.get(url.clone()).headers(header_map(&headers)?).timeout(Duration::from_secs(60));
        let response = request.send().await.map_err(|error| self.broken(error, false, false))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let Received { bytes, whole, .. } =
            read_capped(response, LARGEST, |error| self.broken(error, false, true)).await?;
        if !status.is_success() {
            let error =
                Failed { status, body: "", retry_after: None, is_not_applied: true }.into_error(false);
            return Err(CallError {
                message: format!("cannot fetch the document: {}", error.message),
                ..error
            });
        }
        if !whole {
            return Err(ErrorCode::TooLarge.error(format!("the document is larger than {LARGEST}")));
        }
        let url = url.clone();
        let packed = tokio::task::spawn_blocking(move || {
            pack(&url, decode_text(&bytes, &headers).unwrap_or_default())
        });
        packed.await.unwrap_or_else(|_| Err(ErrorCode::ToolError.error("the document cannot be read")))
    }
}
