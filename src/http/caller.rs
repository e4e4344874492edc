//! Extractors for who is calling, and for a request's path, query and headers. Each fails as a problem.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::front::header;
use super::query::Strangers;
use crate::engine::Origin;
use crate::json::{self, Object};
use crate::model::{Principal, Refusal, Scope};
use crate::storage::history::Whose;
use crate::telemetry::{self, Subject};

/// The scopes of which a route needs one.
pub trait Needs: Send + Sync {
    const ANY_OF: &[Scope];
}

macro_rules! needs {
    ($($name:ident: $scopes:expr;)*) => {$(
        pub struct $name;

        impl Needs for $name {
            const ANY_OF: &[Scope] = &$scopes;
        }
    )*};
}

needs! {
    Execute: [Scope::Execute];
    Approve: [Scope::Approve];
    Admin: [Scope::Admin];
    AdminOrMetrics: [Scope::Admin, Scope::Metrics];
    ExecuteOrApprove: [Scope::Execute, Scope::Approve];
    AnyScope: [Scope::Execute, Scope::Approve, Scope::Admin];
}

/// A caller who has the scope that `N` names. A handler cannot reach the engine without one.
pub struct Caller<N> {
    pub principal: Arc<Principal>,
    pub origin: Origin,
    needs: PhantomData<N>,
}

/// Whose batches a list is of.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Users {
    /// Every end user's in the tenant, and the tenant's own. It needs the scope `approve`.
    #[param(inline)]
    users: Option<Everyone>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Everyone {
    All,
}

impl<N> Caller<N> {
    pub fn whose(&self, Users { users }: Users, thread: Option<&str>) -> Result<Whose, Refusal> {
        let Principal { space, .. } = &*self.principal;
        users.iter().try_for_each(|Everyone::All| self.principal.require(&[Scope::Approve]))?;
        // A backend that acts as one user may pass on that user's query.
        let whose = if users.is_some() && space.user.is_none() {
            Whose::tenant(&space.tenant)
        } else {
            Whose::space(space)
        };
        Ok(whose.on_thread(space, thread))
    }

    pub fn audit(&self, action: &str, subject: Subject) {
        telemetry::audit(action, &self.origin.request_id, &self.principal, subject);
    }
}

pub async fn authenticate(service: &Shared, headers: &HeaderMap) -> Result<Arc<Principal>, Refusal> {
    let user = text_header(headers, "toolyard-user")?;
    service.access.load_full().authenticate(header(headers, "authorization"), user).await
}

/// A header that must not be mistaken for absent because it cannot be read.
pub fn text_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Refusal> {
    let unreadable = || Refusal::invalid(format!("The header `{name}` must be UTF-8."));
    headers.get(name).map(|_| header(headers, name).ok_or_else(unreadable)).transpose()
}

impl<N: Needs> FromRequestParts<Shared> for Caller<N> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Self, Refusal> {
        let principal = authenticate(service, &parts.headers).await?;
        principal.require(N::ANY_OF)?;
        parts.extensions.remove::<Strangers>().map_or(Ok(()), Strangers::refuse_if_strict)?;
        service.engine.registry().limits.apply_to(&principal);
        parts.extensions.insert(Arc::clone(&principal));
        Ok(Self { principal, origin: parts.extensions.remove().unwrap_or_default(), needs: PhantomData })
    }
}

/// The headers that say how to run a batch.
pub struct RunHeaders {
    pub idempotency_key: Option<String>,
    pub context: Option<Object>,
    pub thread: Option<String>,
    pub respond_async: bool,
    pub stream: bool,
}

impl<S: Sync> FromRequestParts<S> for RunHeaders {
    type Rejection = Refusal;

    async fn from_request_parts(Parts { headers, .. }: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let mentions = |name, word| {
            headers.get_all(name).iter().any(|value| value.to_str().is_ok_and(|value| value.contains(word)))
        };
        let context =
            text_header(headers, "toolyard-context")?.map(|text| match json::parse(text.as_bytes()) {
                Ok(Value::Object(context)) => Ok(context),
                _ => Err(Refusal::invalid("The header `Toolyard-Context` must be a JSON object.")),
            });
        Ok(Self {
            idempotency_key: text_header(headers, "idempotency-key")?.map(str::to_owned),
            context: context.transpose()?,
            thread: text_header(headers, "toolyard-thread")?.map(str::to_owned),
            respond_async: mentions("prefer", "respond-async"),
            stream: mentions("accept", "text/event-stream"),
        })
    }
}

pub struct InPath<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        Path::from_request_parts(parts, state)
            .await
            .map(|Path(value)| Self(value))
            .map_err(|error| Refusal::invalid(error.body_text()))
    }
}

pub struct InQuery<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(value)| Self(value))
            .map_err(|error| Refusal::invalid(error.body_text()))
    }
}
