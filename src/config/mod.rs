//! Finding and reading the config: its includes, its variables, and what the command line overrides.

mod load;
mod shape;
pub mod starter;
mod variables;

use std::path::PathBuf;
use std::sync::Arc;

pub use shape::json_schema;

use crate::access::{AuthSettings, KeySettings, ServerSettings};
use crate::config_text::{Place, Placed, Problem, Problems, Stamp};
use crate::model::Scope;
use crate::registry::{Definitions, ServerFacts};
use crate::storage::StorageSettings;
use crate::telemetry::TelemetrySettings;
use crate::tool::toolkit::Parent;

const USUAL_FILES: [&str; 2] = ["toolyard.yaml", "config/toolyard.yaml"];

/// Where the config is, and what wins over it.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// The config file [default: toolyard.yaml, then config/toolyard.yaml, then the built-in starter]
    #[arg(long, short, env = "TOOLYARD_CONFIG", global = true)]
    pub config: Option<String>,
    /// The address to listen on [default: 127.0.0.1:8080]
    #[arg(long, env = "TOOLYARD_LISTEN", global = true)]
    pub listen: Option<String>,
    /// Where threads are stored: postgres://... or sqlite://path
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, global = true)]
    pub database_url: Option<String>,
    #[arg(skip)]
    pub parent: Option<Arc<Parent>>,
}

#[derive(Default)]
pub struct Config {
    pub server: ServerSettings,
    pub storage: Placed<StorageSettings>,
    pub auth: Placed<AuthSettings>,
    pub telemetry: TelemetrySettings,
    pub definitions: Definitions,
    pub is_built_in: bool,
    /// What could not be read. Compiling the rest finds more, so that one run reports them all.
    pub problems: Problems,
    pub inputs: Inputs,
}

/// All that a config was read from.
#[derive(Clone, Default)]
pub struct Inputs {
    files: Vec<Stamp>,
    /// Those that `${file:}` names.
    secrets: Vec<Stamp>,
    /// Each glob, and the files that it found.
    patterns: Vec<(String, Vec<PathBuf>)>,
    documents: Vec<Place>,
}

impl Inputs {
    /// A file that is being saved is empty for a moment, and that must not read as "no tools and no auth".
    pub fn is_empty(&self) -> bool {
        self.files.first().is_some_and(Stamp::was_empty)
    }

    /// Whether any of them has changed since it was read, or an include would find other files.
    pub fn are_stale(&self) -> bool {
        self.files.iter().chain(&self.secrets).any(Stamp::is_stale)
            || self.documents.iter().flat_map(Place::dependencies).any(|stamp| stamp.is_stale())
            || self
                .patterns
                .iter()
                .any(|(pattern, found)| load::matching(pattern).is_ok_and(|now| now != *found))
    }
}

/// An empty variable is how a compose file says "not set".
fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.trim().is_empty())
}

fn variable(name: &str) -> Option<String> {
    given(std::env::var(name).ok())
}

impl Config {
    pub fn load(options: &Options) -> Self {
        let named = given(options.config.clone()).map(PathBuf::from);
        let found = named.or_else(|| USUAL_FILES.into_iter().map(PathBuf::from).find(|file| file.exists()));
        let (listen, database_url) = (given(options.listen.clone()), given(options.database_url.clone()));
        let inline = options.parent.as_ref().and_then(|parent| parent.config.clone());
        let mut loader =
            load::Loader::new(listen.is_some(), database_url.is_some(), found.is_none() && inline.is_none());
        match inline {
            Some(config) => loader.read_document(config, &Place::named("config")),
            None => match found.map_or_else(starter::unpack, Ok) {
                Ok(file) => loader.read_file(&file),
                Err(error) => loader.config.problems.push(Problem::in_file(
                    "data".as_ref(),
                    None,
                    format!("cannot unpack the starter here: {error}"),
                )),
            },
        }
        let mut config = loader.config;
        options.parent.iter().for_each(|parent| config.definitions.add_parent(parent));
        config.server.listen = listen.unwrap_or(config.server.listen);
        if let Some(url) = database_url {
            config.storage =
                Placed { value: StorageSettings { url, ..config.storage.value }, at: Place::default() };
        }
        config.apply_environment();
        let read = config.inputs.files.iter().chain(&config.inputs.secrets);
        config.definitions.files = read.map(|file| file.path.clone()).collect();
        config.definitions.secret_keys = config.auth.secret_keys();
        let ServerSettings { public_url, mcp_approvals, .. } = config.server.clone();
        config.definitions.server = ServerFacts { public_url, mcp_approvals };
        config
    }

    /// What a container needs to set without a config of its own.
    fn apply_environment(&mut self) {
        let auth = &mut self.auth.value;
        if let Some(key) =
            variable("TOOLYARD_API_KEY").filter(|key| !auth.keys.iter().any(|known| known.key == *key))
        {
            let scopes = Some(vec![Scope::Execute, Scope::Approve, Scope::Admin]);
            auth.keys.push(KeySettings {
                name: "TOOLYARD_API_KEY".to_owned(),
                key,
                tenant: None,
                scopes,
                tools: None,
                context: Default::default(),
            });
        }
        auth.anonymous |= variable("TOOLYARD_ANONYMOUS").is_some_and(|value| value == "true" || value == "1");
        match variable("TOOLYARD_DRAIN_DELAY").map(|delay| delay.parse()) {
            Some(Ok(delay)) => self.server.drain_delay = delay,
            Some(Err(reason)) => self.problems.push(Place::named("TOOLYARD_DRAIN_DELAY").problem(reason)),
            None => {}
        }
        let hosts = variable("TOOLYARD_ALLOWED_HOSTS").unwrap_or_default();
        self.server
            .allowed_hosts
            .extend(hosts.split(',').map(str::trim).filter(|host| !host.is_empty()).map(str::to_owned));
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(mut document: serde_json::Value, at: &crate::config_text::Place) {
    let lookup = |name: &str| (name.len() > 1).then(|| "${value}".to_owned()).ok_or_else(String::new);
    variables::substitute(&mut document, at, false, &lookup, &mut Default::default());
}
