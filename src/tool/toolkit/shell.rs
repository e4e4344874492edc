//! The `shell` toolkit: a command line, in a sandbox around a folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Ready;
use crate::config_text::{Place, Problem};
use crate::model::{CallError, ErrorCode, Native, Outcome, Output};
use crate::tool::process::{Enclosure, EnclosureSettings, Exit, WorkingFolder, run_once, shortened};
use crate::tool::{Body, Invocation, Resources};
use crate::{json, text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShellToolkit {
    /// A `files` source: the writable folder and working directory.
    source: Option<String>,
    #[serde(default)]
    env: IndexMap<String, String>,
    /// More paths that commands may read.
    #[serde(default)]
    read: Vec<PathBuf>,
    #[serde(default)]
    network: bool,
    /// A `skills` toolkit, whose files commands can read and run under `$SKILLS`.
    pub skills: Option<String>,
    /// Exports it as the provider's own shell tool, in the formats that have one.
    #[serde(default)]
    native: bool,
}

struct Execute {
    shell: &'static str,
    enclosure: Enclosure,
}

#[derive(Deserialize)]
struct Args {
    command: String,
    /// Of a `shell_call`: the lines of `command`, each to run by itself.
    commands: Option<Vec<String>>,
    timeout_ms: Option<u32>,
    max_output_length: Option<usize>,
}

impl ShellToolkit {
    pub fn build(&self, resources: &Resources, confine: bool, at: &Place) -> Result<Vec<Ready>, Problem> {
        let source = self.source.as_deref();
        let settings =
            EnclosureSettings { source, env: &self.env, read: &self.read, network: self.network, confine };
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let description = format!(
            "Run a shell command and get its output and exit code. It starts in the working folder, so name files by \
             relative paths. It can write only there and in $TMPDIR{}. Nothing that it starts outlives it.",
            if self.network { "" } else { ", and has no network" },
        );
        let params =
            json!({"command": {"type": "string", "maxLength": 100_000, "description": "The command line."}});
        let count = json!({"type": "integer", "minimum": 0, "maximum": u32::MAX});
        let commands = json!({"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 100});
        let enclosure =
            Enclosure::new(&settings, resources, at)?.with_skills(self.skills.as_ref(), resources, at)?;
        Ok(vec![
            Ready::own(
                "execute",
                &description,
                params,
                Enclosure::built(source, Execute { shell, enclosure }),
            )
            .behind(
                self.native.then_some(Native::Execute),
                json!({"commands": commands, "timeout_ms": count, "max_output_length": count}),
            )
            .with_code_in("command"),
        ])
    }
}

#[async_trait]
impl Body for Execute {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let args: Args = call.typed_args()?;
        let working = self.enclosure.enter(call).await?;
        let output = match args.commands {
            None => self.run_one(&args.command, &working, call).await?,
            Some(_) => self.run_each(args, &working, call).await?,
        };
        Ok(Output { files: working.leave().await?, ..output })
    }
}

impl Execute {
    async fn finish(
        &self,
        command: &str,
        working: &WorkingFolder,
        call: &Invocation<'_>,
    ) -> Result<(String, String, i32), CallError> {
        let argv = vec![self.shell.into(), "-c".into(), command.into()];
        let finished =
            run_once(&self.enclosure.program(argv, working, &call.facts.limits), b"", working, call).await?;
        let Exit::Code(exit_code) = finished.exit else {
            let mut error = call.facts.limits.result_too_large();
            error.message += &format!(
                " The command was stopped. Its output began:\n{}",
                text::excerpt(&finished.stdout, 2_000)
            );
            return Err(error);
        };
        Ok((finished.stdout, finished.stderr, exit_code))
    }

    async fn run_one(&self, command: &str, working: &WorkingFolder, call: &Invocation<'_>) -> Outcome {
        // One pipe for both streams keeps their lines in order.
        let (stdout, stderr, exit_code) =
            self.finish(&format!("exec 2>&1; {command}"), working, call).await?;
        let output = stdout + &stderr;
        let content = match call.overflows && output.chars().count() + 30 > call.max_chars {
            // The model reads only the start of what is saved.
            true => format!("[exit code {exit_code}]\n{output}"),
            false => {
                format!("{}\n[exit code {exit_code}]", shortened(&output, call.max_chars.saturating_sub(30)))
            }
        };
        Ok(Output::of(json!({"output": output, "exit_code": exit_code}))
            .with_text(content.trim_start_matches('\n')))
    }

    /// Gives what a `shell_call_output` holds.
    async fn run_each(&self, args: Args, working: &WorkingFolder, call: &Invocation<'_>) -> Outcome {
        // `command` is what policies and approvers saw, and may have changed.
        let commands = args
            .commands
            .filter(|commands| commands.join("\n") == args.command)
            .unwrap_or(vec![args.command]);
        let mut outputs = Vec::new();
        for command in &commands {
            let asked = args
                .timeout_ms
                .filter(|millis| *millis > 0)
                .map(|millis| Instant::now() + Duration::from_millis(millis.into()));
            let call = Invocation {
                deadline: asked.map_or(call.deadline, |asked| asked.min(call.deadline)),
                ..*call
            };
            match self.finish(command, working, &call).await {
                Ok((stdout, stderr, exit_code)) => outputs.push((stdout, stderr, Some(exit_code))),
                Err(error) if outputs.is_empty() && error.code != ErrorCode::Timeout => return Err(error),
                Err(error) => {
                    outputs.push((
                        String::new(),
                        error.message,
                        (error.code != ErrorCode::Timeout).then_some(1),
                    ));
                    break;
                }
            }
        }
        let mut room = args.max_output_length.unwrap_or(usize::MAX);
        loop {
            let list = shell_outputs(&outputs, room);
            if room == 0 || json::to_string(&list).chars().count() <= call.max_chars {
                return Ok(Output::of(list));
            }
            if call.overflows {
                let failure = outputs.iter().map(|(.., code)| code.unwrap_or(1)).find(|code| *code != 0);
                let whole: String =
                    outputs.iter().flat_map(|(stdout, stderr, _)| [stdout.as_str(), stderr]).collect();
                return Ok(Output::of(format!("[exit code {}]\n{whole}", failure.unwrap_or(0))));
            }
            // The list must come through whole, so its longest texts give way.
            room = room.min(call.max_chars) * 3 / 4;
        }
    }
}

/// A command with no exit code timed out.
fn shell_outputs(outputs: &[(String, String, Option<i32>)], room: usize) -> Value {
    let fit =
        |text: &String| if text.chars().nth(room).is_some() { shortened(text, room) } else { text.clone() };
    let outcome = |code: Option<i32>| {
        code.map_or(json!({"type": "timeout"}), |code| json!({"type": "exit", "exit_code": code}))
    };
    outputs.iter().map(|(stdout, stderr, code)| json!({"stdout": fit(stdout), "stderr": fit(stderr), "outcome": outcome(*code)})).collect()
}
