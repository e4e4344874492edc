//! The calls in the ledger, newest first.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::answer::{Answer, CallReport, CallStatus};
use super::decision::{Decided, DecisionType};
use super::record::{self, Record};
use super::service::Engine;
use super::stored;
use crate::format::{self, Entry};
use crate::json::{self, Object};
use crate::model::{ErrorCode, Refusal, Secrets};
use crate::registry::Catalog;
use crate::storage::history::{
    CallSearch, HistoryRow, Mark, Marking, Marks, Opened, Outcomes, UnmarkedRow, Whose,
};
use crate::storage::{self, Storage, payload};
use crate::{clock, text};

const START_OF_CONTENT: usize = 500;

pub struct CallFilter {
    pub whose: Whose,
    pub tool: Option<String>,
    pub status: Option<CallStatus>,
    pub code: Option<ErrorCode>,
    /// When their batches began, in milliseconds since 1970.
    pub time: Range<i64>,
}

/// A call's entry, and where it belongs.
#[derive(Serialize, ToSchema)]
#[schema(as = RecordedCall)]
pub struct CallEntry {
    /// With its `index`, and the `args` that the model sent.
    #[serde(flatten)]
    call: CallReport,
    batch_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<String>,
    /// A key's name, or a token's subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    /// When its batch began.
    created_at: String,
    /// Its arguments were over 8 KiB, and only their start is kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    args_cut: bool,
    /// The first 500 characters of what the model read.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
}

/// A batch's id, and a call's place in it.
pub type Position = (String, usize);

impl CallEntry {
    pub fn position(&self) -> Position {
        (self.batch_id.clone(), self.call.index.unwrap_or_default())
    }
}

impl CallFilter {
    fn outcome(&self) -> Option<Outcomes> {
        Some(match (self.code, self.status) {
            (Some(code), _) => Outcomes::Only(Mark::Error(code)),
            (None, Some(CallStatus::Error)) => Outcomes::AnyError,
            (None, Some(CallStatus::Success)) => Outcomes::Only(Mark::Success),
            (None, status) => status.map(|_| Outcomes::Only(Mark::Unfinished))?,
        })
    }

    fn takes(&self, call: &CallReport) -> bool {
        self.tool.as_ref().is_none_or(|tool| *tool == call.name)
            && self.status.is_none_or(|status| status == call.status)
            && self.code.is_none_or(|code| call.error.as_ref().is_some_and(|error| error.code == code))
    }
}

/// What the model read of each call, in their order.
fn contents(answer: &mut Answer) -> Vec<String> {
    let messages = std::mem::take(&mut answer.messages).into_iter().map(Arc::unwrap_or_clone).collect();
    let read = format::read_conversation(messages, Some(answer.format)).unwrap_or_default();
    let replies = read.into_iter().filter_map(Entry::into_message).flat_map(|message| message.turn.replies);
    replies.map(|reply| text::excerpt(&reply.content.text(), START_OF_CONTENT).into_owned()).collect()
}

/// A secret that the model repeated is masked in the record, and so can be found in the arguments that were approved.
fn without_secrets(mut decided: Box<Decided>, recorded: Option<&Object>) -> Box<Decided> {
    let masked =
        recorded.into_iter().flatten().filter(|(_, value)| json::to_string(value).contains(Secrets::MASK));
    for (name, value) in masked {
        if let Some(ran) = decided.args.as_mut().and_then(|args| args.get_mut(name)) {
            *ran = if decided.kind == DecisionType::Approve { value.clone() } else { Secrets::MASK.into() };
        }
    }
    decided
}

/// The calls of one batch that the filter takes, last first.
fn entries(row: HistoryRow, filter: &CallFilter) -> storage::Result<Vec<CallEntry>> {
    let mut answer = Answer::brief_of(&row.answer)?;
    if !answer.calls.iter().any(|call| filter.takes(call)) {
        return Ok(Vec::new());
    }
    let record: Record = row.record.as_deref().map(payload::decode).transpose()?.unwrap_or_default();
    let contents = Some(contents(&mut answer))
        .filter(|contents| contents.len() == answer.calls.len())
        .unwrap_or_default();
    let thread = record.thread.as_deref().or(answer.thread.as_ref().map(|thread| &*thread.id));
    let args = |index| record.args.get(index).and_then(|args: &Cow<Value>| args.as_object());
    let entry = |(index, call): (usize, CallReport)| CallEntry {
        batch_id: row.id.clone(),
        thread: thread.map(str::to_owned),
        caller: row.record.as_ref().map(|_| record.caller.to_string()),
        user: row.user.clone(),
        created_at: clock::rfc3339(Storage::time_of_batch(&row.id)),
        args_cut: record.cut.contains(&index),
        content: contents.get(index).cloned(),
        call: CallReport {
            index: Some(index),
            args: args(index).cloned(),
            decision: call.decision.map(|decided| match record.cut.contains(&index) {
                true => Box::new(Decided { args: None, ..*decided }),
                false => without_secrets(decided, args(index)),
            }),
            structured: None,
            ..call
        },
    };
    Ok(answer.calls.into_iter().enumerate().rev().filter(|(_, call)| filter.takes(call)).map(entry).collect())
}

impl Engine {
    /// A page of the calls before a position, and whether there may be more.
    pub async fn calls(
        &self,
        filter: &CallFilter,
        before: Option<Position>,
        limit: usize,
    ) -> Result<(Vec<CallEntry>, bool), Refusal> {
        let search =
            CallSearch { whose: &filter.whose, tool: filter.tool.as_deref(), outcome: filter.outcome() };
        let [first, mut end] = [filter.time.start, filter.time.end].map(Storage::first_batch_id_at);
        if let Some((batch, _)) = &before {
            // It sorts just after the batch, and before the batch's jobs.
            end = end.min(format!("{batch}!"));
        }
        // A batch may have one call or hundreds, so the first few say how many to ask for.
        let (mut calls, mut at_once) = (Vec::new(), 8);
        loop {
            let (rows, more) = self.storage.batches_with_calls(&search, &first..&end, at_once).await?;
            for row in rows {
                end.clone_from(&row.id);
                let is_due =
                    |call: &CallEntry| before.as_ref().is_none_or(|before| call.position() < *before);
                calls.extend(entries(row, filter)?.into_iter().filter(is_due));
                if calls.len() > limit {
                    calls.truncate(limit);
                    return Ok((calls, true));
                }
            }
            if !more {
                return Ok((calls, false));
            }
            at_once = (at_once * 4).min(512);
        }
    }

    /// Brings into the history, newest first, the batches that a release before it stored.
    pub async fn mark_old_batches(&self) -> storage::Result<()> {
        let marking = |UnmarkedRow { id, answer, plan }| {
            let plan = plan.and_then(|plan| stored::decode_plan(&plan).ok());
            let opened = plan.map(|plan| {
                let record = record::encode(&plan, &Catalog::of_config(&self.registry(), &plan.caller));
                Opened {
                    space: plan.caller.space.clone(),
                    thread: plan.own_thread().map(str::to_owned),
                    record,
                }
            });
            let marks =
                Answer::brief_of(&answer).map_or_else(|_| Marks::of([]), |answer| record::marks(&answer));
            Marking { id, marks, opened }
        };
        loop {
            let markings: Vec<_> = self.storage.unmarked_batches().await?.into_iter().map(marking).collect();
            if markings.is_empty() {
                return Ok(());
            }
            self.storage.mark_batches(&markings).await?;
        }
    }
}
