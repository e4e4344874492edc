//! Interceptors: scripts around a call.

use std::time::Duration;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::callback::Callback;
use super::checked;
use super::frame::{Frame, Uses};
use crate::json::{self, Object, SharedObject};
use crate::model::{CallError, Content, ErrorCode, Outcome, Output};
use crate::script::{Returned, Run, Script, ScriptSettings};
use crate::tool::script::rich_output;
use crate::units::Period;

pub const MAX_INTERCEPTORS: usize = u128::BITS as usize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InterceptorSettings {
    /// A function of `request`, `next` and `rt`.
    pub script: ScriptSettings,
    /// The tools that it wraps; all unless given.
    pub tools: Option<Vec<String>>,
    /// The tools that it may call, and `store`.
    #[serde(default)]
    pub uses: Vec<String>,
    /// For its own work, `next` apart; the wrapped tool's timeout unless given.
    pub timeout: Option<Period>,
}

pub struct Interceptor {
    pub name: String,
    /// Its own bit among the config's interceptors.
    pub bit: u128,
    pub script: Script,
    pub tools: Option<Vec<String>>,
    pub uses: Uses,
    pub timeout: Option<Period>,
}

/// What `next` has given so far.
#[derive(Default)]
struct Inner {
    calls: usize,
    last: Option<Outcome>,
}

/// Runs the tool's interceptors from the one at `from` inwards, and then the rest of the chain.
pub fn around(frame: Frame<'_>, from: usize, args: SharedObject) -> BoxFuture<'_, Outcome> {
    let mut remaining = frame.tool.interceptors.iter().enumerate().skip(from);
    match remaining.find(|(_, interceptor)| frame.made_by_interceptors & interceptor.bit == 0) {
        Some((index, interceptor)) => Box::pin(intercept(frame, index, interceptor, args)),
        None => Box::pin(checked(frame, args)),
    }
}

async fn intercept(frame: Frame<'_>, index: usize, interceptor: &Interceptor, args: SharedObject) -> Outcome {
    let identity = format!("{}/{}", frame.identity, interceptor.name);
    // Where the call cannot start again, its intent to write covers the interceptor's writes too.
    let path = frame.path_to(&interceptor.name).filter(|_| frame.tool.may_start_again());
    let own = Frame {
        identity: &identity,
        path: path.as_deref(),
        made_by_interceptors: frame.made_by_interceptors | interceptor.bit,
        ..frame
    };
    let host = Callback::new(own, &interceptor.uses);

    let (inner, inner_writes) = (Mutex::new(Inner::default()), frame.writes.child());
    let in_next = watch::Sender::new(false);
    let next = |request: Value| -> BoxFuture<Value> {
        let (inner, inner_writes, in_next) = (&inner, &inner_writes, &in_next);
        host.earlier_writes.note_next();
        Box::pin(async move {
            let mut inner = inner.lock().await;
            if let Some(last) = inner.last.as_ref().filter(|_| inner_writes.may_have_happened()) {
                return outcome_for_script(last);
            }
            let identity = if inner.calls == 0 {
                frame.identity.to_owned()
            } else {
                format!("{}/again{}", frame.identity, inner.calls)
            };
            let again = frame.path_to(format_args!("again{}", inner.calls)).filter(|_| inner.calls > 0);
            let path = again.as_deref().or(frame.path);
            inner.calls += 1;
            in_next.send_replace(true);
            let outcome = match request_args(frame, request) {
                Ok(args) => {
                    around(
                        Frame { writes: inner_writes, identity: &identity, path, ..frame },
                        index + 1,
                        args.into(),
                    )
                    .await
                }
                Err(error) => Err(error),
            };
            in_next.send_replace(false);
            outcome_for_script(inner.last.insert(outcome))
        })
    };

    let spec = &frame.tool.spec;
    let request =
        json::into_object(json!({"id": frame.root.call_id, "name": spec.name, "args": args, "tool": spec}));
    let run = Run {
        input: &request,
        call_id: frame.root.call_id,
        facts: frame.facts(),
        context: &frame.facts().context,
        host: &host,
        next: Some(&next),
    };
    let allowed = interceptor.timeout.map_or(frame.tool.options.time_allowed(), |period| period.0);
    let returned = tokio::select! {
        returned = frame.batch.workers().run(&interceptor.script, run) => returned?,
        () = own_time(allowed, in_next.subscribe()) => {
            return Err(ErrorCode::Timeout.error(format!("The interceptor `{}` timed out.", interceptor.name)));
        }
    };
    let last = inner.lock().await.last.take();
    outcome_from_script(returned, last, frame.depth > 0).map(|output| host.join(output))
}

/// Ends once this much time has passed outside `next`, which has timeouts of its own.
async fn own_time(mut left: Duration, mut in_next: watch::Receiver<bool>) {
    loop {
        let _ = in_next.wait_for(|inside| !inside).await.map(drop);
        let resumed = std::time::Instant::now();
        if tokio::time::timeout(left, async { in_next.wait_for(|inside| *inside).await.map(drop) })
            .await
            .is_err()
        {
            return;
        }
        left = left.saturating_sub(resumed.elapsed());
    }
}

fn request_args(frame: Frame, mut request: Value) -> Result<Object, CallError> {
    let is_same_tool = request["name"].is_null() || request["name"] == frame.tool.spec.name;
    match request.get_mut("args").map(Value::take) {
        Some(Value::Object(args)) if is_same_tool => Ok(args),
        _ => Err(ErrorCode::ToolError
            .error("An interceptor must pass `next` the request, changing at most its `args`.")),
    }
}

fn outcome_for_script(outcome: &Outcome) -> Value {
    match outcome {
        Err(error) => json!({"status": "error", "content": error.text(), "error": error}),
        Ok(output) => {
            let update: Object =
                output.updates.iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
            let update = (!update.is_empty()).then_some(update);
            json!({"status": "success", "content": output.content(), "artifact": output.artifact, "update": update, "goto": output.goto})
        }
    }
}

/// What the script left as `next` gave it keeps all that the script never saw, such as the raw result.
fn outcome_from_script(returned: Returned, last: Option<Outcome>, is_nested: bool) -> Outcome {
    let mut fields = match (returned, &last) {
        (Returned::Rich(fields), _) => return rich_output(fields),
        (Returned::Value(Value::Object(fields)), _) if is_outcome(&fields, last.is_some()) => fields,
        (Returned::Value(Value::Null), _) => {
            return last
                .unwrap_or_else(|| Err(ErrorCode::ToolError.error("An interceptor returned nothing.")));
        }
        (Returned::Value(value), _) => return Ok(Output::of(value)),
    };
    let given = last.as_ref().map(outcome_for_script).unwrap_or_default();
    let is_untouched = |fields: &Object, name: &str| {
        !given.is_null() && json::same(fields.get(name).unwrap_or(&Value::Null), &given[name])
    };
    let (same_content, same_update) = (is_untouched(&fields, "content"), is_untouched(&fields, "update"));
    let (status, error) =
        (fields.shift_remove("status"), fields.shift_remove("error").filter(|error| !error.is_null()));
    if status.map_or(error.is_some(), |status| status == "error") {
        let content = fields.get("content").and_then(Value::as_str).filter(|_| !same_content);
        let mut error =
            CallError::described_by(&error.unwrap_or_else(|| "An interceptor refused the call.".into()));
        error.message =
            content.map_or(error.message, |text| CallError::message_in(text).unwrap_or(text).to_owned());
        return Err(error);
    }
    let was_blocks = given["content"].is_array();
    if let Some(blocks) = fields.get("content").filter(|content| was_blocks && content.is_array()).cloned() {
        fields.extend([("content".to_owned(), Value::Null), ("blocks".to_owned(), blocks)]);
    }
    let mut output = rich_output(fields)?;
    if let Some(Ok(inner)) = last {
        (output.files, output.found) = (inner.files, inner.found);
        output.updates = if same_update { inner.updates } else { output.updates };
        if same_content {
            (output.result, output.content, output.cut) = (inner.result, inner.content, inner.cut);
        } else if is_nested && inner.content.is_some() {
            // What changed was only a rendering of the result, and a script that calls this tool wants the result.
            (output.content, output.result) = (Some(output.content()), inner.result);
        } else if let (None, false, Some(text)) =
            (&inner.content, inner.result.is_string(), output.result.as_str())
        {
            // A script that calls this tool expects data, and must get it as the interceptor changed it.
            (output.content, output.result) = (Some(Content::Text(text.to_owned())), json::parse_exact(text));
        }
    }
    Ok(output)
}

/// After `next`, an outcome with a stray key is a mistake to report. Taken for data, it would show the model its artifact.
fn is_outcome(fields: &Object, called_next: bool) -> bool {
    const KEYS: [&str; 7] = ["status", "content", "blocks", "artifact", "update", "goto", "error"];
    let has_valid_status = fields.get("status").is_none_or(|status| status == "success" || status == "error");
    let has_only_its_keys = !fields.is_empty() && fields.keys().all(|key| KEYS.contains(&key.as_str()));
    has_valid_status && (has_only_its_keys || (called_next && fields.contains_key("status")))
}
