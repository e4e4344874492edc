//! What tools connect to: databases, folders, HTTP services and MCP servers.

pub mod files;
pub mod http;
mod lookup;
pub mod mcp;
pub mod sql;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde_json::Value;

use crate::config_text::{Place, Placed, Problem, Problems};
use crate::oauth::Login;
use crate::storage::Storage;

#[derive(JsonSchema)]
#[schemars(tag = "kind", rename_all = "snake_case")]
pub enum SourceSettings {
    Sql(sql::SqlSourceSettings),
    Files(files::FileSourceSettings),
    Http(http::HttpSourceSettings),
    Mcp(mcp::McpSourceSettings),
}

#[derive(Clone)]
pub enum Source {
    Sql(Arc<sql::SqlSource>),
    Files(Arc<files::FileSource>),
    Http(Arc<http::HttpSource>),
    Mcp(Arc<mcp::McpSource>),
}

impl Source {
    /// Sets a source up without reaching it: one that is down must not stop start-up.
    pub async fn open(name: &str, written: &Placed<Value>, storage: &Arc<Storage>) -> Result<Self, Problem> {
        let at = &written.at;
        let (kind, keys) = at.split_kind(written.value.clone(), &["sql", "files", "http", "mcp"])?;
        let settings = match kind {
            "sql" => SourceSettings::Sql(at.read(keys)?.value),
            "files" => SourceSettings::Files(at.read(keys)?.value),
            "http" => SourceSettings::Http(at.read(keys)?.value),
            _ => SourceSettings::Mcp(at.read(keys)?.value),
        };
        Ok(match settings {
            SourceSettings::Sql(settings) => {
                Self::Sql(sql::SqlSource::open(name, settings, at).await?.into())
            }
            SourceSettings::Files(settings) => {
                Self::Files(files::FileSource::open(name, settings, at).into())
            }
            SourceSettings::Http(settings) => {
                Self::Http(http::HttpSource::open(name, settings, Some(storage), at)?.into())
            }
            SourceSettings::Mcp(settings) => {
                Self::Mcp(mcp::McpSource::open(name, settings, storage, at)?.into())
            }
        })
    }
}

#[derive(Default)]
pub struct Sources {
    by_name: IndexMap<String, Source>,
    /// Each as it was written, so that a reload keeps the connections of those that have not changed.
    written: IndexMap<String, Placed<Value>>,
}

macro_rules! lookups {
    ($($kind:ident: $variant:ident($type:ty)),*) => {$(
        pub fn $kind(&self, name: &str, at: &Place) -> Result<Arc<$type>, Problem> {
            match self.by_name.get(name) {
                Some(Source::$variant(source)) => Ok(Arc::clone(source)),
                Some(_) => Err(at.problem(format!("the source `{name}` is not of kind `{}`", stringify!($kind)))),
                None => Err(at.dangling("source", name, self.by_name.keys().map(String::as_str))),
            }
        }
    )*};
}

impl Sources {
    pub async fn open(
        written: &IndexMap<String, Placed<Value>>,
        previous: Option<&Self>,
        storage: &Arc<Storage>,
        problems: &mut Problems,
    ) -> Self {
        let mut by_name = IndexMap::new();
        for (name, new) in written {
            let is_unchanged = |previous: &&Self| {
                previous
                    .written
                    .get(name)
                    .is_some_and(|old| old.at.file() == new.at.file() && old.value == new.value)
            };
            let source = match previous.filter(is_unchanged).and_then(|previous| previous.by_name.get(name)) {
                Some(kept) => Some(kept.clone()),
                None => problems.keep(Source::open(name, new, storage).await),
            };
            by_name.extend(source.map(|source| (name.clone(), source)));
        }
        Self { by_name, written: written.clone() }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    lookups!(sql: Sql(sql::SqlSource), files: Files(files::FileSource), http: Http(http::HttpSource), mcp: Mcp(mcp::McpSource));

    /// Of a source to which each user logs in.
    pub fn user_login(&self, name: &str) -> Option<&Arc<Login>> {
        let login = match self.by_name.get(name)? {
            Source::Http(source) => source.login(),
            Source::Mcp(source) => source.login(),
            Source::Sql(_) | Source::Files(_) => None,
        };
        login.filter(|login| login.is_per_user())
    }

    pub fn all_files(&self) -> impl Iterator<Item = &Arc<files::FileSource>> {
        self.by_name
            .values()
            .filter_map(|source| if let Source::Files(files) = source { Some(files) } else { None })
    }

    pub fn per_thread(&self) -> Vec<&Arc<files::FileSource>> {
        self.all_files().filter(|source| source.per == Some(files::Per::Thread)).collect()
    }

    pub fn all_sql(&self) -> impl Iterator<Item = &Arc<sql::SqlSource>> {
        self.by_name
            .values()
            .filter_map(|source| if let Source::Sql(sql) = source { Some(sql) } else { None })
    }
}
