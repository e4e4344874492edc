//! The `jobs` toolkit: the model's way to the calls that went on in the background.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::Ready;
use crate::config_text::{Place, Placed};
use crate::json;
use crate::model::{Effect, JobRequest, Outcome, Service};
use crate::tool::{Body, Built, Invocation};
use crate::units::Period;

const LONGEST_WAIT_SECONDS: u64 = 300;
/// A wait ends this long before its call would time out, so that the model still gets the progress.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobsToolkit {}

enum JobTool {
    Wait,
    List,
    Cancel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    job: String,
    seconds: f64,
}

impl JobsToolkit {
    pub fn build(&self, at: &Place) -> Vec<Ready> {
        let job = json!({"type": "string", "description": "The job's id."});
        let seconds = json!({
            "type": "number", "minimum": 0, "default": 30,
            "description": format!("The longest to wait, up to {LONGEST_WAIT_SECONDS}. With 0, just look."),
        });
        let timeout = json::into_object(json!({"timeout": format!("{}s", LONGEST_WAIT_SECONDS + 1)}));
        let wait = Ready::own(
            "wait_for_job",
            "Wait for a call that runs in the background. Gives its result, or its latest progress if it has not finished.",
            json!({"job": job, "seconds": seconds}),
            Built::new(JobTool::Wait, Effect::Read),
        );
        vec![
            Ready { options: Some(Placed { value: timeout, at: at.clone() }), ..wait },
            Ready::own(
                "list_jobs",
                "List the calls of this conversation that went on in the background, newest first.",
                json!({}),
                Built::new(JobTool::List, Effect::Read),
            ),
            Ready::own(
                "cancel_job",
                "Stop a call that runs in the background. What it has done so far is not undone.",
                json!({"job": job}),
                Built::new(JobTool::Cancel, Effect::Idempotent),
            ),
        ]
    }
}

#[async_trait]
impl Body for JobTool {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let Args { job, seconds } = call.typed_args()?;
        let left = call.deadline.saturating_duration_since(Instant::now() + TIME_TO_ANSWER);
        let request = match self {
            Self::Wait => JobRequest::Wait { job, patience: Period::of_millis(seconds * 1000.0).0.min(left) },
            Self::List => JobRequest::List,
            Self::Cancel => JobRequest::Cancel { job },
        };
        call.host.serve(Service::Jobs(request)).await
    }
}
