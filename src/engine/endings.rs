//! The ways in which waits end without a caller's word, and the audit lines of those that end with one.

use serde_json::Value;

use super::decision::DecisionType;
use super::ledger::Entry;
use super::plan::Plan;
use super::progress::{self, Progress, Stage};
use super::request::Origin;
use crate::clock;
use crate::model::CallError;
use crate::policy::{Awaited, Ending, Resolution, Wait};
use crate::storage::{self, BatchRow, Storage, payload};
use crate::telemetry::{self, Subject};

/// Ends the waits that `ending` has something for, and says whether there were any.
fn end_where(call: &mut Progress, mut ending: impl FnMut(&Wait) -> Option<Resolution>) -> bool {
    let ended: Vec<_> =
        call.open_waits().filter_map(|(path, wait)| Some((path.to_owned(), ending(wait)?))).collect();
    let any = !ended.is_empty();
    ended.into_iter().for_each(|(path, resolution)| call.end_wait(&path, Ending::now(resolution)));
    any
}

/// Ends the waits whose signals have been sent, and those that have expired. Says whether there were any.
pub async fn take_what_has_come(
    storage: &Storage,
    entry: &mut Entry,
    row: &BatchRow,
) -> storage::Result<bool> {
    let awaits_signals =
        entry.progress.iter().flat_map(Progress::open_waits).any(|(_, wait)| wait.signal().is_some());
    let mut sent = std::collections::HashMap::new();
    if awaits_signals {
        for (key, result) in storage.signals_sent(&row.id).await? {
            sent.insert(key, payload::decode::<Result<Value, CallError>>(&result)?);
        }
    }
    // If the database's clock says that the first has expired, it has, even if this replica's is behind.
    let now = progress::first_expiry(&entry.progress).filter(|_| row.overdue).unwrap_or(0).max(clock::now());
    let mut any = false;
    for call in &mut entry.progress {
        // What was sent came in time, so it goes before any timer. Timers go one by one, so that a race has its winner.
        any |= end_where(call, |wait| sent.remove(&wait.signal()?).map(Resolution::from)) || {
            let timers = call.open_waits().filter(|(_, wait)| matches!(wait.awaits, Awaited::Timer));
            let first_timer = timers.map(|(_, wait)| wait.expires_at).min().unwrap_or(i64::MAX);
            end_where(call, |wait| {
                (wait.expires_at <= now && wait.expires_at < first_timer).then(|| wait.on_expiry())
            }) || end_where(call, |wait| (wait.expires_at <= now.min(first_timer)).then(|| wait.on_expiry()))
        };
    }
    Ok(any)
}

pub fn reject_all(entry: &mut Entry) {
    for call in &mut entry.progress {
        end_where(call, |wait| Some(Resolution::Failed(wait.on_being_left())));
    }
}

/// The waits whose ends last set a batch going.
pub fn latest(entry: &Entry) -> Vec<(usize, &Wait)> {
    let resolved =
        entry.progress.iter().enumerate().filter(|(_, call)| matches!(call.stage, Stage::Resolved));
    let ended_at = |wait: &Wait| wait.ended.as_ref().map(|ending| ending.at);
    let of_calls = resolved.flat_map(|(position, call)| {
        let last = call.journal.waits().filter_map(|(_, wait)| ended_at(wait)).max();
        call.journal
            .waits()
            .filter(move |(_, wait)| ended_at(wait) == last)
            .map(move |(_, wait)| (position, wait))
    });
    of_calls.collect()
}

pub async fn audit(plan: &Plan, ended: Vec<(usize, &Wait)>, origin: &Origin) {
    let mut has_lines = false;
    for (position, wait) in ended {
        let Some(Ending { resolution, by: Some(caller), .. }) = wait.ended.as_deref() else { continue };
        let decision = wait.is_approval().then(|| DecisionType::of(resolution).words().0);
        let (batch, call) = (Some(plan.id.as_str()), Some(plan.calls[position].id.as_str()));
        let subject = Subject { batch, call, tool: Some(&wait.name), decision, ..Subject::default() };
        telemetry::audit(
            if wait.is_approval() { "decision" } else { "answer" },
            &origin.request_id,
            caller,
            subject,
        );
        has_lines = true;
    }
    if has_lines {
        telemetry::settle_audit().await;
    }
}
