//! The body of a tool that the caller runs.

use async_trait::async_trait;

use super::{Body, Built, Invocation, Pause};
use crate::model::{Delegate, Effect, Outcome, Output};

struct ClientBody;

/// There is no telling what a client does, so it writes unless its config says otherwise.
pub fn built() -> Built {
    Built::new(ClientBody, Effect::Write).pausing(Pause::HandsOver)
}

#[async_trait]
impl Body for ClientBody {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        call.host.hand_over(Delegate::Client).await.map(Output::of)
    }
}
