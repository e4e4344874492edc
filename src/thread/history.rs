//! Who changed what at each version, and so what any earlier version was.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Thread;
use crate::capacity::memory;
use crate::json::{self, Object};
use crate::model::{Key, Principal, State};
use crate::paging::MAX_LIMIT;
use crate::state::{Channels, Delta};
use crate::storage::{self, Storage, payload};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cause {
    /// `batch`, `state`, `messages`, `job` or `task`.
    pub kind: String,
    /// The name of the key, or the subject of the token.
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_id: Option<String>,
    /// The calls whose updates were applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writers: Vec<Writer>,
}

impl Cause {
    pub fn new(kind: &str, caller: &Principal) -> Self {
        Self { kind: kind.to_owned(), by: caller.name.clone(), batch_id: None, writers: Vec::new() }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Writer {
    pub tool_call_id: String,
    pub name: String,
    pub channels: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = HistoryRecord)]
pub struct Record {
    #[serde(flatten)]
    pub cause: Cause,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// By channel: `{"set": value}`, `{"extend": added items or text}`, or `{"patch": the same by key}`.
    #[schema(value_type = HashMap<String, Value>)]
    pub changed: Delta,
    pub messages_added: usize,
    pub messages_removed: usize,
}

#[derive(Serialize, ToSchema)]
pub struct HistoryEntry {
    pub version: u64,
    pub created_at: String,
    #[serde(flatten)]
    pub record: Record,
}

impl Thread {
    /// A page of the versions after one, and whether more follow. Private channels are left out.
    pub async fn history(
        &self,
        storage: &Storage,
        channels: &Channels,
        after: u64,
        limit: usize,
    ) -> storage::Result<(Vec<HistoryEntry>, bool)> {
        let (rows, more) = storage.versions(&self.key, after, limit).await?;
        let _held = memory::hold(rows.iter().map(|row| json::parsed_size(&row.payload)).sum())?;
        let entries = rows.into_iter().map(|row| {
            let mut record: Record = payload::decode(&row.payload)?;
            record.changed.retain(|channel| !channels.is_private(channel));
            record
                .cause
                .writers
                .iter_mut()
                .for_each(|writer| writer.channels.retain(|channel| !channels.is_private(channel)));
            Ok(HistoryEntry {
                version: row.version,
                created_at: crate::clock::rfc3339(row.created_at),
                record,
            })
        });
        Ok((entries.collect::<storage::Result<_>>()?, more))
    }

    /// Goes back to an earlier version's state and agent.
    pub async fn rewind(&mut self, storage: &Storage, version: u64) -> storage::Result<()> {
        let mut past = replay(storage, &self.key, version).await?;
        (self.version, self.state, self.head.agent) = (version, past.state(), past.agent);
        self.head.last_batch = None;
        self.updated_at = past.at.unwrap_or(self.created_at);
        Ok(())
    }
}

#[derive(Default)]
struct Past {
    state: Object,
    agent: Option<String>,
    at: Option<i64>,
}

impl Past {
    fn state(&mut self) -> State {
        std::mem::take(&mut self.state).into_iter().map(|(name, value)| (name, value.into())).collect()
    }
}

async fn replay(storage: &Storage, thread: &Key, version: u64) -> storage::Result<Past> {
    let (mut past, mut reached, mut more) = (Past::default(), 0, true);
    while more && reached < version {
        let rows;
        (rows, more) = storage.versions(thread, reached, MAX_LIMIT.min((version - reached) as usize)).await?;
        for row in rows {
            let record: Record = payload::decode(&row.payload)?;
            record.changed.apply(&mut past.state);
            (reached, past.agent, past.at) = (row.version, record.agent, Some(row.created_at));
        }
    }
    Ok(past)
}

pub async fn state_at(storage: &Storage, thread: &Key, version: u64) -> storage::Result<State> {
    match storage.thread(thread).await?.filter(|row| row.version == version).and_then(|row| row.state) {
        Some(state) => memory::hold(json::parsed_size(&state))
            .map_err(Into::into)
            .and_then(|_held| payload::decode(&state)),
        None => Ok(replay(storage, thread, version).await?.state()),
    }
}
