//! Finds an interpreter, and asks its `toolyard` package how to start a module and what that must read.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::process::Command;

use crate::config_text::{Place, Problem};
use crate::tool::process::tail;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Language {
    Python,
    Node,
}

/// The package's answer.
#[derive(Deserialize)]
pub struct Layout {
    pub command: Vec<String>,
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The interpreter and its installed packages.
    pub read: Vec<PathBuf>,
    /// Folders of the user's own, where secrets may lie between the source files.
    pub code: Vec<PathBuf>,
    pub extensions: Vec<String>,
}

impl Language {
    pub fn interpreter(self, named: Option<&str>, at: &Place) -> PathBuf {
        // A server that pip installed uses the packages beside it, whether or not that environment is active.
        let in_own_environment = || {
            let programs = std::env::current_exe().ok()?.parent()?.to_owned();
            programs.parent()?.join("pyvenv.cfg").is_file().then(|| programs.join("python3"))
        };
        match (named, self) {
            (Some(path), _) if path.contains('/') => at.resolve(path),
            (Some(name), _) => name.into(),
            (None, Self::Python) => in_own_environment().unwrap_or_else(|| "python3".into()),
            (None, Self::Node) => "node".into(),
        }
    }

    /// Arguments that run the package's `locate` on the ones after them.
    fn locate(self) -> &'static [&'static str] {
        match self {
            // Python would search the working folder first, where a user's file could pass for a standard module.
            Self::Python => {
                &["-c", "import sys; del sys.path[0]; from toolyard._hosting.locate import main; main()"]
            }
            Self::Node => &["--eval", "import('toolyard/locate').then((locate) => locate.main())", "--"],
        }
    }

    fn explain(self, interpreter: &Path, stderr: &str) -> String {
        let shown = interpreter.display();
        match self {
            Self::Python if stderr.contains("No module named 'toolyard") => format!(
                "`{shown}` needs the `toolyard` package, in this server's version or a later one. Install it there with \
                 pip, or name another `interpreter`"
            ),
            Self::Node if stderr.contains("package 'toolyard'") || stderr.contains("subpath './locate'") => {
                "the module needs the `toolyard` package, in this server's version or a later one. Install it with npm, \
                 in the module's folder or one above it"
                    .to_owned()
            }
            Self::Python => format!("`{shown}` is no Python 3.10 or later with a working `toolyard` package. Name another `interpreter`. {}", tail(stderr)),
            Self::Node => format!("`{shown}` is no Node 20.6 or later with a working `toolyard` package. Name another `interpreter`. {}", tail(stderr)),
        }
    }

    /// It runs none of the module.
    pub async fn find(
        self,
        interpreter: Option<&str>,
        module: &str,
        env: &IndexMap<String, String>,
        at: &Place,
    ) -> Result<Layout, Problem> {
        let interpreter = self.interpreter(interpreter, at);
        let (folder, file) = (at.resolve("."), at.resolve(module));
        let mut command = Command::new(&interpreter);
        command
            .args(self.locate())
            .arg(module)
            .arg(&folder)
            .current_dir(file.parent().filter(|_| file.is_file()).unwrap_or(&folder));
        ask(command, env, |stderr| self.explain(&interpreter, stderr), at).await
    }
}

/// Reads the last line that an interpreter prints. It runs outside the sandbox, with the server's variables, which a
/// version manager's shim needs.
pub async fn ask<T: DeserializeOwned>(
    mut command: Command,
    env: &IndexMap<String, String>,
    explain: impl Fn(&str) -> String,
    at: &Place,
) -> Result<T, Problem> {
    // The sandbox will not have these, so they must not be what finds a package.
    for name in ["PYTHONPATH", "PYTHONHOME", "NODE_PATH", "NODE_OPTIONS"] {
        command.env_remove(name);
    }
    let (at, shown) = (at.child("interpreter"), command.as_std().get_program().display().to_string());
    let output =
        tokio::time::timeout(PATIENCE, command.envs(env).stdin(Stdio::null()).kill_on_drop(true).output())
            .await
            .map_err(|_| {
                at.problem(format!("`{shown}` did not answer within {} seconds", PATIENCE.as_secs()))
            })?
            .map_err(|error| {
                at.problem(format!(
                    "cannot run `{shown}`: {error}. Give its path, or a name on the server's PATH"
                ))
            })?;
    let last_line = output.stdout.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice(last_line)
        .map_err(|_| at.problem(explain(&String::from_utf8_lossy(&output.stderr)).trim_end()))
}
