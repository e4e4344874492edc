//! End users' JWTs, checked against an issuer's published keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use indexmap::IndexMap;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::json::{self, Object};
use crate::model::{Credential, Principal, Refusal, RefusalCode, Scope, Space, check_id};
use crate::setting::OneOrMany;

/// How long a key that the issuer has withdrawn may go on working.
const KEYS_LIFETIME: Duration = Duration::from_secs(300);
/// Tokens with made-up key ids cannot make the server ask the issuer more often than this.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);
const CLOCK_LEEWAY_SECONDS: u64 = 5;

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JwtSettings {
    issuer: String,
    audience: OneOrMany,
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
}

pub struct Tokens {
    pub settings: JwtSettings,
    client: reqwest::Client,
    keys: ArcSwap<KeySet>,
    fetching: Mutex<()>,
}

#[derive(Default)]
struct KeySet {
    keys: Vec<(Option<String>, DecodingKey)>,
    /// When the issuer was last asked.
    asked: Option<Instant>,
}

fn refuse(reason: &str) -> Refusal {
    RefusalCode::Unauthorized.because(format!("The token {reason}."))
}

impl Tokens {
    pub fn new(settings: JwtSettings) -> Result<Self, String> {
        url::Url::parse(&settings.jwks_url).map_err(|error| format!("`jwks_url` is not valid: {error}"))?;
        let client = reqwest::Client::builder()
            .timeout(Duration::from_secs(5))
            .build()
            .map_err(|error| error.to_string())?;
        Ok(Self { settings, client, keys: ArcSwap::default(), fetching: Mutex::default() })
    }

    pub async fn verify(&self, token: &str) -> Result<Principal, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refuse("is not a valid JWT"))?;
        let set = self.keys_for(header.kid.as_ref()).await;
        if set.keys.is_empty() {
            return Err(RefusalCode::Overloaded
                .because("The issuer's keys cannot be fetched, so no token can be checked."));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(self.settings.audience.as_slice());
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (validation.leeway, validation.validate_nbf) = (CLOCK_LEEWAY_SECONDS, true);

        let mut refusal = refuse("is not signed by any of the issuer's keys");
        for (_, key) in set.keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid) {
            refusal = match jsonwebtoken::decode::<Value>(token, key, &validation)
                .map_err(|error| error.into_kind())
            {
                Ok(verified) => return self.principal(&verified.claims, token),
                Err(ErrorKind::ExpiredSignature) => refuse("has expired"),
                Err(ErrorKind::ImmatureSignature) => refuse("is not valid yet"),
                Err(ErrorKind::InvalidIssuer | ErrorKind::InvalidAudience) => {
                    refuse("has another issuer or audience")
                }
                Err(ErrorKind::MissingRequiredClaim(claim)) => refuse(&format!("lacks the claim `{claim}`")),
                Err(_) => refusal,
            };
        }
        Err(refusal)
    }

    /// The known keys, fetched again first if they are old or lack this id.
    async fn keys_for(&self, id: Option<&String>) -> Arc<KeySet> {
        let (wanted_at, known) = (Instant::now(), self.keys.load_full());
        let has_key = known.keys.iter().any(|(known, _)| id.is_none() || known.as_ref() == id);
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

    /// A published secret would let anyone sign, so only public keys count.
    async fn fetch(&self) -> reqwest::Result<Vec<(Option<String>, DecodingKey)>> {
        let published: Value =
            self.client.get(&self.settings.jwks_url).send().await?.error_for_status()?.json().await?;
        let jwks = json::items(&published["keys"])
            .iter()
            .filter(|key| key["use"] != "enc")
            .filter_map(|key| Jwk::deserialize(key).ok());
        let keys =
            jwks.filter_map(|jwk| Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?)));
        Ok(keys.filter(|(_, key)| key.family() != AlgorithmFamily::Hmac).collect())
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
