//! A user's token, kept fresh. Many issuers revoke everything when a refresh token is used twice, so over all
//! replicas one refresh is under way at a time.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::issuer::{Failure, Issuer};
use super::{Grant, ISSUER_PATIENCE, Login, REST};
use crate::model::{CallError, ErrorCode, Key};
use crate::storage::{self, Fence, Holder, StorageError, StoredTokens};

/// Time to ask the issuer, and then to store its answer.
const TURN: Duration = ISSUER_PATIENCE.saturating_mul(3);
const POLL: Duration = Duration::from_millis(25);

static UNDER_WAY: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// For a shutdown, which would otherwise lose tokens that the issuer has already replaced.
pub async fn finish_refreshes() {
    UNDER_WAY.close();
    UNDER_WAY.wait().await;
}

/// The standard's code is `invalid_grant`. Some issuers have their own, such as `bad_refresh_token`.
fn is_about_the_grant(code: &str) -> bool {
    code == "invalid_grant" || code.to_ascii_lowercase().contains("token")
}

impl Login {
    /// `None` means that the user must be asked. `rejected` is a token that the upstream has just refused.
    pub async fn user_token(
        self: &Arc<Self>,
        holder: &Holder,
        rejected: Option<&str>,
    ) -> Result<Option<String>, CallError> {
        let (key, mut place_in_line) = (holder.key(), None);
        loop {
            let stored = self
                .storage
                .tokens::<Grant>(&key)
                .await?
                .filter(|stored| stored.grant.bound_to == self.origins());
            let Some(StoredTokens { grant, revision, is_being_refreshed, is_resting }) = stored else {
                return Ok(None);
            };
            let tokens = &grant.tokens;
            let usable =
                (Some(&*tokens.access) != rejected && !tokens.has_expired()).then(|| tokens.access.clone());
            if tokens.refresh.is_none()
                || (usable.is_some() && (!tokens.is_due() || is_being_refreshed || is_resting))
            {
                return Ok(usable);
            }
            if is_resting {
                return Err(ErrorCode::Unavailable
                    .error(format!("The login to `{}` could not be renewed just now.", self.source)));
            }
            if place_in_line.is_none() {
                place_in_line = Some(self.refreshing.lock(key).await);
                continue;
            }
            // In a task of its own: were it dropped with its call, the issuer's new tokens would be lost.
            let refreshing = (!is_being_refreshed)
                .then(|| UNDER_WAY.spawn(Arc::clone(self).refresh(key, revision, grant)));
            match OptionFuture::from(refreshing).await {
                Some(Ok(Ok(Some(fresh)))) => return Ok(Some(fresh)),
                Some(Ok(Err(error))) => return usable.map(Some).ok_or(error),
                _ => sleep(POLL).await,
            }
        }
    }

    fn issuer_of(&self, grant: &Grant) -> Result<Issuer, Failure> {
        let issuer = grant.issuer.clone().or_else(|| self.configured_issuer());
        issuer.ok_or_else(|| Failure::Unusable("the source has no `token_url`".to_owned()))
    }

    /// Gives the new token, or `None` if storage is to be looked at again.
    async fn refresh(
        self: Arc<Self>,
        key: Key,
        seen: Fence,
        grant: Grant,
    ) -> Result<Option<String>, CallError> {
        let (storage, began) = (&self.storage, Instant::now());
        if storage.begin_refresh(&key, seen, TURN).await?.is_stale() {
            return Ok(None);
        }
        let refreshed = async { self.issuer_of(&grant)?.refresh(&self, &grant.tokens).await }.await;
        let outcome = if refreshed.is_ok() { "success" } else { "error" };
        metrics::counter!("toolyard_token_refreshes_total", "source" => self.source.clone(), "outcome" => outcome).increment(1);
        // A wrong secret is the operator's to mend, and must not cost every user their login.
        let is_registered = grant.issuer.as_ref().is_some_and(|issuer| issuer.registered.is_some());
        match refreshed {
            Ok(tokens) => {
                let grant = Grant { tokens, ..grant };
                while let Err(error) = storage.end_refresh(&key, seen, &grant).await {
                    if began.elapsed() > TURN {
                        return Err(error.into());
                    }
                    sleep(POLL * 10).await;
                }
                Ok(Some(grant.tokens.access))
            }
            Err(Failure::Refused(code))
                if is_about_the_grant(&code) || (is_registered && code.contains("client")) =>
            {
                tracing::info!(
                    source = self.source,
                    code,
                    "a refresh was refused, so its user will be asked again"
                );
                self.discovered.lock().await.take_if(|_| code.contains("client"));
                storage.disconnect(&key, Some(seen)).await?;
                Ok(None)
            }
            Err(failure) => {
                storage.put_off_refresh(&key, seen, REST).await?;
                Err(self.explain(&failure))
            }
        }
    }

    /// Asks the issuer to revoke a user's tokens. They are to be erased whatever it says.
    pub async fn revoke(&self, holder: &Holder) -> storage::Result<()> {
        let stored = match self.storage.tokens::<Grant>(&holder.key()).await {
            Err(StorageError::WrongKey) => {
                tracing::warn!(
                    source = self.source,
                    "a connection that no key decrypts was erased, and could not be revoked"
                );
                None
            }
            stored => stored?,
        };
        if let Some(StoredTokens { grant, .. }) =
            stored.filter(|stored| stored.grant.bound_to == self.origins())
            && let Err(failure) = async { self.issuer_of(&grant)?.revoke(self, &grant.tokens).await }.await
        {
            tracing::warn!(source = self.source, %failure, "a connection was erased, and its issuer did not revoke it");
        }
        Ok(())
    }
}
