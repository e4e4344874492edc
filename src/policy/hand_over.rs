//! Calls whose whole work is someone else's: the caller's, or a subagent's.

use serde_json::Value;

use super::branch::Halt;
use super::frame::{Frame, Task};
use super::journal::Entry;
use super::wait::{Awaited, Resolution, Wait};
use crate::json::Object;
use crate::model::{CallError, Delegate, Effect, Key};

const NAME: &str = "delegate";

/// The result of a call that was handed over, if it was. While there is none, the call waits.
pub async fn result(frame: Frame<'_>) -> Option<Result<Value, CallError>> {
    let Entry::Wait(wait) = frame.recall(NAME)? else { return None };
    let Some(ending) = wait.ended else { return frame.branch.halt(Halt::Suspended).await };
    if !matches!(wait.awaits, Awaited::Client { writes: false, .. }) {
        frame.writes.begin();
    }
    Resolution::into_result(ending.resolution)
}

/// It returns only if the call cannot be handed over.
pub async fn start(frame: Frame<'_>, shown: &Object, to: Delegate) -> CallError {
    match wait_for(frame, shown, to).await {
        Ok(wait) => frame.note(NAME, Entry::Wait(wait)),
        Err(error) => return error.not_applied(),
    }
    frame.branch.halt(Halt::Suspended).await
}

async fn wait_for(frame: Frame<'_>, shown: &Object, to: Delegate) -> Result<Wait, CallError> {
    let (tool, expires_in) = (frame.tool, frame.tool.options.expires_in());
    let Delegate::Subagent { agent, mut description } = to else {
        let (schema, writes) = (tool.spec.output_schema.clone(), tool.own_effect == Effect::Write);
        return frame.new_wait(shown, Awaited::Client { schema, writes }, expires_in);
    };
    let (batch, position) = (&frame.facts().batch_id, frame.root.position.to_string());
    let signal = Key::of(["task", batch, &position, frame.path.unwrap_or_default()]);
    let awaits = |thread| Awaited::Subagent { signal, thread, agent: agent.clone() };
    let wait = frame.new_wait(shown, awaits(String::new()), expires_in)?;
    frame.facts().secrets.mask(&mut description);
    let task =
        Task { call_id: frame.root.call_id, agent: &agent, description: &description, signal, expires_in };
    let thread = frame.or_halt(frame.batch.start_subagent(task).await).await?;
    Ok(Wait { awaits: awaits(thread), ..wait })
}
