//! The `python` and `node` toolkits: a module's functions, in a sandboxed process.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::conversation::Lost;
use super::frames::Line;
use super::interpreter::Language;
use super::processes::{Company, Launch, NotLoaded, Processes};
use super::{Description, Function, describe};
use crate::config_text::{Place, Problem};
use crate::json;
use crate::model::{CallError, ErrorCode, Key, Outcome, Output};
use crate::sandbox::{Code, Program};
use crate::tool::process::{Enclosure, EnclosureSettings, Owner, WorkingFolder, sandbox_error};
use crate::tool::toolkit::{Kit, Wanted};
use crate::tool::{Body, Built, Invocation, Resources};

/// The calls that may each have a process to themselves, to find which of them kills it.
const MOST_ALONE: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModuleToolkit {
    /// A file, found from the config, or a name to import.
    module: String,
    /// A path, or a name on the server's `PATH`. It needs the `toolyard` package.
    interpreter: Option<String>,
    /// The most processes for one tenant and folder; 1 unless given. Each runs many calls at once.
    workers: Option<NonZeroUsize>,
    /// A `files` source: the writable folder and working directory.
    source: Option<String>,
    #[serde(default)]
    env: IndexMap<String, String>,
    /// More paths that the functions may read.
    #[serde(default)]
    read: Vec<PathBuf>,
    #[serde(default)]
    network: bool,
}

struct Module {
    name: String,
    command: Vec<String>,
    enclosure: Enclosure,
    processes: Processes,
    alone: Semaphore,
}

struct InModule {
    module: Arc<Module>,
    function: Function,
}

impl ModuleToolkit {
    pub async fn build(
        &self,
        language: Language,
        resources: &Resources,
        wanted: &Wanted,
        at: &Place,
    ) -> Result<Kit, Problem> {
        let began = SystemTime::now();
        at.depend_on(&self.module);
        let layout = language.find(self.interpreter.as_deref(), &self.module, &self.env, at).await?;
        let settings = EnclosureSettings {
            source: self.source.as_deref(),
            env: &layout.env.into_iter().chain(self.env.clone()).collect(),
            read: &[self.read.as_slice(), &layout.read].concat(),
            network: self.network,
            confine: wanted.confine,
        };
        let code = Code { folders: layout.code, extensions: layout.extensions };
        let enclosure = Enclosure::new(&settings, resources, at)?.with_code(code);
        enclosure.check().map_err(|error| at.problem(error.message))?;

        let mut launch = Launch {
            module: self.module.clone(),
            describe: describe(json!({"only": wanted.exact_names()})),
            longest_line: Line::longest(&resources.limits).max(64 << 20),
        };
        let program = enclosure.program(argv(&layout.command), &WorkingFolder::default(), &resources.limits);
        let (host, mut answer) = match launch.start(&program, None).await {
            Ok(started) => started,
            Err(reason) => return Err(self.not_loaded(&reason, &enclosure, began, at)),
        };
        watch(&answer, began, at);
        // Later processes load these texts, whatever has been saved over them since.
        launch.describe["sources"] = answer.get_mut("sources").map(Value::take).unwrap_or_default();

        let version = version_of(&launch.describe["sources"]);

        // A process is confined to its folder when it starts, and this one was given none.
        let spare = self.source.is_none().then_some(host);
        let module = Arc::new(Module {
            name: self.module.clone(),
            command: layout.command,
            enclosure,
            processes: Processes::new(launch, self.workers.map_or(1, usize::from), spare),
            alone: Semaphore::new(MOST_ALONE),
        });
        let build = |function| Built {
            keeps_deadline: false,
            ..Enclosure::built(self.source.as_deref(), InModule { module: Arc::clone(&module), function })
        };
        Description { version, ..Description::read(answer, at)? }.kit(build, at)
    }

    fn not_loaded(
        &self,
        reason: &NotLoaded,
        enclosure: &Enclosure,
        began: SystemTime,
        at: &Place,
    ) -> Problem {
        let account = match reason {
            NotLoaded::Failed(error) => error.message.clone(),
            NotLoaded::Refused(error) => {
                watch(error, began, at);
                let advice = error["needs"].as_str().and_then(|key| enclosure.advice_on(key));
                let parts = [error["message"].as_str(), error["traceback"].as_str(), advice];
                parts.into_iter().flatten().map(str::trim_end).collect::<Vec<_>>().join("\n")
            }
        };
        at.child("module").problem(format!("cannot load `{}`: {}", self.module, account.trim_end()))
    }
}

/// Reloads the config when a file that the module was loaded from changes.
fn watch(answer: &Value, since: SystemTime, at: &Place) {
    json::items(&answer["files"])
        .iter()
        .filter_map(Value::as_str)
        .for_each(|file| at.depended_on(file, since));
}

/// By the texts alone, since another replica may have them in another folder.
fn version_of(sources: &Value) -> Arc<str> {
    let mut texts: Vec<_> =
        sources.as_object().into_iter().flatten().map(|(_, text)| json::to_vec(text)).collect();
    texts.sort_unstable();
    Key::of(texts).to_string().into()
}

fn argv(command: &[String]) -> Vec<std::ffi::OsString> {
    command.iter().map(Into::into).collect()
}

impl Module {
    fn program(&self, working: &WorkingFolder, call: &Invocation) -> (Program, Option<PathBuf>) {
        let program = self.enclosure.program(argv(&self.command), working, &call.facts.limits);
        (program, working.folder().map(Into::into))
    }

    fn unavailable(&self, reason: NotLoaded) -> CallError {
        match reason {
            NotLoaded::Failed(error) => error,
            NotLoaded::Refused(error) => {
                let (message, traceback) = (error["message"].as_str(), error["traceback"].as_str());
                tracing::warn!(module = self.name, reason = message, traceback, "a module did not load");
                ErrorCode::Unavailable
                    .error("The tool's code could not be loaded. The server's log says why.")
            }
        }
        .not_applied()
    }

    /// The error says how the process died.
    async fn run_in(
        &self,
        company: Company,
        function: &Function,
        working: &WorkingFolder,
        call: &Invocation<'_>,
    ) -> Result<Outcome, String> {
        let _alone = if company == Company::Nobody { self.alone.acquire().await.ok() } else { None };
        let owner = Owner::of(call, working).await;
        let mut lease = self.processes.lease(&owner, company, || self.program(working, call));
        let host = match tokio::time::timeout_at(call.deadline, lease.host()).await {
            Ok(Ok(host)) => host,
            Ok(Err(reason)) => return Ok(Err(self.unavailable(reason))),
            Err(_) => {
                let message = format!("`{}` timed out while its code was still loading.", call.name);
                return Ok(Err(ErrorCode::Timeout.error(message).not_applied()));
            }
        };
        host.remarks.lock().also_mask(&call.facts.secrets);
        lease.running = Some(call.host);
        let (mut exchange, advise) = (host.link.open(), |key: &str| self.enclosure.advice_on(key));
        let ended = tokio::select! {
            biased;
            ended = exchange.call(function, &advise, call) => ended,
            error = working.quota_broken(), if working.location.is_some() => return Ok(Err(error)),
        };
        match ended {
            Ok(outcome) => {
                lease.running = None;
                Ok(outcome)
            }
            Err(Lost) => {
                let (ending, stderr) = host.ending().await;
                tracing::warn!(module = self.name, tool = call.name, "a call's process {ending}");
                Err(sandbox_error(&stderr).map_or(format!("Its process {ending}."), |error| error.message))
            }
        }
    }
}

#[async_trait]
impl Body for InModule {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let working = self.module.enclosure.enter(call).await?;
        let mut death = String::new();
        for company in [Company::Anyone, Company::OtherSuspects, Company::Nobody] {
            death = match self.module.run_in(company, &self.function, &working, call).await {
                Ok(Ok(output)) => return Ok(Output { files: working.leave().await?, ..output }),
                Ok(Err(error)) => return Err(error),
                Err(death) => death,
            };
            if !call.host.start_over() {
                let unknown = CallError::outcome_unknown();
                return Err(CallError { message: format!("{} {death}", unknown.message), ..unknown });
            }
        }
        Err(ErrorCode::ToolError
            .error(format!("`{}` crashed each time. {death}", call.name))
            .typed("ProcessDied"))
    }
}
