//! A user's own token for a call's source. A call whose user has none waits for their consent.

use std::sync::Arc;

use super::branch::{Halt, Interruption};
use super::frame::Frame;
use super::journal::Entry;
use super::once;
use super::wait::{Awaited, Ending, Resolution};
use crate::json::Object;
use crate::model::{CallError, ErrorCode, Key};
use crate::oauth::{Login, random_token};
use crate::storage::{Also, Waiter, Write};

/// A link that comes to nothing is followed by a new one, up to this many.
const MOST_LINKS: usize = 8;

/// How many links an attempt has been given. If the last is still open the call waits, and if it was refused it fails.
async fn earlier_links(frame: Frame<'_>) -> Result<usize, CallError> {
    let waits = (0..).map_while(|number| frame.recall(&format!("consent/{number}")));
    match waits.enumerate().last() {
        Some((number, Entry::Wait(wait))) => match wait.ended.map(|ending| *ending) {
            None => frame.branch.halt(Halt::Suspended).await,
            Some(Ending { resolution: Resolution::Failed(error), .. }) => Err(error),
            Some(_) => Ok(number + 1),
        },
        _ => Ok(0),
    }
}

/// `rejected` is a token that the upstream has just refused, with that refusal.
pub async fn token(
    frame: Frame<'_>,
    login: &Arc<Login>,
    shown: &Object,
    rejected: Option<(&str, CallError)>,
) -> Result<String, CallError> {
    let (holder, links, (rejected, refusal)) =
        (login.holder(frame.facts())?, earlier_links(frame).await?, rejected.unzip());
    if let Some(token) = login.user_token(&holder, rejected).await? {
        return Ok(token);
    }
    match refusal {
        // The user has just consented, so asking again would not help.
        Some(refusal) if links > 0 => return Err(refusal),
        _ if links >= MOST_LINKS => {
            return Err(
                ErrorCode::Rejected.error(format!("The user could not log in to `{}`.", login.source))
            );
        }
        _ => {}
    }

    let (signal, expires_in) = (Key::of([random_token()]), frame.tool.options.expires_in());
    let awaits = |url| Awaited::Authorization { signal, source: login.source.clone(), url };
    let mut wait = frame.new_wait(shown, awaits(String::new()), expires_in)?;
    let public_url = frame
        .batch
        .public_url()
        .ok_or_else(|| ErrorCode::ToolError.error("A user's login needs `server.public_url`."))?;
    let (storage, batch) = (frame.batch.storage(), frame.facts().batch_id.clone());
    let open = Also::OpenSignal { key: signal, batch: batch.clone(), expires_in, for_sender: None };
    frame.or_halt(Interruption::unless_applied(storage.write(Write::new().and([open])).await)).await;
    wait.awaits = awaits(
        frame
            .or_halt(login.new_link(&holder, public_url, Some(Waiter { batch, signal }), expires_in).await)
            .await,
    );
    // Consent that came just now found no link of this call's to end.
    if let Some(token) = login.user_token(&holder, rejected).await? {
        return Ok(token);
    }
    frame.note(&format!("consent/{links}"), Entry::Wait(wait));
    once::pause(frame).await;
    frame.branch.halt(Halt::Suspended).await
}
