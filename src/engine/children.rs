//! What a thread's subagents mean for the routes that name it or them.

use futures_util::future::BoxFuture;

use super::service::Engine;
use super::{cancel, errand};
use crate::model::{ErrorCode, Refusal, Space};
use crate::storage::{Fenced, Write};
use crate::thread::{Thread, family};

impl Engine {
    /// The thread whose folders a thread uses: for a subagent's, that at the top of its family.
    pub async fn home_thread(&self, space: &Space, id: &str) -> Result<String, Refusal> {
        let parent = if family::may_be_child(id) {
            Thread::load(&self.storage, space, id).await?.head.parent
        } else {
            None
        };
        Ok(parent.map_or(id.to_owned(), |parent| parent.root.id.clone()))
    }
}

/// Stops and erases a thread's subagents, and theirs.
pub fn delete_all<'a>(
    engine: &'a Engine,
    space: &'a Space,
    parent: &'a str,
) -> BoxFuture<'a, Result<(), Refusal>> {
    Box::pin(async move {
        for id in engine.storage.thread_ids(&space.key(&[]), &family::prefix_of_children(parent)).await? {
            loop {
                let child = Thread::load(&engine.storage, space, &id).await?;
                if child.head.parent.as_ref().is_none_or(|its| its.thread.as_deref() != Some(parent)) {
                    break;
                }
                cancel::stop_thread(engine, space, &id).await?;
                delete_all(engine, space, &id).await?;
                let _: Fenced = engine.storage.delete_thread(&child.key, child.fence).await?;
            }
        }
        Ok(())
    })
}

/// Fails the task of a subagent whose thread is about to be deleted, if it is still open.
pub async fn tell_parent_of_deletion(engine: &Engine, child: &Thread) -> Result<(), Refusal> {
    let Some(parent) = &child.head.parent else { return Ok(()) };
    let error = Err(ErrorCode::Cancelled.error("The subagent's thread was deleted before it had finished."));
    let send = errand::send_signal(parent.signal, &parent.batch_id, &error, true);
    let _: Fenced = engine.storage.write(Write::new().and(send)).await?;
    Ok(())
}
