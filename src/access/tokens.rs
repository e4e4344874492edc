//! End users' JWTs, checked against an issuer's published keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use indexmap::IndexMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::signatures::{PublicKey, Signed};
use crate::config_text::OneOrMany;
use crate::json::{self, Object};
use crate::model::{Credential, Principal, Refusal, RefusalCode, Scope, Space, check_id};

/// How long a key that the issuer has withdrawn may go on working.
const KEYS_LIFETIME: Duration = Duration::from_secs(300);
/// Tokens with made-up key ids cannot make the server ask the issuer more often than this.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);
const CLOCK_LEEWAY_SECONDS: f64 = 5.0;

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JwtSettings {
    pub issuer: String,
    audience: OneOrMany,
    /// The claim that must hold the audience; `aud` unless given. Cognito's access tokens have it in `client_id`.
    audience_claim: Option<String>,
    jwks_url: String,
    /// The claim that names the tenant. Without one, every user is in `default`.
    pub tenant_claim: Option<String>,
    /// All unless given.
    pub tools: Option<Vec<String>>,
    /// Each key of `context`, and the claim that fills it.
    #[serde(default)]
    context: IndexMap<String, String>,
    /// A key of `context` that gets the token itself.
    pub token_as: Option<String>,
    /// The scopes that MCP hosts are told to ask the issuer for.
    #[serde(default)]
    pub scopes: Vec<String>,
}

pub struct Tokens {
    pub settings: JwtSettings,
    client: reqwest::Client,
    keys: ArcSwap<KeySet>,
    fetching: Mutex<()>,
}

#[derive(Default)]
struct KeySet {
    keys: Vec<PublicKey>,
    /// When the issuer was last asked.
    asked: Option<Instant>,
}

fn refuse(reason: &str) -> Refusal {
    RefusalCode::Unauthorized.because(format!("The token {reason}."))
}

fn is_meant(key: &PublicKey, id: Option<&str>) -> bool {
    id.is_none() || key.id.as_deref() == id
}

impl Tokens {
    pub fn new(settings: JwtSettings) -> Result<Self, String> {
        crate::urls::parse(&settings.jwks_url).map_err(|reason| format!("`jwks_url`: {reason}"))?;
        let client = reqwest::Client::builder()
            .timeout(Duration::from_secs(5))
            .build()
            .map_err(|error| error.to_string())?;
        Ok(Self { settings, client, keys: ArcSwap::default(), fetching: Mutex::default() })
    }

    pub async fn verify(&self, token: &str) -> Result<Principal, Refusal> {
        let signed = Signed::read(token).ok_or_else(|| refuse("is not a valid JWT"))?;
        let set = self.keys_for(signed.key_id()).await;
        if set.keys.is_empty() {
            return Err(RefusalCode::Overloaded
                .because("The issuer's keys cannot be fetched, so no token can be checked."));
        }
        let mut keys = set.keys.iter().filter(|key| is_meant(key, signed.key_id()));
        let claims = keys.find_map(|key| signed.claims_signed_by(key));
        let claims = claims.ok_or_else(|| refuse("is not signed by any of the issuer's keys"))?;
        self.check_claims(&claims)?;
        self.principal(&claims, token)
    }

    fn check_claims(&self, claims: &Value) -> Result<(), Refusal> {
        let audience = self.settings.audience_claim.as_deref().unwrap_or("aud");
        if let Some(missing) = ["exp", "iss", audience, "sub"].into_iter().find(|name| claims[name].is_null())
        {
            return Err(refuse(&format!("lacks the claim `{missing}`")));
        }
        let now = jiff::Timestamp::now().as_second() as f64;
        let holds_one_of = |claim: &Value, wanted: &[String]| {
            let held = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
            held.iter().any(|held| wanted.iter().any(|wanted| held == wanted))
        };
        let is_ours = holds_one_of(&claims["iss"], std::slice::from_ref(&self.settings.issuer))
            && holds_one_of(&claims[audience], self.settings.audience.as_slice());
        let is_early = |start: &Value| {
            !start.is_null() && start.as_f64().is_none_or(|start| start > now + CLOCK_LEEWAY_SECONDS)
        };
        if claims["exp"].as_f64().is_none_or(|end| end < now - CLOCK_LEEWAY_SECONDS) {
            Err(refuse("has expired"))
        } else if is_early(&claims["nbf"]) {
            Err(refuse("is not valid yet"))
        } else if !is_ours {
            Err(refuse("has another issuer or audience"))
        } else {
            Ok(())
        }
    }

    /// The known keys, fetched again first if they are old or lack this id.
    async fn keys_for(&self, id: Option<&str>) -> Arc<KeySet> {
        let (wanted_at, known) = (Instant::now(), self.keys.load_full());
        let has_key = known.keys.iter().any(|key| is_meant(key, id));
        if has_key && known.asked.is_some_and(|asked| asked.elapsed() < KEYS_LIFETIME) {
            return known;
        }
        let _turn = self.fetching.lock().await;
        let known = self.keys.load_full();
        match known.asked {
            Some(asked) if asked >= wanted_at => return known,
            Some(asked) => tokio::time::sleep_until((asked + FETCH_INTERVAL).into()).await,
            None => {}
        }
        let keys = self.fetch().await.unwrap_or_else(|error| {
            tracing::warn!(error = %error.without_url(), "cannot fetch the issuer's keys; the last ones stay in use");
            known.keys.clone()
        });
        self.keys.store(Arc::new(KeySet { keys, asked: Some(Instant::now()) }));
        self.keys.load_full()
    }

    async fn fetch(&self) -> reqwest::Result<Vec<PublicKey>> {
        let published: Value =
            self.client.get(&self.settings.jwks_url).send().await?.error_for_status()?.json().await?;
        Ok(json::items(&published["keys"]).iter().filter_map(PublicKey::read).collect())
    }

    fn principal(&self, claims: &Value, token: &str) -> Result<Principal, Refusal> {
        // A claim's name may itself hold dots, as a URL does.
        let claim = |name: &str| {
            Some(claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, step| &value[step])))
                .filter(|value| !value.is_null())
        };
        let id = |name: &str| {
            let text = claim(name)
                .filter(|value| value.is_string() || value.is_number())
                .map(|value| json::as_text(value).into_owned());
            text.filter(|text| check_id("", text).is_ok())
                .ok_or_else(|| refuse(&format!("has no usable claim `{name}`")))
        };
        let tenant = self.settings.tenant_claim.as_deref().map_or(Ok("default".to_owned()), id)?;
        let mut context: Object = self
            .settings
            .context
            .iter()
            .filter_map(|(key, name)| Some((key.clone(), claim(name)?.clone())))
            .collect();
        context.extend(self.settings.token_as.clone().map(|key| (key, token.into())));
        let (name, tools) = (id("sub")?, self.settings.tools.clone());
        Ok(Principal {
            space: Space { tenant, user: Some(name.clone()) },
            name,
            credential: Credential::Token,
            scopes: vec![Scope::Execute],
            tools,
            context,
        })
    }
}
