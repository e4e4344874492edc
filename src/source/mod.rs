//! What tools connect to: databases, folders, HTTP services and MCP servers.

pub mod files;
pub mod http;
pub mod mcp;
pub mod sql;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde_json::Value;

use crate::setting::{Place, Placed, Problem};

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
    pub async fn open(name: &str, written: &Placed<Value>) -> Result<Self, Problem> {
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
            SourceSettings::Http(settings) => Self::Http(http::HttpSource::open(name, settings, at)?.into()),
            SourceSettings::Mcp(settings) => Self::Mcp(mcp::McpSource::open(name, settings, at)?.into()),
        })
    }
}

#[derive(Clone, Default)]
pub struct Sources(pub IndexMap<String, Source>);

macro_rules! lookups {
    ($($kind:ident: $variant:ident($type:ty)),*) => {$(
        pub fn $kind(&self, name: &str, at: &Place) -> Result<Arc<$type>, Problem> {
            match self.0.get(name) {
                Some(Source::$variant(source)) => Ok(Arc::clone(source)),
                Some(_) => Err(at.problem(format!("the source `{name}` is not of kind `{}`", stringify!($kind)))),
                None => Err(at.dangling("source", name, self.0.keys().map(String::as_str))),
            }
        }
    )*};
}

impl Sources {
    lookups!(sql: Sql(sql::SqlSource), files: Files(files::FileSource), http: Http(http::HttpSource), mcp: Mcp(mcp::McpSource));

    pub fn all_files(&self) -> impl Iterator<Item = &Arc<files::FileSource>> {
        self.0
            .values()
            .filter_map(|source| if let Source::Files(files) = source { Some(files) } else { None })
    }

    pub fn all_sql(&self) -> impl Iterator<Item = &Arc<sql::SqlSource>> {
        self.0.values().filter_map(|source| if let Source::Sql(sql) = source { Some(sql) } else { None })
    }
}
