//! Users' logins to sources: making, confirming and ending them, and letting the calls that wait for one go on.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use utoipa::ToSchema;

use super::errand::Errand;
use super::service::Engine;
use super::{errand, recovery};
use crate::model::{CallError, ErrorCode, Principal, Refusal, RefusalCode, check_id};
use crate::oauth::{self, Attempt, Granted, Login};
use crate::storage::{ConnectionRow, Fenced, Holder, LinkRow, LinkStage, Waiter, Write};
use crate::{clock, text};

const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const CODE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Serialize, ToSchema)]
pub struct Link {
    /// For the user's browser. It is good once.
    pub url: String,
    pub expires_at: String,
}

/// What an issuer sends a browser back with.
#[derive(Deserialize)]
pub struct Callback {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
    iss: Option<String>,
}

/// Where the browser goes from there.
pub enum Landing {
    Application(Url),
    Connected { source: String },
}

fn used() -> Refusal {
    RefusalCode::NotFound.because("This link has been used, and is good only once. Ask for a new one.")
}

fn refusal_of(error: CallError) -> Refusal {
    if error.retryable { RefusalCode::Overloaded } else { RefusalCode::InvalidRequest }.because(error.message)
}

impl Principal {
    /// The user whom a request about connections is for. One who acts as a user reaches only their own.
    pub fn connection_user(&self, named: Option<String>) -> Result<Option<String>, Refusal> {
        named.iter().try_for_each(|user| check_id("`user`", user))?;
        match (&self.space.user, named) {
            (Some(own), Some(named)) if *own != named => {
                Err(RefusalCode::Forbidden.because("An end user reaches only their own connections."))
            }
            (own, named) => Ok(named.or_else(|| own.clone())),
        }
    }

    fn holder(&self, source: &str, named: Option<String>) -> Result<Holder, Refusal> {
        let user = self.connection_user(named)?.ok_or_else(|| Refusal::invalid("This needs `user`."))?;
        Ok(Holder { tenant: self.space.tenant.clone(), user, source: source.to_owned() })
    }
}

impl Engine {
    fn login(&self, source: &str) -> Result<Arc<Login>, Refusal> {
        let login = self.registry().resources.sources.user_login(source).cloned();
        login.ok_or_else(|| Refusal::not_found("source that users log in to named", source))
    }

    pub async fn new_link(
        &self,
        caller: &Principal,
        source: &str,
        user: Option<String>,
    ) -> Result<Link, Refusal> {
        let (holder, public_url) = (caller.holder(source, user)?, self.public_url().unwrap_or_default());
        let url = self.login(source)?.new_link(&holder, &public_url, None, LINK_LIFETIME).await?;
        Ok(Link { url, expires_at: clock::rfc3339(clock::now() + LINK_LIFETIME.as_millis() as i64) })
    }

    async fn open_link(&self, token: &str, unknown: &str) -> Result<(Option<Waiter>, Attempt), Refusal> {
        let link = self.storage.link(LinkStage::Open, &oauth::link_key(token)).await?;
        let LinkRow { waiter, content, .. } = link.ok_or_else(|| RefusalCode::NotFound.because(unknown))?;
        Ok((waiter, content.ok_or_else(used)?))
    }

    pub async fn follow_link(&self, token: &str) -> Result<Url, Refusal> {
        let (_, attempt) =
            self.open_link(token, "This link is not known, or has expired. Ask for a new one.").await?;
        self.login(&attempt.holder.source)?.consent_url(token, attempt).await.map_err(refusal_of)
    }

    /// It goes on if the browser leaves, since the link is used up on the way.
    pub async fn take_callback(self: &Arc<Self>, callback: Callback) -> Result<Landing, Refusal> {
        let engine = Arc::clone(self);
        self.to_completion(async move { engine.land(callback).await }).await
    }

    async fn land(&self, Callback { state, code, error, iss }: Callback) -> Result<Landing, Refusal> {
        let state = state.ok_or_else(|| Refusal::invalid("This callback has no `state`."))?;
        let (waiter, attempt) = self
            .open_link(&state, "This callback's `state` is not that of any link, or its link has expired.")
            .await?;
        let (holder, key) = (attempt.holder.clone(), oauth::link_key(&state));
        let login = self.login(&holder.source)?;
        if code.is_none() && error.is_none() {
            return Err(Refusal::invalid("This callback has no `code`."));
        }
        if self.storage.use_link(&key, LinkStage::Open).await?.is_stale() {
            return Err(used());
        }
        let back_with = |name: &str, value: &str| {
            let mut url = login.return_url()?.clone();
            url.query_pairs_mut().append_pair(name, value).append_pair("source", &holder.source);
            Some(Landing::Application(url))
        };
        if matches!(error.as_deref(), Some("server_error" | "temporarily_unavailable")) {
            self.end_waits(Vec::from_iter(waiter), Ok(Value::Null)).await?;
            return back_with("error", "login_failed")
                .ok_or_else(|| RefusalCode::Overloaded.because("The issuer could not log you in just now."));
        }
        if let Some(error) = error
            .as_deref()
            .map(|error| text::excerpt(error, 40).replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
        {
            let reason = format!(
                "The user did not consent to the use of `{}`: the issuer answered `{error}`.",
                holder.source
            );
            self.refuse_batch(&holder, waiter, ErrorCode::Rejected.error(&reason)).await?;
            return back_with("error", &error).ok_or_else(|| RefusalCode::Forbidden.because(reason));
        }
        let granted = match login.exchange(attempt, &code.unwrap_or_default(), iss.as_deref()).await {
            Ok(granted) => granted,
            Err(error) => {
                self.end_waits(Vec::from_iter(waiter), Ok(Value::Null)).await?;
                return back_with("error", "login_failed").ok_or_else(|| refusal_of(error));
            }
        };
        let code = oauth::random_token();
        let Some(landing) = back_with("code", &code) else {
            return self.connect(granted).await.map(|row| Landing::Connected { source: row.source });
        };
        self.storage.grant_link(&key, &oauth::code_key(&code), &granted).await?;
        if let Some(Waiter { batch, signal }) = waiter {
            let _: Fenced = self
                .storage
                .write(Write::new().and([Errand::Relink { batch, signal }.after(CODE_LIFETIME)]))
                .await?;
        }
        Ok(landing)
    }

    /// `user` is whoever the application knows the browser that brought the code to be.
    pub async fn confirm(
        self: &Arc<Self>,
        caller: &Principal,
        code: &str,
        user: Option<String>,
    ) -> Result<ConnectionRow, Refusal> {
        let (confirmer, engine) = (caller.holder("", user)?, Arc::clone(self));
        let unknown =
            || RefusalCode::NotFound.because("This `code` is not known, has expired, or has been used.");
        let link = self.storage.link::<Granted>(LinkStage::Granted, &oauth::code_key(code)).await?;
        let LinkRow { key, waiter, content } = link.ok_or_else(unknown)?;
        let granted = content
            .filter(|granted| {
                granted.holder.tenant == confirmer.tenant
                    && clock::now() - granted.at < CODE_LIFETIME.as_millis() as i64
            })
            .ok_or_else(unknown)?;
        self.to_completion(async move {
            if engine.storage.use_link(&key, LinkStage::Granted).await?.is_stale() {
                return Err(unknown());
            }
            if granted.holder.user == confirmer.user {
                return engine.connect(granted).await;
            }
            engine.end_waits(Vec::from_iter(waiter), Ok(Value::Null)).await?;
            Err(RefusalCode::Forbidden.because(
                "The link was made for another user than the one who consented, so nothing was connected.",
            ))
        })
        .await
    }

    async fn connect(&self, Granted { holder, grant, .. }: Granted) -> Result<ConnectionRow, Refusal> {
        let row = self.storage.connect(&holder, grant.scopes(), &grant).await?;
        // Whoever held another of these links could otherwise put their own account in this one's place.
        self.storage.close_links(&holder.key(), None).await?;
        self.end_waits(self.storage.waiters(&holder.key()).await?, Ok(Value::Null)).await?;
        Ok(row)
    }

    /// A user who says no to one call has said so to its siblings.
    async fn refuse_batch(
        &self,
        holder: &Holder,
        waiter: Option<Waiter>,
        error: CallError,
    ) -> Result<(), Refusal> {
        let Some(Waiter { batch, .. }) = waiter else { return Ok(()) };
        let mut siblings = self.storage.waiters(&holder.key()).await?;
        siblings.retain(|sibling| sibling.batch == batch);
        self.storage.close_links(&holder.key(), Some(&batch)).await?;
        self.end_waits(siblings, Err(error)).await
    }

    /// After `Ok`, each call looks for a token again, and gets a new link if there is still none.
    async fn end_waits(&self, waiters: Vec<Waiter>, result: Result<Value, CallError>) -> Result<(), Refusal> {
        let Some(first) = waiters.first() else { return Ok(()) };
        let signals = waiters
            .iter()
            .flat_map(|waiter| errand::send_signal(waiter.signal, &waiter.batch, &result, false));
        let _: Fenced = self.storage.write(Write::new().and(signals)).await?;
        recovery::wake_soon(self, &first.batch).await;
        Ok(())
    }

    /// A connection can be erased even if its source has left the config.
    pub async fn disconnect(&self, caller: &Principal, source: &str, user: String) -> Result<(), Refusal> {
        let holder = caller.holder(source, Some(user))?;
        if let Ok(login) = self.login(source) {
            login.revoke(&holder).await?;
        }
        self.storage.close_links(&holder.key(), None).await?;
        self.end_waits(self.storage.waiters(&holder.key()).await?, Ok(Value::Null)).await?;
        match self.storage.disconnect(&holder.key(), None).await? {
            true => Ok(()),
            false => Err(Refusal::not_found("connection of this user to", source)),
        }
    }
}
