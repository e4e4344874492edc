//! What callers say to a waiting batch: decisions on its approvals, and answers to its client calls and questions.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use utoipa::ToSchema;

use super::decision::DecisionType;
use crate::json::Object;
use crate::model::{ErrorCode, Refusal};
use crate::policy::Resolution;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decisions {
    #[schema(min_items = 1)]
    decisions: Vec<Decision>,
    /// Makes an edit that its tool would refuse a 422, so that the call goes on waiting.
    #[serde(default)]
    #[schema(required = false)]
    check_edits: bool,
    /// The values of `secret_context`, which were not stored with the batch.
    #[serde(default)]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// That of the entry in `pending`. A nested call is decided by this alone.
    id: Option<String>,
    tool_call_id: Option<String>,
    /// The call's place in its batch, from 0, for where ids repeat.
    index: Option<usize>,
    #[serde(rename = "type")]
    kind: DecisionType,
    /// For `edit`: the arguments to run with.
    #[schema(value_type = Option<HashMap<String, Value>>)]
    args: Option<Object>,
    /// For `respond`, the result; for `reject`, the reason.
    message: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answers {
    #[schema(min_items = 1)]
    answers: Vec<OneAnswer>,
    /// The values of `secret_context`, which were not stored with the batch.
    #[serde(default)]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Answer)]
pub struct OneAnswer {
    /// That of the entry in `pending`.
    id: String,
    /// Any value, `null` included.
    #[serde(default, deserialize_with = "present")]
    result: Option<Value>,
    /// In place of `result`: why there is none.
    error: Option<String>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// One decision or answer.
pub struct Reply {
    pub id: Option<String>,
    pub tool_call_id: Option<String>,
    pub index: Option<usize>,
    /// A decision ends only an approval, and an answer only a `client` or an `input`.
    pub is_decision: bool,
    pub resolution: Resolution,
}

impl Reply {
    pub fn to(id: String, is_decision: bool, resolution: Resolution) -> Self {
        Self { id: Some(id), tool_call_id: None, index: None, is_decision, resolution }
    }
}

/// A request's replies, and the secrets that came with them.
pub struct Replies {
    pub all: Vec<Reply>,
    pub secrets: Object,
    pub checks_edits: bool,
}

pub fn invalid(is_decision: bool, index: usize, reason: &str) -> Refusal {
    Refusal::invalid(format!("`{}[{index}]`: {reason}.", field(is_decision)))
}

fn field(is_decision: bool) -> &'static str {
    if is_decision { "decisions" } else { "answers" }
}

fn replies<T>(
    is_decision: bool,
    written: Vec<T>,
    secrets: Option<Object>,
    read: impl Fn(T) -> Result<Reply, &'static str>,
) -> Result<Replies, Refusal> {
    if written.is_empty() {
        return Err(Refusal::invalid(format!("`{}` is empty.", field(is_decision))));
    }
    let all = (written.into_iter().enumerate())
        .map(|(index, one)| read(one).map_err(|reason| invalid(is_decision, index, reason)));
    Ok(Replies {
        all: all.collect::<Result<_, _>>()?,
        secrets: secrets.unwrap_or_default(),
        checks_edits: false,
    })
}

impl Decisions {
    pub fn read(self) -> Result<Replies, Refusal> {
        replies(
            true,
            self.decisions,
            self.context,
            |Decision { id, tool_call_id, index, kind, args, message }| {
                let resolution = match (kind, args, message) {
                    (DecisionType::Edit, Some(args), _) => Resolution::Edited(args),
                    (DecisionType::Edit, None, _) => return Err("`edit` needs `args`"),
                    (_, Some(_), _) => return Err("only `edit` takes `args`"),
                    (DecisionType::Approve, ..) => Resolution::Approved,
                    (DecisionType::Respond, _, Some(message)) => Resolution::Answered(message.into()),
                    (DecisionType::Respond, _, None) => return Err("`respond` needs `message`"),
                    (DecisionType::Reject, _, None) => Resolution::rejected("A person rejected this call."),
                    (DecisionType::Reject, _, Some(reason)) => {
                        Resolution::rejected(format!("A person rejected this call: {reason}"))
                    }
                };
                Ok(Reply { id, tool_call_id, index, is_decision: true, resolution })
            },
        )
        .map(|replies| Replies { checks_edits: self.check_edits, ..replies })
    }
}

impl Answers {
    pub fn read(self) -> Result<Replies, Refusal> {
        replies(false, self.answers, self.context, |OneAnswer { id, result, error }| {
            let resolution = match (result, error) {
                (Some(result), None) => Resolution::Answered(result),
                (None | Some(Value::Null), Some(error)) => {
                    Resolution::Failed(ErrorCode::ToolError.error(error))
                }
                _ => return Err("it needs either `result` or `error`"),
            };
            Ok(Reply::to(id, false, resolution))
        })
    }
}
