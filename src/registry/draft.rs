//! One tool compiled alone, before it is linked to the others.

use std::sync::Arc;

use super::{Definitions, ToolkitDefinition};
use crate::config_text::{Place, Placed, Problem};
use crate::format::Format;
use crate::json;
use crate::model::{Effect, Example, is_tool_name, to_tool_name};
use crate::policy::{OnError, Sandbox, ToolDefinition};
use crate::schema::{Arguments, Validator};
use crate::script::Role;
use crate::source::files::FileSource;
use crate::source::sql::Access;
use crate::template::{self, Author, Template};
use crate::tool::script::ScriptBody;
use crate::tool::toolkit::Ready;
use crate::tool::{Body, Built, Pause, Resources, client};

pub struct Draft {
    pub name: String,
    pub at: Place,
    pub options: ToolDefinition,
    pub arguments: Arguments,
    pub built: Option<Built>,
    pub witness: Option<Arc<dyn Body>>,
    pub on_error: OnError,
    pub overflow: Option<Arc<FileSource>>,
    /// A toolkit's own use of the store, whose effect it has already stated.
    pub uses_store: bool,
    pub owner: Option<String>,
}

impl Draft {
    /// `owner` is the tenant of a tool that was defined through the API.
    pub async fn of_definition(
        name: &str,
        written: &Placed<ToolDefinition>,
        defaults: &Placed<ToolDefinition>,
        resources: &Resources,
        owner: Option<&str>,
    ) -> Result<Self, Problem> {
        let at = &written.at;
        if written.description.as_ref().is_none_or(|description| description.trim().is_empty()) {
            return Err(at.problem("missing key `description`"));
        }
        let options = written.value.clone().over(defaults);
        let arguments = match (&options.params, &options.input_schema) {
            (Some(_), Some(_)) => {
                Err(at.child("input_schema").problem("a tool has either `params` or `input_schema`"))
            }
            (_, Some(schema)) => Arguments::from_schema(schema.clone().into())
                .map_err(|reason| at.child("input_schema").problem(reason)),
            (params, _) => Arguments::from_params(params.iter().flatten())
                .map_err(|reason| at.child("params").problem(reason)),
        }?;
        let built = build_body(&options, &arguments, resources, owner.is_some(), at).await?;
        if written.durable == Some(true)
            && !built.as_ref().is_some_and(|built| matches!(built.pause, Pause::ByReplay(_)))
        {
            return Err(at.child("durable").problem("only a script or a function can be durable"));
        }
        let on_error_at = if written.on_error.is_some() { at } else { &defaults.at };
        let draft = Self {
            name: name.to_owned(),
            at: at.clone(),
            options,
            arguments,
            built,
            witness: None,
            on_error: OnError::default(),
            uses_store: false,
            overflow: None,
            owner: owner.map(str::to_owned),
        };
        draft.finish(resources, on_error_at).await
    }

    pub async fn of_toolkit(
        ready: Ready,
        toolkit: &Placed<ToolkitDefinition>,
        defaults: &Placed<ToolDefinition>,
        resources: &Resources,
    ) -> Result<Self, Problem> {
        let name = to_tool_name(&format!("{}{}", toolkit.selection.prefix, ready.name));
        let overrides = &toolkit.selection.overrides;
        let own = overrides
            .get(&ready.name)
            .or(overrides.get(&name))
            .cloned()
            .unwrap_or_default()
            .over(&toolkit.options);
        let on_error_at = if own.on_error.is_some() { &toolkit.at } else { &defaults.at };
        let own_at = toolkit.at.child("overrides").child(if overrides.contains_key(&ready.name) {
            &ready.name
        } else {
            &name
        });
        let arguments = match (&own.input_schema, &own.params) {
            (Some(_), Some(_)) => Err(own_at.problem("a tool has either `params` or `input_schema`")),
            (Some(schema), _) => ready
                .arguments
                .with_schema(schema.clone().into())
                .map_err(|reason| own_at.child("input_schema").problem(reason)),
            (_, Some(params)) => {
                ready.arguments.with_replaced(params).map_err(|reason| own_at.child("params").problem(reason))
            }
            (None, None) => Ok(ready.arguments),
        }?;
        // A write that took effect must not be reported as failed because its upstream misdescribes the answer.
        let output_schema = ready.output_schema.and_then(|schema| json::typed::<Validator>(schema).ok());
        let output_schema =
            output_schema.map(|schema| schema.enforced_if(ready.built.effect == Effect::Read));
        let authors = ready
            .options
            .map(|Placed { value, at }| Definitions::read_options(value.into(), &at))
            .transpose()?;
        let shipped = ToolDefinition {
            description: Some(ready.description),
            tags: Some(ready.tags).filter(|tags| !tags.is_empty()),
            output_schema,
            ..ToolDefinition::default()
        };
        let (options, built) =
            (own.over(&authors.unwrap_or_default()).over(&shipped).over(defaults), Some(ready.built));
        let draft = Self {
            name,
            at: toolkit.at.clone(),
            options,
            arguments,
            built,
            witness: None,
            on_error: OnError::default(),
            uses_store: ready.uses_store,
            overflow: None,
            owner: None,
        };
        draft.finish(resources, on_error_at).await
    }

    async fn finish(mut self, resources: &Resources, on_error_at: &Place) -> Result<Self, Problem> {
        let (options, at) = (&self.options, &self.at);
        if !is_tool_name(&self.name) {
            return Err(at.problem("a tool's name is up to 64 ASCII letters, digits, `_` and `-`, and starts with a letter or `_`"));
        }
        if let Some(limit) = &options.rate_limit {
            limit.check().map_err(|reason| at.child("rate_limit").child("by").problem(reason))?;
        }
        if matches!(&options.update, Some(Template::Constant(_) | Template::List(_))) {
            return Err(at
                .child("update")
                .problem("this takes channels and their values, as in {priority: urgent}"));
        }
        let formats = Format::ALL.map(Format::name);
        if let Some(stranger) = options
            .provider_opts
            .iter()
            .flat_map(|opts| opts.keys())
            .find(|key| !formats.contains(&key.as_str()))
        {
            return Err(at.child("provider_opts").child(stranger).dangling("format", stranger, formats));
        }
        if let Some(settings) = &options.on_error {
            self.on_error =
                OnError::compile(settings, &resources.workers, &on_error_at.child("on_error")).await?;
        }
        if let Some(name) = &options.overflow {
            let source = resources.sources.files(name, &at.child("overflow"))?;
            if source.read_only {
                return Err(at.child("overflow").problem(format!("the source `{name}` is read-only")));
            }
            self.overflow = Some(source);
        }
        let mut lookups = options.computed.iter().flat_map(|computed| computed.lookup.keys());
        if let Some(name) = lookups.find(|name| template::is_variable(name)) {
            return Err(at
                .child("computed")
                .child("lookup")
                .child(name)
                .problem("templates already have this name"));
        }
        let injected = options.inject.iter().flat_map(|inject| inject.keys());
        self.arguments =
            self.arguments.without(injected).map_err(|reason| at.child("inject").problem(reason))?;
        Ok(self)
    }

    pub fn own_effect(&self) -> Effect {
        self.options.effect.or(self.built.as_ref().map(|built| built.effect)).unwrap_or(Effect::Read)
    }

    /// The description, then each example that does not rest on state or context, which the model cannot see.
    pub fn description(&self) -> String {
        let show = |example: &Example| {
            let args = json::to_string(&example.args);
            match (&example.result, example.error) {
                _ if !example.context.is_empty() || !example.state.is_empty() => format!("\n- {args}"),
                (_, Some(code)) => format!("\n- {args} fails with {}", code.as_str()),
                (Some(result), _) => {
                    format!("\n- {args} gives {}", crate::text::excerpt(&result.to_string(), 300))
                }
                (None, None) => format!("\n- {args}"),
            }
        };
        let is_misleading = |example: &&Example| {
            example.error.is_some() && !(example.context.is_empty() && example.state.is_empty())
        };
        let examples: String = self
            .options
            .examples
            .iter()
            .flatten()
            .filter(|example| !is_misleading(example))
            .map(show)
            .collect();
        let description = self.options.description.as_deref().unwrap_or_default().trim();
        if examples.is_empty() {
            description.to_owned()
        } else {
            format!("{description}\n\nExamples:{examples}")
        }
    }
}

async fn build_body(
    options: &ToolDefinition,
    arguments: &Arguments,
    resources: &Resources,
    untrusted: bool,
    at: &Place,
) -> Result<Option<Built>, Problem> {
    Ok(Some(match (&options.script, &options.sql, &options.http, &options.command) {
        (None, None, None, None) if options.client == Some(true) => {
            if options.inject.as_ref().is_some_and(|inject| !inject.is_empty()) {
                return Err(at.child("inject").problem(
                    "a `client` tool cannot have `inject`, since its caller is shown its arguments",
                ));
            }
            client::built()
        }
        _ if options.client == Some(true) => {
            return Err(at.child("client").problem(
                "the caller runs a `client` tool, so it has no `script`, `sql`, `http` or `command`",
            ));
        }
        (None, None, None, None)
            if options.content.is_some() || options.update.is_some() || options.goto.is_some() =>
        {
            return Ok(None);
        }
        (None, None, None, None) => {
            return Err(at.problem(
                "a tool needs a body (`script`, `sql`, `http` or `command`), a `content`, or `client: true`",
            ));
        }
        (Some(script), None, None, None) => {
            let script = script.load(Role::Tool, &resources.workers, &at.child("script")).await?;
            ScriptBody { script, workers: resources.workers.clone() }.built()
        }
        (None, Some(sql), None, None) => {
            let access = match options.effect {
                _ if untrusted => Access::Guarded,
                Some(Effect::Write | Effect::Idempotent) => Access::Write,
                Some(Effect::Read) | None => Access::Read,
            };
            let names = options
                .params
                .iter()
                .flat_map(|params| params.keys())
                .chain(options.inject.iter().flat_map(|inject| inject.keys()));
            let names: Vec<_> = names.map(String::as_str).collect();
            let names = options.input_schema.is_none().then_some(names.as_slice());
            sql.build(resources, access, names, &arguments.date_times(), &at.child("sql"))?
        }
        (None, None, Some(http), None) => {
            let author = if untrusted { Author::Tenant } else { Author::Operator };
            template::by_author(author, || http.build(resources, &at.child("http")))?
        }
        (None, None, None, Some(command)) => {
            command.build(resources, options.sandbox != Some(Sandbox::None), &at.child("command"))?
        }
        _ => return Err(at.problem("a tool has at most one of `script`, `sql`, `http` and `command`")),
    }))
}
