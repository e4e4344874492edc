//! Stored payloads: one byte for the format's version, then JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Result, StorageError};
use crate::json;

pub const VERSION: u8 = 1;
/// The same JSON, with fields that an earlier release must refuse and not overlook.
pub const EXTENDED: u8 = 2;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    encode_as(VERSION, value)
}

pub fn encode_as(version: u8, value: &impl Serialize) -> Vec<u8> {
    let mut payload = Vec::with_capacity(json::USUAL_SIZE);
    payload.push(version);
    json::append(&mut payload, value);
    payload
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    json::parse_trusted(unwrap(payload)?).map_err(|error| StorageError::Unreadable(error.to_string()))
}

/// For JSON that must come back byte for byte.
pub fn wrap(json: &[u8]) -> Vec<u8> {
    [&[VERSION], json].concat()
}

pub fn unwrap(payload: &[u8]) -> Result<&[u8]> {
    match payload {
        [VERSION | EXTENDED, json @ ..] => Ok(json),
        _ => Err(StorageError::Unreadable("it was written by a later release of Toolyard".to_owned())),
    }
}
