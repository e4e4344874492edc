//! Logging in to upstreams: as the service, by client credentials, or as each user, by their consent.

mod consent;
mod discovery;
mod issuer;
mod renewal;
mod settings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

pub use consent::{Attempt, Granted, code_key, link_key, random_token};
pub use renewal::finish_refreshes;
pub use settings::OAuthSettings;

use self::issuer::{Client, Failure, Issuer, Tokens};
use crate::config_text::{Place, Problem};
use crate::json;
use crate::keyed_lock::KeyedLock;
use crate::model::{CallError, Credential, ErrorCode, Facts, Key, check_id};
use crate::storage::{Holder, Storage};
use crate::template::{Scope, Template};

const ISSUER_PATIENCE: Duration = Duration::from_secs(10);
/// After a failure, the calls that were queued behind it fail too, and do not ask again one by one.
const REST: Duration = Duration::from_secs(1);
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(3600);

/// The source that a login is for.
pub struct Resource<'a> {
    pub source: &'a str,
    pub url: &'a Url,
    pub headers: &'a IndexMap<String, Template>,
    pub is_mcp: bool,
}

pub struct Login {
    pub source: String,
    resource: Url,
    is_mcp: bool,
    settings: OAuthSettings,
    return_url: Option<Url>,
    storage: Arc<Storage>,
    http: reqwest::Client,
    discovered: Mutex<Option<(Instant, Issuer)>>,
    /// The service's own tokens, or the last failure to get them, and since when.
    own: Mutex<Option<(Instant, Result<Tokens, CallError>)>>,
    /// By connection, so that only one of a replica's calls asks storage for the turn to refresh.
    refreshing: KeyedLock<Key>,
}

/// A user's consent, as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    tokens: Tokens,
    /// The origins that it may be sent to.
    bound_to: String,
    /// A discovered one, with the client that was registered there.
    issuer: Option<Issuer>,
}

impl Grant {
    pub fn scopes(&self) -> &[String] {
        &self.tokens.scopes
    }
}

impl Login {
    /// `at` is the source's place.
    pub fn open(
        settings: Option<OAuthSettings>,
        resource: Resource,
        storage: Option<&Arc<Storage>>,
        at: &Place,
    ) -> Result<Option<Arc<Self>>, Problem> {
        let (Some((settings, storage)), at) = (settings.zip(storage), at.child("oauth")) else {
            return Ok(None);
        };
        if let Some(key) = settings.missing(resource.is_mcp) {
            return Err(at.problem(format!("missing key {key}")));
        }
        if resource.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            return Err(at.problem("a source has either `oauth` or an `Authorization` header"));
        }
        if settings.is_per_user() && !storage.can_encrypt() {
            return Err(
                at.problem("users' tokens are stored encrypted, so this needs `storage.encryption_keys`")
            );
        }
        let return_url =
            settings.return_url.as_deref().filter(|url| *url != "none").map(crate::urls::parse_http);
        let http = reqwest::Client::builder()
            .user_agent(crate::urls::USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .timeout(ISSUER_PATIENCE);
        Ok(Some(Arc::new(Self {
            source: resource.source.to_owned(),
            resource: resource.url.clone(),
            is_mcp: resource.is_mcp,
            return_url: return_url.transpose().map_err(|reason| at.child("return_url").problem(reason))?,
            settings,
            storage: Arc::clone(storage),
            http: http.build().map_err(|error| at.problem(error))?,
            discovered: Mutex::default(),
            own: Mutex::default(),
            refreshing: KeyedLock::default(),
        })))
    }

    pub fn is_per_user(&self) -> bool {
        self.settings.is_per_user()
    }

    pub fn return_url(&self) -> Option<&Url> {
        self.return_url.as_ref()
    }

    fn user_in(&self, scope: &Scope) -> Option<String> {
        let named = self
            .settings
            .user
            .as_ref()?
            .render(scope)
            .ok()
            .filter(|user| user.is_string() || user.is_number())?;
        Some(json::as_text(&named).into_owned()).filter(|user| check_id("", user).is_ok())
    }

    /// Whose login a batch's calls use.
    pub fn holder(&self, facts: &Facts) -> Result<Holder, CallError> {
        let caller = &facts.caller;
        let named =
            (caller.credential != Credential::Token).then(|| self.user_in(&Scope::batch(facts))).flatten();
        let user = named.or_else(|| caller.space.user.clone()).ok_or_else(|| {
            let reads = self.settings.user.iter().flat_map(Template::reads).map(String::as_str);
            let ways = crate::text::list(reads.chain(["Toolyard-User"]));
            ErrorCode::Denied.error(format!(
                "Each user logs in to `{}`, and this request names none. It needs one of: {ways}.",
                self.source
            ))
        })?;
        Ok(Holder { tenant: caller.space.tenant.clone(), user, source: self.source.clone() })
    }

    /// Whose tokens may be tried for asking a source what it offers: the user whom this scope names, or else anyone.
    pub async fn holders_for_listing(&self, scope: &Scope<'_>) -> Vec<Holder> {
        self.storage.some_holders(&self.source, self.user_in(scope).as_deref()).await.unwrap_or_default()
    }

    /// The service's own token. `rejected` is one that the upstream has just refused.
    pub async fn own_token(&self, rejected: Option<&str>) -> Result<String, CallError> {
        let mut own = self.own.lock().await;
        let usable = |tokens: &Tokens| {
            (Some(&*tokens.access) != rejected && !tokens.has_expired()).then(|| tokens.access.clone())
        };
        let old = match &*own {
            Some((since, Err(error))) if since.elapsed() < REST => return Err(error.clone()),
            Some((since, Ok(tokens))) => match usable(tokens) {
                Some(token) if !tokens.is_due() || since.elapsed() < REST / 10 => return Ok(token),
                _ => Some(tokens.clone()).filter(|tokens| usable(tokens).is_some()),
            },
            _ => None,
        };
        let asked = async { self.issuer(None).await?.client_credentials(self).await };
        let tokens =
            Box::pin(asked).await.map_err(|failure| self.explain(&failure)).or_else(|error| old.ok_or(error));
        *own = Some((Instant::now(), tokens.clone()));
        tokens.map(|tokens| tokens.access)
    }

    fn explain(&self, failure: &Failure) -> CallError {
        tracing::warn!(source = self.source, %failure, "a login failed");
        let code = if matches!(failure, Failure::Unreachable(_)) {
            ErrorCode::Unavailable
        } else {
            ErrorCode::ToolError
        };
        code.error(format!("The login to `{}` failed: {failure}.", self.source))
            .typed("OAuthError")
            .not_applied()
    }

    fn configured_client(&self) -> Option<Client> {
        let OAuthSettings { client_id, client_secret, client_auth, .. } = &self.settings;
        Some(Client {
            id: client_id.clone()?,
            secret: client_secret.clone().filter(|secret| !secret.is_empty()),
            auth: *client_auth,
        })
    }

    fn configured_issuer(&self) -> Option<Issuer> {
        let url = |address: &Option<settings::Address>| address.as_ref().map(|address| address.0.clone());
        Some(Issuer {
            token_url: url(&self.settings.token_url)?,
            authorize_url: url(&self.settings.authorize_url),
            revocation_url: url(&self.settings.revocation_url),
            resource: self.is_mcp.then(|| discovery::canonical(&self.resource)),
            scopes: self.settings.scopes.clone(),
            name: None,
            names_itself: false,
            client_auth: Default::default(),
            registered: None,
        })
    }

    /// A client is registered with `redirect_url`, unless the config has one.
    async fn issuer(&self, redirect_url: Option<&str>) -> Result<Issuer, Failure> {
        if let Some(configured) = self.configured_issuer() {
            return Ok(configured);
        }
        let mut discovered = self.discovered.lock().await;
        if let Some((_, known)) =
            discovered.as_ref().filter(|(since, _)| since.elapsed() < DISCOVERY_LIFETIME)
        {
            return Ok(known.clone());
        }
        let issuer = self.discover(redirect_url).await?;
        Ok(discovered.insert((Instant::now(), issuer)).1.clone())
    }

    /// A source that has been pointed elsewhere does not take its users' tokens along.
    fn origins(&self) -> String {
        let urls = [Some(&self.resource), self.settings.token_url.as_ref().map(|address| &address.0)];
        urls.into_iter().flatten().map(|url| url.origin().ascii_serialization()).collect::<Vec<_>>().join(" ")
    }
}

pub fn with_bearer(headers: &[(String, String)], token: Option<&str>) -> Vec<(String, String)> {
    let bearer = token.map(|token| ("authorization".to_owned(), format!("Bearer {token}")));
    headers.iter().cloned().chain(bearer).collect()
}

/// Sends with the service's own token, and once more with a new one after a 401. Any other source gets `users`.
pub async fn with_token<T, F>(
    login: Option<&Arc<Login>>,
    users: Option<&str>,
    send: impl Fn(Option<String>) -> F,
) -> Result<T, CallError>
where
    F: Future<Output = Result<T, CallError>>,
{
    let Some(login) = login.filter(|login| !login.is_per_user()) else {
        return send(users.map(str::to_owned)).await;
    };
    let token = login.own_token(None).await?;
    match send(Some(token.clone())).await {
        Err(error) if error.is_unauthorized => send(Some(login.own_token(Some(&token)).await?)).await,
        sent => sent,
    }
}
