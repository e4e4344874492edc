//! What a person decided about a call, as callers see it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock;
use crate::json::{self, Object};
use crate::policy::{self, Ending, Journal, Resolution, Wait};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecisionType {
    Approve,
    Edit,
    Reject,
    Respond,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Decided {
    #[serde(rename = "type")]
    pub kind: DecisionType,
    /// A key's name.
    pub by: String,
    pub at: String,
    /// Of `approve` and `edit`: the arguments that ran. An edit that has not run, or was not valid, has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub args: Option<Object>,
    /// Of `reject` and `respond`: what the model was told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A decision on a call that durable code made.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NestedDecision {
    /// That of its entry in `pending`.
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub decided: Decided,
}

impl DecisionType {
    pub fn of(resolution: &Resolution) -> Self {
        match resolution {
            Resolution::Approved => Self::Approve,
            Resolution::Edited(_) => Self::Edit,
            Resolution::Failed(_) => Self::Reject,
            Resolution::Answered(_) => Self::Respond,
        }
    }

    /// Its name, and what it does to a call.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Approve => ("approve", "approved"),
            Self::Edit => ("edit", "edited"),
            Self::Reject => ("reject", "rejected"),
            Self::Respond => ("respond", "responded to"),
        }
    }
}

impl Decided {
    /// `None` unless the wait at this path is an approval that a person has ended.
    pub fn of(journal: &Journal, path: &str, wait: &Wait) -> Option<Self> {
        let Ending { resolution, by, at } = wait.ended.as_deref().filter(|_| wait.is_approval())?;
        let (args, message) = match resolution {
            Resolution::Approved => (Some(wait.args.clone()), None),
            Resolution::Edited(_) => (policy::edited_args(journal, path).cloned(), None),
            Resolution::Failed(error) => (None, Some(error.message.clone())),
            Resolution::Answered(text) => (None, Some(json::as_text(text).into_owned())),
        };
        Some(Self {
            kind: DecisionType::of(resolution),
            by: by.as_ref()?.name.clone(),
            at: clock::rfc3339(*at),
            args,
            message,
        })
    }
}
