//! Replies that come after a wait has ended, and what their senders are told.

use super::answer::{Answer, Ignored};
use super::decision::{Decided, DecisionType};
use super::pending;
use super::replies::Reply;
use crate::json::{self, Object};
use crate::model::Principal;
use crate::policy::{self, Ending, Journal, Resolution, Wait};

fn holds(whole: &Object, part: &Object) -> bool {
    part.iter().all(|(name, value)| whole.get(name).is_some_and(|own| json::same(own, value)))
}

impl Reply {
    pub(super) fn names_call(&self, position: usize, call_id: &str) -> bool {
        self.tool_call_id.as_ref().is_none_or(|id| id == call_id)
            && self.index.is_none_or(|index| index == position)
    }

    /// Programs that decide by call rely on a repeat getting the very answer that the first got.
    pub(super) fn ignored(&self, reason: String) -> Option<Ignored> {
        (self.id.is_some() || !self.is_decision).then(|| self.with_reason(reason, None))
    }

    fn with_reason(&self, reason: String, decision: Option<Decided>) -> Ignored {
        Ignored {
            id: self.id.clone(),
            tool_call_id: self.tool_call_id.clone(),
            index: self.index,
            reason,
            decision,
        }
    }

    /// `sent` is what the first decision said, if its wait is still stored.
    fn after(&self, first: Decided, sent: Option<&Resolution>, caller: &Principal) -> Option<Ignored> {
        let says_the_same = match &self.resolution {
            Resolution::Approved => true,
            Resolution::Edited(args) => match sent {
                Some(Resolution::Edited(sent)) => sent.len() == args.len() && holds(sent, args),
                // The arguments that ran have their defaults too.
                _ => first.args.as_ref().is_none_or(|ran| holds(ran, args)),
            },
            Resolution::Failed(error) => first.message.as_ref() == Some(&error.message),
            Resolution::Answered(text) => first.message.as_deref() == text.as_str(),
        };
        let is_repeat =
            first.by == caller.name && first.kind == DecisionType::of(&self.resolution) && says_the_same;
        let reason = format!("It was decided before, by `{}`, who {} it.", first.by, first.kind.words().1);
        (self.id.is_some() || !is_repeat).then(|| self.with_reason(reason, Some(first)))
    }

    pub(super) fn too_late_for_wait(
        &self,
        journal: &Journal,
        path: &str,
        wait: &Wait,
        caller: &Principal,
    ) -> Option<Ignored> {
        if let Some(first) = Decided::of(journal, path, wait) {
            return self.after(first, wait.ended.as_deref().map(|ending| &ending.resolution), caller);
        }
        self.ignored(match wait.ended.as_deref() {
            Some(Ending { by: Some(first), .. }) => format!("It was answered before, by `{}`.", first.name),
            Some(Ending { resolution: Resolution::Failed(error), .. }) => {
                format!("It came too late. {}", error.message)
            }
            _ => "It came too late. The wait has expired.".to_owned(),
        })
    }

    pub(super) fn too_late_for_batch(&self, answer: &Answer, caller: &Principal) -> Option<Ignored> {
        let first = answer.calls.iter().enumerate().find_map(|(position, call)| match &self.id {
            Some(id) if *id == pending::id_of(&answer.id, position, &policy::approval_path("")) => {
                call.decision.as_deref()
            }
            Some(id) => {
                call.nested_decisions.iter().find(|nested| nested.id == *id).map(|nested| &nested.decided)
            }
            None => call.decision.as_deref().filter(|_| self.names_call(position, &call.tool_call_id)),
        });
        match first.filter(|_| self.is_decision) {
            Some(first) => self.after(first.clone(), None, caller),
            None => self.ignored("The batch no longer waits for this. It was decided or answered before, expired, or was cancelled.".to_owned()),
        }
    }
}
