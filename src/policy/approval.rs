use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::frame::{Frame, Halt};
use super::inject;
use crate::json::{self, Object};
use crate::model::{CallError, ErrorCode};
use crate::setting::Period;
use crate::template::Expression;

const DEFAULT_EXPIRY: Period = Period::seconds(24 * 3600);

#[derive(Clone, JsonSchema)]
#[schemars(untagged)]
pub enum ApprovalSettings {
    Always(bool),
    Conditional(Condition),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// A person is asked only when this is true.
    when: Option<Expression>,
    /// After this long the call is rejected; 24h unless given.
    expires: Option<Period>,
}

impl<'de> Deserialize<'de> for ApprovalSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(always) => Ok(Self::Always(always)),
            written @ Value::Object(_) => {
                Condition::deserialize(written).map(Self::Conditional).map_err(de::Error::custom)
            }
            _ => Err(de::Error::custom("expected true, or {when, expires}")),
        }
    }
}

impl ApprovalSettings {
    pub fn may_ask(&self) -> bool {
        !matches!(self, Self::Always(false))
    }
}

/// Where one of the model's calls stands with the people who approve.
pub enum Approval {
    CanAsk,
    NobodyToAsk,
    /// A person approved these arguments.
    Approved(Object),
    /// A person gave these arguments in place of the model's.
    Edited(Object),
}

impl Approval {
    pub(super) fn edited_args(&self) -> Option<&Object> {
        if let Self::Edited(args) = self { Some(args) } else { None }
    }
}

pub async fn gate(frame: Frame<'_>, args: &Object) -> Result<(), CallError> {
    let tool = frame.tool;
    let approval = if frame.depth == 0 { &frame.root.approval } else { &Approval::NobodyToAsk };
    let approved = match approval {
        Approval::Approved(approved) => Some(approved.clone()),
        Approval::Edited(edited) => {
            let mut edited = edited.clone();
            inject::drop_from(&mut edited, tool);
            Some(tool.arguments.complete(tool.arguments.repair(edited, &mut Vec::new())).unwrap_or_default())
        }
        Approval::CanAsk | Approval::NobodyToAsk => None,
    };
    if let Some(approved) = approved {
        let unchanged = json::same(&approved.into(), &args.clone().into());
        return unchanged.then_some(()).ok_or_else(|| {
            ErrorCode::Rejected.error("The call would have run with other arguments than were approved.")
        });
    }
    let expires = match &tool.options.approval {
        None | Some(ApprovalSettings::Always(false)) => return Ok(()),
        Some(ApprovalSettings::Always(true)) => None,
        Some(ApprovalSettings::Conditional(Condition { when: Some(when), .. }))
            if !when.holds(&frame.scope(args))? =>
        {
            return Ok(());
        }
        Some(ApprovalSettings::Conditional(condition)) => condition.expires,
    };
    match approval {
        Approval::CanAsk => {
            let (expires_in, prelude) =
                (expires.unwrap_or(DEFAULT_EXPIRY).0, frame.root.prelude.lock().clone());
            frame.root.halt(Halt::Approval { args: args.clone(), expires_in, prelude }).await
        }
        _ => Err(ErrorCode::Denied
            .error(format!("`{}` needs a person's approval, and nobody can be asked here.", tool.spec.name))),
    }
}
