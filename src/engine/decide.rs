//! People's decisions on the calls that wait for them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::plan::Step;
use super::recover::Opened;
use super::{Answered, Engine, Origin};
use crate::clock;
use crate::json::Object;
use crate::model::{Principal, Refusal};
use crate::storage::{BatchRow, BatchStatus};
use crate::telemetry::{self, Subject};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decisions {
    #[schema(min_items = 1)]
    decisions: Vec<Decision>,
    /// The values of `secret_context`, which were not stored with the batch.
    #[serde(default)]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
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

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecisionType {
    Approve,
    Edit,
    Reject,
    Respond,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Edit(Object),
    Reject(String),
    Respond(String),
}

impl Verdict {
    fn name(&self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Edit(_) => "edit",
            Self::Reject(_) => "reject",
            Self::Respond(_) => "respond",
        }
    }
}

impl Decision {
    fn verdict(&self) -> Result<Verdict, &'static str> {
        match (self.kind, self.args.clone(), self.message.clone()) {
            (DecisionType::Edit, args, _) => args.map(Verdict::Edit).ok_or("`edit` needs `args`"),
            (_, Some(_), _) => Err("only `edit` takes `args`"),
            (DecisionType::Approve, ..) => Ok(Verdict::Approve),
            (DecisionType::Respond, _, message) => {
                message.map(Verdict::Respond).ok_or("`respond` needs `message`")
            }
            (DecisionType::Reject, _, None) => Ok(Verdict::Reject("A person rejected this call.".to_owned())),
            (DecisionType::Reject, _, Some(reason)) => {
                Ok(Verdict::Reject(format!("A person rejected this call: {reason}")))
            }
        }
    }

    fn position(&self, opened: &Opened) -> Result<usize, &'static str> {
        let is_meant = |position: &usize| {
            let was_gated = !matches!(&opened.steps[*position], Step::NotStarted | Step::Started);
            let has_id = self.tool_call_id.as_ref().is_none_or(|id| *id == opened.plan.calls[*position].id);
            was_gated && has_id && self.index.is_none_or(|index| index == *position)
        };
        let meant: Vec<_> = (0..opened.steps.len()).filter(is_meant).collect();
        let open: Vec<_> = meant
            .iter()
            .copied()
            .filter(|position| !matches!(opened.steps[*position], Step::Finished(_)))
            .collect();
        match (open.as_slice(), meant.first()) {
            _ if self.tool_call_id.is_none() && self.index.is_none() => {
                Err("it needs `tool_call_id` or `index`")
            }
            ([only], _) | ([], Some(only)) => Ok(*only),
            ([], None) => Err("no call of this batch waits under that `tool_call_id` or `index`"),
            _ => Err("several calls have this id, so give `index`"),
        }
    }
}

impl Opened {
    /// Says whether it counted: the first decision on a call stands.
    fn decide(&mut self, position: usize, verdict: Verdict) -> bool {
        let Step::Pending { args, prelude, .. } = self.steps[position].clone() else { return false };
        self.steps[position] = Step::Decided { args, verdict, prelude };
        true
    }

    fn reject(&mut self, reason: &str, is_due: impl Fn(i64) -> bool) {
        for position in 0..self.steps.len() {
            if matches!(self.steps[position], Step::Pending { expires_at, .. } if is_due(expires_at)) {
                self.decide(position, Verdict::Reject(reason.to_owned()));
            }
        }
    }

    /// The database's clock says that the first has expired, even if this replica's is behind.
    fn expire(&mut self, row: &BatchRow) {
        let expiries = self.steps.iter().filter_map(|step| {
            if let Step::Pending { expires_at, .. } = step { Some(*expires_at) } else { None }
        });
        let now = expiries.min().filter(|_| row.overdue).unwrap_or(0).max(clock::now());
        self.reject("Nobody approved this call before the request for approval expired.", |expires_at| {
            expires_at <= now
        });
    }
}

impl Engine {
    pub async fn decide(
        self: &Arc<Self>,
        decider: Arc<Principal>,
        id: &str,
        body: Decisions,
        mut origin: Origin,
    ) -> Result<Answered, Refusal> {
        let registry = self.registry();
        origin.secrets = body.context.unwrap_or_default();
        if let Some(key) = origin.secrets.keys().find(|key| !registry.secret_keys.contains(key)) {
            return Err(Refusal::invalid(format!(
                "`context.{key}` is not under `auth.secret_context`, and a decision can bring no other context."
            )));
        }
        if body.decisions.is_empty() {
            return Err(Refusal::invalid("`decisions` is empty."));
        }
        let invalid = |index: usize, reason| Refusal::invalid(format!("`decisions[{index}]`: {reason}."));
        let verdicts = body
            .decisions
            .iter()
            .enumerate()
            .map(|(index, decision)| decision.verdict().map_err(|reason| invalid(index, reason)));
        let verdicts = verdicts.collect::<Result<Vec<_>, _>>()?;
        let seat = self.admission.seat(&registry.limits, &decider, None)?;
        let (engine, id) = (Arc::clone(self), id.to_owned());
        self.to_completion(async move {
            let _seat = seat;
            loop {
                let row = engine.batch(&decider.space, &id).await?;
                if row.status != BatchStatus::Waiting {
                    return engine.join(row, &origin, &mut None).await;
                }
                let Some(mut opened) = engine.load(&row).await? else { continue };
                opened.expire(&row);
                let mut decided = Vec::new();
                for (index, (decision, verdict)) in body.decisions.iter().zip(&verdicts).enumerate() {
                    let position = decision.position(&opened).map_err(|reason| invalid(index, reason))?;
                    if opened.decide(position, verdict.clone()) {
                        decided.push((opened.plan.calls[position].clone(), verdict.name()));
                    }
                }
                // The secrets of a key's own `context` are at hand again if that same key decides.
                let own = decider.context.iter().filter(|(key, _)| {
                    decider.key() == opened.plan.caller.key() && registry.secret_keys.contains(key)
                });
                origin.secrets.extend(own.map(|(key, value)| (key.clone(), value.clone())));
                if let Some(answered) = engine.proceed(opened, &origin).await? {
                    for (call, decision) in &decided {
                        let subject = Subject {
                            batch: Some(&id),
                            call: Some(&call.id),
                            tool: Some(&call.name),
                            decision: Some(decision),
                            ..Subject::default()
                        };
                        telemetry::audit("decision", &origin.request_id, &decider, subject);
                    }
                    return Ok(answered);
                }
            }
        })
        .await
    }

    pub(super) async fn expire_approvals(
        &self,
        row: &BatchRow,
        origin: &Origin,
    ) -> Result<Option<Answered>, Refusal> {
        let Some(mut opened) = self.load(row).await? else { return Ok(None) };
        opened.expire(row);
        self.proceed(opened, origin).await
    }

    pub(super) async fn reject_pending(&self, row: &BatchRow) -> Result<(), Refusal> {
        let Some(mut opened) = self.load(row).await? else { return Ok(()) };
        opened.reject("The conversation went on before anyone approved this call.", |_| true);
        self.proceed(opened, &Origin::default()).await.map(drop)
    }
}
