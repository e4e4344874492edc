//! Ends waits on a caller's word. The first word on a wait stands.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::answer::{Answer, Ignored};
use super::answered::Answered;
use super::ledger::{self, Entry};
use super::pending::{self, Pending, PendingKind};
use super::progress::Stage;
use super::replies::{Replies, Reply, invalid};
use super::request::Origin;
use super::service::Engine;
use super::{endings, recovery};
use crate::capacity::long_work;
use crate::model::{Facts, Limits, Principal, Refusal, RefusalCode, Secrets, Space};
use crate::policy::{self, Awaited, Ending, Resolution, Wait};
use crate::schema::Validator;
use crate::storage::{BatchStatus, Fenced, Storage};
use crate::{clock, json};

impl Engine {
    pub async fn reply(
        self: &Arc<Self>,
        caller: Arc<Principal>,
        id: &str,
        mut replies: Replies,
        origin: Origin,
    ) -> Result<Answered, Refusal> {
        let registry = self.registry();
        if let Some(key) = replies.secrets.keys().find(|key| !registry.secret_keys.contains(key)) {
            return Err(Refusal::invalid(format!(
                "`context.{key}` is not under `auth.secret_context`, and a decision or an answer can bring no other context."
            )));
        }
        let secrets = Secrets::of(replies.secrets.values());
        for reply in &mut replies.all {
            match &mut reply.resolution {
                Resolution::Answered(result) => secrets.mask_value(result),
                Resolution::Failed(error) => secrets.mask(&mut error.message),
                Resolution::Approved | Resolution::Edited(_) => {}
            }
        }
        let seat = self.admission.seat(&registry.limits, &caller, None)?;
        let (engine, origin) = (Arc::clone(self), Origin { secrets: replies.secrets, ..origin });
        let checks_edits = replies.checks_edits;
        let (replies, space, batch) = (Arc::new(replies.all), caller.space.clone(), id.to_owned());
        let given = Arc::clone(&replies);
        let applied = self.to_completion(async move {
            let _seat = seat;
            apply(&engine, &caller, &batch, &given, checks_edits, origin).await
        });
        tokio::select! {
            biased;
            answered = applied => answered,
            running = self.once_a_job_has(&replies, &space, id), if Storage::is_job_id(id) => running,
        }
    }

    /// A job may run on for a long time, and whoever replied to it is not kept waiting for that.
    async fn once_a_job_has(&self, replies: &[Reply], space: &Space, id: &str) -> Result<Answered, Refusal> {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            let row = ledger::find(&self.storage, space, id).await?;
            let open = Answer::in_brief(&row)?.pending;
            if !replies.iter().any(|reply| open.iter().any(|pending| reply.is_for(pending))) {
                return Ok(Answered::stored(&row, &self.storage).await?);
            }
        }
    }
}

async fn apply(
    engine: &Engine,
    caller: &Arc<Principal>,
    id: &str,
    replies: &[Reply],
    checks_edits: bool,
    mut origin: Origin,
) -> Result<Answered, Refusal> {
    loop {
        let row = ledger::find(&engine.storage, &caller.space, id).await?;
        if row.status != BatchStatus::Waiting {
            // A batch that runs for one wait's sake may still have others open, and those take their replies after it.
            let open = if row.status.is_finished() { Vec::new() } else { Answer::in_brief(&row)?.pending };
            let answered = recovery::await_answer(engine, id, &origin).await?;
            if replies.iter().any(|reply| open.iter().any(|pending| reply.is_for(pending))) {
                continue;
            }
            let last = Answer::in_brief(&ledger::find(&engine.storage, &caller.space, id).await?)?;
            return Ok(answered.ignoring(
                replies.iter().filter_map(|reply| reply.too_late_for_batch(&last, caller)).collect(),
            )?);
        }
        // A cancel that was cut short by a crash still stands.
        if row.cancel_requested {
            let _: Fenced<Answered> = recovery::take_over_and_close(engine, &row, &origin).await?;
            continue;
        }
        let Fenced::Applied(mut entry) = ledger::read(&engine.storage, &row).await? else { continue };
        let has_changed = endings::take_what_has_come(&engine.storage, &mut entry, &row).await?;
        let (ended, ignored) = end_waits(&mut entry, replies, caller, &engine.registry().limits)
            .map_err(|refusal| refusal.about_batch(id))?;
        if ended.is_empty() && !has_changed {
            return Ok(Answered::stored(&row, &engine.storage).await?.ignoring(ignored)?);
        }
        // The secrets of a key's own `context` are at hand again if that same key replies.
        if caller.key() == entry.plan.caller.key() {
            let secret_keys = Arc::clone(&engine.registry().secret_keys);
            let own = caller.context.iter().filter(|(key, _)| secret_keys.contains(key));
            origin.secrets.extend(own.map(|(key, value)| (key.clone(), value.clone())));
        }
        if checks_edits {
            Box::pin(check_edits(engine, &entry, &ended, &origin))
                .await
                .map_err(|refusal| refusal.about_batch(id))?;
        }
        if let Fenced::Applied(answered) = recovery::store_endings(engine, entry, &ended, &origin).await? {
            return Ok(answered.ignoring(ignored)?);
        }
    }
}

/// The position of one of the model's calls, and a path in its journal.
type Place = (usize, String);

async fn check_edits(
    engine: &Engine,
    Entry { plan, progress, .. }: &Entry,
    ended: &[Place],
    origin: &Origin,
) -> Result<(), Refusal> {
    let registry = engine.registry();
    let catalog = engine.tailor_for(plan.catalog(&registry).await, plan, origin).await;
    let facts = Facts {
        thread_id: plan.thread_id.clone(),
        state: registry.channels.split(&plan.start.state).0,
        context: plan.context.clone().into_iter().chain(origin.secrets.clone()).collect(),
        limits: registry.limits,
        ..Facts::outside_a_batch(Arc::clone(&plan.caller))
    };
    for (position, path) in ended {
        if let Some(wait) = progress[*position].journal.wait(path)
            && let Some(Ending { resolution: Resolution::Edited(edited), .. }) = wait.ended.as_deref()
            && let Some(tool) = catalog.find(&wait.name).or_else(|| catalog.get(&wait.name))
        {
            policy::check_edit(tool, &facts, &plan.calls[*position].id, &wait.args, edited).map_err(
                |mut reason| {
                    Secrets::of(origin.secrets.values()).mask(&mut reason);
                    Refusal::invalid(format!(
                        "`{}` would refuse these arguments: {}.",
                        wait.name,
                        reason.trim_end_matches('.')
                    ))
                },
            )?;
        }
    }
    Ok(())
}

fn end_waits(
    entry: &mut Entry,
    replies: &[Reply],
    caller: &Arc<Principal>,
    limits: &Limits,
) -> Result<(Vec<Place>, Vec<Ignored>), Refusal> {
    let by_id: HashMap<_, Place> = (entry.progress.iter().enumerate())
        .flat_map(|(position, call)| call.journal.waits().map(move |(path, _)| (position, path.to_owned())))
        .map(|(position, path)| (pending::id_of(&entry.plan.id, position, &path), (position, path)))
        .collect();
    let (mut ended, mut ignored) = (Vec::new(), Vec::new());
    for (index, reply) in replies.iter().enumerate() {
        let refuse = |reason: &str| invalid(reply.is_decision, index, reason);
        let (position, path) = match &reply.id {
            Some(id) => by_id
                .get(id)
                .cloned()
                .ok_or_else(|| refuse("nothing in this batch has waited under that `id`"))?,
            None => (reply.position(entry).map_err(refuse)?, policy::approval_path("")),
        };
        let call = &mut entry.progress[position];
        let Some(wait) = call.journal.wait(&path) else {
            ignored.extend(reply.ignored("The call has finished, and waits for nothing.".to_owned()));
            continue;
        };
        reply.check_kind(wait).map_err(|reason| refuse(&reason))?;
        if wait.ended.is_some() || wait.expires_at <= clock::now() {
            ignored.extend(reply.too_late_for_wait(&call.journal, &path, wait, caller));
            continue;
        }
        if !reply.is_decision && json::size(&reply.resolution) > limits.result.bytes() {
            let reason = refuse(&format!("it is larger than `limits.result` ({})", limits.result));
            return Err(Refusal { code: RefusalCode::TooLarge, ..reason });
        }
        if let (false, Resolution::Answered(result)) = (reply.is_decision, &reply.resolution)
            && let Awaited::Client { schema: Some(schema), .. } | Awaited::Input { schema: Some(schema), .. } =
                &wait.awaits
        {
            long_work::run(|| Validator::compile(schema.clone())?.check(result))
                .map_err(|reason| refuse(&format!("`result` does not fit its schema: {reason}")))?;
        }
        call.end_wait(
            &path,
            Ending { by: Some(Arc::clone(caller)), ..Ending::now(reply.resolution.clone()) },
        );
        ended.push((position, path));
    }
    Ok((ended, ignored))
}

impl Reply {
    fn is_for(&self, pending: &Pending) -> bool {
        self.id
            .as_ref()
            .map_or_else(|| self.names_call(pending.index, &pending.tool_call_id), |id| *id == pending.id)
    }

    fn check_kind(&self, wait: &Wait) -> Result<(), String> {
        let kind = PendingKind::of(&wait.awaits);
        let way = match kind {
            PendingKind::Approval if !self.is_decision => "through `/decisions`",
            PendingKind::Client | PendingKind::Input if self.is_decision => "through `/answers`",
            PendingKind::Approval | PendingKind::Client | PendingKind::Input => return Ok(()),
            PendingKind::Callback => "by a POST to its URL",
            PendingKind::Authorization => "with its user's consent",
            PendingKind::Timer => "by itself",
            PendingKind::Subagent => "with its thread's turn",
        };
        Err(format!("this wait's kind is `{}`, which ends {way}", json::as_text(&json::to_value(&kind))))
    }

    /// The model's call whose own approval this is about. A repeated decision finds the call that it has already ended.
    fn position(&self, Entry { plan, progress, .. }: &Entry) -> Result<usize, &'static str> {
        if self.tool_call_id.is_none() && self.index.is_none() {
            return Err("it needs `id`, `tool_call_id` or `index`");
        }
        let named =
            || (0..progress.len()).filter(|position| self.names_call(*position, &plan.calls[*position].id));
        let (finished, open): (Vec<_>, Vec<_>) = named()
            .filter(|position| {
                progress[*position].is_finished() || progress[*position].own_approval().is_some()
            })
            .partition(|position| progress[*position].is_finished());
        match (open.as_slice(), finished.first()) {
            ([only], _) => Ok(*only),
            ([], _)
                if named().any(|position| {
                    matches!(progress[position].stage, Stage::Suspended | Stage::Resolved)
                }) =>
            {
                Err("that call waits, but not for its own approval. Give the `id` of the entry in `pending`")
            }
            ([], Some(first)) => Ok(*first),
            ([], None) => Err("no call of this batch waits under that `tool_call_id` or `index`"),
            _ => Err("several calls have this id, so give `index`"),
        }
    }
}
