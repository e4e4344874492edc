//! What can be done with a thread, other than running a batch on it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::request::read_entries;
use super::turn::{Claimant, Turn};
use super::{Engine, OnPending};
use crate::format::{Entry, Format};
use crate::json::Object;
use crate::model::{Facts, Principal, Refusal, RefusalCode, check_id};
use crate::registry::Catalog;
use crate::source::files::Per;
use crate::storage::{BatchStatus, Fence, Write};
use crate::template::Scope;
use crate::thread::{self, Cause, Edit, Thread};

#[derive(Clone, Copy, Default)]
pub struct Preconditions {
    pub expected_version: Option<u64>,
    pub on_pending: Option<OnPending>,
}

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

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PromptRequest {
    /// That of the last assistant message unless given, or else `openai`.
    format: Option<Format>,
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
    toolset: Option<String>,
    strict: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Prompt {
    pub agent: Option<String>,
    /// The keyword arguments for the provider's SDK, the model's name apart.
    #[schema(value_type = HashMap<String, Value>)]
    pub request: Object,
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
        let key = self.registry().messages_key.clone();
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
            let deadline = Instant::now() + registry.limits.thread_wait.0;
            let claimant = Claimant {
                space: &caller.space,
                thread: &id,
                preconditions: change.preconditions,
                key: None,
                mark: None,
                deadline,
            };
            let _held = (seat, engine.wait_in_line(&claimant).await?);
            loop {
                let Turn::Free(thread) = engine.free_thread(&claimant).await? else { continue };
                let mut edit = Edit::of(&thread);
                edit.update(change.update.clone(), change.overwrite, registry.rules())?;
                edit.add_messages(change.entries.clone(), &thread, &engine.storage, registry.rules()).await?;
                let write = edit.to_write(&thread, Cause::new(change.kind, &caller));
                let written_at = write.at;
                if engine
                    .storage
                    .write(Write { fence: Fence::fresh(), thread: Some(write), batch: None })
                    .await?
                {
                    return Ok(thread.after(edit, written_at));
                }
            }
        })
        .await
    }

    /// Makes a thread exist, as an upload to it does.
    pub async fn ensure_thread(&self, caller: &Principal, id: &str) -> Result<(), Refusal> {
        check_id("A thread's id", id)?;
        let thread = Thread::load(&self.storage, &caller.space, id).await?;
        if !thread.exists {
            self.storage
                .write(Write { fence: Fence::fresh(), thread: Some(thread.creation()), batch: None })
                .await?;
        }
        Ok(())
    }

    /// Erases a thread's messages, batches and files.
    pub async fn delete_thread(self: &Arc<Self>, caller: Arc<Principal>, id: String) -> Result<(), Refusal> {
        let engine = Arc::clone(self);
        self.to_completion(async move {
            let running =
                || RefusalCode::ThreadBusy.because("A batch is running on this thread. Cancel it, or wait.");
            let key = caller.space.thread_key(&id);
            if engine.turns.is_held(&key) {
                return Err(running());
            }
            let _turn = engine.turns.lock(key).await;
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
            match &found {
                Ok(thread) if !engine.storage.delete_thread(&key, thread.fence).await? => {
                    return Err(running());
                }
                Err(refusal) if refusal.code != RefusalCode::NotFound => return found.map(drop),
                // A thread that was only ever named in a header has files and no row.
                _ => engine.erase_files(&caller, &id).await?,
            }
            found.map(drop)
        })
        .await
    }

    pub async fn erase_files(&self, caller: &Principal, id: &str) -> Result<(), Refusal> {
        let registry = self.registry();
        let per_thread = registry.sources.all_files().filter(|source| source.per == Some(Per::Thread));
        for location in
            per_thread.filter_map(|source| source.locate(&caller.space, Some(id))).collect::<Vec<_>>()
        {
            let failed = |error: std::io::Error| {
                format!("The thread's files could not be erased ({}). Delete it again.", error.kind())
            };
            location.erase().await.map_err(|error| RefusalCode::StorageUnavailable.because(failed(error)))?;
        }
        Ok(())
    }

    /// The speaking agent's prompt, its tools and the conversation, for one provider.
    pub async fn prompt(
        &self,
        caller: Arc<Principal>,
        id: &str,
        asked: PromptRequest,
    ) -> Result<Prompt, Refusal> {
        let (registry, thread) = (self.registry(), self.thread(&caller, id).await?);
        let agent = registry.rules().speaker(thread.head.agent.as_deref(), &thread.state);
        let catalog = Catalog::whole(&registry, &caller)
            .await
            .narrowed_to(registry.tools_of_agent(agent))
            .with_toolset(asked.toolset.as_ref())?;
        let format = asked.format.or(thread.head.tail.format).unwrap_or(Format::Openai);
        let (mut system, messages) = thread::convert(&thread.transcript(&self.storage).await?, format)?;

        let mut context = caller.context_for(asked.context)?;
        context.retain(|key, _| !registry.secret_keys.contains(key));
        if let Some(template) = registry
            .routing
            .as_ref()
            .zip(agent)
            .and_then(|(routing, agent)| routing.agents[agent].prompt.as_ref())
        {
            let state = registry.channels.split(&thread.state).0;
            let facts = Facts {
                thread_id: Some(thread.id.clone()),
                state,
                context,
                ..Facts::outside_a_batch(Arc::clone(&caller))
            };
            let text = template.render(&Scope::batch(&facts)).map_err(|error| {
                Refusal::invalid(format!("The agent's prompt cannot be rendered: {error}."))
            })?;
            system.insert(0, text.trim_end().to_owned());
        }
        let tools: Vec<_> = catalog.offered().map(|tool| &tool.spec).collect();
        let system = (!system.is_empty()).then(|| system.join("\n\n"));
        Ok(Prompt {
            agent: agent.map(str::to_owned),
            request: format.write_request(system, &tools, asked.strict, messages),
        })
    }
}
