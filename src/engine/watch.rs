//! Reading a batch, at once or when there is news.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::answer::Answer;
use super::answered::Answered;
use super::service::Engine;
use super::{ledger, stored};
use crate::model::{Refusal, Space};
use crate::storage::{BatchRow, BatchStatus};

/// A read sets an overdue batch going, and waits this long to give what came of that.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);
/// A batch that has just been resumed mostly comes to its end or its next wait within this time, which is better news.
const LINGER: Duration = Duration::from_millis(400);

impl Engine {
    pub async fn current_batch(self: &Arc<Self>, space: &Space, id: &str) -> Result<Answered, Refusal> {
        Ok(Answered::stored(&self.settled_row(space, id).await?, &self.storage).await?)
    }

    /// Waits until the batch finishes, or the ids of its `pending` are no longer those `known`, or those that it has now.
    pub async fn await_news(
        self: &Arc<Self>,
        space: &Space,
        id: &str,
        mut known: Option<Vec<String>>,
        patience: Duration,
    ) -> Result<Answered, Refusal> {
        let mut deadline = Instant::now() + patience;
        loop {
            let row = self.settled_row(space, id).await?;
            let mut is_news = row.status.is_finished();
            if !is_news {
                let ids: Vec<_> =
                    Answer::in_brief(&row)?.pending.into_iter().map(|pending| pending.id).collect();
                let known = known.get_or_insert_with(|| ids.clone());
                is_news = ids.len() != known.len() || !ids.iter().all(|id| known.contains(id));
            }
            if is_news && row.status == BatchStatus::Running {
                (is_news, deadline) = (false, deadline.min(Instant::now() + LINGER));
            }
            if is_news || Instant::now() >= deadline || self.draining.is_cancelled() {
                return Ok(Answered::stored(&row, &self.storage).await?);
            }
            let changed = timeout_at(deadline, self.storage.batch_changed(&row));
            self.draining.run_until_cancelled(changed).await.and_then(Result::ok).transpose()?;
        }
    }

    async fn settled_row(self: &Arc<Self>, space: &Space, id: &str) -> Result<BatchRow, Refusal> {
        let row = ledger::find(&self.storage, space, id).await?;
        let goes_on = match row.status {
            BatchStatus::Waiting => row.overdue,
            // Any other is left for a retry, which may bring its secrets.
            BatchStatus::Running if row.overdue => self
                .storage
                .plan(id)
                .await?
                .as_deref()
                .map(stored::decode_plan)
                .transpose()?
                .is_some_and(|plan| plan.resumes_itself),
            _ => false,
        };
        if !goes_on {
            return Ok(row);
        }
        timeout(TIME_TO_SETTLE, self.settle(row)).await.unwrap_or(Ok(()))?;
        ledger::find(&self.storage, space, id).await
    }
}
