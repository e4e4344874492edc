//! What a call waits for. A wait is plain data in the call's journal, so it can end later on any replica.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock;
use crate::json::Object;
use crate::model::{CallError, ErrorCode, Key, Principal};

#[derive(Clone, Serialize, Deserialize)]
pub struct Wait {
    /// Of the call that waits, however deep it is.
    pub name: String,
    pub args: Object,
    pub awaits: Awaited,
    /// In milliseconds since 1970.
    pub expires_at: i64,
    pub ended: Option<Box<Ending>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// A person's decision on the arguments.
    Approval {
        summary: Option<String>,
    },
    /// The caller's result for a tool that it runs itself.
    Client {
        schema: Option<Value>,
        writes: bool,
    },
    Input {
        message: String,
        schema: Option<Value>,
        key: Option<String>,
    },
    Callback {
        signal: Key,
    },
    Timer,
    Subagent {
        signal: Key,
        thread: String,
        agent: String,
    },
    /// A user's consent, which `url` leads to.
    Authorization {
        signal: Key,
        source: String,
        url: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ending {
    pub resolution: Resolution,
    /// `None` unless a caller ended it.
    pub by: Option<Arc<Principal>>,
    pub at: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    /// The call runs, if it still comes to the arguments that were shown.
    Approved,
    /// The call runs with these arguments in place of its own.
    Edited(Object),
    /// This is the result.
    Answered(Value),
    Failed(CallError),
}

/// Who is there for a batch's calls to wait for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Anyone,
    /// An MCP client, which can be shown forms and links, and nothing else.
    Elicited {
        may_approve: bool,
    },
    /// An MCP client that can only be sent to a URL.
    Linked,
    Nobody,
    /// The conversation has gone on, so whatever would wait is rejected.
    Gone,
}

impl Audience {
    pub fn takes(self, awaits: &Awaited) -> bool {
        match (self, awaits) {
            (Self::Anyone, _)
            | (Self::Elicited { .. }, Awaited::Input { .. } | Awaited::Authorization { .. }) => true,
            (Self::Elicited { may_approve }, Awaited::Approval { .. }) => may_approve,
            (Self::Linked, Awaited::Authorization { .. }) => true,
            _ => false,
        }
    }
}

impl Ending {
    pub fn now(resolution: Resolution) -> Self {
        Self { resolution, by: None, at: clock::now() }
    }
}

impl Resolution {
    pub fn rejected(reason: impl Into<String>) -> Self {
        Self::Failed(ErrorCode::Rejected.error(reason))
    }

    pub(super) fn withdrawn() -> Self {
        Self::Failed(ErrorCode::Cancelled.error("The code that waited for this has ended."))
    }

    /// What the call gets in place of running, unless it is to run.
    pub(super) fn into_result(self) -> Option<Result<Value, CallError>> {
        match self {
            Self::Approved | Self::Edited(_) => None,
            Self::Answered(value) => Some(Ok(value)),
            Self::Failed(error) => Some(Err(error)),
        }
    }
}

impl From<Result<Value, CallError>> for Resolution {
    fn from(result: Result<Value, CallError>) -> Self {
        result.map_or_else(Self::Failed, Self::Answered)
    }
}

impl Wait {
    pub fn is_approval(&self) -> bool {
        matches!(self.awaits, Awaited::Approval { .. })
    }

    /// Where its end will be put, if that comes from outside its batch.
    pub fn signal(&self) -> Option<Key> {
        match self.awaits {
            Awaited::Callback { signal }
            | Awaited::Subagent { signal, .. }
            | Awaited::Authorization { signal, .. } => Some(signal),
            _ => None,
        }
    }

    pub(super) fn ended_by(&self, ending: Ending) -> Self {
        // Only an approval needs its arguments afterwards, and a script that polls would store them at each turn.
        let args = if self.is_approval() { self.args.clone() } else { Object::new() };
        let (name, awaits) = (self.name.clone(), self.awaits.clone());
        Self { name, args, awaits, expires_at: self.expires_at, ended: Some(ending.into()) }
    }

    pub fn on_expiry(&self) -> Resolution {
        let timeout = |message| Resolution::Failed(ErrorCode::Timeout.error(message));
        match self.awaits {
            Awaited::Timer => Resolution::Answered(Value::Null),
            Awaited::Approval { .. } => {
                Resolution::rejected("Nobody approved this call before the request for approval expired.")
            }
            Awaited::Client { writes: true, .. } => Resolution::Failed(ErrorCode::OutcomeUnknown.error(
                "The client was asked to run this and never answered, so it may have taken effect. Check before you repeat it.",
            )),
            Awaited::Client { .. } => timeout("The client did not answer before the call expired."),
            Awaited::Input { .. } => timeout("Nobody answered before the question expired."),
            Awaited::Callback { .. } => timeout("Nothing was posted to the callback before it expired."),
Awaited::Authorization { .. } => timeout("The user did not log in before the link expired."),
            Awaited::Subagent { .. } => timeout("The subagent did not finish before its task expired."),
        }
    }

    /// When the conversation goes on without it.
    pub fn on_being_left(&self) -> CallError {
        ErrorCode::Rejected.error(match self.awaits {
            Awaited::Approval { .. } => "The conversation went on before anyone approved this call.",
            Awaited::Client { writes: true, .. } => {
                "The conversation went on before the client answered. It may have taken effect. Check before you repeat it."
            }
            Awaited::Authorization { .. } => "The conversation went on before the user logged in.",
            Awaited::Client { .. } | Awaited::Input { .. } => "The conversation went on before this was answered.",
            Awaited::Callback { .. } | Awaited::Timer | Awaited::Subagent { .. } => {
                "The conversation went on while this call waited."
            }
        })
    }

    /// When there is nobody to wait for.
    pub(super) fn on_being_denied(&self) -> CallError {
        let need = match &self.awaits {
            Awaited::Authorization { source, .. } => {
                &format!("needs the user to log in to `{source}`, and nobody can be asked here")
            }
            Awaited::Approval { .. } => "needs a person's approval, and nobody can be asked here",
            Awaited::Client { .. } => "is run by the caller, and none can be asked here",
            Awaited::Input { .. } => "has a question, and nobody can be asked here",
            Awaited::Callback { .. } | Awaited::Timer => "has to wait, which it cannot do here",
            Awaited::Subagent { .. } => "needs a subagent, and none can be run here",
        };
        ErrorCode::Denied.error(format!("`{}` {need}.", self.name))
    }
}

pub(super) fn after(period: Duration) -> i64 {
    clock::now().saturating_add_unsigned(period.as_millis() as u64)
}
