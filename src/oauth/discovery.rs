//! Finding an MCP server's issuer, as the protocol's specification says, and registering a client there.

use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use serde_json::{Value, json};
use url::Url;

use super::Login;
use super::issuer::{Client, Failure, Issuer, read_answer};
use super::settings::ClientAuth;
use crate::json;
use crate::sandbox::address::is_loopback;

/// A server's name as a resource.
pub fn canonical(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

fn unusable(reason: impl Into<String>) -> Failure {
    Failure::Unusable(reason.into())
}

/// A parameter of a `WWW-Authenticate` header.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (at, found) = challenge
        .match_indices(&format!("{name}="))
        .find(|(at, _)| challenge[..*at].ends_with([' ', ',']))?;
    let value = &challenge[at + found.len()..];
    value.strip_prefix('"').map_or_else(|| value.split([',', ' ']).next(), |quoted| quoted.split('"').next())
}

fn texts(list: &Value) -> Vec<String> {
    json::items(list).iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// `{origin}/.well-known/{name}{path}`.
fn well_known(url: &Url, name: &str, path: &str) -> String {
    format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), path.trim_end_matches('/'))
}

impl Login {
    /// The first of these documents that is there.
    async fn first_document(&self, urls: impl IntoIterator<Item = String>) -> Result<Option<Value>, Failure> {
        for url in urls {
            let (status, document) =
                read_answer(self.http.get(url).header(ACCEPT, "application/json").send().await?).await?;
            if status.is_success() && !document.is_empty() {
                return Ok(Some(document.into()));
            }
        }
        Ok(None)
    }

    /// A server on the internet must not send this one to plain HTTP, which is what a private network speaks.
    fn endpoint(&self, written: &Value) -> Result<Option<Url>, Failure> {
        let Some(written) = written.as_str() else { return Ok(None) };
        let url = crate::urls::parse_http(written).map_err(unusable)?;
        let is_local = is_loopback(self.resource.host_str().unwrap_or_default());
        match url.scheme() == "https" || self.resource.scheme() == "http" || is_local {
            true => Ok(Some(url)),
            false => Err(unusable("the server names an issuer or an endpoint that has no TLS")),
        }
    }

    /// The server's metadata (RFC 9728), and the scopes that it asks for.
    async fn resource_metadata(&self) -> Result<(Option<Value>, Vec<String>), Failure> {
        let (url, ping) = (&self.resource, json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}));
        let refusal = self
            .http
            .post(url.clone())
            .header(ACCEPT, "application/json, text/event-stream")
            .json(&ping)
            .send()
            .await?;
        let challenges =
            refusal.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenge = challenges.collect::<Vec<_>>().join(", ");
        let named = self.endpoint(&parameter(&challenge, "resource_metadata").into())?.map(String::from);
        let usual = [url.path(), ""].map(|path| well_known(url, "oauth-protected-resource", path));
        let metadata = self.first_document(named.into_iter().chain(usual)).await?;
        let asked = parameter(&challenge, "scope")
            .map(|scopes| scopes.split_whitespace().map(str::to_owned).collect());
        let scopes =
            asked.or_else(|| Some(texts(&metadata.as_ref()?["scopes_supported"]))).unwrap_or_default();
        Ok((metadata, scopes))
    }

    pub(super) async fn discover(&self, redirect_url: Option<&str>) -> Result<Issuer, Failure> {
        let (own_name, (metadata, scopes)) = (canonical(&self.resource), self.resource_metadata().await?);
        // Before there was such metadata, a server was its own issuer.
        let metadata = metadata.unwrap_or_else(
            || json!({"authorization_servers": [self.resource.origin().ascii_serialization()]}),
        );
        let resource = metadata["resource"].as_str().unwrap_or(&own_name);
        // Otherwise one server could have users give it tokens that are good at another.
        if !format!("{own_name}/").starts_with(&format!(
            "{}/",
            Url::parse(resource).as_ref().map(canonical).unwrap_or_else(|_| "?".to_owned())
        )) {
            return Err(unusable("the server's metadata is about another resource"));
        }
        let url = self
            .endpoint(&metadata["authorization_servers"][0])?
            .ok_or_else(|| unusable("the server names no issuer"))?;
        let inserted = ["oauth-authorization-server", "openid-configuration"]
            .map(|name| well_known(&url, name, url.path()));
        let appended = format!("{}/.well-known/openid-configuration", canonical(&url));
        let found = self.first_document(inserted.into_iter().chain([appended])).await?;
        let found = found.ok_or_else(|| {
            unusable("the server's issuer publishes no metadata. Give its URLs under `oauth`")
        })?;
        if self.endpoint(&found["issuer"])?.as_ref().map(canonical) != Some(canonical(&url)) {
            return Err(unusable("the issuer's metadata is about another issuer"));
        }
        if self.is_per_user()
            && !texts(&found["code_challenge_methods_supported"]).iter().any(|method| method == "S256")
        {
            return Err(unusable("the issuer does not say that it supports PKCE"));
        }
        let methods = texts(&found["token_endpoint_auth_methods_supported"]);
        let takes = |method: &str| methods.iter().any(|known| known == method);
        let mut issuer = Issuer {
            token_url: self
                .endpoint(&found["token_endpoint"])?
                .ok_or_else(|| unusable("the issuer has no token endpoint"))?,
            authorize_url: self.endpoint(&found["authorization_endpoint"])?,
            revocation_url: self.endpoint(&found["revocation_endpoint"])?,
            resource: Some(resource.to_owned()),
            scopes: if self.settings.scopes.is_empty() { scopes } else { self.settings.scopes.clone() },
            name: found["issuer"].as_str().map(str::to_owned),
            names_itself: found["authorization_response_iss_parameter_supported"] == true,
            client_auth: if takes("client_secret_post") { ClientAuth::Body } else { ClientAuth::Basic },
            registered: None,
        };
        if let Some(redirect_url) = redirect_url.filter(|_| self.settings.client_id.is_none()) {
            let endpoint = self.endpoint(&found["registration_endpoint"])?;
            let endpoint = endpoint.ok_or_else(|| {
                unusable("the issuer registers no clients by itself. Give the source a `client_id`")
            })?;
            let method = ["client_secret_post", "client_secret_basic", "none"]
                .into_iter()
                .find(|method| takes(method));
            issuer.registered = Some(self.register(endpoint, redirect_url, method, &issuer.scopes).await?);
        }
        Ok(issuer)
    }

    /// By RFC 7591.
    async fn register(
        &self,
        endpoint: Url,
        redirect_url: &str,
        method: Option<&str>,
        scopes: &[String],
    ) -> Result<Client, Failure> {
        let method = method.unwrap_or("client_secret_basic");
        let mut request = json!({
            "client_name": "Toolyard",
            "redirect_uris": [redirect_url],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            request["scope"] = scopes.join(" ").into();
        }
        let (status, answer) = read_answer(self.http.post(endpoint).json(&request).send().await?).await?;
        let text = |key| answer.get(key).and_then(Value::as_str).map(str::to_owned);
        let id = text("client_id")
            .ok_or_else(|| unusable(format!("the issuer would not register a client (HTTP {status})")))?;
        let is_basic =
            text("token_endpoint_auth_method").as_deref().unwrap_or(method) == "client_secret_basic";
        Ok(Client {
            id,
            secret: text("client_secret"),
            auth: Some(if is_basic { ClientAuth::Basic } else { ClientAuth::Body }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenges_parameters_are_found_by_their_whole_names() {
        let challenge =
            r#"Bearer error="x", my_scope="no", scope="a b",resource_metadata=https://a.test/m, realm="r""#;
        assert_eq!(parameter(challenge, "scope"), Some("a b"));
        assert_eq!(parameter(challenge, "resource_metadata"), Some("https://a.test/m"));
        assert_eq!(parameter(challenge, "metadata"), None);
    }
}
