//! What tools do: a file for each kind of body, and one for each toolkit.

pub mod client;
pub mod http;
pub mod process;
pub mod script;
pub mod sql;
pub mod toolkit;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::json::{self, Object};
use crate::model::{CallError, Effect, ErrorCode, Facts, Host, Key, Limits, Native, Outcome};
use crate::oauth::Login;
use crate::script::Workers;
use crate::source::Sources;
use crate::source::files::FileSource;
use crate::template::Scope;

#[async_trait]
pub trait Body: Send + Sync {
    /// Dropping the future must stop the work.
    ///
    /// An error counts as "it may have taken effect" unless it is marked with [`CallError::not_applied`].
    async fn run(&self, call: &Invocation<'_>) -> Outcome;
}

/// One attempt at one call, with its arguments validated and injected.
pub struct Invocation<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub args: &'a Object,
    pub facts: &'a Facts,
    pub host: &'a dyn Host,
    /// That of the body alone, as declared or inferred.
    pub effect: Effect,
    pub is_durable: bool,
    pub deadline: Instant,
    /// How much of the content the model will see.
    pub max_chars: usize,
    /// Longer content is saved to a file, so the body need not shorten it.
    pub overflows: bool,
    pub response_headers: &'a [String],
    /// The user's own, where the body has a `login`.
    pub token: Option<&'a str>,
    /// The same for every attempt at this call, on any replica.
    pub idempotency_key: &'a (dyn Fn() -> Key + Sync),
}

impl Invocation<'_> {
    pub fn scope(&self) -> Scope<'_> {
        Scope::call(self.facts, self.id, self.name, self.args)
            .within(self.deadline.saturating_duration_since(Instant::now()))
    }

    /// How much content is worth giving.
    pub fn room(&self) -> usize {
        if self.overflows { self.facts.limits.result.bytes() / 2 } else { self.max_chars }
    }

    pub fn typed_args<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        json::typed(self.args.clone().into())
            .map_err(|reason| ErrorCode::InvalidArguments.error(reason).not_applied())
    }
}

/// A body, and what the policies around it need to know.
#[derive(Clone)]
pub struct Built {
    pub body: Arc<dyn Body>,
    pub effect: Effect,
    pub reach: Option<Reach>,
    /// It stops itself at the deadline, so as to report its output so far.
    pub keeps_deadline: bool,
    pub pause: Pause,
    pub listing: Option<Listing>,
    pub native: Option<Native>,
    /// It reads the definitions of the tools on offer.
    pub sees_offer: bool,
    /// That of its source, if each user has their own.
    pub login: Option<Arc<Login>>,
}

/// The tools, toolkits and toolsets through which a tool leads the model to others.
#[derive(Clone)]
pub struct Listing {
    pub purpose: Purpose,
    pub tools: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// They are left out of exports, since this tool finds them.
    Search,
    /// A call to this tool is one to the tool that it names.
    Forward,
    /// The model's own code calls them.
    Code,
}

/// How a body can stop halfway, and go on later.
#[derive(Clone, PartialEq)]
pub enum Pause {
    Never,
    /// It gives the whole call to someone else.
    HandsOver,
    /// If its tool is `durable`, by running this code again from its top.
    ByReplay(Code),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// Its text.
    Script(Arc<str>),
    /// Something that changes when its module does.
    Function(Arc<str>),
    /// It is among the call's arguments.
    OfModel,
}

impl Built {
    pub fn new(body: impl Body + 'static, effect: Effect) -> Self {
        Self::around(Arc::new(body), effect)
    }

    pub fn around(body: Arc<dyn Body>, effect: Effect) -> Self {
        let (reach, listing, native) = Default::default();
        Self {
            body,
            effect,
            reach,
            keeps_deadline: false,
            pause: Pause::Never,
            listing,
            native,
            sees_offer: false,
            login: None,
        }
    }

    pub fn listing(self, purpose: Purpose, tools: &[String]) -> Self {
        Self { listing: Some(Listing { purpose, tools: tools.to_vec() }), sees_offer: true, ..self }
    }

    pub fn logged_in_by(self, login: Option<&Arc<Login>>) -> Self {
        Self { login: login.filter(|login| login.is_per_user()).cloned(), ..self }
    }

    /// So that it follows a call in its batch that writes the file.
    pub fn uploading_from(self, files: Option<&Arc<FileSource>>) -> Self {
        files.into_iter().fold(self, |built, files| built.reaching(&files.name, None, false))
    }

    pub fn pausing(self, pause: Pause) -> Self {
        Self { pause, ..self }
    }

    pub fn reaching(self, source: &str, path_argument: Option<&'static str>, writes: bool) -> Self {
        Self { reach: Some(Reach { source: source.to_owned(), path_argument, writes }), ..self }
    }
}

/// The files that a call may touch, so that calls which would race can be put in order.
#[derive(Clone, PartialEq)]
pub struct Reach {
    pub source: String,
    /// The argument that names its file or folder. Without one, it may touch any.
    pub path_argument: Option<&'static str>,
    pub writes: bool,
}

/// What a body is built from, besides its own settings.
pub struct Resources {
    pub sources: Sources,
    pub workers: Arc<Workers>,
    /// The config's files, the storage and the sources' files, which no process may see.
    pub hidden: Vec<PathBuf>,
    pub limits: Limits,
    /// The agents under `routing`, each with its description.
    pub agents: IndexMap<String, Option<String>>,
    /// The folder of each `skills` toolkit that a sandbox can read.
    pub shared_skills: IndexMap<String, PathBuf>,
}
