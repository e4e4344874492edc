//! Namespaces as byte paths, in which a prefix can match whole segments only.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ItemStore;
use crate::model::{Key, Refusal, check_id};
use crate::paging::{self, Paging};

/// The least byte, so that paths sort as their namespaces do. Within a segment it is escaped.
const SEGMENT_END: u8 = 0;
const MAX_PATH_BYTES: usize = 2048;

pub fn path(tenant: &str, namespace: &[String]) -> Result<Vec<u8>, Refusal> {
    let mut path = Key::of([tenant]).0.to_vec();
    for segment in namespace {
        check_id("Each segment of `namespace`", segment)?;
        let escaped = segment.replace('\x01', "\x01\x02").replace('\0', "\x01\x01");
        path.extend(escaped.bytes().chain([SEGMENT_END]));
    }
    if path.len() > MAX_PATH_BYTES {
        return Err(Refusal::invalid(format!("`namespace` may be at most {MAX_PATH_BYTES} bytes in all.")));
    }
    Ok(path)
}

pub fn segments(path: &[u8]) -> Vec<String> {
    let after_tenant = path.get(size_of::<Key>()..).unwrap_or_default();
    let segments = after_tenant.split(|byte| *byte == SEGMENT_END).filter(|segment| !segment.is_empty());
    segments
        .map(|escaped| String::from_utf8_lossy(escaped).replace("\x01\x01", "\0").replace("\x01\x02", "\x01"))
        .collect()
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamespaceQuery {
    /// Only namespaces that start with these segments.
    #[serde(alias = "namespace")]
    pub prefix: Vec<String>,
    /// Only namespaces that end with these segments.
    pub suffix: Vec<String>,
    /// Cuts each namespace to this many segments.
    pub max_depth: Option<usize>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NamespaceList {
    pub namespaces: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl ItemStore {
    /// Erases these namespaces, and all that are below them. If one is not valid, none is erased.
    pub async fn erase(&self, tenant: &str, namespaces: &[Vec<String>]) -> Result<(), Refusal> {
        if namespaces.iter().any(Vec::is_empty) {
            return Err(Refusal::invalid("`namespace` needs at least one segment."));
        }
        for path in
            namespaces.iter().map(|namespace| path(tenant, namespace)).collect::<Result<Vec<_>, _>>()?
        {
            self.storage.delete_items_under(&path).await?;
        }
        Ok(())
    }

    pub async fn namespaces(&self, tenant: &str, query: NamespaceQuery) -> Result<NamespaceList, Refusal> {
        const PATHS_PER_QUERY: usize = 500;
        let paging = Paging { limit: query.limit, cursor: query.cursor };
        let limit = paging.limit_or(100)?;
        let prefix = path(tenant, &query.prefix)?;
        let mut start = path(tenant, &paging.position::<Vec<String>>()?.unwrap_or_default())?;
        let mut namespaces = Vec::<Vec<String>>::new();
        loop {
            let paths = self.storage.item_paths(&prefix, &start, PATHS_PER_QUERY).await?;
            for whole in
                paths.iter().map(|path| segments(path)).filter(|whole| whole.ends_with(&query.suffix))
            {
                let shown = &whole[..whole.len().min(query.max_depth.unwrap_or(usize::MAX))];
                if namespaces.last().is_some_and(|last| last == shown) {
                    continue;
                }
                if namespaces.len() == limit {
                    return Ok(NamespaceList { namespaces, next_cursor: Some(paging::cursor(&whole)) });
                }
                namespaces.push(shown.to_vec());
            }
            match paths.last() {
                Some(last) if paths.len() == PATHS_PER_QUERY => start = [last, &[0][..]].concat(),
                _ => return Ok(NamespaceList { namespaces, next_cursor: None }),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_nest_and_sort_as_their_namespaces_do() {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut namespace = || -> Vec<String> {
            (0..rng.u8(..4))
                .map(|_| {
                    rng.choice(["u", "u1", "u.1", "u\0", "u\x01\x01", "\0\x02", "%", "é"]).unwrap().to_owned()
                })
                .collect()
        };
        for _ in 0..3_000 {
            let (short, long) = (namespace(), namespace());
            let [short_path, long_path] = [&short, &long].map(|namespace| path("t", namespace).unwrap());
            assert_eq!(long_path.starts_with(&short_path), long.starts_with(&short));
            assert_eq!(long_path.cmp(&short_path), long.cmp(&short));
            assert_eq!(segments(&long_path), long);
        }
    }
}
