//! What the history of calls needs of a batch, beside its answer.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Answer, CallReport, CallStatus};
use super::plan::Plan;
use crate::model::Call;
use crate::registry::Catalog;
use crate::storage::history::{Mark, Marks};
use crate::storage::payload;
use crate::{json, text};

/// Past this many bytes, a call's long texts and lists are cut.
const LARGEST_ARGS: usize = 8 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Record<'a> {
    pub caller: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Cow<'a, str>>,
    /// For each call. Null if they could not be read.
    pub args: Vec<Cow<'a, Value>>,
    /// The positions of those that were cut.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut: Vec<usize>,
}

pub fn encode(plan: &Plan, catalog: &Catalog) -> Vec<u8> {
    let mut args: Vec<_> = plan.calls.iter().map(|call| shown_args(call, plan, catalog)).collect();
    let cut: Vec<_> =
        (0..args.len()).filter(|position| json::size(&args[*position]) > LARGEST_ARGS).collect();
    cut.iter()
        .for_each(|position| args[*position] = Cow::Owned(start_of(&args[*position], &mut { LARGEST_ARGS })));
    payload::encode(&Record {
        caller: plan.caller.name.as_str().into(),
        thread: plan.own_thread().map(Cow::from),
        args,
        cut,
    })
}

/// As the model sent them, less any value for an injected name, and any secret.
fn shown_args<'a>(call: &'a Call, plan: &Plan, catalog: &Catalog) -> Cow<'a, Value> {
    let Ok(sent) = &call.args else { return Cow::Owned(Value::Null) };
    let mut args = Cow::Borrowed(sent.as_value());
    let injected = catalog.find(&call.name).and_then(|tool| tool.options.inject.as_ref());
    for name in
        injected.into_iter().flat_map(|injected| injected.keys()).filter(|name| sent.contains_key(*name))
    {
        args.to_mut().as_object_mut().map(|args| args.shift_remove(name));
    }
    if !plan.secrets.is_empty() {
        plan.secrets.mask_value(args.to_mut());
    }
    args
}

/// As much of a value as there is room for. No one text or list takes it all.
fn start_of(value: &Value, room: &mut usize) -> Value {
    *room = room.saturating_sub(8);
    match value {
        Value::String(whole) => {
            let start = text::excerpt(whole, (*room).min(500));
            *room = room.saturating_sub(start.len());
            start.into()
        }
        Value::Array(items) => {
            items.iter().take(20).map_while(|item| (*room > 0).then(|| start_of(item, room))).collect()
        }
        Value::Object(members) => {
            let member = |(key, member): (&String, _)| {
                *room = room.checked_sub(key.len() + 1)?;
                Some((key.clone(), start_of(member, room)))
            };
            Value::Object(members.iter().map_while(member).collect())
        }
        scalar => scalar.clone(),
    }
}

pub fn marks(answer: &Answer) -> Marks {
    fn mark(call: &CallReport) -> (&str, Mark, Option<u64>) {
        let mark = match (&call.error, call.status) {
            (Some(error), _) => Mark::Error(error.code),
            (None, CallStatus::Success) => Mark::Success,
            (None, _) => Mark::Unfinished,
        };
        // A call that has become a job is counted when that ends.
        let duration = call.duration_ms.filter(|_| mark != Mark::Unfinished && call.job.is_none());
        (&call.name, mark, duration.map(|millis| (millis * 1000.0).round() as u64))
    }
    Marks::of(answer.calls.iter().map(mark))
}
