//! What commands, warm workers, functions and the shell share: a sandbox around a folder, and an account of its files.

mod command;
mod once;
mod remarks;
mod worker;

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;

pub use command::CommandSettings;
pub use once::{Exit, run_once, sandbox_error};
pub use remarks::Remarks;
#[cfg(any(test, feature = "fuzz"))]
pub use worker::fuzz;

use super::{Built, Invocation, Resources};
use crate::config_text::{Place, Problem};
use crate::model::{CallError, Effect, ErrorCode, FileRef, Limits};
use crate::sandbox::{self, Code, Policy, Program};
use crate::source::files::{Entry, FileError, FilePath, FileSource, Folder, Location};

/// The largest file that a process may write where its folder has no quota.
const FILE_SIZE: u64 = 4 << 30;
/// Past this many files in a folder, the rest are not reported.
const FILES_TRACKED: usize = 20_000;
const FILES_REPORTED: usize = 1_000;
const QUOTA_INTERVAL: Duration = Duration::from_millis(200);

/// The keys that everything which starts a process has.
pub struct EnclosureSettings<'a> {
    pub source: Option<&'a str>,
    pub env: &'a IndexMap<String, String>,
    pub read: &'a [PathBuf],
    pub network: bool,
    pub confine: bool,
}

pub struct Enclosure {
    source: Option<Arc<FileSource>>,
    env: Vec<(String, String)>,
    policy: Policy,
    /// Why no process can be confined here, if so.
    unavailable: Option<String>,
}

/// The folder that a process works in, and what it held before the process started.
#[derive(Default)]
pub struct WorkingFolder {
    pub location: Option<Location>,
    before: HashMap<FilePath, Entry>,
    bytes_before: u64,
}

/// Whom a warm process serves. The folder's birth tells it from one that was deleted and made again.
#[derive(Clone, PartialEq)]
pub struct Owner {
    tenant: String,
    folder: Option<(PathBuf, Option<SystemTime>)>,
}

impl Owner {
    pub async fn of(call: &Invocation<'_>, working: &WorkingFolder) -> Self {
        let folder = match working.folder() {
            Some(path) => Some((
                path.to_owned(),
                tokio::fs::metadata(path).await.and_then(|found| found.created()).ok(),
            )),
            None => None,
        };
        Self { tenant: call.facts.caller.space.tenant.clone(), folder }
    }
}

impl Enclosure {
    pub fn new(settings: &EnclosureSettings, resources: &Resources, at: &Place) -> Result<Self, Problem> {
        let source =
            settings.source.map(|name| resources.sources.files(name, &at.child("source"))).transpose()?;
        let policy = Policy {
            confine: settings.confine,
            read: settings.read.iter().map(|path| at.resolve(path)).collect(),
            hidden: resources.hidden.to_vec(),
            network: settings.network,
            landlock_abi_cap: sandbox::landlock_abi_cap(),
            ..Policy::default()
        };
        let env = settings.env.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self {
            source,
            env,
            policy,
            unavailable: sandbox::availability().err().filter(|_| settings.confine),
        })
    }

    pub fn with_code(mut self, code: Code) -> Self {
        self.policy.code = code;
        self
    }

    /// Lets processes read and run the files of this `skills` toolkit.
    pub fn with_skills(
        mut self,
        toolkit: Option<&String>,
        resources: &Resources,
        at: &Place,
    ) -> Result<Self, Problem> {
        let Some(name) = toolkit else { return Ok(self) };
        let missing = || at.child("skills").problem(format!("there is no `skills` toolkit named `{name}`"));
        let folder = resources.shared_skills.get(name).ok_or_else(missing)?;
        self.policy.read.push(folder.clone());
        // Skills are often installed as links.
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let linked = entries.filter(|path| path.is_symlink() && path.join("SKILL.md").is_file());
        self.policy.read.extend(linked.filter_map(|link| link.canonicalize().ok()));
        self.env.push(("SKILLS".to_owned(), folder.display().to_string()));
        Ok(self)
    }

    /// What to tell of a failure that this key might prevent, unless the key cannot be the cause.
    pub fn advice_on(&self, key: &str) -> Option<&'static str> {
        match key {
            "env" => Some("The process has only the variables under its toolkit's `env`."),
            _ if !self.policy.confine => None,
            "read" => Some(
                "The sandbox refused this. To read a path, list it under the toolkit's `read`. Only the folder of its `source`, and $TMPDIR, can be written.",
            ),
            "network" if !self.policy.network => {
                Some("The sandbox has no network unless the toolkit says `network: true`.")
            }
            _ => None,
        }
    }

    /// Wraps a body that runs processes here.
    pub fn built(source: Option<&str>, body: impl super::Body + 'static) -> Built {
        let built = Built { keeps_deadline: true, ..Built::new(body, Effect::Write) };
        match source {
            Some(source) => built.reaching(source, None, true),
            None => built,
        }
    }

    pub fn check(&self) -> Result<(), CallError> {
        let Some(reason) = &self.unavailable else { return Ok(()) };
        let message =
            format!("This tool cannot be sandboxed: {reason}. The operator can set `sandbox: none` for it.");
        Err(ErrorCode::Unavailable.error(message).retryable(false).not_applied())
    }

    pub async fn enter(&self, call: &Invocation<'_>) -> Result<WorkingFolder, CallError> {
        self.check()?;
        let Some(source) = &self.source else {
            return Ok(WorkingFolder::default());
        };
        let location = source.locate_for(call.facts).map_err(CallError::not_applied)?;
        let has_quota = source.quota.is_some();
        let survey =
            move |folder: &Folder| Ok((survey(folder)?, if has_quota { folder.bytes_used()? } else { 0 }));
        let (before, bytes_before) =
            location.work(survey).await.map_err(|error| CallError::from(error).not_applied())?;
        Ok(WorkingFolder {
            before: before.into_iter().map(|entry| (entry.path.clone(), entry)).collect(),
            location: Some(location),
            bytes_before,
        })
    }

    pub fn program(&self, argv: Vec<OsString>, working: &WorkingFolder, limits: &Limits) -> Program {
        let file_size =
            self.source.as_ref().and_then(|source| source.quota).map_or(FILE_SIZE, |quota| quota.0);
        let mut policy = Policy {
            memory: limits.process_memory.0,
            processes: limits.processes,
            file_size,
            ..self.policy.clone()
        };
        if let Some(Location { source, path, .. }) = &working.location {
            if source.read_only { &mut policy.read } else { &mut policy.write }.push(path.clone());
        }
        Program { argv, env: self.env.clone(), policy }
    }
}

fn survey(folder: &Folder) -> Result<Vec<Entry>, FileError> {
    let mut files = Vec::new();
    folder.walk(&FilePath::default(), |entry| {
        files.push(entry);
        if files.len() < FILES_TRACKED { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(files)
}

impl WorkingFolder {
    pub fn folder(&self) -> Option<&std::path::Path> {
        self.location.as_ref().map(|location| location.path.as_path())
    }

    /// A folder that was over its quota already may still be tidied.
    pub async fn check_quota(&self) -> Result<(), CallError> {
        let Some((location, quota)) =
            self.location.as_ref().and_then(|location| Some((location, location.source.quota?)))
        else {
            return Ok(());
        };
        if location.work(Folder::bytes_used).await? > quota.0.max(self.bytes_before) {
            return Err(FileError::OverQuota(quota).into());
        }
        Ok(())
    }

    /// Ends only if the folder grows past its quota.
    pub async fn quota_broken(&self) -> CallError {
        loop {
            tokio::time::sleep(QUOTA_INTERVAL).await;
            if let Err(error) = self.check_quota().await {
                return error;
            }
        }
    }

    /// The files that were made or changed since the process started.
    pub async fn leave(&self) -> Result<Vec<FileRef>, CallError> {
        let Some(location) = &self.location else { return Ok(Vec::new()) };
        self.check_quota().await?;
        let after = location.work(survey).await?;
        let changed = after
            .into_iter()
            .filter(|entry| self.before.get(&entry.path) != Some(entry))
            .take(FILES_REPORTED);
        Ok(changed
            .map(|entry| FileRef {
                source: location.source.name.clone(),
                path: entry.path.rooted(),
                size: entry.size,
            })
            .collect())
    }

    /// A process's output as text, with its folder's path on the server left out.
    pub fn text(&self, output: &[u8]) -> String {
        let text = String::from_utf8_lossy(output);
        match self.folder().and_then(|folder| folder.to_str()) {
            Some(folder) => text.replace(folder, "."),
            None => text.into_owned(),
        }
    }
}

/// The end of what a process wrote, where the reason for a failure usually is.
pub fn tail(text: &str) -> &str {
    const CHARS: usize = 2_000;
    let text = text.trim();
    text.char_indices().nth_back(CHARS).map_or(text, |(at, _)| &text[at..])
}

/// A long output without its middle, since its end must survive truncation.
pub fn shortened(output: &str, room: usize) -> String {
    let (length, end) = (output.chars().count(), tail(output));
    if length <= room {
        return output.trim_end().to_owned();
    }
    let end = end.char_indices().nth_back(room / 2).map_or(end, |(at, _)| &end[at..]);
    let start = crate::text::excerpt(output, room.saturating_sub(end.chars().count() + 70));
    format!("{start}\n[Output truncated: it had {length} characters.]\n{end}")
}

pub fn cannot_start(error: &std::io::Error) -> CallError {
    tracing::warn!(%error, "cannot start a process");
    let refused = match error.kind() {
        std::io::ErrorKind::ArgumentListTooLong => {
            ErrorCode::TooLarge.error("The command is too long. Write it to a file, and run that.")
        }
        std::io::ErrorKind::InvalidInput => {
            ErrorCode::InvalidArguments.error("A command cannot hold a NUL character.")
        }
        kind => ErrorCode::Unavailable.error(format!("The process could not be started: {kind}.")),
    };
    refused.not_applied()
}
