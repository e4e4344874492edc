//! Tells a retry from a new request.

use crate::engine::arrival::Arrival;
use crate::engine::stored;
use crate::model::{Key, Refusal, RefusalCode};
use crate::storage::history::Whose;
use crate::storage::{BatchFilter, BatchRow, BatchStatus, Storage};
use crate::thread::Thread;

/// The batch that this request repeats, if it does.
///
/// `thread` must have been read first. A batch that is entered after this lookup then makes the thread's fence stale.
pub async fn recognise(
    storage: &Storage,
    arrival: &Arrival,
    thread: Option<&Thread>,
) -> Result<Option<BatchRow>, Refusal> {
    // Without a thread, entering the ledger finds a used key by itself, which saves this lookup for new requests.
    if arrival.submission.thread.is_none() && !arrival.lost_a_race {
        return Ok(None);
    }
    let mut first = match (arrival.ticket, arrival.mark) {
        (Some(_), _) if arrival.queued.is_some() => None,
        (Some(ticket), _) => match storage.batch_by_key(&ticket.key).await? {
            Some(row) if row.fingerprint != Some(ticket.fingerprint) => {
                let detail = "This `Idempotency-Key` was used with another body.";
                return Err(RefusalCode::IdempotencyMismatch.because(detail).about_batch(&row.id));
            }
            found => found,
        },
        (None, Some(mark)) => Box::pin(by_mark(storage, arrival, mark, thread)).await?,
        (None, None) => None,
    };
    if first.is_none() && arrival.lost_a_race && arrival.queued.is_none() {
        // The write that was reported stale may have landed unseen, and then been taken over.
        first = Box::pin(storage.batch(&arrival.id)).await?;
    }
    first
        .iter()
        .for_each(|first| tracing::debug!(batch = first.id, retry = arrival.id, "recognised a retry"));
    Ok(first)
}

/// A batch with the same message: the thread's latest, if nothing has happened since, or one that is still open.
async fn by_mark(
    storage: &Storage,
    arrival: &Arrival,
    mark: Key,
    thread: Option<&Thread>,
) -> Result<Option<BatchRow>, Refusal> {
    let open = match thread {
        Some(Thread { open_batch: None, head, .. }) => {
            let Some((_, id)) = head.last_batch.as_ref().filter(|(last, _)| *last == mark) else {
                return Ok(None);
            };
            return Ok(storage.batch(id).await?);
        }
        Some(Thread { open_batch: Some(holder), .. }) if !arrival.receipt.is_awaited() => {
            vec![holder.clone()]
        }
        // Not yet first in line, or about to be queued: the first request may be running, or queued too.
        _ => {
            let running = running_on_thread(storage, arrival).await?;
            thread.and_then(|thread| thread.open_batch.clone()).into_iter().chain(running).collect()
        }
    };
    for id in open.into_iter().filter(|id| *id != arrival.id) {
        if storage.plan(&id).await?.as_deref().map(stored::decode_mark).transpose()?.flatten() == Some(mark) {
            return Ok(storage.batch(&id).await?);
        }
    }
    Ok(None)
}

async fn running_on_thread(storage: &Storage, arrival: &Arrival) -> Result<Vec<String>, Refusal> {
    const MOST_COMPARED: usize = 16;
    let (space, thread) = (&arrival.submission.caller.space, arrival.submission.thread.as_deref());
    let filter = BatchFilter {
        whose: Whose::space(space).on_thread(space, thread),
        status: Some(BatchStatus::Running),
        before: None,
    };
    Ok(storage.batches(&filter, MOST_COMPARED).await?.0.into_iter().map(|row| row.id).collect())
}
