//! `limit` and `cursor`, as every list takes them.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::json;
use crate::model::Refusal;

pub const MAX_LIMIT: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many entries a page holds at most.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub fn limit_or(&self, default: usize) -> Result<usize, Refusal> {
        match self.limit.unwrap_or(default) {
            limit @ 1..=MAX_LIMIT => Ok(limit),
            limit => Err(Refusal::invalid(format!("`limit` must be from 1 to {MAX_LIMIT}, not {limit}."))),
        }
    }

    /// Where the page before ended.
    pub fn position<T: DeserializeOwned>(&self) -> Result<Option<T>, Refusal> {
        let decode = |cursor| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
        self.cursor.as_ref().map(|cursor| decode(cursor).ok_or_else(foreign_cursor)).transpose()
    }

    /// One page of a list that is all in memory, and the cursor of the next.
    pub fn slice<T>(&self, mut all: Vec<T>) -> Result<(Vec<T>, Option<String>), Refusal> {
        let start = self.position::<usize>()?.unwrap_or(0).min(all.len());
        let end = (start + self.limit_or(MAX_LIMIT)?).min(all.len());
        let next = (end < all.len()).then(|| cursor(&end));
        Ok((all.drain(start..end).collect(), next))
    }
}

pub fn cursor(position: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json::to_vec(position))
}

pub fn foreign_cursor() -> Refusal {
    Refusal::invalid("`cursor` is not one that this list gave.")
}
