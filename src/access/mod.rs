//! Who a request is from, and whether it is heard at all.

mod browser;
mod signatures;
mod tokens;

use std::sync::Arc;

use governor::DefaultKeyedRateLimiter;
use governor::clock::Clock;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use self::tokens::{JwtSettings, Tokens};
use crate::config_text::{Place, Placed, Problem};
use crate::json::Object;
use crate::model::{Credential, Key, Limits, Principal, Refusal, RefusalCode, Scope, Space, check_id};
use crate::policy::Throttle;
use crate::units::Period;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuthSettings {
    /// For backends.
    pub keys: Vec<KeySettings>,
    /// For end users.
    pub jwt: Option<JwtSettings>,
    /// Keys of `context` whose values are never stored, given to a command or compared on a retry.
    pub secret_context: Vec<String>,
    /// Lets a server with no keys and no `jwt` listen beyond loopback.
    pub anonymous: bool,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeySettings {
    pub name: String,
    pub key: String,
    /// `default` unless given.
    pub tenant: Option<String>,
    /// `[execute]` unless given.
    pub scopes: Option<Vec<Scope>>,
    /// All unless given.
    pub tools: Option<Vec<String>>,
    /// Wins over a request's.
    #[serde(default)]
    pub context: Object,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub listen: String,
    /// Requests for each caller, on each replica.
    pub rate_limit: Option<Throttle>,
    /// The origins of the web pages that may call, such as `https://app.example.com`.
    pub cors_origins: Vec<String>,
    /// Without `auth`: the names, other than localhost, by which this server is reached.
    pub allowed_hosts: Vec<String>,
    /// The address by which outside jobs and users' browsers reach this server.
    #[serde(deserialize_with = "base_url")]
    pub public_url: Option<String>,
    /// Lets an MCP client whose credential has `approve` put approvals to its user.
    pub mcp_approvals: bool,
    /// After SIGTERM, how long requests are still served while `/readyz` fails, so that a balancer can stop sending them.
    #[serde(deserialize_with = "Period::or_zero")]
    pub drain_delay: Period,
}

/// An empty one is how a compose file says "not set".
fn base_url<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let Some(text) = Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let url = crate::urls::parse_http(&text).map_err(serde::de::Error::custom)?;
    if url.query().or(url.fragment()).is_some() {
        return Err(serde::de::Error::custom("paths are added to this, so it cannot have a `?` or a `#`"));
    }
    Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8080".to_owned(),
            rate_limit: None,
            cors_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            public_url: None,
            mcp_approvals: false,
            drain_delay: Period::seconds(0),
        }
    }
}

pub struct Access {
    /// Digests, so that comparing takes the same time whatever a guess's length.
    keys: Vec<([u8; 32], Arc<Principal>)>,
    tokens: Option<Arc<Tokens>>,
    anonymous: Arc<Principal>,
    limiter: Option<(Throttle, Arc<DefaultKeyedRateLimiter<Key>>)>,
    server: ServerSettings,
    is_exposed: bool,
}

impl AuthSettings {
    pub fn is_on(&self) -> bool {
        !self.keys.is_empty() || self.jwt.is_some()
    }

    pub fn has_several_tenants(&self) -> bool {
        self.keys.iter().any(|key| key.tenant != self.keys[0].tenant)
            || self.jwt.as_ref().is_some_and(|jwt| jwt.tenant_claim.is_some())
    }

    /// A token that is passed on is a secret, listed or not.
    pub fn secret_keys(&self) -> Vec<String> {
        self.secret_context.iter().chain(self.jwt.iter().flat_map(|jwt| &jwt.token_as)).cloned().collect()
    }
}

fn digest(key: &str) -> [u8; 32] {
    Sha256::digest(key.trim()).into()
}

impl Access {
    pub fn new(
        auth: &Placed<AuthSettings>,
        server: &ServerSettings,
        previous: Option<&Self>,
    ) -> Result<Self, Problem> {
        let mut keys = Vec::<([u8; 32], Arc<Principal>)>::new();
        for (index, settings) in auth.keys.iter().cloned().enumerate() {
            let at = auth.at.child("keys").child(index);
            let space = Space { tenant: settings.tenant.unwrap_or_else(|| "default".to_owned()), user: None };
            if settings.key.trim().is_empty() {
                return Err(at.child("key").problem("this is empty"));
            }
            if let Some((_, twin)) = keys.iter().find(|(known, other)| {
                *known == digest(&settings.key) || (other.name == settings.name && other.space == space)
            }) {
                return Err(at.problem(format!("this has the same name or key as `{}`", twin.name)));
            }
            let scopes = settings.scopes.unwrap_or_else(|| vec![Scope::Execute]);
            let principal = Principal {
                space,
                name: settings.name,
                credential: Credential::Key,
                scopes,
                tools: settings.tools,
                context: settings.context,
            };
            keys.push((digest(&settings.key), principal.into()));
        }
        // What is unchanged carries over a reload: the fetched keys, and the buckets.
        let tokens = auth.jwt.as_ref().map(|jwt| {
            match previous.and_then(|old| old.tokens.clone()).filter(|old| old.settings == *jwt) {
                Some(kept) => Ok(kept),
                None => Tokens::new(jwt.clone())
                    .map(Arc::new)
                    .map_err(|reason| auth.at.child("jwt").problem(reason)),
            }
        });
        let limiter = server.rate_limit.map(|limit| {
            let kept = previous.and_then(|old| old.limiter.clone()).filter(|(old, _)| *old == limit);
            kept.unwrap_or_else(|| (limit, Arc::new(DefaultKeyedRateLimiter::keyed(limit.quota()))))
        });
        if server.listen.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            return Err(Place::default().problem(format!(
                "`listen` is a host and a port, as in 127.0.0.1:8080, not `{}`",
                server.listen
            )));
        }
        let is_exposed = !crate::sandbox::address::is_loopback(&server.listen);
        if is_exposed && !auth.is_on() && !auth.anonymous {
            return Err(auth.at.problem(format!(
                "anyone who can reach {} could run the tools. Add `auth.keys` or set TOOLYARD_API_KEY, or say `auth.anonymous: true`",
                server.listen,
            )));
        }
        Ok(Self {
            keys,
            tokens: tokens.transpose()?,
            anonymous: Principal::anonymous().into(),
            limiter,
            server: server.clone(),
            is_exposed,
        })
    }

    pub fn drain_delay(&self) -> Period {
        self.server.drain_delay
    }

    pub fn jwt(&self) -> Option<&JwtSettings> {
        self.tokens.as_ref().map(|tokens| &tokens.settings)
    }

    pub fn needs_credential(&self) -> bool {
        !self.keys.is_empty() || self.tokens.is_some()
    }

    /// `user` is the end user in whose space a backend asks to act.
    pub async fn authenticate(
        &self,
        authorization: Option<&str>,
        user: Option<&str>,
    ) -> Result<Arc<Principal>, Refusal> {
        let principal = if self.needs_credential() {
            self.identify(authorization).await?
        } else {
            Arc::clone(&self.anonymous)
        };
        self.throttle(&principal)?;
        let Some(user) = user else { return Ok(principal) };
        principal.require_backend("send `Toolyard-User`")?;
        check_id("`Toolyard-User`", user)?;
        let space = Space { user: Some(user.to_owned()), ..principal.space.clone() };
        Ok(Principal { space, ..(*principal).clone() }.into())
    }

    async fn identify(&self, authorization: Option<&str>) -> Result<Arc<Principal>, Refusal> {
        let bearer = authorization
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, credential) = bearer.ok_or_else(|| {
            RefusalCode::Unauthorized.because("This needs the header `Authorization: Bearer <key>`.")
        })?;
        let offered = digest(credential);
        let matched =
            self.keys.iter().fold(
                None,
                |matched, (key, principal)| {
                    if key.ct_eq(&offered).into() { Some(principal) } else { matched }
                },
            );
        match (matched, &self.tokens) {
            (Some(principal), _) => Ok(Arc::clone(principal)),
            (None, Some(tokens)) if credential.contains('.') => {
                Box::pin(tokens.verify(credential.trim())).await.map(Arc::new)
            }
            _ => Err(RefusalCode::Unauthorized.because("The key is not valid.")),
        }
    }

    fn throttle(&self, principal: &Principal) -> Result<(), Refusal> {
        let Some((_, limiter)) = &self.limiter else { return Ok(()) };
        limiter.check_key(&principal.key()).map_err(|not_until| {
            Limits::hit("server.rate_limit");
            let retry_after = Some(not_until.wait_time_from(limiter.clock().now()));
            Refusal {
                retry_after,
                ..RefusalCode::RateLimited.because("This caller is past `server.rate_limit`.")
            }
        })
    }

    /// Forgets the callers whose buckets are full again.
    pub fn sweep(&self) {
        if let Some((_, limiter)) = &self.limiter {
            limiter.retain_recent();
            limiter.shrink_to_fit();
        }
    }
}
