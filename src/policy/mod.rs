//! The layers around a tool's body, a file for each. REST, MCP, the command line and `rt.call` all come through here.

mod approval;
mod attempt;
mod callback;
mod definition;
mod fallback;
mod frame;
mod inject;
mod intercept;
mod limits;
mod on_error;
mod once;
mod prelude;
mod require;
mod retry;
mod shape;
mod truncate;

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub use approval::Approval;
pub use definition::{Sandbox, ToolDefinition};
pub use frame::{Batch, Halt, Uses};
pub use intercept::{Interceptor, InterceptorSettings, MAX_INTERCEPTORS};
pub use limits::{Caps, Gates, Tally, Throttle};
pub use on_error::OnError;
pub use prelude::Prelude;

use self::frame::{Frame, Root, Writes};
use crate::json::Object;
use crate::model::{Call, CallError, Content, Effect, ErrorCode, Outcome, Output, ToolSpec};
use crate::schema::Arguments;
use crate::telemetry::{self, ToolMeter};
use crate::tool::{Built, Reach};

/// A tool, compiled and linked to the others that it names.
pub struct Tool {
    /// Its `effect` is the strongest of its body, `uses`, fallbacks and interceptors.
    pub spec: ToolSpec,
    pub options: ToolDefinition,
    pub arguments: Arguments,
    pub built: Option<Built>,
    /// The effect of its body alone.
    pub own_effect: Effect,
    pub uses: Uses,
    pub fallbacks: Vec<String>,
    pub interceptors: Vec<Arc<Interceptor>>,
    pub on_error: OnError,
    pub gates: Gates,
    pub meter: ToolMeter,
    /// Its own, and that of every tool that it may call.
    pub reach: Vec<Reach>,
    /// It, or a tool that it may call, has a rate limit or a cap, which running it twice would use up.
    pub is_metered: bool,
    /// It, or a tool that it may call, has `once`.
    pub uses_once: bool,
    /// The tenant that defined it through the API.
    pub owner: Option<String>,
}

/// A call that has its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub outcome: Outcome,
    /// What the model reads.
    pub content: Content,
    pub repairs: Vec<String>,
    /// From the start of its batch.
    pub started_ms: f64,
    pub duration_ms: f64,
    /// Its error is for the caller, and fails the batch.
    pub raised: bool,
    pub started_a_write: bool,
    /// The tools whose caps it counted against.
    pub counted: Vec<String>,
}

/// Results that no policy has a say in.
impl Finished {
    fn given(outcome: Outcome, text: String) -> Self {
        let (repairs, counted) = Default::default();
        Self {
            outcome,
            content: Content::Text(text),
            repairs,
            started_ms: 0.0,
            duration_ms: 0.0,
            raised: false,
            started_a_write: false,
            counted,
        }
    }

    pub fn failed(error: CallError) -> Self {
        let text = error.text();
        Self::given(Err(error), text)
    }

    /// A person answered in the tool's place.
    pub fn answered(text: String) -> Self {
        Self::given(Ok(Output::of(text.as_str())), text)
    }

    pub fn outcome_unknown() -> Self {
        let message = "This call started, and it is not known whether it took effect. It was not run again. Check before you repeat it.";
        Self { started_a_write: true, ..Self::failed(ErrorCode::OutcomeUnknown.error(message)) }
    }
}

/// One of the model's calls, from its arguments to the content of its tool message.
///
/// The order, outermost first, is that of this function, [`invoke`], [`checked`] and [`guarded`]: truncate,
/// `on_error`, repair, interceptors, validate, `require`, `approval`, inject, `once`, `fallback`, `retry`,
/// limits, `timeout`.
pub async fn run(
    batch: &dyn Batch,
    position: usize,
    call: &Call,
    tool: &Tool,
    approval: Approval,
    prelude: Prelude,
) -> Result<Finished, Halt> {
    let started = Instant::now();
    let (root, halted) = Root::new(position, &call.id, approval, prelude);
    let (identity, writes) = (format!("{}/{position}", batch.facts().batch_id), Writes::default());
    let frame = Frame::top(batch, &root, tool, &identity, &writes);
    let mut repairs = call.repairs.clone();

    let outcome = match root.approval.edited_args().map_or(call.args.as_deref(), Ok) {
        Ok(args) => tokio::select! {
            biased;
            outcome = invoke(frame, args.clone(), &mut repairs) => outcome,
            Ok(halt) = halted => return Err(halt),
        },
        Err(reason) => {
            let message = format!(
                "The arguments for `{}` could not be read: {reason}. Send them again as one JSON object.",
                tool.spec.name
            );
            let outcome = Err(ErrorCode::MalformedArguments.error(message));
            telemetry::call_finished(
                batch.facts(),
                &call.id,
                Some(&tool.meter),
                0,
                &outcome,
                started.elapsed(),
            );
            outcome
        }
    };
    let (content, raised) = match &outcome {
        Ok(output) => (output.content(), false),
        Err(error) => Box::pin(on_error::describe(frame, call, error)).await,
    };
    let content = truncate::truncate(content, tool.options.max_chars());
    let duration_ms = started.elapsed().as_micros() as f64 / 1000.0;
    let (started_a_write, counted) = root.into_record();
    Ok(Finished { outcome, content, repairs, started_ms: 0.0, duration_ms, raised, started_a_write, counted })
}

/// A call by the model, by `rt.call` or as a fallback.
fn invoke<'a>(frame: Frame<'a>, mut args: Object, repairs: &'a mut Vec<String>) -> BoxFuture<'a, Outcome> {
    Box::pin(async move {
        let (started, tool, facts) = (Instant::now(), frame.tool, frame.facts());
        let span = frame.span.tool(&tool.spec, frame.root.call_id);
        let writes = frame.writes.child();
        let frame = Frame { writes: &writes, span: &span, ..frame };

        inject::drop_from(&mut args, tool);
        let args = tool.arguments.repair(args, repairs);
        let mut outcome = intercept::around(frame, 0, args).await;

        if let Err(error) = &mut outcome {
            retry::forbid_after_write(error, &writes);
        }
        facts.secrets.mask_outcome(&mut outcome);
        telemetry::call_finished(
            facts,
            frame.root.call_id,
            Some(&tool.meter),
            frame.depth,
            &outcome,
            started.elapsed(),
        );
        span.finish(outcome.as_ref().err().map(|error| error.code.as_str()));
        outcome
    })
}

/// What an interceptor's `next` leads to.
async fn checked(frame: Frame<'_>, mut args: Object) -> Outcome {
    let tool = frame.tool;
    inject::drop_from(&mut args, tool);
    let args = tool.arguments.complete(args).map_err(|complaints| {
        let message = format!("Invalid arguments for `{}`:\n- {}", tool.spec.name, complaints.join("\n- "));
        ErrorCode::InvalidArguments.error(message)
    })?;
    require::check(frame, &args)?;
    approval::gate(frame, &args).await?;
    let injected = inject::Injected::new(frame, &args)?;
    let outcome = match &tool.options.once {
        Some(once) => Box::pin(once::around(frame, once, &args, &injected)).await,
        None => guarded(frame, &args, injected.args()).await,
    };
    injected.mask(outcome)
}

/// What `once` leads to. `shown` are the arguments before injection, which is what a fallback starts from.
async fn guarded(frame: Frame<'_>, shown: &Object, args: &Object) -> Outcome {
    let writes = frame.writes.child();
    let frame = Frame { writes: &writes, ..frame };
    let outcome = retry::around(frame, |is_first| async move {
        let _permit = limits::admit(frame, args, is_first).await?;
        let output = attempt::run(frame, args).await?;
        shape::apply(frame, args, output)
    });
    match outcome.await {
        Err(error) if !frame.tool.fallbacks.is_empty() => {
            Box::pin(fallback::try_each(frame, shown, error)).await
        }
        outcome => outcome,
    }
}
