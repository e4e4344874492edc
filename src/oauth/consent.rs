//! The way from a link to a user's tokens: the authorization code flow, with PKCE.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::issuer::{Failure, Issuer};
use super::{Grant, Login};
use crate::model::{CallError, Key};
use crate::storage::{self, Holder, NewLink, Waiter};

/// What an open link holds.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub holder: Holder,
    verifier: String,
    redirect_url: String,
    /// A discovered one, once the link has been followed, so that any replica can take the callback.
    issuer: Option<Issuer>,
}

/// What a link holds between consent and its confirmation.
#[derive(Serialize, Deserialize)]
pub struct Granted {
    pub holder: Holder,
    pub grant: Grant,
    /// In milliseconds since 1970.
    pub at: i64,
}

pub fn random_token() -> String {
    oauth2::CsrfToken::new_random_len(32).into_secret()
}

/// A link's token is also its `state`.
pub fn link_key(token: &str) -> Key {
    Key::of(["link", token])
}

pub fn code_key(code: &str) -> Key {
    Key::of(["confirmation", code])
}

impl Login {
    /// Stores a link, and gives its URL.
    pub async fn new_link(
        &self,
        holder: &Holder,
        public_url: &str,
        waiter: Option<Waiter>,
        expires_in: Duration,
    ) -> storage::Result<String> {
        let (token, redirect_url) = (random_token(), format!("{public_url}/oauth/callback"));
        let attempt =
            Attempt { holder: holder.clone(), verifier: random_token(), redirect_url, issuer: None };
        self.storage
            .add_link(NewLink { key: link_key(&token), holder, waiter, expires_in }, &attempt)
            .await?;
        Ok(format!("{public_url}/oauth/start/{token}"))
    }

    /// Where a link leads. Following it does not use it up, since a chat program that shows it may follow it first.
    pub async fn consent_url(&self, token: &str, mut attempt: Attempt) -> Result<Url, CallError> {
        let issuer = match attempt.issuer.clone() {
            Some(known) => known,
            None => {
                self.issuer(Some(&attempt.redirect_url)).await.map_err(|failure| self.explain(&failure))?
            }
        };
        if attempt.issuer.is_none() && self.settings.token_url.is_none() {
            attempt.issuer = Some(issuer.clone());
            self.storage.amend_link(&link_key(token), &attempt).await?;
        }
        issuer
            .consent_url(self, &attempt.redirect_url, token, &attempt.verifier)
            .map_err(|failure| self.explain(&failure))
    }

    /// `named` is the issuer that the callback says the code is from.
    pub async fn exchange(
        &self,
        attempt: Attempt,
        code: &str,
        named: Option<&str>,
    ) -> Result<Granted, CallError> {
        let Attempt { holder, verifier, redirect_url, issuer: discovered } = attempt;
        let exchanged = async {
            let issuer = discovered.clone().or_else(|| self.configured_issuer());
            let issuer =
                issuer.ok_or_else(|| Failure::Unusable("this link was never followed".to_owned()))?;
            if issuer.name.is_some()
                && (named.is_some() || issuer.names_itself)
                && named != issuer.name.as_deref()
            {
                return Err(Failure::Unusable(
                    "the code comes from another issuer than the link led to".to_owned(),
                ));
            }
            issuer.exchange(self, &redirect_url, code, &verifier).await
        };
        match exchanged.await {
            Ok(tokens) => Ok(Granted {
                holder,
                grant: Grant { tokens, bound_to: self.origins(), issuer: discovered },
                at: crate::clock::now(),
            }),
            Err(failure) => {
                // The issuer may have forgotten the client that was registered.
                self.discovered
                    .lock()
                    .await
                    .take_if(|_| matches!(&failure, Failure::Refused(code) if code.contains("client")));
                Err(self.explain(&failure))
            }
        }
    }
}
