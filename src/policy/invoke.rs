//! Calls a body with all that it may know of its call, and stops it at its deadline.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::frame::Frame;
use super::shape;
use crate::json::Object;
use crate::model::{ErrorCode, Host, Key, Outcome};
use crate::tool::{Body, Invocation};
use crate::units::Period;

/// How long past its deadline a body that stops itself may take to do so.
const GRACE: Duration = Duration::from_secs(2);

pub fn run_body<'a>(
    frame: Frame<'a>,
    body: &'a dyn Body,
    host: &'a dyn Host,
    args: &'a Object,
    allowed: Duration,
) -> impl Future<Output = Outcome> {
    run_with_token(frame, body, host, args, allowed, None)
}

pub async fn run_with_token(
    frame: Frame<'_>,
    body: &dyn Body,
    host: &dyn Host,
    args: &Object,
    allowed: Duration,
    token: Option<&str>,
) -> Outcome {
    let tool = frame.tool;
    let invocation = Invocation {
        id: frame.root.call_id,
        name: &tool.spec.name,
        args,
        facts: frame.facts(),
        host,
        effect: tool.own_effect,
        is_durable: tool.options.durable == Some(true) || host.replay().is_some(),
        deadline: Instant::now() + allowed,
        max_chars: tool.options.max_chars(),
        overflows: tool.overflow.is_some(),
        response_headers: tool.options.response_headers.as_deref().unwrap_or_default(),
        token,
        idempotency_key: &|| Key::of([frame.identity]),
    };
    let keeps_deadline = tool.built.as_ref().is_some_and(|built| built.keeps_deadline);
    let cutoff = invocation.deadline + if keeps_deadline { GRACE } else { Duration::ZERO };
    let timed_out = |_| {
        let limit = Period(tool.options.time_allowed());
        Err(ErrorCode::Timeout.error(format!("`{}` timed out after {limit}.", tool.spec.name)))
    };
    let output = timeout_at(cutoff, body.run(&invocation)).await.unwrap_or_else(timed_out)?;
    output.updates.iter().try_for_each(|update| shape::check_writer(frame, update))?;
    Ok(output)
}
