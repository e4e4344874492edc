//! Erasing an end user, and the threads that nobody uses any more.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::service::Engine;
use super::{cancel, errand};
use crate::model::{Key, Outcome, Output, Principal, Refusal, RefusalCode, Space, check_id};
use crate::storage::history::Whose;
use crate::storage::{self, BatchFilter, BatchStatus, Fenced, payload};
use crate::thread::Head;
use crate::thread::family::{self, Task};

const PAGE: usize = 100;

fn files_left(error: &std::io::Error) -> Refusal {
    RefusalCode::StorageUnavailable
        .because(format!("Some files could not be erased ({}). Erase the user again.", error.kind()))
}

impl Engine {
    /// Each part can be done twice, so asking again finishes one that was cut short.
    pub async fn erase_user(
        self: &Arc<Self>,
        caller: &Principal,
        user: String,
        namespaces: Vec<Vec<String>>,
    ) -> Result<(), Refusal> {
        check_id("A user's id", &user)?;
        let space = Space { tenant: caller.space.tenant.clone(), user: Some(user.clone()) };
        let (engine, as_user) = (Arc::clone(self), Principal { space, ..caller.clone() });
        self.to_completion(async move {
            let (storage, space, registry) = (&engine.storage, &as_user.space, engine.registry());
            // First, so that a namespace that is not valid is refused before anything is lost.
            registry.store.erase(&space.tenant, &namespaces).await?;
            if engine.stop_batches_of(space).await? {
                registry.store.erase(&space.tenant, &namespaces).await?;
            }
            engine.erase_threads_of(space).await?;
            for source in registry.resources.sources.per_thread() {
                source.erase_folders_of(&space.key(&[])).await.map_err(|error| files_left(&error))?;
            }
            let blank = Output::of("This was done before, and was not repeated. Its result has been erased.");
            storage.erase_space(space, &payload::encode(&Outcome::Ok(blank))).await?;
            storage.erase_errands(|lane, stored| errand::belongs_to(space, lane, stored)).await?;
            for connection in storage.connections(&space.tenant, Some(&user), None, usize::MAX).await?.0 {
                engine.disconnect(&as_user, &connection.source, user.clone()).await?;
            }
            Ok(storage.forget_old_pages().await?)
        })
        .await
    }

    /// Says whether there were any.
    async fn stop_batches_of(&self, space: &Space) -> Result<bool, Refusal> {
        for round in 0.. {
            let mut open = Vec::new();
            for status in [BatchStatus::Running, BatchStatus::Waiting] {
                let filter = BatchFilter { whose: Whose::space(space), status: Some(status), before: None };
                open.extend(self.storage.batches(&filter, PAGE).await?.0);
            }
            if open.is_empty() {
                return Ok(round > 0);
            }
            try_join_all(open.iter().map(|batch| cancel::stop_batch(self, space, &batch.id))).await?;
        }
        Ok(true)
    }

    /// A thread's files go first, since its row is how they would be found again.
    async fn erase_threads_of(&self, space: &Space) -> Result<(), Refusal> {
        let (owner, registry) = (space.key(&[]), self.registry());
        loop {
            let threads = self.storage.any_threads(&owner, PAGE).await?;
            if threads.is_empty() {
                return Ok(());
            }
            for thread in threads {
                let key = space.thread_key(&thread.id);
                for source in registry.resources.sources.per_thread() {
                    source
                        .folder_of_thread(Some(&owner), &key)
                        .erase()
                        .await
                        .map_err(|error| files_left(&error))?;
                }
                // One that has just changed is on the next page.
                let _: Fenced = self.storage.delete_thread(&key, thread.fence).await?;
            }
        }
    }

    /// A thread's row goes first, since only that can tell that it is still idle.
    pub async fn expire_threads(&self, idle_for: Duration) -> storage::Result<()> {
        let (mut after, mut more, registry) = (Key::NONE, true, self.registry());
        while more {
            let threads;
            (threads, more) = self.storage.idle_threads(idle_for, &after).await?;
            for thread in threads {
                after = thread.key;
                let head: Head = thread.head.as_deref().map(payload::decode).transpose()?.unwrap_or_default();
                let is_awaited = matches!(family::task_of(&self.storage, &head).await?, Task::Open { .. });
                if is_awaited || self.storage.delete_thread(&thread.key, thread.fence).await?.is_stale() {
                    continue;
                }
                for source in registry.resources.sources.per_thread() {
                    if let Err(error) =
                        source.folder_of_thread(Some(&thread.space), &thread.key).erase().await
                    {
                        tracing::warn!(source = source.name, folder = %thread.key, %error, "an old thread's files could not be erased");
                    }
                }
            }
        }
        Ok(())
    }
}
