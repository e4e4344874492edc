//! One effect for each key, over all of a tenant's threads and batches.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::frame::Frame;
use super::guarded;
use super::inject::Injected;
use super::journal::Entry;
use crate::json::Object;
use crate::model::{CallError, Effect, ErrorCode, Key, Outcome, Output};
use crate::storage::{Fenced, OnceClaim, OnceState, payload};
use crate::template::Template;
use crate::units::Period;

const POLL: Duration = Duration::from_millis(25);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Once {
    pub key: Template,
    /// How long a key is remembered; for ever unless given.
    #[serde(rename = "for")]
    keep_for: Option<Period>,
}

fn unknown() -> CallError {
    ErrorCode::OutcomeUnknown.error(
        "An earlier call started this, and it is not known whether it took effect. It was not repeated.",
    )
}

pub async fn around(frame: Frame<'_>, once: &Once, shown: &Object, injected: &Injected<'_>) -> Outcome {
    let (storage, facts) = (frame.batch.storage(), frame.facts());
    let key = once.key.render_text(&frame.scope(injected.args()))?;
    let claim = OnceClaim {
        key: Key::of(["once", &facts.caller.space.tenant, &frame.tool.spec.name, &key]),
        space: facts.caller.space.clone(),
        tool: frame.tool.spec.name.clone(),
        batch: facts.batch_id.clone(),
        holder: Key::of([frame.identity]),
        started_here: false.into(),
        keep_for: once.keep_for.map_or(Period::LONGEST, |period| period.0),
    };
    // A call that goes on after a wait still has its key.
    if frame.recall("once").is_none()
        && let Some(first) = take_key(frame, &claim).await
    {
        return first;
    }

    if frame.tool.may_pause() {
        frame.note("once", Entry::Passed);
    }

    let (identity, writes) = (claim.key.to_string(), frame.writes.child());
    let mut outcome = guarded(
        Frame { identity: &identity, writes: &writes, once: Some(&claim), ..frame },
        shown,
        injected.args(),
    )
    .await;
    facts.secrets.mask_outcome(&mut outcome);
    // `writes` leaves out idempotent bodies, which may be retried, but whose effect the key still stands for.
    let may_have_happened = |error: &CallError| {
        writes.may_have_happened() || (frame.tool.own_effect == Effect::Idempotent && !error.is_not_applied)
    };
    let kept = match &outcome {
        Ok(_) => Some(payload::encode(&outcome)),
        Err(error) if may_have_happened(error) => Some(payload::encode(&Outcome::Err(unknown()))),
        Err(_) => None,
    };
    // Unsettled, the key answers `outcome_unknown`, which is safe. This call's own result still stands.
    if let Err(error) = storage.settle_once(&claim, kept.as_deref()).await {
        tracing::warn!(%error, tool = frame.tool.spec.name, "cannot record the outcome of a `once` key");
    }
    outcome
}

/// Takes the key, or else gives what came of the call that has it.
async fn take_key(frame: Frame<'_>, claim: &OnceClaim) -> Option<Outcome> {
    let asked = Instant::now();
    // The call that has the key may be waiting for a day, and for an answer to this very batch.
    let patience =
        if frame.tool.may_pause() { Duration::from_secs(2) } else { frame.tool.options.time_allowed() * 2 };
    loop {
        match frame.or_halt(frame.batch.storage().claim_once(claim).await).await {
            OnceState::Claimed => return None,
            OnceState::Unknown => return Some(Err(unknown())),
            OnceState::Done { outcome, by_this_call } => {
                let first: Outcome = payload::decode(&outcome).unwrap_or_else(|error| Err(error.into()));
                // A state write is an effect too, so it is not made a second time.
                let repeated = |output| Output { updates: Vec::new(), files: Vec::new(), ..output };
                return Some(if by_this_call { first } else { first.map(repeated) });
            }
            OnceState::Busy if asked.elapsed() > patience => {
                let message = "An earlier call is still doing this. Try again to get its result.";
                return Some(Err(ErrorCode::Unavailable.error(message)));
            }
            OnceState::Busy => tokio::time::sleep(POLL.max(asked.elapsed() / 10)).await,
        }
    }
}

/// Marks the frame's key, if it has one, just before anything is done under it.
pub async fn start(frame: Frame<'_>) -> Result<(), CallError> {
    let Some(claim) = frame.once else { return Ok(()) };
    match frame.or_halt(frame.batch.storage().start_once(claim).await).await {
        Fenced::Applied(()) => Ok(()),
        Fenced::Stale => Err(unknown()),
    }
}

/// For a call that stops to wait. If it has written nothing, its key comes free should it be cancelled.
pub async fn pause(frame: Frame<'_>) {
    if let Some(claim) = frame.once.filter(|_| !frame.writes.may_have_happened()) {
        frame.confirm_lease().await;
        frame.or_halt(frame.batch.storage().unstart_once(claim).await).await;
    }
}
