//! One run of a body: its login fetched, its intent stored first, its write accounted for.

use super::callback::Callback;
use super::frame::Frame;
use super::invoke::{run_body, run_with_token};
use super::{durable, hand_over, login, once};
use crate::json::Object;
use crate::model::{CallError, Effect, Outcome, Output};
use crate::tool::Pause;

/// `shown` are the arguments before injection. The frame has a path only if this attempt is in the journal.
pub async fn run(frame: Frame<'_>, shown: &Object, args: &Object) -> Outcome {
    let tool = frame.tool;
    if frame.path.is_some()
        && let Some(result) = Box::pin(hand_over::result(frame)).await
    {
        return result.map(Output::of);
    }
    let login = tool.built.as_ref().and_then(|built| built.login.as_ref());
    let token = match login {
        Some(login) => {
            Some(Box::pin(login::token(frame, login, shown, None)).await.map_err(CallError::not_applied)?)
        }
        None => None,
    };
    let code = durable::code_to_run(frame);
    // What durable code or a delegate writes is in the journal, each write by itself.
    let writes_unseen =
        code.is_none() && !tool.built.as_ref().is_some_and(|built| built.pause == Pause::HandsOver);
    if writes_unseen && tool.spec.effect == Effect::Write {
        Box::pin(frame.store_intent()).await;
    }
    if frame.once.is_some() && (writes_unseen || code.is_some() || tool.own_effect != Effect::Read) {
        Box::pin(once::start(frame)).await?;
    }
    if tool.own_effect != Effect::Read {
        frame.confirm_lease().await;
    }
    if let Some(code) = code {
        return Box::pin(durable::run(frame, code, shown, args)).await;
    }

    let writes = writes_unseen && tool.own_effect == Effect::Write;
    if writes {
        frame.writes.begin();
    }
    let (host, allowed) = (Callback::of_body(frame, shown), tool.options.time_allowed());
    if let Some(witness) = &tool.witness {
        run_body(frame, &**witness, &host, args, allowed).await?;
    }
    let Some(built) = &tool.built else { return Ok(Output::default()) };
    let mut outcome = run_with_token(frame, &*built.body, &host, args, allowed, token.as_deref()).await;
    if let (Some(login), Some(token), Err(refusal @ CallError { is_unauthorized: true, .. })) =
        (login, &token, &outcome)
    {
        // The call may now stop to wait, and has changed nothing so far.
        writes.then(|| frame.writes.retract());
        let renewed = Box::pin(login::token(frame, login, shown, Some((token, refusal.clone()))))
            .await
            .map_err(CallError::not_applied)?;
        if tool.own_effect != Effect::Read {
            frame.confirm_lease().await;
        }
        writes.then(|| frame.writes.begin());
        outcome = Box::pin(run_with_token(frame, &*built.body, &host, args, allowed, Some(&renewed))).await;
    }
    if writes && outcome.as_ref().is_err_and(|error| error.is_not_applied) {
        frame.writes.retract();
    }
    outcome.map(|output| host.join(output))
}
