//! What can be done with a thread, other than running a batch on it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::request::{OnPending, Preconditions, read_entries};
use super::service::Engine;
use super::steps::claim::{Claim, Turn};
use super::{cancel, children};
use crate::clock;
use crate::format::{Entry, Format};
use crate::json::Object;
use crate::model::{Principal, Refusal, RefusalCode, check_id};
use crate::storage::{BatchStatus, Fenced, Write};
use crate::thread::{Cause, Edit, Thread};
use crate::units::Period;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StatePatch {
    #[schema(value_type = HashMap<String, Value>)]
    update: Object,
    /// Skips the reducers.
    #[serde(default)]
    overwrite: bool,
    expected_version: Option<u64>,
    on_pending: Option<OnPending>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessagesPost {
    /// Appended, unless one has the id of a stored message, which it replaces. `{"type": "remove", "id"}` removes.
    messages: Vec<Value>,
    /// Settles the format of a message that several share.
    format: Option<Format>,
    expected_version: Option<u64>,
    on_pending: Option<OnPending>,
}

/// A caller's own change to a thread.
struct Change {
    kind: &'static str,
    update: Object,
    overwrite: bool,
    entries: Vec<Entry>,
    preconditions: Preconditions,
}

impl Engine {
    pub async fn thread(&self, caller: &Principal, id: &str) -> Result<Thread, Refusal> {
        check_id("A thread's id", id)?;
        Some(Thread::load(&self.storage, &caller.space, id).await?)
            .filter(|thread| thread.exists)
            .ok_or_else(|| Refusal::not_found("thread", id))
    }

    pub async fn patch_state(
        self: &Arc<Self>,
        caller: Arc<Principal>,
        id: String,
        patch: StatePatch,
    ) -> Result<Thread, Refusal> {
        caller.require_backend("change state")?;
        let StatePatch { mut update, overwrite, expected_version, on_pending } = patch;
        let key = self.registry().channels.messages_key.clone();
        let mut entries = Vec::new();
        if let Some(messages) = update.shift_remove(&key) {
            entries.extend(overwrite.then_some(Entry::RemoveAll));
            entries.extend(
                read_entries(messages, None)
                    .map_err(|reason| Refusal::invalid(format!("`update.{key}`: {reason}.")))?,
            );
        }
        self.change(
            caller,
            id,
            Change {
                kind: "state",
                update,
                overwrite,
                entries,
                preconditions: Preconditions { expected_version, on_pending },
            },
        )
        .await
    }

    pub async fn post_messages(
        self: &Arc<Self>,
        caller: Arc<Principal>,
        id: String,
        post: MessagesPost,
    ) -> Result<Thread, Refusal> {
        let entries = read_entries(post.messages.into(), post.format)
            .map_err(|reason| Refusal::invalid(format!("`messages`: {reason}.")))?;
        let preconditions =
            Preconditions { expected_version: post.expected_version, on_pending: post.on_pending };
        self.change(
            caller,
            id,
            Change { kind: "messages", update: Object::new(), overwrite: false, entries, preconditions },
        )
        .await
    }

    async fn change(
        self: &Arc<Self>,
        caller: Arc<Principal>,
        id: String,
        change: Change,
    ) -> Result<Thread, Refusal> {
        check_id("A thread's id", &id)?;
        let (engine, registry) = (Arc::clone(self), self.registry());
        let seat = self.admission.seat(&registry.limits, &caller, Some(&id))?;
        self.to_completion(async move {
            let _seat = seat;
            let mut claim = Claim::new(&engine, &caller.space, &id, change.preconditions, &registry.limits);
            loop {
                let thread = free_thread(&engine, &mut claim).await?;
                let mut edit = Edit::of(&thread);
                edit.update(&change.update, change.overwrite, registry.rules())?;
                edit.add_messages(change.entries.clone(), &thread, &engine.storage, registry.rules()).await?;
                let write = edit.to_write(&thread, Cause::new(change.kind, &caller));
                let written_at = write.at;
                let write = Write::of_thread(write);
                if let Fenced::Applied(()) = engine.storage.write(write).await? {
                    return Ok(thread.after(edit, written_at));
                }
            }
        })
        .await
    }

    /// Makes a thread exist, and count as in use, as an upload to it does.
    pub async fn ensure_thread(&self, caller: &Principal, id: &str) -> Result<(), Refusal> {
        check_id("A thread's id", id)?;
        let thread = Thread::load(&self.storage, &caller.space, id).await?;
        let is_getting_old =
            |Period(retention)| clock::now() - thread.updated_at > retention.as_millis() as i64 / 10;
        if !thread.exists
            || (thread.open_batch.is_none()
                && self.storage.settings().thread_retention.is_some_and(is_getting_old))
        {
            // If this is stale, someone else has just made it.
            let _: Fenced = self.storage.write(Write::of_thread(thread.creation())).await?;
        }
        Ok(())
    }

    /// Erases a thread's messages, batches, jobs, subagents and files.
    pub async fn delete_thread(self: &Arc<Self>, caller: Arc<Principal>, id: String) -> Result<(), Refusal> {
        let engine = Arc::clone(self);
        self.to_completion(async move {
            let running =
                || RefusalCode::ThreadBusy.because("A batch is running on this thread. Cancel it, or wait.");
            let key = caller.space.thread_key(&id);
            let _front_of_line = engine.lines.try_lock(key).ok_or_else(running)?;
            let found = engine.thread(&caller, &id).await;
            if let Some(holder) = found.as_ref().ok().and_then(|thread| thread.open_batch.as_ref())
                && engine
                    .storage
                    .batch(holder)
                    .await?
                    .is_some_and(|row| row.status == BatchStatus::Running && !row.overdue)
            {
                return Err(running().about_batch(holder));
            }
            cancel::stop_jobs(&engine, &caller.space, &id).await?;
            if let Ok(thread) = &found {
                children::tell_parent_of_deletion(&engine, thread).await?;
            }
            match &found {
                Ok(thread) if engine.storage.delete_thread(&key, thread.fence).await?.is_stale() => {
                    return Err(running());
                }
                Err(refusal) if refusal.code != RefusalCode::NotFound => return found.map(drop),
                // A thread that was only ever named in a header has files and no row.
                _ => engine.erase_files(&caller, &id).await?,
            }
            // After the thread itself, so that their ends wake nothing. If this fails, deleting again finishes it.
            children::delete_all(&engine, &caller.space, &id).await?;
            found.map(drop)
        })
        .await
    }

    pub async fn erase_files(&self, caller: &Principal, id: &str) -> Result<(), Refusal> {
        let registry = self.registry();
        for location in registry
            .resources
            .sources
            .per_thread()
            .into_iter()
            .filter_map(|source| source.locate(&caller.space, Some(id)))
            .collect::<Vec<_>>()
        {
            let failed = |error: std::io::Error| {
                format!("The thread's files could not be erased ({}). Delete it again.", error.kind())
            };
            location.erase().await.map_err(|error| RefusalCode::StorageUnavailable.because(failed(error)))?;
        }
        Ok(())
    }
}

async fn free_thread(engine: &Engine, claim: &mut Claim<'_>) -> Result<Thread, Refusal> {
    loop {
        match claim.judge(claim.look().await?).await? {
            Turn::Free(thread) => return Ok(*thread),
            Turn::Busy => claim.wait(claim.deadline).await,
            Turn::Blocked(obstacle) => Box::pin(cancel::make_way(engine, &claim.space, obstacle)).await?,
        }
    }
}
