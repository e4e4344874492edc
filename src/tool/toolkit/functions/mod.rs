//! A user's own functions as tools. Their host is the program that started the server, a process that the server
//! starts, or a service, and each speaks the protocol of `docs/protocols.md`.

mod conversation;
mod frames;
pub mod interpreter;
mod link;
mod module;
mod parent;
mod processes;
mod service;

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

#[cfg(any(test, feature = "fuzz"))]
pub use frames::fuzz;
pub use interpreter::Language;
pub use module::ModuleToolkit;
pub use parent::Parent;
pub use service::ServiceToolkit;

use super::{Kit, Ready};
use crate::config_text::{Place, Placed, Problem};
use crate::json::{self, Object};
use crate::model::{Effect, to_tool_name};
use crate::schema::{Arguments, export};
use crate::tool::{Built, Code, Pause};

const PROTOCOL: u32 = 1;

/// A host's answer to `describe`.
#[derive(Deserialize)]
struct Description {
    tools: Vec<Described>,
    /// Changes with the texts of a module. It is empty for a host whose code the server does not load.
    #[serde(skip)]
    version: Arc<str>,
}

#[derive(Clone, Debug, Deserialize)]
struct Described {
    name: String,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
    /// Tool options, as a config would write them.
    #[serde(default)]
    options: Object,
    /// The state may be large, so it is sent only to a function that can read it.
    #[serde(default)]
    reads_state: bool,
}

/// A function, as a call names it to its host.
struct Function {
    name: String,
    reads_state: bool,
    /// It stands in for the body of the tool of this name.
    is_stub: bool,
}

impl Described {
    fn ready(
        &self,
        version: &Arc<str>,
        build: &impl Fn(Function) -> Built,
        at: &Place,
    ) -> Result<Ready, Problem> {
        let at = at.child(&self.name);
        let arguments =
            Arguments::of_function(self.input_schema.clone()).map_err(|reason| at.problem(reason))?;
        let function = Function { name: self.name.clone(), reads_state: self.reads_state, is_stub: false };
        let pause = Pause::ByReplay(Code::Function(Arc::clone(version)));
        let effect = self.options.get("effect").and_then(|effect| Effect::deserialize(effect).ok());
        let built = Built { effect: effect.unwrap_or(Effect::Write), pause, ..build(function) };
        Ok(Ready {
            // A language does not hold its own dates to a `format`.
            output_schema: self.output_schema.clone().map(export::without_formats),
            options: Some(Placed { value: self.options.clone(), at }),
            ..Ready::imported(&to_tool_name(&self.name), &self.description, arguments, built)
        })
    }
}

impl Description {
    fn read(answer: Value, at: &Place) -> Result<Self, Problem> {
        json::typed(answer)
            .map_err(|reason| at.problem(format!("the list of functions is not valid: {reason}")))
    }

    fn kit(&self, build: impl Fn(Function) -> Built, at: &Place) -> Result<Kit, Problem> {
        let mut taken = HashSet::new();
        if let Some(second) = self.tools.iter().find(|tool| !taken.insert(to_tool_name(&tool.name))) {
            let name = to_tool_name(&second.name);
            return Err(
                at.problem(format!("two functions are named `{name}`. Give one of them another `name`"))
            );
        }
        self.tools
            .iter()
            .map(|tool| tool.ready(&self.version, &build, at))
            .collect::<Result<Vec<_>, _>>()
            .map(Kit::from)
    }
}

/// `more` is for a host that has a module to load first.
fn describe(more: Value) -> Value {
    let fields = [("protocol".to_owned(), json!(PROTOCOL))].into_iter().chain(json::into_object(more));
    fields.collect()
}
