//! An HTTP service, and the rules that keep a request on it.

mod charset;
mod documents;
mod download;
mod headers;
mod places;
mod post;
mod reading;
mod redirect;
mod request;
mod response;
mod status;
mod upload;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

pub use charset::decode_text;
pub use documents::Fetched;
pub use download::is_textual;
pub use headers::{available_headers, header_map, mask_headers, render_headers};
pub use places::UpstreamPlaces;
pub use post::Post;
pub use reading::image_in;
pub use redirect::{MAX_REDIRECTS, redirect_target};
pub use request::{Request, RequestBody, bracketed, effect_of, form_pairs, pairs};
pub use response::{Received, content_type, read_capped};
pub use status::{Failed, NotApplied, parse_retry_after, retry_after};
pub use upload::{Multipart, Upload};

use self::redirect::Redirect;
use super::lookup::Lookup;
use crate::config_text::{Place, Problem};
use crate::model::{CallError, Effect, ErrorCode, Outcome, Secrets};
use crate::oauth::{self, Login, OAuthSettings, Resource, with_bearer};
use crate::storage::Storage;
use crate::template::{Scope, Template};
use crate::urls::USER_AGENT;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSourceSettings {
    base_url: String,
    /// Templates, so that a caller's token can be passed on.
    #[serde(default)]
    headers: IndexMap<String, Template>,
    /// Statuses besides 4xx that prove that this service did not act, so that a write may be sent again.
    #[serde(default)]
    not_applied: NotApplied,
    /// Headers of each response that the model and templates see, such as `link`.
    #[serde(default)]
    response_headers: Vec<String>,
    oauth: Option<OAuthSettings>,
}

pub struct HttpSource {
    name: String,
    base: Url,
    headers: IndexMap<String, Template>,
    not_applied: NotApplied,
    response_headers: Vec<String>,
    login: Option<Arc<Login>>,
    client: reqwest::Client,
    places: UpstreamPlaces,
    /// By URL.
    documents: parking_lot::Mutex<HashMap<Url, Lookup<Arc<Fetched>>>>,
    description: Lookup<Arc<str>>,
}

impl HttpSource {
    pub fn open(
        name: &str,
        settings: HttpSourceSettings,
        storage: Option<&Arc<Storage>>,
        at: &Place,
    ) -> Result<Self, Problem> {
        let base = crate::urls::parse_http(&settings.base_url)
            .map_err(|reason| at.child("base_url").problem(reason))?;
        let client = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .redirect(Policy::none())
            .retry(reqwest::retry::never())
            .pool_max_idle_per_host(UpstreamPlaces::kept_idle());
        let client =
            client.connect_timeout(Duration::from_secs(10)).build().map_err(|error| at.problem(error))?;
        let resource = Resource { source: name, url: &base, headers: &settings.headers, is_mcp: false };
        let login = Login::open(settings.oauth, resource, storage, at)?;
        Ok(Self {
            login,
            response_headers: settings.response_headers,
            name: name.to_owned(),
            base,
            headers: settings.headers,
            not_applied: settings.not_applied,
            client,
            places: UpstreamPlaces::default(),
            documents: Default::default(),
            description: Lookup::default(),
        })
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

    pub fn login(&self) -> Option<&Arc<Login>> {
        self.login.as_ref()
    }

    /// That of the source's own login, if it has one.
    async fn own_token(&self, rejected: Option<&str>) -> Result<Option<String>, CallError> {
        match self.login.as_ref().filter(|login| !login.is_per_user()) {
            Some(login) => login.own_token(rejected).await.map(Some),
            None => Ok(None),
        }
    }

    /// Sends a request. The result is the parsed JSON, an image, a saved file, or the text.
    pub async fn send(&self, request: Request<'_>, scope: &Scope<'_>) -> Outcome {
        let own_headers = &render_headers(&self.headers, scope).map_err(CallError::not_applied)?;
        let (_place, request) = (self.places.take().await, &request);
        let send = |token: Option<String>| async move {
            let own_headers = with_bearer(own_headers, token.as_deref());
            let mut outcome = self.exchange(request, &own_headers).await;
            Secrets::of(token.map(Into::into).as_slice()).mask_outcome(&mut outcome);
            outcome.map_err(|mut error| {
                let password = self.base.password().map(|password| (String::new(), password.to_owned()));
                let in_url = self.base.query_pairs().into_owned().chain(password);
                mask_headers(&own_headers.into_iter().chain(in_url).collect::<Vec<_>>(), &mut error.message);
                error
            })
        };
        oauth::with_token(self.login(), request.token, send).await
    }

    async fn exchange(&self, request: &Request<'_>, own_headers: &[(String, String)]) -> Outcome {
        let writes = request.effect == Effect::Write;
        let key = (request.effect != Effect::Read)
            .then(|| ("idempotency-key".to_owned(), request.idempotency_key.to_string()));
        let prepared = header_map(key.iter().chain(own_headers).chain(&request.headers))
            .and_then(|headers| Ok((headers, self.url(request)?)));
        let (mut headers, mut url) = prepared.map_err(CallError::not_applied)?;
        let (mut method, mut body) = (request.method.clone(), request.body.as_ref());
        // Once this is set, no later failure says anything about the first request.
        let mut may_have_acted = false;
        for _ in 0..=MAX_REDIRECTS {
            let mut outgoing = self.client.request(method.clone(), url.clone());
            if let Some(body) = body {
                outgoing = outgoing.header(CONTENT_TYPE, &body.media_type).body(body.bytes.clone());
            }
            // Some servers answer 411 where these state no length.
            let expects_body = [Method::POST, Method::PUT, Method::PATCH].contains(&method);
            if expects_body && body.is_none_or(|body| body.bytes.is_empty()) {
                outgoing = outgoing.header(reqwest::header::CONTENT_LENGTH, 0);
            }
            let response = outgoing.headers(headers.clone()).send().await;
            let response = response.map_err(|error| self.broken(error, writes, may_have_acted))?;
            let Some(next) = redirect_target(&response) else {
                return self.read(response, request, own_headers, may_have_acted).await;
            };
            let redirect = Redirect::of(response.status().as_u16(), &method, &url, &next);
            may_have_acted |= redirect != Redirect::Moved;
            match redirect {
                Redirect::Unfollowable if writes => return Err(moved(&next)),
                Redirect::Receipt if method != Method::HEAD => (method, body) = (Method::GET, None),
                _ => {}
            }
            if next.origin() != url.origin() {
                // Any header or field may be a secret, so none goes to another host.
                if body.is_some() {
                    let refused = "The service redirected this request's body to another host.";
                    return Err(ErrorCode::Denied.error(refused).not_applied_if(!may_have_acted));
                }
                headers.clear();
            }
            url = next;
        }
        Err(match writes && may_have_acted {
            true => ErrorCode::OutcomeUnknown
                .error("The request may have taken effect. The service redirected too many times."),
            false => ErrorCode::ToolError
                .error("The service redirected too many times.")
                .not_applied_if(!may_have_acted),
        })
    }

    fn broken(&self, error: reqwest::Error, writes: bool, may_have_acted: bool) -> CallError {
        let may_have_arrived = may_have_acted || !error.is_connect();
        tracing::warn!(source = self.name, error = ?error.without_url(), "a service cannot be reached");
        if writes && may_have_arrived {
            ErrorCode::OutcomeUnknown
                .error("The connection broke after the request was sent, so it may have taken effect.")
        } else {
            ErrorCode::Unavailable
                .error(format!("The service `{}` is unavailable.", self.name))
                .not_applied_if(!may_have_arrived)
        }
    }
}

fn moved(to: &Url) -> CallError {
    let address = format!("{}{}", to.origin().ascii_serialization(), to.path());
    ErrorCode::ToolError
        .error(format!("The service redirected this POST to {address}, and it was not sent again. The operator can give the tool that address."))
        .typed("HttpError")
}
