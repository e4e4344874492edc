//! The writes that interceptors make before a call waits for approval.
//!
//! Interceptors run again after the decision, and then get these outcomes in place of writing again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::{Approval, Finished};
use crate::model::Outcome;

/// By the identity of each write.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prelude(BTreeMap<String, Outcome>);

impl Prelude {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub async fn at_most_once(
    frame: Frame<'_>,
    identity: String,
    write: impl Future<Output = Outcome>,
) -> Outcome {
    let prelude = &frame.root.prelude;
    if let Some(outcome) = prelude.lock().0.get(&identity) {
        frame.writes.begin();
        return outcome.clone();
    }
    let may_wait =
        frame.depth == 0 && frame.tool.spec.approval && matches!(frame.root.approval, Approval::CanAsk);
    if !may_wait {
        return write.await;
    }
    // A write that the script does not await may still be under way when the call stops to wait.
    prelude.lock().0.insert(identity.clone(), Finished::outcome_unknown().outcome);
    let outcome = write.await;
    prelude.lock().0.insert(identity, outcome.clone());
    outcome
}
