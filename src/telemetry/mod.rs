//! Logs, the audit line, metrics and traces. None of them ever holds arguments, results or context.

mod json_lines;
mod logs;
mod traces;

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use schemars::JsonSchema;
use serde::Deserialize;

pub use logs::{LogFormat, flush_logs, start_logs};
pub use traces::{Span, Traces};

use crate::model::{ErrorCode, Facts, Principal};

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetrySettings {
    /// Which lines are logged, as in `info` or `warn,toolyard::audit=info`. `RUST_LOG` wins over it.
    pub log: Option<String>,
    /// JSON unless standard error is a terminal.
    pub log_format: Option<LogFormat>,
    /// Where an OTLP/HTTP collector listens. `OTEL_EXPORTER_OTLP_ENDPOINT` does the same.
    pub otlp_endpoint: Option<String>,
}

pub fn start_metrics() -> Result<PrometheusHandle, metrics_exporter_prometheus::BuildError> {
    const SECONDS: [f64; 13] =
        [0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 120.0];
    const CALLS: [f64; 9] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];
    PrometheusBuilder::new()
        .set_buckets(&SECONDS)?
        .set_buckets_for_metric(Matcher::Full("toolyard_batch_calls".to_owned()), &CALLS)?
        .install_recorder()
}

/// Writes the audit line of something that a caller did to a tool, a thread or a waiting call.
pub fn audit(action: &str, request_id: &str, caller: &Principal, subject: Subject) {
    let (tenant, user, Subject { batch, thread, tool, call, decision, source, for_user, once_key }) =
        (&caller.space.tenant, &caller.space.user, subject);
    tracing::info!(target: "toolyard::audit", request_id, batch, tenant, caller = caller.name, user, thread, call, tool, decision, source, for_user, once_key, "{action}");
}

/// Waits a moment for the lines so far to be written, so that a crash in what follows cannot lose them.
pub async fn settle_audit() {
    const PATIENCE: Duration = Duration::from_millis(200);
    let _ = tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(flush_logs)).await;
}

#[derive(Default)]
pub struct Subject<'a> {
    pub batch: Option<&'a str>,
    pub thread: Option<&'a str>,
    pub tool: Option<&'a str>,
    pub call: Option<&'a str>,
    pub decision: Option<&'a str>,
    pub source: Option<&'a str>,
    /// An end user who is not the caller.
    pub for_user: Option<&'a str>,
    pub once_key: Option<&'a str>,
}

/// A tool's name and its busiest series, each of which is looked up when it gets its first value.
#[derive(Clone)]
pub struct ToolMeter {
    name: String,
    durations: OnceLock<metrics::Histogram>,
    successes: OnceLock<metrics::Counter>,
}

impl ToolMeter {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), durations: OnceLock::new(), successes: OnceLock::new() }
    }

    fn record(&self, outcome: &'static str, took: Duration) {
        let durations = || metrics::histogram!("toolyard_call_duration_seconds", "tool" => self.name.clone());
        let calls =
            || metrics::counter!("toolyard_calls_total", "tool" => self.name.clone(), "outcome" => outcome);
        self.durations.get_or_init(durations).record(took);
        match outcome {
            "success" => self.successes.get_or_init(calls).increment(1),
            _ => calls().increment(1),
        }
    }
}

/// Writes a call's audit line and counts it. `tool` is `None` for a name that the model made up.
pub fn call_finished(
    facts: &Facts,
    call_id: &str,
    tool: Option<&ToolMeter>,
    depth: usize,
    error: Option<ErrorCode>,
    took: Duration,
) {
    let outcome = error.map_or("success", ErrorCode::as_str);
    static UNKNOWN: LazyLock<ToolMeter> = LazyLock::new(|| ToolMeter::new("(unknown)"));
    let tool = tool.unwrap_or(&UNKNOWN);
    tracing::info!(
        target: "toolyard::audit",
        request_id = facts.request_id,
        batch = facts.batch_id,
        tenant = facts.caller.space.tenant,
        caller = facts.caller.name,
        user = facts.caller.space.user,
        thread = facts.thread_id,
        call = &*crate::text::excerpt(call_id, 100),
        tool = tool.name,
        depth,
        outcome,
        duration_us = took.as_micros() as u64,
        "call",
    );
    tool.record(outcome, took);
}
