//! Log lines on standard error, gathered so that a busy server does not make a system call for each.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use schemars::JsonSchema;
use serde::Deserialize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::TelemetrySettings;
use super::json_lines::JsonLines;

const GATHER_FOR: Duration = Duration::from_millis(10);
/// If whoever reads the log falls this far behind, lines are dropped and counted. Requests never wait.
const MAX_PENDING: usize = 16 << 20;
const USUALLY_PENDING: usize = 64 << 10;

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static HAS_LINES: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Json,
    Text,
}

fn gather(line: &[u8]) {
    let mut pending = PENDING.lock();
    if pending.is_empty() {
        HAS_LINES.notify_one();
    }
    if pending.len() < MAX_PENDING {
        pending.extend_from_slice(line);
    } else {
        metrics::counter!("toolyard_log_lines_dropped_total").increment(1);
    }
}

struct Gatherer;

impl Write for Gatherer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        gather(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn flush_logs() {
    let mut stderr = io::stderr().lock();
    let lines = std::mem::replace(&mut *PENDING.lock(), Vec::with_capacity(USUALLY_PENDING));
    let _ = stderr.write_all(&lines);
}

pub fn start_logs(settings: &TelemetrySettings, default_level: &str) -> Result<(), String> {
    let wanted = std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty()).or(settings.log.clone());
    let wanted = wanted.as_deref().unwrap_or(default_level);
    // These print requests and statements, which may hold secrets.
    let filter = format!(
        "sqlx=error,rmcp=error,hyper=warn,hyper_util=warn,reqwest=warn,h2=warn,html5ever=error,{wanted}"
    );
    let filter: Targets =
        filter.parse().map_err(|error| format!("the log filter `{wanted}` is not valid: {error}"))?;

    let is_terminal = io::stderr().is_terminal();
    let subscriber = tracing_subscriber::registry().with(filter);
    let started =
        match settings.log_format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
            LogFormat::Json => subscriber.with(JsonLines(gather)).try_init(),
            LogFormat::Text => subscriber
                .with(tracing_subscriber::fmt::layer().with_writer(|| Gatherer).with_ansi(is_terminal))
                .try_init(),
        };
    std::thread::spawn(|| {
        loop {
            HAS_LINES.wait_while(&mut PENDING.lock(), |pending| pending.is_empty());
            std::thread::sleep(GATHER_FOR);
            flush_logs();
        }
    });
    started.map_err(|error| error.to_string())
}
