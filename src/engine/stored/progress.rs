//! Calls' progress as the ledger holds it: a row for each call's stage, and one for each entry of its journal.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::progress::{Progress, Stage};
use crate::json::Object;
use crate::model::{Call, Content, Outcome, Principal};
use crate::policy::{
    self, Awaited, Ending, Entry, Finished, Journal, NestedCall, Resolution, Step, StepState, Wait,
};
use crate::storage::{self, Steps, payload};

/// A row's position has the call's in its low bits, and above them 0 for the stage, or an entry's number plus 1.
const CALL_BITS: u32 = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "it lives only while a row is written or read")]
enum StoredStage<'a> {
    NotStarted,
    Started,
    Open {
        stage: OpenStage,
        counted: Cow<'a, [String]>,
    },
    Finished {
        outcome: Cow<'a, Outcome>,
        content: Cow<'a, Content>,
        repairs: Cow<'a, [String]>,
        started_ms: f64,
        duration_ms: f64,
        raised: bool,
        started_a_write: bool,
        counted: Cow<'a, [String]>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        job: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        nested: Vec<NestedCall>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        updates_so_far: Vec<Object>,
    },
    /// This and the next are read and no longer written. They hold an approval, from before there were journals.
    Pending {
        args: Object,
        expires_at: i64,
        prelude: Prelude,
        #[serde(default)]
        counted: Vec<String>,
    },
    Decided {
        args: Object,
        verdict: Verdict,
        prelude: Prelude,
        #[serde(default)]
        counted: Vec<String>,
        #[serde(default)]
        by: Option<Arc<Principal>>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OpenStage {
    NotStarted,
    Started,
    Suspended,
    Resolved,
}

/// The outcomes of interceptors' writes, each under `<batch>/<position>` and its path.
type Prelude = BTreeMap<String, Outcome>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Approve,
    Edit(Object),
    Reject(String),
    Respond(String),
}

/// The rows that bring storage up to date with a call, as it is at `stage`.
pub fn encode_progress(position: usize, stage: &Stage, progress: &Progress) -> Steps {
    let counted = Cow::from(&progress.counted);
    let open = |stage| StoredStage::Open { stage, counted: counted.clone() };
    let stage = match stage {
        Stage::NotStarted => open(OpenStage::NotStarted),
        Stage::Started if counted.is_empty() => StoredStage::Started,
        Stage::Started => open(OpenStage::Started),
        Stage::Suspended => open(OpenStage::Suspended),
        Stage::Resolved => open(OpenStage::Resolved),
        Stage::Finished(finished) => StoredStage::Finished {
            outcome: Cow::Borrowed(&finished.outcome),
            content: Cow::Borrowed(&finished.content),
            repairs: Cow::Borrowed(&finished.repairs),
            started_ms: finished.started_ms,
            duration_ms: finished.duration_ms,
            raised: finished.raised,
            started_a_write: finished.started_a_write,
            job: finished.job.clone(),
            nested: finished.nested.clone(),
            updates_so_far: finished.updates_so_far.clone(),
            counted,
        },
    };
    let entries = (progress.journal.unstored()).map(|(number, path, entry)| {
        ((u64::from(number) + 1) << CALL_BITS | position as u64, payload::encode(&(path, entry)))
    });
    [(position as u64, payload::encode(&stage))].into_iter().chain(entries).collect()
}

pub fn decode_progress(calls: &[Call], rows: Steps) -> storage::Result<Vec<Progress>> {
    let mut all = vec![Progress::default(); calls.len()];
    for (position, row) in rows {
        let (number, position) = ((position >> CALL_BITS) as u32, position as u32 as usize);
        let (Some(call), Some(progress)) = (calls.get(position), all.get_mut(position)) else { continue };
        match number.checked_sub(1) {
            None => (progress.stage, progress.counted) = decode_stage(&row, call, &mut progress.journal)?,
            Some(number) => {
                let (path, entry) = payload::decode(&row)?;
                progress.journal.restore(number, path, row.len(), entry);
            }
        }
    }
    Ok(all)
}

fn decode_stage(row: &[u8], call: &Call, journal: &mut Journal) -> storage::Result<(Stage, Vec<String>)> {
    Ok(match payload::decode(row)? {
        StoredStage::NotStarted => (Stage::NotStarted, Vec::new()),
        StoredStage::Started => (Stage::Started, Vec::new()),
        StoredStage::Open { stage, counted } => {
            let stage = match stage {
                OpenStage::NotStarted => Stage::NotStarted,
                OpenStage::Started => Stage::Started,
                OpenStage::Suspended => Stage::Suspended,
                OpenStage::Resolved => Stage::Resolved,
            };
            (stage, counted.into_owned())
        }
        StoredStage::Finished {
            outcome,
            content,
            repairs,
            started_ms,
            duration_ms,
            raised,
            started_a_write,
            counted,
            job,
            nested,
            updates_so_far,
        } => {
            let (repairs, finished) =
                (repairs.into_owned(), Finished::new(outcome.into_owned(), content.into_owned()));
            let finished = Finished {
                repairs,
                started_ms,
                duration_ms,
                raised,
                started_a_write,
                job,
                nested,
                updates_so_far,
                ..finished
            };
            (Stage::Finished(finished.into()), counted.into_owned())
        }
        StoredStage::Pending { args, expires_at, prelude, counted } => {
            add_approval(journal, call, args, expires_at, None, prelude);
            (Stage::Suspended, counted)
        }
        StoredStage::Decided { args, verdict, prelude, counted, by } => {
            let resolution = match verdict {
                Verdict::Approve => Resolution::Approved,
                Verdict::Edit(args) => Resolution::Edited(args),
                Verdict::Reject(reason) => Resolution::rejected(reason),
                Verdict::Respond(text) => Resolution::Answered(text.into()),
            };
            add_approval(journal, call, args, 0, Some(Ending { resolution, by, at: 0 }), prelude);
            (Stage::Resolved, counted)
        }
    })
}

fn add_approval(
    journal: &mut Journal,
    call: &Call,
    args: Object,
    expires_at: i64,
    ended: Option<Ending>,
    prelude: Prelude,
) {
    for (identity, outcome) in prelude {
        let parts: Vec<_> = identity.split('/').skip(2).collect();
        let state = StepState::Answered { order: 0, outcome: outcome.into(), wrote: true };
        let step = Step {
            name: parts.last().copied().unwrap_or_default().to_owned(),
            asked_at: 0,
            state,
            took_ms: 0.0,
        };
        journal.put(&format!("/{}", parts.join("/")), Entry::Step(step));
    }
    let wait = Wait {
        name: call.name.clone(),
        args,
        awaits: Awaited::Approval { summary: None },
        expires_at,
        ended: ended.map(Box::new),
    };
    journal.put(&policy::approval_path(""), Entry::Wait(wait));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_of_the_first_release_opens_and_loses_nothing_when_stored_again() {
        let calls =
            [crate::json::typed(serde_json::json!({"id": "c", "name": "pay", "args": {"Ok": {}}})).unwrap()];
        let prelude = r#""prelude":{"b/0/audit/0/log":{"Ok":{"result":1}}}"#;
        let released = [
            (r#""started""#.to_owned(), None),
            (format!(r#"{{"pending":{{"args":{{"n":1}},"expires_at":5,{prelude}}}}}"#), Some(false)),
            (format!(r#"{{"decided":{{"args":{{"n":1}},"verdict":"approve",{prelude}}}}}"#), Some(true)),
            (r#"{"finished":{"outcome":{"Ok":{"result":2}},"content":"2","repairs":[],"started_ms":1.0,"duration_ms":2.0,"raised":false,"started_a_write":true,"counted":["pay"]}}"#.to_owned(), None),
        ];
        for (row, is_decided) in released {
            let first = decode_progress(&calls, vec![(0, payload::wrap(row.as_bytes()))]).unwrap().remove(0);
            let rows = encode_progress(0, &first.stage, &first);
            let again = decode_progress(&calls, rows.clone()).unwrap().remove(0);
            assert!(again.started_a_write());
            assert_eq!(again.own_approval().map(|approval| approval.ended.is_some()), is_decided);
            match again.own_approval() {
                Some(approval) => {
                    assert!(approval.args["n"] == 1 && again.journal.step("/audit/0/log").is_some())
                }
                None => assert_eq!(rows, [(0, payload::wrap(row.as_bytes()))]),
            }
        }
    }
}
