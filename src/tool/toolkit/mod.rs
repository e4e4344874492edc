//! Ready-made groups of tools.

mod code;
mod files;
mod functions;
mod jobs;
mod kernel;
mod mcp;
mod memory;
mod openapi;
mod search;
mod shell;
mod skills;
mod sql;
mod subagents;
mod todos;
mod wanted;
mod web;

#[cfg(any(test, feature = "fuzz"))]
pub use {files::fuzz as fuzz_files, functions::fuzz as fuzz_functions, openapi::fuzz as fuzz_openapi};

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde_json::{Value, json};

pub use functions::Parent;
pub use wanted::Wanted;
pub use web::html_to_text;

use self::functions::Language;
use super::{Built, Resources};
use crate::config_text::{Place, Placed, Problem};
use crate::json::{self, Object};
use crate::model::{Native, to_tool_name};
use crate::schema::{Arguments, Param, UNLISTED};

/// The keys that belong to one kind of toolkit.
#[derive(JsonSchema)]
#[schemars(tag = "kind", rename_all = "snake_case")]
pub enum ToolkitSettings {
    Files(files::FilesToolkit),
    Sql(sql::SqlToolkit),
    Shell(shell::ShellToolkit),
    Web(web::WebToolkit),
    Memory(memory::MemoryToolkit),
    Todos(todos::TodosToolkit),
    Jobs(jobs::JobsToolkit),
    Subagents(subagents::SubagentsToolkit),
    Search(search::SearchToolkit),
    Code(code::CodeToolkit),
    Kernel(kernel::KernelToolkit),
    Skills(skills::SkillsToolkit),
    Openapi(openapi::OpenApiToolkit),
    Mcp(mcp::McpToolkit),
    Python(functions::ModuleToolkit),
    Node(functions::ModuleToolkit),
    Functions(functions::ServiceToolkit),
    #[schemars(skip)]
    Parent(Arc<Parent>),
}

/// One tool of a toolkit, before the config's options are laid over it.
pub struct Ready {
    pub name: String,
    pub description: String,
    pub arguments: Arguments,
    pub output_schema: Option<Value>,
    pub tags: Vec<String>,
    pub uses_store: bool,
    /// Options that its author gave it, as a config would write them.
    pub options: Option<Placed<Object>>,
    pub built: Built,
}

#[derive(Default)]
pub struct Kit {
    pub tools: Vec<Ready>,
    /// What could not be imported, and why.
    pub skipped: Vec<String>,
    /// The names and tags of all that it has, where `tools` are only those that were wanted and could be imported.
    pub names: Vec<String>,
    pub tags: BTreeSet<String>,
    /// Its source is down, so its tools are not known yet.
    pub pending: bool,
}

impl From<Vec<Ready>> for Kit {
    fn from(tools: Vec<Ready>) -> Self {
        Self { tools, ..Self::default() }
    }
}

impl Kit {
    fn pending(source: &str) -> Self {
        Self {
            pending: true,
            skipped: vec![format!(
                "the source `{source}` is down or still starting, so its tools will load when it answers"
            )],
            ..Self::default()
        }
    }
}

/// A name that every provider takes, numbered if an earlier one came out the same.
fn unique_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let name = to_tool_name(wanted);
    let stem = &name[..name.len().min(58)];
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    [name.clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

impl Ready {
    fn imported(name: &str, description: &str, arguments: Arguments, built: Built) -> Self {
        let (name, description) = (name.to_owned(), description.to_owned());
        Self {
            name,
            description,
            arguments,
            output_schema: None,
            tags: Vec::new(),
            uses_store: false,
            options: None,
            built,
        }
    }

    /// A tool of Toolyard's own, with `params` as a config would write them.
    fn own(name: &str, description: &str, params: Value, built: Built) -> Self {
        let arguments =
            json::typed::<IndexMap<String, Param>>(params).and_then(|params| Arguments::from_params(&params));
        Self::imported(name, description, arguments.expect("built-in parameters are valid"), built)
    }

    /// Under `native: true` it stands behind a provider's own tool, whose calls may have these `params` too.
    fn behind(self, native: Option<Native>, params: Value) -> Self {
        let Some(native) = native else { return self };
        let mut params = json::into_object(params);
        params.values_mut().for_each(|param| json::merge(param, &json!({"required": false, UNLISTED: true})));
        let arguments = self.arguments.overlaid(params).expect("built-in parameters are valid");
        Self { arguments, built: Built { native: Some(native), ..self.built }, ..self }
    }

    fn with_code_in(self, parameter: &'static str) -> Self {
        Self { arguments: self.arguments.with_code_in(parameter), ..self }
    }
}

impl ToolkitSettings {
    pub fn read(written: Value, at: &Place) -> Result<Self, Problem> {
        const KINDS: &[&str] = &[
            "files",
            "sql",
            "shell",
            "web",
            "memory",
            "todos",
            "jobs",
            "subagents",
            "search",
            "code",
            "kernel",
            "skills",
            "openapi",
            "mcp",
            "python",
            "node",
            "functions",
        ];
        let (kind, keys) = at.split_kind(written, KINDS)?;
        Ok(match kind {
            "files" => Self::Files(at.read(keys)?.value),
            "sql" => Self::Sql(at.read(keys)?.value),
            "shell" => Self::Shell(at.read(keys)?.value),
            "web" => Self::Web(at.read(keys)?.value),
            "memory" => Self::Memory(at.read(keys)?.value),
            "todos" => Self::Todos(at.read(keys)?.value),
            "jobs" => Self::Jobs(at.read(keys)?.value),
            "subagents" => Self::Subagents(at.read(keys)?.value),
            "search" => Self::Search(at.read(keys)?.value),
            "code" => Self::Code(at.read(keys)?.value),
            "kernel" => Self::Kernel(at.read(keys)?.value),
            "skills" => Self::Skills(at.read(keys)?.value),
            "openapi" => Self::Openapi(at.read(keys)?.value),
            "mcp" => Self::Mcp(at.read(keys)?.value),
            "python" => Self::Python(at.read(keys)?.value),
            "node" => Self::Node(at.read(keys)?.value),
            _ => Self::Functions(at.read(keys)?.value),
        })
    }

    /// The `skills` toolkit whose scripts its sandbox can run.
    pub fn skills_it_runs(&self) -> Option<&String> {
        match self {
            Self::Shell(toolkit) => toolkit.skills.as_ref(),
            Self::Kernel(toolkit) => toolkit.skills.as_ref(),
            _ => None,
        }
    }

    pub async fn build(&self, resources: &Resources, wanted: &Wanted, at: &Place) -> Result<Kit, Problem> {
        let Wanted { confine, patience, .. } = *wanted;
        match self {
            Self::Files(toolkit) => toolkit.build(resources, at).map(Kit::from),
            Self::Sql(toolkit) => toolkit.build(resources, at).map(Kit::from),
            Self::Shell(toolkit) => toolkit.build(resources, confine, at).map(Kit::from),
            Self::Web(toolkit) => toolkit.build(at).map(Kit::from),
            Self::Memory(toolkit) => Ok(toolkit.build().into()),
            Self::Todos(toolkit) => Ok(toolkit.build().into()),
            Self::Jobs(toolkit) => Ok(toolkit.build(at).into()),
            Self::Subagents(toolkit) => toolkit.build(resources, at).map(Kit::from),
            Self::Search(toolkit) => Ok(toolkit.build(&wanted.prefix).into()),
            Self::Code(toolkit) => Ok(toolkit.build(resources, at).into()),
            Self::Kernel(toolkit) => toolkit.build(resources, wanted, at).await.map(Kit::from),
            Self::Skills(toolkit) => toolkit.build(resources, &wanted.prefix, at),
            Self::Openapi(toolkit) => toolkit.build(resources, wanted, at).await,
            Self::Mcp(toolkit) => toolkit.build(resources, patience, at).await,
            Self::Python(toolkit) => toolkit.build(Language::Python, resources, wanted, at).await,
            Self::Node(toolkit) => toolkit.build(Language::Node, resources, wanted, at).await,
            Self::Functions(toolkit) => toolkit.build(resources, wanted, at).await,
            Self::Parent(parent) => parent.kit(at),
        }
    }
}
