//! The layers around a tool's body, a file for each. REST, MCP, the command line and `rt.call` all come through here.

mod approval;
mod attempt;
mod audit;
mod background;
mod branch;
mod callback;
mod computed;
mod definition;
mod durable;
mod earlier_writes;
mod fallback;
mod finished;
mod frame;
mod hand_over;
mod images;
mod inject;
mod intercept;
mod invoke;
mod journal;
mod keep;
mod limits;
mod login;
mod models_code;
mod on_error;
mod once;
mod overflow;
mod require;
mod retry;
mod shape;
mod step;
mod truncate;
mod wait;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

pub use approval::{check_edit, edited_args, path_in as approval_path, would_ask};
pub use branch::{Halt, Interruption};
pub use definition::{Sandbox, ToolDefinition};
pub use durable::callback_signal;
pub use finished::Finished;
pub use frame::{BatchContext, Task, Uses};
pub use inject::foresee;
pub use intercept::{Interceptor, InterceptorSettings, MAX_INTERCEPTORS};
pub use journal::{Entry, Journal, Step, StepState};
pub use limits::{Caps, Counting, Gates, Tally, Throttle};
pub use models_code::NestedCall;
pub use on_error::OnError;
pub use wait::{Audience, Awaited, Ending, Resolution, Wait};

use self::audit::Audit;
use self::branch::Branch;
use self::frame::{Frame, Root, Writes};
use crate::json::{self, Object, SharedObject};
use crate::model::{Call, CallError, Effect, ErrorCode, Outcome, ToolSpec};
use crate::schema::Arguments;
use crate::source::files::FileSource;
use crate::telemetry::{self, ToolMeter};
use crate::tool::{Body, Built, Code, Pause, Purpose, Reach};

/// A tool, compiled and linked to the others that it names.
#[derive(Clone)]
pub struct Tool {
    /// Its `effect` is the strongest of its body, `uses`, fallbacks and interceptors.
    pub spec: ToolSpec,
    pub options: ToolDefinition,
    pub arguments: Arguments,
    pub built: Option<Built>,
    /// Runs just before the body, to take note of it.
    pub witness: Option<Arc<dyn Body>>,
    /// The effect of its body alone.
    pub own_effect: Effect,
    pub uses: Uses,
    pub fallbacks: Vec<String>,
    pub interceptors: Vec<Arc<Interceptor>>,
    pub on_error: OnError,
    pub gates: Arc<Gates>,
    pub meter: ToolMeter,
    pub overflow: Option<Arc<FileSource>>,
    /// Its own, and that of every tool that it may call.
    pub reach: Vec<Reach>,
    /// It, or a tool that it may call, has a rate limit or a cap, which running it twice would use up.
    pub is_metered: bool,
    /// It, or a tool that it may call, has `once`.
    pub uses_once: bool,
    /// It, or a tool that it may call, reads the definitions of the tools on offer.
    pub sees_offer: bool,
    /// The tenant that defined it through the API.
    pub owner: Option<String>,
}

impl Tool {
    pub fn durable_code(&self) -> Option<&Code> {
        match &self.built.as_ref()?.pause {
            Pause::ByReplay(code) if self.options.durable == Some(true) || *code == Code::OfModel => {
                Some(code)
            }
            _ => None,
        }
    }

    /// The tools that it leads the model to, if it does so for this purpose.
    pub fn lists(&self, purpose: Purpose) -> Option<&[String]> {
        let listing = self.built.as_ref()?.listing.as_ref()?;
        (listing.purpose == purpose).then_some(&listing.tools)
    }

    /// Whether its body may stop halfway, to wait.
    pub fn may_pause(&self) -> bool {
        self.durable_code().is_some()
            || self
                .built
                .as_ref()
                .is_some_and(|built| built.pause == Pause::HandsOver || built.login.is_some())
    }

    /// Whether these arguments would take a call straight to its intent to write: nothing could refuse it or hold it up.
    pub fn writes_at_once(&self, args: &SharedObject) -> bool {
        let options = &self.options;
        let may_be_held_up = options.throttle.is_some()
            || options.max_concurrency.is_some()
            || options.is_serial()
            || !self.reach.is_empty();
        let may_be_refused =
            self.is_metered || self.uses_once || options.require.is_some() || !self.interceptors.is_empty();
        self.spec.effect == Effect::Write
            && !may_be_held_up
            && !may_be_refused
            && !self.may_start_again()
            && self.arguments.accepts(args)
    }

    /// Whether a call may start again from its top: after a wait, or as a job.
    pub fn may_start_again(&self) -> bool {
        self.spec.approval || self.may_pause() || self.options.background_after().is_some()
    }
}

/// One of the model's calls, from its arguments to the content of its tool message.
///
/// The order, outermost first, is that of this function, [`invoke`], [`checked`] and [`guarded`]: truncate or overflow,
/// `on_error`, repair, interceptors, validate, `require`, `approval`, inject, `background`, `once`, `fallback`, `retry`,
/// limits, a user's login, `timeout`.
pub async fn run(
    batch: &dyn BatchContext,
    position: usize,
    call: &Call,
    tool: &Tool,
) -> Result<Finished, Halt> {
    let (started, root) = (Instant::now(), Root { position, call_id: &call.id, nested_calls: 0.into() });
    let (identity, branch, writes) =
        (format!("{}/{position}", batch.facts().batch_id), Branch::at(""), Writes::default());
    let frame = Frame::top(batch, &root, &branch, tool, &identity, &writes);
    let mut repairs = call.repairs.clone();

    let args = match decided(frame) {
        Some(Resolution::Edited(args)) => Ok(args.into()),
        Some(Resolution::Failed(error)) => return Ok(audited(frame, Finished::failed(error))),
        Some(Resolution::Answered(text)) => {
            return Ok(audited(frame, Finished::answered(json::as_text(&text).into_owned())));
        }
        Some(Resolution::Approved) | None => call.args.clone(),
    };
    let mut outcome = match args {
        Ok(args) => branch.run(invoke(frame, args, &mut repairs)).await?,
        Err(reason) => {
            let message = format!(
                "The arguments for `{}` could not be read: {reason}. Send them again as one JSON object.",
                call.via.as_ref().unwrap_or(&tool.spec.name)
            );
            let outcome = Err(ErrorCode::MalformedArguments.error(message));
            Audit::start(frame).finish(&outcome);
            outcome
        }
    };
    match &mut outcome {
        Ok(output) => images::fit(output).await,
        Err(error) if tool.durable_code().is_some() => {
            // The same code would run out of time again.
            error.retryable &= error.code != ErrorCode::Timeout || tool.lists(Purpose::Code).is_none();
            frame.journal().own_up_to_writes(error);
        }
        Err(_) => {}
    }
    let mut max_chars = tool.options.max_chars();
    if let (Ok(output), Some(source)) = (&mut outcome, &tool.overflow)
        && Box::pin(overflow::save(frame, source, output)).await.is_some()
    {
        // However little room there is, the model must read the path.
        max_chars = usize::MAX;
    }
    let (outcome, held) = keep::within_memory(outcome, max_chars, batch.wants_raw_result(), &writes);
    let (mut content, raised) = match &outcome {
        Ok(output) => (output.content(), false),
        Err(error) => {
            let (content, raised) = Box::pin(on_error::describe(frame, call, error)).await;
            (truncate::truncate(content, tool.options.max_chars()), raised)
        }
    };
    approval::tell_of_edits(frame, &mut content);
    let duration_ms = started.elapsed().as_micros() as f64 / 1000.0;
    let started_a_write = branch.intent.initialized();
    let of_code = tool.lists(Purpose::Code);
    let nested = of_code.map(|_| models_code::nested_calls(&frame.journal())).unwrap_or_default();
    let updates_so_far = of_code
        .filter(|_| outcome.is_err())
        .map(|_| models_code::nested_updates(&frame.journal()))
        .unwrap_or_default();
    Ok(Finished {
        repairs,
        duration_ms,
        raised,
        started_a_write,
        held,
        nested,
        updates_so_far,
        ..Finished::new(outcome, content)
    })
}

/// What a person decided about this call, if one was asked.
fn decided(frame: Frame) -> Option<Resolution> {
    Some(approval::earlier_request(frame)?.ended?.resolution)
}

/// For a call that gets its result without entering the chain.
fn audited(frame: Frame, finished: Finished) -> Finished {
    let Frame { root, tool, depth, .. } = frame;
    telemetry::call_finished(
        frame.facts(),
        root.call_id,
        Some(&tool.meter),
        depth,
        finished.error_code(),
        Duration::ZERO,
    );
    finished
}

/// A call by durable code, which a person may have decided on since it was first made.
async fn invoke_step(frame: Frame<'_>, args: Object) -> Outcome {
    let args = match decided(frame) {
        Some(Resolution::Edited(edited)) => approval::unmasked(frame, edited, args),
        Some(Resolution::Failed(error)) => return audited(frame, Finished::failed(error)).outcome,
        Some(Resolution::Answered(text)) => {
            return audited(frame, Finished::answered(json::as_text(&text).into_owned())).outcome;
        }
        Some(Resolution::Approved) | None => args,
    };
    invoke(frame, args.into(), &mut Vec::new()).await
}

/// A call by the model, by `rt.call` or as a fallback.
fn invoke<'a>(
    frame: Frame<'a>,
    mut args: SharedObject,
    repairs: &'a mut Vec<String>,
) -> BoxFuture<'a, Outcome> {
    Box::pin(async move {
        let (tool, facts) = (frame.tool, frame.facts());
        let span = frame.span.tool(&tool.spec, frame.root.call_id);
        let writes = frame.writes.child();
        let frame = Frame { writes: &writes, span: &span, ..frame };
        let audit = Audit::start(frame);

        inject::drop_from(&mut args, tool);
        let args = tool.arguments.repair(args, repairs);
        let mut outcome = intercept::around(frame, 0, args).await;

        if let Err(error) = &mut outcome {
            own_up_to_earlier_runs(frame, error);
            retry::forbid_after_write(error, &writes);
        }
        facts.secrets.mask_outcome(&mut outcome);
        audit.finish(&outcome);
        span.finish(outcome.as_ref().err().map(|error| error.code.as_str()));
        outcome
    })
}

/// A call that starts again may now be refused before it reaches its body, which has written already.
fn own_up_to_earlier_runs(frame: Frame, error: &mut CallError) {
    if let Some(path) = frame.path.filter(|_| !frame.writes.may_have_happened())
        && frame.journal().writes_below(path).next().is_some()
    {
        frame.writes.begin();
        (error.retryable, error.retry_after_ms) = (false, None);
        error.message += "\nA part of it may have taken effect before it waited. Check before you repeat it.";
    }
}

/// What an interceptor's `next` leads to.
async fn checked(frame: Frame<'_>, mut args: SharedObject) -> Outcome {
    let tool = frame.tool;
    inject::drop_from(&mut args, tool);
    let args = tool.arguments.complete(args).map_err(|complaints| {
        let message = format!("Invalid arguments for `{}`:\n- {}", tool.spec.name, complaints.join("\n- "));
        ErrorCode::InvalidArguments.error(message)
    })?;
    require::check(tool, &frame.scope(&args))?;
    approval::gate(frame, &args).await?;
    let injected = inject::Injected::new(tool, frame.scope(&args), &args)?;
    if tool.options.background.is_some() {
        Box::pin(background::detach(frame, injected.args())).await.map_err(CallError::not_applied)?;
    }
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
    let resumed =
        if let Some(Entry::Attempt(number)) = frame.recall("attempt") { Some(number) } else { None };
    let is_journaled = resumed.is_some() || frame.tool.may_pause();
    let outcome = retry::around(frame, resumed.unwrap_or(0), |number| async move {
        let _permit = match resumed == Some(number) {
            true => limits::take_turn(frame).await,
            false => limits::admit(frame, args, number == 0).await.map_err(CallError::not_applied)?,
        };
        let path = is_journaled.then(|| frame.path_to(number)).flatten();
        if is_journaled {
            frame.note("attempt", Entry::Attempt(number));
        }
        let mut output = attempt::run(Frame { path: path.as_deref(), ..frame }, shown, args).await?;
        images::fit_within(&frame.facts().limits, &mut output).await;
        shape::apply(frame, args, output)
    });
    match outcome.await {
        Err(error) if !frame.tool.fallbacks.is_empty() => {
            Box::pin(fallback::try_each(frame, shown, error)).await
        }
        outcome => outcome,
    }
}
