//! The long-term store: JSON values under namespaces, shared by all of a tenant's threads.

mod embeddings;
mod filter;
mod namespace;
mod search;
mod words;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use namespace::{NamespaceList, NamespaceQuery};
pub use search::{Found, Search};

use self::embeddings::EmbeddingSettings;
pub use self::embeddings::{EmbedError, Embedder, cosine};
use crate::clock;
use crate::model::{Key, Refusal, RefusalCode, check_id};
use crate::storage::{self, ItemRow, NewItem, Storage, payload};
use crate::units::{Period, Size};

const MAX_VALUE: Size = Size::mebibytes(1);

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// An OpenAI-compatible endpoint. With it, search is by meaning; without it, by words.
    pub embeddings: Option<EmbeddingSettings>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemAddress {
    pub namespace: Vec<String>,
    pub key: String,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PutItem {
    pub namespace: Vec<String>,
    pub key: String,
    pub value: Value,
    /// How long the item lives: a duration such as `7d`, or a number of seconds.
    #[serde(default)]
    pub ttl: Option<Ttl>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a duration such as 7d, or a number of seconds")]
pub enum Ttl {
    Seconds(f64),
    Duration(String),
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Item {
    pub namespace: Vec<String>,
    pub key: String,
    pub value: Value,
    pub created_at: String,
    pub updated_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// How well it matches a query; higher is better.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
}

pub struct ItemStore {
    storage: Arc<Storage>,
    embedder: Option<Arc<Embedder>>,
}

impl ItemStore {
    pub fn new(storage: Arc<Storage>, settings: &StoreSettings) -> Result<Self, String> {
        Ok(Self {
            storage,
            embedder: settings.embeddings.as_ref().map(Embedder::new).transpose()?.map(Arc::new),
        })
    }

    pub fn embedder(&self) -> Option<Arc<Embedder>> {
        self.embedder.clone()
    }

    pub async fn get(&self, tenant: &str, address: &ItemAddress) -> Result<Option<Item>, Refusal> {
        let (id, _) = locate(tenant, &address.namespace, &address.key)?;
        Ok(self.storage.items(&[id]).await?.0.first().map(Item::from_row).transpose()?)
    }

    /// Stores an item. If the embeddings endpoint is down, it gets its vector later.
    pub async fn put(&self, tenant: &str, item: &PutItem) -> Result<Item, Refusal> {
        let (id, path) = locate(tenant, &item.namespace, &item.key)?;
        let ttl = item.ttl.as_ref().map(Ttl::duration).transpose()?;
        let value = payload::encode(&item.value);
        if value.len() > MAX_VALUE.bytes() {
            return Err(
                RefusalCode::TooLarge.because(format!("An item's `value` may be at most {MAX_VALUE}."))
            );
        }
        let text = words::searchable_text(&item.key, &item.value);
        let embedding = match &self.embedder {
            Some(embedder) => embedder.embed_one(&text).await.ok().map(|vector| (embedder.model, vector)),
            None => None,
        };
        let new =
            NewItem { id, path: &path, key: &item.key, value, ttl, words: words::index(&text), embedding };
        let row = self.storage.put_item(&new).await?.ok_or(storage::StorageError::InDoubt)?;
        Ok(Item::from_row(&row)?)
    }

    /// Says whether there was such an item.
    pub async fn delete(&self, tenant: &str, address: &ItemAddress) -> Result<bool, Refusal> {
        Ok(self.storage.delete_item(&locate(tenant, &address.namespace, &address.key)?.0).await?)
    }
}

/// An item's id and path.
fn locate(tenant: &str, namespace: &[String], key: &str) -> Result<(Key, Vec<u8>), Refusal> {
    check_id("`key`", key)?;
    if namespace.is_empty() {
        return Err(Refusal::invalid("`namespace` needs at least one segment."));
    }
    let path = namespace::path(tenant, namespace)?;
    Ok((Key::of([&path, key.as_bytes()]), path))
}

impl Ttl {
    fn duration(&self) -> Result<Duration, Refusal> {
        let duration = match self {
            Self::Seconds(seconds) => Duration::try_from_secs_f64(*seconds).ok(),
            Self::Duration(text) => text.parse::<Period>().ok().map(|period| period.0),
        };
        let invalid =
            || Refusal::invalid("`ttl` must be a duration such as 7d, or a positive number of seconds.");
        duration
            .filter(|duration| !duration.is_zero())
            .map(|duration| duration.min(Period::LONGEST))
            .ok_or_else(invalid)
    }
}

impl Item {
    fn from_row(row: &ItemRow) -> storage::Result<Self> {
        Ok(Self {
            namespace: namespace::segments(&row.path),
            key: row.key.clone(),
            value: payload::decode(&row.value)?,
            created_at: clock::rfc3339(row.created_at),
            updated_at: clock::rfc3339(row.updated_at),
            expires_at: row.expires_at.map(clock::rfc3339),
            score: None,
        })
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(value: &Value, filter: &crate::json::Object) {
    words::index(&words::searchable_text("key", value));
    if filter::check(filter).is_ok() {
        filter::matches(filter, value);
    }
}
