//! Events for other services, signed and sent as the Standard Webhooks specification says.

use std::collections::HashSet;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use reqwest::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::config_text::{Placed, Problem};
use crate::model::{Key, Space};
use crate::{clock, json, urls};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    url: String,
    /// The key in base64, with or without `whsec_` before it.
    secret: String,
    /// All unless given.
    events: Option<Vec<EventType>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    #[serde(rename = "batch.waiting")]
    Waiting,
    #[serde(rename = "batch.finished")]
    Finished,
}

/// An event's body. It holds nothing of the calls, which the receiver reads with a credential of its own.
pub fn event(kind: EventType, space: &Space, thread: Option<&str>, batch: &str) -> String {
    let data = json!({"tenant": space.tenant, "user": space.user, "thread": thread, "batch_id": batch});
    json::to_string(&json!({"type": kind, "timestamp": clock::rfc3339(clock::now()), "data": data}))
}

pub fn is_about(space: &Space, event: &serde_json::Value) -> bool {
    event["data"]["tenant"] == space.tenant && event["data"]["user"].as_str() == space.user.as_deref()
}

#[derive(Clone)]
pub struct Webhook {
    /// Stands for its URL, which may hold a secret, in storage.
    pub lane: Key,
    url: Url,
    key: hmac::Key,
    events: Option<Vec<EventType>>,
    client: reqwest::Client,
}

impl Webhook {
    pub const TIMEOUT: Duration = Duration::from_secs(15);

    pub fn all(settings: &[Placed<WebhookSettings>]) -> Result<Vec<Self>, Problem> {
        // Two may share a URL, as while a secret is rotated, and each then has a lane of its own.
        let mut lanes = HashSet::new();
        let mut lane = |url: &str| {
            (0u32..).map(|twin| Key::of(["webhook", url, &twin.to_string()])).find(|lane| lanes.insert(*lane))
        };
        settings.iter().filter_map(|settings| Some(Self::new(settings, lane(&settings.url)?))).collect()
    }

    fn new(Placed { value: settings, at }: &Placed<WebhookSettings>, lane: Key) -> Result<Self, Problem> {
        let url = urls::parse_http(&settings.url).map_err(|reason| at.child("url").problem(reason))?;
        let key = read_secret(&settings.secret).ok_or_else(|| {
            at.child("secret")
                .problem("this must be a key in base64. Make one with: echo whsec_$(openssl rand -base64 32)")
        })?;
        let client = reqwest::Client::builder()
            .timeout(Self::TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .build();
        Ok(Self {
            lane,
            url,
            key,
            events: settings.events.clone(),
            client: client.map_err(|error| at.problem(error))?,
        })
    }

    pub fn wants(&self, kind: EventType) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&kind))
    }

    /// For the log, which must not have the rest of the URL.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// `id` is the same in each attempt at one event.
    pub async fn deliver(&self, id: Key, body: &[u8]) -> Result<(), String> {
        let (id, seconds) = (format!("msg_{id}"), clock::now() / 1000);
        let request = (self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json"))
            .header("webhook-signature", signature(&self.key, &id, seconds, body))
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds);
        match request.body(body.to_vec()).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it answered {}", response.status())),
            Err(error) if error.is_timeout() => Err("it did not answer in time".to_owned()),
            Err(error) => Err(error.without_url().to_string()),
        }
    }
}

fn read_secret(secret: &str) -> Option<hmac::Key> {
    let digits = secret.trim().trim_start_matches("whsec_").trim_end_matches('=');
    let bytes = BASE64_STANDARD_NO_PAD.decode(digits).ok().filter(|bytes| !bytes.is_empty())?;
    Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

fn signature(key: &hmac::Key, id: &str, seconds: i64, body: &[u8]) -> String {
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(hmac::sign(key, &[format!("{id}.{seconds}.").as_bytes(), body].concat()))
    )
}
