//! Durable code: each of its requests is a step in the journal. After a wait or a crash the code starts again from its
//! top, and is given the stored answers until it is back where it was.

mod host;
mod turns;

use std::time::Duration;

use tokio::time::Instant;

pub use host::callback_signal;

use self::host::{Durable, Stop};
use super::branch::Halt;
use super::frame::Frame;
use super::invoke::run_body;
use super::journal::{Entry, Run};
use super::once;
use crate::json::Object;
use crate::model::{CallError, ErrorCode, Outcome};
use crate::script::Script;
use crate::tool::script::ScriptBody;
use crate::tool::{Body, Code};

/// The code that an attempt began on, or else that of its tool. `None` unless the attempt is durable.
pub fn code_to_run(frame: Frame) -> Option<Code> {
    match frame.recall("code") {
        Some(Entry::Code(code)) => Some(code),
        _ => frame.path.and(frame.tool.durable_code()).cloned(),
    }
}

pub async fn run(frame: Frame<'_>, code: Code, shown: &Object, args: &Object) -> Outcome {
    let (tool, path) = (frame.tool, frame.path.unwrap_or_default());
    if frame.journal().writes_below(path).next().is_some() {
        frame.writes.begin();
    }
    let old_script;
    let body: &dyn Body = match (&code, &tool.built) {
        (_, Some(built)) if tool.durable_code() == Some(&code) => &*built.body,
        (Code::Script(source), _) => {
            old_script =
                ScriptBody { script: Script::of_tool(source), workers: frame.batch.workers().clone() };
            &old_script
        }
        (Code::Function(_) | Code::OfModel, _) => return Err(code_changed(frame)),
    };
    let (earlier, is_first) = match frame.recall("run") {
        Some(Entry::Run(run)) => (run, false),
        _ => (Run { seed: fastrand::u64(..), spent_ms: 0, told: 0 }, true),
    };
    let args = &first_args(frame, shown, args);
    let (host, began) = (Durable::new(frame, shown, earlier)?, Instant::now());
    let allowed = tool.options.time_allowed().saturating_sub(Duration::from_millis(earlier.spent_ms));
    if is_first {
        frame.note("code", Entry::Code(code));
        frame.note("run", Entry::Run(earlier));
        if let Some(witness) = &tool.witness {
            run_body(frame, &**witness, &host, args, allowed).await?;
        }
    }

    let ran = host.stop.around(run_body(frame, body, &host, args, allowed)).await;
    host.note_run(began.elapsed());
    let outcome = match ran {
        Err(Stop::Waits) => {
            once::pause(frame).await;
            frame.branch.halt(Halt::Suspended).await
        }
        Err(Stop::Failed(error)) | Ok(Err(error)) => Err(error),
        Ok(Ok(output)) => host.finish(output),
    };
    frame.journal().withdraw_below(path);
    outcome
}

/// A default or an interceptor may give other arguments by now, on which the code would stray from its journal.
fn first_args(frame: Frame, shown: &Object, args: &Object) -> Object {
    let Some(Entry::Args(mut first)) = frame.recall("args") else {
        // Those that hold a secret cannot be stored.
        if frame.shown(shown) == *shown {
            frame.note("args", Entry::Args(shown.clone()));
        }
        return args.clone();
    };
    first.extend(args.iter().skip(shown.len()).map(|(name, injected)| (name.clone(), injected.clone())));
    first
}

fn code_changed(frame: Frame) -> CallError {
    ErrorCode::OutcomeUnknown.error(format!(
        "The code of `{}` changed while this call was under way, so it could not go on. Check what it has done before you repeat it.",
        frame.tool.spec.name
    ))
}
