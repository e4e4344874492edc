//! JavaScript, run in worker processes so that a deadline holds even inside a native call.
//!
//! Calls share a worker and its frozen context, which makes one cost microseconds. A script can act only
//! through its host, so a call whose worker stalls or dies is replayed on another from a journal of the
//! host's answers, and nothing that it did happens twice.

mod heap;
mod link;
mod pool;
mod protocol;
mod requests;
mod run;
mod strain;
mod typescript;
mod worker;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub use pool::Workers;
pub use protocol::Role;
pub use requests::Run;
pub use run::Returned;
pub use worker::serve;

use self::run::Unparsed;
use crate::config_text::{Place, Problem};

/// The hidden subcommand that turns this program into a worker.
pub const WORKER_COMMAND: &str = "script-worker";

/// A script as a config gives it.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected JavaScript, or {file: path}")]
pub enum ScriptSettings {
    Inline(String),
    File { file: PathBuf },
}

impl ScriptSettings {
    /// Reads the script, and has a worker parse it.
    pub async fn load(&self, role: Role, workers: &Workers, at: &Place) -> Result<Script, Problem> {
        let source = match self {
            Self::Inline(source) => source.clone(),
            Self::File { file } => crate::text::read_file(&at.depend_on(file))
                .map_err(|error| at.problem(format!("cannot read {}: {error}", file.display())))?,
        };
        let script = Script::new(role, &source);
        match workers.check(&script).await {
            Ok(()) => Ok(script),
            Err(Unparsed::Syntax(error)) => Err(at.problem(format!("the script does not parse: {error}"))),
            Err(Unparsed::NoWorker(reason)) => {
                Err(at.problem(format!("the script could not be checked: {reason}")).passing())
            }
        }
    }
}

#[derive(Clone)]
pub struct Script {
    id: u64,
    role: Role,
    source: Arc<str>,
    reads: Reads,
}

/// The parts of `rt` that cost something to send, and that this script might read.
#[derive(Clone, Copy)]
struct Reads {
    state: bool,
    context: bool,
    tools: bool,
}

impl Script {
    /// One that has been checked before.
    pub fn of_tool(source: &str) -> Self {
        Self::new(Role::Tool, source)
    }

    /// The runtime's own function, which takes a model's code as its input.
    pub fn for_models_code() -> Self {
        Self::new(Role::ModelsCode, "")
    }

    pub fn reads_tools(&self) -> bool {
        self.reads.tools
    }

    pub fn source(&self) -> Arc<str> {
        Arc::clone(&self.source)
    }

    fn new(role: Role, source: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        (role, source).hash(&mut hasher);
        let reads = |member| might_read(source, member);
        let reads = Reads { state: reads("state"), context: reads("context"), tools: reads("tools") };
        Self { id: hasher.finish(), role, source: source.into(), reads }
    }
}

/// False only where every mention of `rt` names some other member.
fn might_read(source: &str, member: &str) -> bool {
    let is_name_char = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut after_rt = (source.match_indices("rt"))
        .map(|(at, _)| (&source[..at], &source[at + 2..]))
        .filter(|(before, after)| !before.ends_with(is_name_char) && !after.starts_with(is_name_char));
    ["arguments", "eval", "\\u"].iter().any(|way_around| source.contains(way_around))
        || after_rt.any(|(_, after)| {
            after
                .strip_prefix('.')
                .is_none_or(|name| name.starts_with(member) || !name.starts_with(is_name_char))
        })
}

#[cfg(test)]
mod tests {
    use super::might_read;

    #[test]
    fn state_is_withheld_only_from_scripts_that_cannot_reach_it() {
        for source in
            ["rt.state.n", "const {state} = rt", "rt['state']", "f(rt)", "arguments[1]", "rt.\nstate"]
        {
            assert!(might_read(source, "state"), "{source}");
        }
        for source in ["return args.state", "await rt.sleep(1); sort(cart)"] {
            assert!(!might_read(source, "state"), "{source}");
        }
    }
}
