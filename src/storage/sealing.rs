//! Encryption of what must not be readable in the database: AES-256-GCM, bound to the key of its row.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Result, StorageError, payload};
use crate::model::Key;

const SHORTEST_KEY: usize = 16;

/// An empty one is how a compose file says "not set".
pub fn long_enough<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let mut keys = Vec::<String>::deserialize(deserializer)?;
    keys.retain(|key| !key.is_empty());
    match keys.iter().all(|key| key.len() >= SHORTEST_KEY) {
        true => Ok(keys),
        false => Err(D::Error::custom(format!(
            "a key has at least {SHORTEST_KEY} characters. `openssl rand -base64 32` makes one"
        ))),
    }
}

/// Each with its id.
pub struct Keys(Vec<(Key, RandomizedNonceKey)>);

impl Keys {
    pub fn new(written: &[String]) -> Self {
        let derive = |text: &String| {
            let secret = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()), b"toolyard storage");
            let cipher = RandomizedNonceKey::new(&AES_256_GCM, secret.as_ref())
                .expect("the digest is as long as a key");
            (Key::of([b"id", secret.as_ref()]), cipher)
        };
        Self(written.iter().map(derive).collect())
    }

    /// The id of the key that encrypts.
    pub fn current(&self) -> Option<&Key> {
        self.0.first().map(|(id, _)| id)
    }

    pub fn seal(&self, row: &Key, value: &impl Serialize) -> Result<Vec<u8>> {
        let ((_, cipher), mut bytes) =
            (self.0.first().ok_or(StorageError::WrongKey)?, payload::encode(value));
        let nonce = cipher
            .seal_in_place_append_tag(Aad::from(row.0), &mut bytes)
            .map_err(|_| StorageError::WrongKey)?;
        Ok([nonce.as_ref().as_slice(), &bytes].concat())
    }

    pub fn open<T: DeserializeOwned>(&self, row: &Key, sealed: &[u8]) -> Result<T> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>().ok_or(StorageError::WrongKey)?;
        let open = |(_, cipher): &(Key, RandomizedNonceKey)| {
            cipher
                .open_in_place(Nonce::from(nonce), Aad::from(row.0), &mut rest.to_vec())
                .ok()
                .map(|plain| plain.to_vec())
        };
        payload::decode(&self.0.iter().find_map(open).ok_or(StorageError::WrongKey)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_listed_key_opens_a_value_in_its_own_row_alone() {
        let keys = |names: &[&str]| Keys::new(&Vec::from_iter(names.iter().map(|name| name.repeat(16))));
        let (row, other_row) = (Key::of(["a"]), Key::of(["b"]));
        let sealed = keys(&["old"]).seal(&row, &"secret").unwrap();
        assert_eq!(keys(&["new", "old"]).open::<String>(&row, &sealed).unwrap(), "secret");
        assert!(matches!(keys(&["new"]).open::<String>(&row, &sealed), Err(StorageError::WrongKey)));
        assert!(keys(&["old"]).open::<String>(&other_row, &sealed).is_err());
        assert_ne!(keys(&["old"]).seal(&row, &"secret").unwrap(), sealed);
    }
}
