//! An HTTP service, and the rules that keep a request on it.

use std::time::Duration;

use indexmap::IndexMap;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::model::{Block, CallError, Effect, ErrorCode, Key, Outcome, Output, Secrets};
use crate::setting::{Place, Problem, Size};
use crate::template::{Scope, Template};
use crate::{json, text};

pub const USER_AGENT: &str = concat!("toolyard/", env!("CARGO_PKG_VERSION"));
pub const MAX_REDIRECTS: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSourceSettings {
    base_url: String,
    /// Templates, so that a caller's token can be passed on.
    #[serde(default)]
    headers: IndexMap<String, Template>,
}

pub struct HttpSource {
    name: String,
    base: Url,
    headers: IndexMap<String, Template>,
    client: reqwest::Client,
}

pub struct Request {
    pub method: Method,
    /// Already escaped. It may end in a query.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    /// The content type, and the bytes.
    pub body: Option<(String, Vec<u8>)>,
    pub effect: Effect,
    pub idempotency_key: Key,
    pub max_response: Size,
}

/// What a method may be trusted to do.
pub fn effect_of(method: &Method) -> Effect {
    match *method {
        Method::GET | Method::HEAD | Method::OPTIONS => Effect::Read,
        Method::PUT | Method::DELETE => Effect::Idempotent,
        _ => Effect::Write,
    }
}

/// Names and values for a query or a form. A list repeats its name, and null leaves it out.
pub fn pairs(name: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(|item| pairs(name, item)).collect(),
        other => vec![(name.to_owned(), json::as_text(other).into_owned())],
    }
}

pub fn form_body(fields: &[(String, String)]) -> (String, Vec<u8>) {
    let encoded = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    ("application/x-www-form-urlencoded".to_owned(), encoded.into_bytes())
}

pub fn header_map<'a>(
    headers: impl IntoIterator<Item = &'a (String, String)>,
) -> Result<HeaderMap, CallError> {
    let parse = |(name, value): &(String, String)| {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        parsed.ok_or_else(|| {
            ErrorCode::Denied
                .error(format!("The header `{name}` takes one line of text, with no control characters."))
        })
    };
    let mut map = HeaderMap::new();
    for header in headers {
        map.extend([parse(header)?]);
    }
    Ok(map)
}

pub fn render_headers(
    headers: &IndexMap<String, Template>,
    scope: &Scope,
) -> Result<Vec<(String, String)>, CallError> {
    let rendered = headers.iter().map(|(name, template)| Ok(pairs(name, &template.render(scope)?)));
    Ok(rendered.collect::<Result<Vec<_>, CallError>>()?.concat())
}

pub fn constant_headers(headers: &IndexMap<String, Template>) -> Vec<(String, String)> {
    headers
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), value.render_text(&Scope::default()).ok()?)))
        .collect()
}

/// Masks the credentials among these headers: an upstream's complaint often quotes the one that it did not like.
pub fn mask_headers(headers: &[(String, String)], text: &mut String) {
    let mut secrets = Secrets::default();
    headers.iter().filter_map(|(_, value)| value.rsplit(' ').next()).for_each(|secret| secrets.add(secret));
    secrets.mask(text);
}

impl HttpSource {
    pub fn open(name: &str, settings: HttpSourceSettings, at: &Place) -> Result<Self, Problem> {
        let base = Url::parse(&settings.base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base =
            base.ok_or_else(|| at.child("base_url").problem("this must be an http:// or https:// URL"))?;
        let client = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .redirect(Policy::none())
            .retry(reqwest::retry::never());
        let client =
            client.connect_timeout(Duration::from_secs(10)).build().map_err(|error| at.problem(error))?;
        Ok(Self { name: name.to_owned(), base, headers: settings.headers, client })
    }

    pub fn sets_header(&self, name: &str) -> bool {
        self.headers.keys().any(|own| own.eq_ignore_ascii_case(name))
    }

    fn url(&self, request: &Request) -> Result<Url, CallError> {
        let (path, written_query) = request
            .path
            .split_once('?')
            .map_or((request.path.as_str(), None), |(path, query)| (path, Some(query)));
        let is_dots =
            |segment: &str| matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..");
        // Some servers decode `%2F` before they resolve dots.
        if path.replace("%2F", "/").replace("%5C", "/").split(['/', '\\']).any(is_dots) {
            return Err(ErrorCode::Denied
                .error("A value in the URL's path cannot be or hold `.` or `..` as a segment."));
        }
        let mut url = self.base.clone();
        if !path.is_empty() {
            url.set_path(&format!(
                "{}/{}",
                self.base.path().trim_end_matches('/'),
                path.trim_start_matches('/')
            ));
        }
        let queries: Vec<_> = self.base.query().into_iter().chain(written_query).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&request.query);
        }
        Ok(url)
    }

    /// Sends a request. The result is the parsed JSON, an image, or the text.
    pub async fn send(&self, request: Request, scope: &Scope<'_>) -> Outcome {
        let own_headers = render_headers(&self.headers, scope)?;
        let result = self.exchange(&request, &own_headers).await;
        result.map_err(|mut error| {
            let in_url = self
                .base
                .query_pairs()
                .into_owned()
                .chain(self.base.password().map(|password| (String::new(), password.to_owned())));
            mask_headers(&own_headers.into_iter().chain(in_url).collect::<Vec<_>>(), &mut error.message);
            error
        })
    }

    /// Fetches the service's own description. Its headers go along only to its own host, and only those that need no caller.
    pub async fn fetch_document(&self, url: &str) -> Result<String, CallError> {
        let url = Url::parse(url).map_err(|error| ErrorCode::ToolError.error(error.to_string()))?;
        let headers =
            if url.origin() == self.base.origin() { constant_headers(&self.headers) } else { Vec::new() };
        let request = self.client.get(url).headers(header_map(&headers)?).timeout(Duration::from_secs(15));
        let response = request.send().await.map_err(|error| self.broken(error, false, false))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let (bytes, _) = read_capped(response, Size::mebibytes(64))
            .await
            .map_err(|error| self.broken(error, false, true))?;
        if status.is_success() {
            Ok(decode_text(&bytes, &headers).unwrap_or_default())
        } else {
            Err(status_error(status, &headers, "", false))
        }
    }

    async fn exchange(&self, request: &Request, own_headers: &[(String, String)]) -> Outcome {
        let writes = request.effect == Effect::Write;
        let key = (request.effect != Effect::Read)
            .then(|| ("idempotency-key".to_owned(), request.idempotency_key.to_string()));
        let mut headers = header_map(key.iter().chain(own_headers).chain(&request.headers))?;
        let (mut method, mut url, mut body) =
            (request.method.clone(), self.url(request)?, request.body.as_ref());
        for hop in 0..=MAX_REDIRECTS {
            let mut outgoing = self.client.request(method.clone(), url.clone());
            if let Some((content_type, bytes)) = body {
                outgoing = outgoing.header(CONTENT_TYPE, content_type).body(bytes.clone());
            }
            let response = outgoing
                .headers(headers.clone())
                .send()
                .await
                .map_err(|error| self.broken(error, writes, hop > 0))?;
            let Some(next) = redirect_target(&response) else { return self.read(response, request).await };
            let repeats_request = matches!(response.status().as_u16(), 307 | 308);
            if next.origin() != url.origin() {
                // Any header or field may be a secret, so none goes to another host.
                if repeats_request && body.is_some() {
                    return Err(ErrorCode::Denied
                        .error("The service redirected this request's body to another host."));
                }
                headers.clear();
            }
            if !repeats_request && method != Method::HEAD {
                (method, body) = (Method::GET, None);
            }
            url = next;
        }
        Err(ErrorCode::ToolError.error("The service redirected too many times.").in_doubt())
    }

    fn broken(&self, error: reqwest::Error, writes: bool, was_answered: bool) -> CallError {
        let may_have_arrived = was_answered || !error.is_connect();
        tracing::warn!(source = self.name, error = ?error.without_url(), "a service cannot be reached");
        if writes && may_have_arrived {
            ErrorCode::OutcomeUnknown
                .error("The connection broke after the request was sent, so it may have taken effect.")
        } else {
            ErrorCode::Unavailable.error(format!("The service `{}` is unavailable.", self.name))
        }
    }

    async fn read(&self, response: Response, request: &Request) -> Outcome {
        let writes = request.effect == Effect::Write;
        let (status, headers) = (response.status(), response.headers().clone());
        let (bytes, whole) = read_capped(response, request.max_response)
            .await
            .map_err(|error| self.broken(error, writes, true))?;
        let text = decode_text(&bytes, &headers)
            .unwrap_or_else(|| format!("[{} bytes that are not text]", bytes.len()));
        if !status.is_success() {
            return Err(status_error(status, &headers, &text, writes));
        }
        if !whole {
            let message = format!(
                "The response is larger than `limits.result` ({}). Ask for less.",
                request.max_response
            );
            return Err(ErrorCode::TooLarge.error(message).in_doubt());
        }
        let content_type = content_type(&headers);
        if let Some(mime_type) =
            content_type.split(';').next().filter(|kind| Block::is_usual_image(kind) && !bytes.is_empty())
        {
            return Ok(Output::of_image(&bytes, mime_type));
        }
        let says_json = content_type.contains("json") || text.trim_start().starts_with(['{', '[']);
        Ok(Output::of(if says_json { json::parse_exact(&text) } else { text.into() }))
    }
}

pub fn redirect_target(response: &Response) -> Option<Url> {
    let location = response
        .headers()
        .get("location")
        .filter(|_| matches!(response.status().as_u16(), 301..=303 | 307 | 308))?;
    response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok()
}

/// The body after decompression, up to a cap, and whether that was all of it.
pub async fn read_capped(mut response: Response, cap: Size) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > cap.bytes() {
            return Ok((bytes, false));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, true))
}

pub fn content_type(headers: &HeaderMap) -> String {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}

/// `None` for binary data.
pub fn decode_text(bytes: &[u8], headers: &HeaderMap) -> Option<String> {
    let content_type = content_type(headers);
    let label = content_type.split_once("charset=").and_then(|(_, label)| label.split(';').next());
    let stated = label.and_then(|label| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
    let encoding = stated.or_else(|| Some(text::Charset::sniff(bytes, true)?.encoding))?;
    Some(encoding.decode(bytes).0.into_owned())
}

pub fn status_error(status: StatusCode, headers: &HeaderMap, body: &str, writes: bool) -> CallError {
    let said = format!("HTTP {status}: {}", text::excerpt(body.trim(), 2000));
    let said = said.trim_end_matches([':', ' ']);
    let error = match status.as_u16() {
        429 => ErrorCode::RateLimited.error(said),
        502 | 504 if writes => {
            ErrorCode::OutcomeUnknown.error(format!("The request may have taken effect. {said}"))
        }
        502..=504 => ErrorCode::Unavailable.error(said),
        500.. => ErrorCode::ToolError.error(said).typed("HttpError").in_doubt(),
        _ => ErrorCode::ToolError.error(said).typed("HttpError"),
    };
    match retry_after(headers).filter(|_| error.retryable) {
        Some(wait) => {
            CallError { message: format!("{said} Try again in {} seconds.", wait.as_secs()), ..error }
                .retry_after(wait)
        }
        None => error,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok();
    let seconds = value
        .parse()
        .ok()
        .or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0)))?;
    Duration::try_from_secs_f64(seconds).ok()
}
