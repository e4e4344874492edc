//! The `kernel` toolkit: a Python session for each thread.

mod session;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use self::session::{Ran, Session, Sessions};
use super::functions::interpreter::{Language, ask};
use super::{Ready, Wanted};
use crate::config_text::{Place, Problem};
use crate::json;
use crate::model::{Block, CallError, Content, ErrorCode, Key, Outcome, Output, Service};
use crate::tool::process::{Enclosure, EnclosureSettings, Owner, WorkingFolder, shortened, tail};
use crate::tool::{Body, Invocation, Resources};
use crate::units::Period;

/// A file in the working folder must not pass for a standard module while the driver imports its own.
const DRIVER: &str = concat!("import sys; del sys.path[0]\n", include_str!("driver.py"));
const SESSIONS: usize = 16;
const IDLE: Duration = Duration::from_secs(30 * 60);
const LOST: &str =
    "[This is a new Python session. The variables of earlier calls are lost. The files are not.]\n";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelToolkit {
    /// A `files` source: the writable folder and working directory.
    source: Option<String>,
    /// A path, or a name on the server's `PATH`. The code can import what is installed for it.
    interpreter: Option<String>,
    /// The most sessions on one replica; 16 unless given. The one idle the longest makes room.
    sessions: Option<NonZeroUsize>,
    /// How long a session lasts with no call; 30m unless given.
    idle: Option<Period>,
    #[serde(default)]
    env: IndexMap<String, String>,
    /// More paths that the code may read.
    #[serde(default)]
    read: Vec<PathBuf>,
    #[serde(default)]
    network: bool,
    /// A `skills` toolkit, whose files the code can read and run under `$SKILLS`.
    pub skills: Option<String>,
}

/// What the driver says of its interpreter.
#[derive(Deserialize)]
struct Installation {
    executable: PathBuf,
    read: Vec<PathBuf>,
}

struct RunPython {
    executable: PathBuf,
    enclosure: Enclosure,
    sessions: Arc<Sessions>,
}

impl KernelToolkit {
    pub async fn build(
        &self,
        resources: &Resources,
        wanted: &Wanted,
        at: &Place,
    ) -> Result<Vec<Ready>, Problem> {
        let interpreter = Language::Python.interpreter(self.interpreter.as_deref(), at);
        let mut command = Command::new(&interpreter);
        command.args(["-c", DRIVER, "locate"]).current_dir(at.resolve("."));
        let explain = |stderr: &str| {
            format!("`{}` is no Python 3.10 or later. {}", interpreter.display(), tail(stderr))
        };
        let Installation { executable, read } = ask(command, &self.env, explain, at).await?;

        let (source, read) = (self.source.as_deref(), &[self.read.as_slice(), &read].concat());
        let settings = EnclosureSettings {
            source,
            env: &self.env,
            read,
            network: self.network,
            confine: wanted.confine,
        };
        let enclosure =
            Enclosure::new(&settings, resources, at)?.with_skills(self.skills.as_ref(), resources, at)?;
        let (most, idle) =
            (self.sessions.map_or(SESSIONS, usize::from), self.idle.map_or(IDLE, |idle| idle.0));
        let program = enclosure.program(Vec::new(), &WorkingFolder::default(), &resources.limits);
        let identity = (&wanted.prefix, &executable, source, most, idle, program.env, program.policy);
        let sessions = Sessions::shared(Key::of([json::to_vec(&identity)]), most, idle);
        // With no folder, a message's calls must still reach the session in their order.
        let built =
            Enclosure::built(source.or(Some("(python)")), RunPython { executable, enclosure, sessions });
        let description = format!(
            "Run Python in a session whose variables last from call to call. You get what it prints, the value of its last \
             expression, and each matplotlib figure as an image. It starts in the working folder, so name files by relative \
             paths. It cannot install packages{}.",
            if self.network { "" } else { ", and has no network" },
        );
        let params =
            json!({"code": {"type": "string", "maxLength": 200_000, "description": "The Python code."}});
        Ok(vec![Ready::own("run_python", &description, params, built).with_code_in("code")])
    }
}

#[async_trait]
impl Body for RunPython {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let working = self.enclosure.enter(call).await?;
        let thread = call.facts.thread_id.as_ref().map(|id| call.facts.caller.space.thread_key(id));
        let _turn = self.sessions.turn(thread).await;
        let owner = Owner::of(call, &working).await;
        // The count is stored, so a session knows when another replica has served its thread meanwhile.
        let earlier_calls = match thread {
            Some(_) => {
                let counted = call.host.serve(Service::CountUse { tool: call.name.to_owned() }).await;
                counted.map_err(CallError::not_applied)?.result.as_u64().unwrap_or(1).saturating_sub(1)
            }
            None => 0,
        };
        let kept =
            self.sessions.take(thread).filter(|kept| kept.owner == owner && kept.calls == earlier_calls);
        let notice = if kept.is_none() && earlier_calls > 0 { LOST } else { "" };
        let mut session = match kept {
            Some(session) => session,
            None => {
                let argv = vec![self.executable.clone().into(), "-u".into(), "-c".into(), DRIVER.into()];
                Session::start(&self.enclosure.program(argv, &working, &call.facts.limits), &working, owner)
                    .await?
            }
        };
        let outcome = match session.run(&working, call).await {
            Ok(ran) => {
                session.calls = earlier_calls + 1;
                self.sessions.put_back(thread, session);
                answer(ran, notice, &working, call).await
            }
            Err(error) => Err(error),
        };
        outcome.map_err(|error| CallError { message: format!("{notice}{}", error.message), ..error })
    }
}

async fn answer(ran: Ran, notice: &str, working: &WorkingFolder, call: &Invocation<'_>) -> Outcome {
    let Ran { printed, value, error, timed_out, figures } = ran;
    let last =
        error.as_ref().or(value.as_ref()).map(|text| working.text(text.as_bytes())).unwrap_or_default();
    let gap = if printed.is_empty() || printed.ends_with('\n') { "" } else { "\n" };
    let room = if error.is_some() { call.max_chars } else { call.room() };
    let shown = shortened(&format!("{printed}{gap}{last}"), room.saturating_sub(400).max(room / 2));
    if timed_out {
        return Err(ErrorCode::Timeout
            .error(format!("The code timed out and was interrupted. Its variables are kept.\n{shown}")));
    }
    if error.is_some() {
        let unseen =
            if figures.is_empty() { "" } else { "\n[Figures are not shown with an error. Draw them again.]" };
        return Err(ErrorCode::ToolError.error(shown + unseen).typed("PythonError"));
    }
    let result = json!({"output": printed, "value": value.map(|_| last), "figures": figures.len()});
    let text = format!(
        "{notice}{}",
        if shown.is_empty() && figures.is_empty() { "[It ran, and printed nothing.]" } else { &shown }
    );
    let images = figures.into_iter().map(|base64| Block::Image { base64, mime_type: "image/png".to_owned() });
    let blocks = (!text.is_empty()).then_some(Block::Text { text }).into_iter().chain(images).collect();
    Ok(Output {
        content: Some(Content::from_blocks(blocks)),
        files: working.leave().await?,
        ..Output::of(result)
    })
}
