use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use url::{Host, Url};

use super::Ready;
use crate::config_text::{Place, Problem};
use crate::helper;
use crate::model::{CallError, Effect, ErrorCode, Outcome, Output};
use crate::sandbox::address;
use crate::source::http::{self, MAX_REDIRECTS};
use crate::text;
use crate::tool::{Body, Built, Invocation};
use crate::urls::USER_AGENT;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebToolkit {
    /// Hosts: `example.com`, `*.example.com` or `*`, each with an optional port. Empty allows none.
    #[serde(default)]
    allow: Vec<String>,
    /// Also allows loopback and private addresses.
    #[serde(default)]
    allow_private: bool,
}

struct FetchUrl {
    rules: WebToolkit,
    client: reqwest::Client,
    places: http::UpstreamPlaces,
}

#[derive(Deserialize)]
struct Args {
    url: String,
}

#[derive(Debug, thiserror::Error)]
#[error("That host has a private address. Only public addresses are allowed.")]
struct PrivateAddress;

/// Checks the very addresses that will be dialled, so that a name cannot change its answer in between.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<_> = found.filter(|found| address::is_public(found.ip())).collect();
            if public.is_empty() {
                Err(PrivateAddress.into())
            } else {
                Ok(Box::new(public.into_iter()) as Addrs)
            }
        })
    }
}

impl WebToolkit {
    pub fn build(&self, at: &Place) -> Result<Vec<Ready>, Problem> {
        if let Some(index) = self.allow.iter().position(|host| host.contains('/')) {
            return Err(at
                .child("allow")
                .child(index)
                .problem("this takes a host such as example.com, not a URL"));
        }
        // A proxy would resolve names itself, out of the resolver's sight.
        let client = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .no_proxy()
            .pool_max_idle_per_host(2)
            .pool_idle_timeout(Duration::from_secs(5))
            .redirect(reqwest::redirect::Policy::none());
        let client = if self.allow_private { client } else { client.dns_resolver(Arc::new(PublicOnly)) };
        let client =
            client.connect_timeout(Duration::from_secs(10)).build().map_err(|error| at.problem(error))?;
        let description =
            format!("Fetch a web page or an image by its URL. HTML comes back as text. {}", self.allowed());
        let params = json!({"url": {"type": "string", "maxLength": 8000, "description": "An http:// or https:// URL."}});
        Ok(vec![Ready::own(
            "fetch_url",
            &description,
            params,
            Built::new(FetchUrl { rules: self.clone(), client, places: Default::default() }, Effect::Read),
        )])
    }

    fn allowed(&self) -> String {
        format!("Allowed hosts: {}.", text::list(self.allow.iter().map(String::as_str)))
    }

    fn check(&self, url: &Url) -> Result<(), CallError> {
        let literal = match url.host() {
            Some(Host::Ipv4(literal)) => Some(literal.into()),
            Some(Host::Ipv6(literal)) => Some(literal.into()),
            _ => None,
        };
        let reason = if !matches!(url.scheme(), "http" | "https") {
            "Only http:// and https:// URLs are allowed.".to_owned()
        } else if !self.allow.iter().any(|pattern| address::matches(pattern, url)) {
            format!("The host `{}` is not allowed. {}", url.host_str().unwrap_or_default(), self.allowed())
        } else if !self.allow_private && literal.is_some_and(|literal| !address::is_public(literal)) {
            PrivateAddress.to_string()
        } else {
            return Ok(());
        };
        Err(ErrorCode::Denied.error(reason))
    }
}

fn unreachable(error: reqwest::Error) -> CallError {
    if std::iter::successors(error.source(), |cause| (*cause).source())
        .any(|cause| cause.is::<PrivateAddress>())
    {
        return ErrorCode::Denied.error(PrivateAddress.to_string());
    }
    ErrorCode::Unavailable.error("The site could not be reached, or broke off its answer.")
}

#[async_trait]
impl Body for FetchUrl {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let Args { url } = call.typed_args()?;
        let mut url = Url::parse(url.trim()).map_err(|error| {
            ErrorCode::InvalidArguments
                .error(format!("`url` must be a whole URL, starting with https:// ({error})."))
        })?;
        let _place = self.places.take().await;
        for _ in 0..=MAX_REDIRECTS {
            self.rules.check(&url)?;
            let response = self.client.get(url).send().await.map_err(unreachable)?;
            match http::redirect_target(&response) {
                Some(next) => url = next,
                None => return read_page(response, call).await,
            }
        }
        Err(ErrorCode::ToolError.error("The site redirected too many times."))
    }
}

async fn read_page(response: reqwest::Response, call: &Invocation<'_>) -> Outcome {
    let (status, headers) = (response.status(), response.headers().clone());
    let http::Received { bytes, whole, held: _held } =
        http::read_capped(response, call.facts.limits.result, unreachable).await?;
    let mime_type = http::content_type(&headers).split(';').next().unwrap_or_default().trim().to_owned();
    if status.is_success() && !whole {
        return Err(call.facts.limits.result_too_large());
    }
    if let Some(image) = http::image_in(&bytes, &headers).filter(|_| status.is_success()) {
        return Ok(image);
    }
    let not_text = || {
        ErrorCode::ToolError
            .error(format!("This is neither text nor an image: {mime_type}, {} bytes.", bytes.len()))
    };
    let mut text = http::decode_text(&bytes, &headers).ok_or_else(not_text)?;
    if mime_type.contains("html") {
        let _place = helper::PLACES.take().await;
        text = helper::ask("html", &text).await?;
    }
    if status.is_success() {
        Ok(Output::of(text))
    } else {
        let retry_after = http::retry_after(&headers);
        Err(http::Failed { status, body: &text, retry_after, is_not_applied: true }.into_error(false))
    }
}

/// Deep nesting can make this take minutes, so it runs in a helper.
pub fn html_to_text(html: String) -> String {
    let converter = html2text::config::plain().raw_mode(true).allow_width_overflow();
    converter.string_from_read(html.as_bytes(), 10_000).unwrap_or(html)
}
