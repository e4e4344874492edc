//! The vectors of definitions, each of which is embedded once and kept over reloads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::words::spaced;
use crate::item_store::{EmbedError, Embedder};
use crate::model::{Key, ToolSpec};
use crate::text;

/// Small servers take no more in a request.
const AT_ONCE: usize = 32;
/// A search waits this long for definitions. The work goes on without it.
const PATIENCE: Duration = Duration::from_secs(10);
/// Computed definitions may each be new.
const MOST_KEPT: usize = 100_000;

pub type Vector = Arc<[u8]>;

pub struct Meanings {
    embedder: Arc<Embedder>,
    known: Arc<Mutex<HashMap<Key, Vector>>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Meanings {
    pub fn new(embedder: Arc<Embedder>, previous: Option<&Self>) -> Self {
        let kept = previous.filter(|previous| previous.embedder.model == embedder.model);
        let (known, turn) =
            kept.map(|kept| (Arc::clone(&kept.known), Arc::clone(&kept.turn))).unwrap_or_default();
        Self { embedder, known, turn }
    }

    pub async fn of_query(&self, query: &str) -> Option<Vec<u8>> {
        self.embedder.embed_one(query).await.ok()
    }

    pub async fn of_tools(self: &Arc<Self>, tools: &[&ToolSpec]) -> Option<Vec<Vector>> {
        let text =
            |tool: &&ToolSpec| format!("{}: {}", spaced(&tool.name), text::excerpt(&tool.description, 1_000));
        let texts: Vec<_> = tools.iter().map(text).map(|text| (Key::of([&text]), text)).collect();
        let known = |texts: &[(Key, String)]| -> Option<Vec<Vector>> {
            let known = self.known.lock();
            texts.iter().map(|(key, _)| known.get(key).cloned()).collect()
        };
        if let Some(vectors) = known(&texts) {
            return Some(vectors);
        }
        let (meanings, wanted) = (Arc::clone(self), texts.clone());
        let learning = async {
            let turn = Arc::clone(&self.turn).lock_owned().await;
            tokio::spawn(async move { (meanings.learn(wanted).await, drop(turn)) }).await
        };
        tokio::time::timeout(PATIENCE, learning).await.ok()?.ok()?;
        known(&texts)
    }

    async fn learn(&self, mut texts: Vec<(Key, String)>) -> Option<()> {
        {
            let mut known = self.known.lock();
            if known.len() > MOST_KEPT {
                known.clear();
            }
            texts.retain(|(key, _)| !known.contains_key(key));
        }
        let mut groups: Vec<_> = texts.chunks(AT_ONCE).rev().collect();
        while let Some(group) = groups.pop() {
            let vectors = match self.embedder.embed(&Vec::from_iter(group.iter().map(|(_, text)| text))).await
            {
                Ok(vectors) => vectors,
                Err(EmbedError::Unavailable) => return None,
                // That one tool is found by its words alone.
                Err(EmbedError::Refused) if group.len() == 1 => vec![Vec::new()],
                Err(EmbedError::Refused) => {
                    groups.extend(group.chunks(group.len().div_ceil(2)));
                    continue;
                }
            };
            self.known
                .lock()
                .extend(group.iter().zip(vectors).map(|((key, _), vector)| (*key, vector.into())));
        }
        Some(())
    }
}
