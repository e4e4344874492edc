//! An authorization server's endpoints, and the requests that they take.

use std::time::Duration;

use oauth2::basic::{BasicClient, BasicErrorResponse, BasicTokenResponse};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::Login;
use super::settings::ClientAuth;
use crate::json::{self, Object};
use crate::{clock, text};

const LONGEST_ANSWER: usize = 1 << 20;
/// A token is renewed when a quarter of its life is left, or this much.
const LONGEST_LEAD: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    pub token_url: Url,
    pub authorize_url: Option<Url>,
    pub revocation_url: Option<Url>,
    /// What the tokens are to be good for (RFC 8707).
    pub resource: Option<String>,
    pub scopes: Vec<String>,
    pub name: Option<String>,
    /// It gives its name with each code (RFC 9207).
    pub names_itself: bool,
    pub client_auth: ClientAuth,
    pub registered: Option<Client>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    pub auth: Option<ClientAuth>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub scopes: Vec<String>,
    renew_at: Option<i64>,
    expires_at: Option<i64>,
}

impl Tokens {
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= clock::now())
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= clock::now())
    }
}

/// It holds none of the issuer's own words but its code, since they may quote a token.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the issuer answered `{0}`")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Unusable(String),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(format!(
            "{} cannot be reached",
            error.url().and_then(Url::host_str).unwrap_or("the issuer")
        ))
    }
}

/// The status and the JSON object of an answer that is no passing fault.
pub async fn read_answer(mut response: reqwest::Response) -> Result<(StatusCode, Object), Failure> {
    let (status, mut bytes) = (response.status(), Vec::new());
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(Failure::Unreachable(format!("the issuer answered HTTP {status}")));
    }
    while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() < LONGEST_ANSWER) {
        bytes.extend_from_slice(&chunk);
    }
    Ok((status, json::into_object(json::parse(&bytes).unwrap_or_default())))
}

/// Sends a request for tokens, and puts the answer as the standard has it. Issuers give errors with a 200, numbers as
/// text, and scopes as lists.
async fn send(http: reqwest::Client, request: HttpRequest) -> Result<HttpResponse, Failure> {
    let (status, mut answer) = read_answer(http.execute(request.try_into()?).await?).await?;
    if !answer.get("access_token").is_some_and(Value::is_string) {
        return Err(match answer.get("error").and_then(Value::as_str) {
            Some(code @ ("server_error" | "temporarily_unavailable")) => {
                Failure::Unreachable(format!("the issuer answered `{code}`"))
            }
            Some(code) => Failure::Refused(text::excerpt(code, 40).into_owned()),
            None => Failure::Unusable(format!("the issuer answered HTTP {status}, with no token")),
        });
    }
    answer.insert("token_type".to_owned(), "bearer".into());
    let seconds = answer.get("expires_in").and_then(|seconds| json::as_text(seconds).parse::<f64>().ok());
    answer.insert(
        "expires_in".to_owned(),
        seconds.filter(|seconds| *seconds > 0.0).map(|seconds| seconds as u32).into(),
    );
    if let Some(scopes @ Value::Array(_)) = answer.get_mut("scope") {
        *scopes = json::items(scopes).iter().map(json::as_text).collect::<Vec<_>>().join(" ").into();
    }
    Ok(HttpResponse::new(json::to_vec(&answer)))
}

type TokenClient = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;
type Answered = Result<BasicTokenResponse, RequestTokenError<Failure, BasicErrorResponse>>;

impl Issuer {
    fn client(&self, login: &Login) -> Result<Client, Failure> {
        let client = self.registered.clone().or_else(|| login.configured_client());
        client.ok_or_else(|| Failure::Unusable("the source has no `client_id`".to_owned()))
    }

    fn token_client(&self, login: &Login) -> Result<TokenClient, Failure> {
        let Client { id, secret, auth } = self.client(login)?;
        let client =
            BasicClient::new(ClientId::new(id)).set_token_uri(TokenUrl::from_url(self.token_url.clone()));
        let client = client.set_auth_type(match auth.unwrap_or(self.client_auth) {
            ClientAuth::Basic => AuthType::BasicAuth,
            ClientAuth::Body => AuthType::RequestBody,
        });
        Ok(secret
            .into_iter()
            .fold(client, |client, secret| client.set_client_secret(ClientSecret::new(secret))))
    }

    fn resource_param(&self) -> impl Iterator<Item = (&str, &str)> {
        self.resource.iter().map(|resource| ("resource", resource.as_str()))
    }

    fn params<'a>(&'a self, login: &'a Login) -> impl Iterator<Item = (&'a str, &'a str)> {
        let written = &login.settings.params;
        let own = self.resource_param().filter(|(name, _)| !written.contains_key(*name));
        own.chain(written.iter().map(|(name, value)| (name.as_str(), value.as_str())))
    }

    fn tokens(&self, answered: Answered) -> Result<Tokens, Failure> {
        let answer = answered.map_err(|error| match error {
            RequestTokenError::Request(failure) => failure,
            _ => Failure::Unusable("the issuer's answer cannot be read".to_owned()),
        })?;
        let after = |period: Duration| clock::now() + period.as_millis() as i64;
        let granted = answer.scopes().map(|scopes| scopes.iter().map(|scope| scope.to_string()).collect());
        Ok(Tokens {
            access: answer.access_token().secret().clone(),
            refresh: answer
                .refresh_token()
                .map(|token| token.secret().clone())
                .filter(|token| !token.is_empty()),
            scopes: granted.unwrap_or_else(|| self.scopes.clone()),
            renew_at: answer.expires_in().map(|life| after(life - (life / 4).min(LONGEST_LEAD))),
            expires_at: answer.expires_in().map(after),
        })
    }

    pub async fn client_credentials(&self, login: &Login) -> Result<Tokens, Failure> {
        let client = self.token_client(login)?;
        let request =
            client.exchange_client_credentials().add_scopes(self.scopes.iter().cloned().map(Scope::new));
        let request =
            self.params(login).fold(request, |request, (name, value)| request.add_extra_param(name, value));
        self.tokens(request.request_async(&|request| send(login.http.clone(), request)).await)
    }

    fn client_for_consent(&self, login: &Login, redirect_url: &str) -> Result<TokenClient, Failure> {
        let url = RedirectUrl::new(redirect_url.to_owned())
            .map_err(|error| Failure::Unusable(error.to_string()))?;
        Ok(self.token_client(login)?.set_redirect_uri(url))
    }

    /// Where a user is asked for consent.
    pub fn consent_url(
        &self,
        login: &Login,
        redirect_url: &str,
        state: &str,
        verifier: &str,
    ) -> Result<Url, Failure> {
        let endpoint = self
            .authorize_url
            .clone()
            .ok_or_else(|| Failure::Unusable("the issuer cannot ask users for consent".to_owned()))?;
        let client = self.client_for_consent(login, redirect_url)?.set_auth_uri(AuthUrl::from_url(endpoint));
        let request = client
            .authorize_url(|| CsrfToken::new(state.to_owned()))
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(
                verifier.to_owned(),
            )));
        // OpenID Connect gives no refresh token without this.
        let is_offline = self.scopes.iter().any(|scope| scope == "offline_access")
            && !login.settings.params.contains_key("prompt");
        let params = self.params(login).chain(is_offline.then_some(("prompt", "consent")));
        Ok(params.fold(request, |request, (name, value)| request.add_extra_param(name, value)).url().0)
    }

    pub async fn exchange(
        &self,
        login: &Login,
        redirect_url: &str,
        code: &str,
        verifier: &str,
    ) -> Result<Tokens, Failure> {
        let client = self.client_for_consent(login, redirect_url)?;
        let request = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()));
        let request = self
            .resource_param()
            .fold(request, |request, (name, value)| request.add_extra_param(name, value));
        self.tokens(request.request_async(&|request| send(login.http.clone(), request)).await)
    }

    pub async fn refresh(&self, login: &Login, old: &Tokens) -> Result<Tokens, Failure> {
        let (client, token) =
            (self.token_client(login)?, RefreshToken::new(old.refresh.clone().unwrap_or_default()));
        let request = client.exchange_refresh_token(&token);
        let request = self
            .resource_param()
            .fold(request, |request, (name, value)| request.add_extra_param(name, value));
        let new = self.tokens(request.request_async(&|request| send(login.http.clone(), request)).await)?;
        Ok(Tokens { refresh: new.refresh.or_else(|| old.refresh.clone()), ..new })
    }

    /// By RFC 7009. The `oauth2` crate would refuse an issuer on a private network, which has no TLS.
    pub async fn revoke(&self, login: &Login, tokens: &Tokens) -> Result<(), Failure> {
        let Some(url) = &self.revocation_url else { return Ok(()) };
        let Client { id, secret, auth } = self.client(login)?;
        let is_basic = secret.is_some() && auth.unwrap_or(self.client_auth) == ClientAuth::Basic;
        let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        for (hint, token) in
            [("refresh_token", tokens.refresh.as_ref()), ("access_token", Some(&tokens.access))]
        {
            let Some(token) = token else { continue };
            let (mut request, mut form) =
                (login.http.post(url.clone()), vec![("token", token.as_str()), ("token_type_hint", hint)]);
            if is_basic {
                request = request.basic_auth(encoded(&id), secret.as_deref().map(encoded));
            } else {
                form.extend(
                    [("client_id", id.as_str())]
                        .into_iter()
                        .chain(secret.as_deref().map(|secret| ("client_secret", secret))),
                );
            }
            let status = request.form(&form).send().await?.status();
            // An issuer need not be able to revoke an access token.
            if !status.is_success() && (hint == "refresh_token" || tokens.refresh.is_none()) {
                return Err(Failure::Unusable(format!("the issuer answered HTTP {status}")));
            }
        }
        Ok(())
    }
}
