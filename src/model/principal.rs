use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Key, Refusal, RefusalCode};
use crate::json::{self, Object};

/// Whose threads, batches and idempotency keys: a tenant's own, or those of one of its end users.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Space {
    pub tenant: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

impl Space {
    /// The storage key of something in this space.
    pub fn key(&self, parts: &[&str]) -> Key {
        Key::of([self.tenant.as_str(), self.user.as_deref().unwrap_or_default()].iter().chain(parts))
    }

    pub fn thread_key(&self, id: &str) -> Key {
        self.key(&["thread", id])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Execute,
    Approve,
    Admin,
    /// Reaches `/metrics` and nothing else.
    Metrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// No `auth` is configured, or the command line is calling.
    None,
    /// A backend's API key.
    Key,
    /// An end user's JWT.
    Token,
}

/// Who is calling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Principal {
    pub space: Space,
    pub name: String,
    pub credential: Credential,
    pub scopes: Vec<Scope>,
    /// The tools, toolkits and toolsets on offer; `None` is all of them.
    pub tools: Option<Vec<String>>,
    /// Context from the credential, which wins over a request's. It may hold secrets, so is not stored.
    #[serde(skip)]
    pub context: Object,
}

impl Principal {
    pub fn anonymous() -> Self {
        Self {
            space: Space { tenant: "default".to_owned(), user: None },
            name: "anonymous".to_owned(),
            credential: Credential::None,
            scopes: vec![Scope::Execute, Scope::Approve, Scope::Admin],
            tools: None,
            context: Object::new(),
        }
    }

    /// Demands at least one of these scopes.
    pub fn require(&self, any_of: &[Scope]) -> Result<(), Refusal> {
        if any_of.iter().any(|scope| self.scopes.contains(scope)) {
            return Ok(());
        }
        let names: Vec<_> = any_of.iter().map(json::to_string).collect();
        Err(RefusalCode::Forbidden.because(format!("This needs the scope {}.", names.join(" or "))))
    }

    /// Refuses an end user something that only a backend may do.
    pub fn require_backend(&self, action: &str) -> Result<(), Refusal> {
        match self.credential {
            Credential::Token => {
                Err(RefusalCode::Forbidden.because(format!("An end user's token cannot {action}.")))
            }
            Credential::None | Credential::Key => Ok(()),
        }
    }

    /// A request's context, under the credential's own.
    pub fn context_for(&self, sent: Option<Object>) -> Result<Object, Refusal> {
        let mut context = sent.unwrap_or_default();
        if !context.is_empty() {
            self.require_backend("send `context`")?;
        }
        context.extend(self.context.clone());
        Ok(context)
    }

    /// Tells this caller from every other, for limits.
    pub fn key(&self) -> Key {
        match self.credential {
            Credential::Token => self.space.key(&["token"]),
            Credential::None | Credential::Key => self.space.key(&["key", &self.name]),
        }
    }
}
