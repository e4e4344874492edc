//! What a config says about tools, before any of it is compiled.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::config_text::{Place, Placed, Problem};
use crate::item_store::StoreSettings;
use crate::json::{self, Object};
use crate::model::Limits;
use crate::policy::{InterceptorSettings, Sandbox, ToolDefinition};
use crate::state::Channel;
use crate::thread::Routing;
use crate::tool::toolkit::{Parent, ToolkitSettings, Wanted};
use crate::webhook::WebhookSettings;

#[derive(Default)]
pub struct Definitions {
    pub defaults: Placed<ToolDefinition>,
    pub tools: IndexMap<String, Placed<ToolDefinition>>,
    pub toolkits: IndexMap<String, Placed<ToolkitDefinition>>,
    pub toolsets: IndexMap<String, Placed<Vec<String>>>,
    pub interceptors: IndexMap<String, Placed<InterceptorSettings>>,
    pub sources: IndexMap<String, Placed<Value>>,
    pub channels: IndexMap<String, Placed<Channel>>,
    pub messages_key: Option<String>,
    pub routing: Option<Placed<Routing>>,
    pub limits: Limits,
    pub store: Placed<StoreSettings>,
    pub runtime_tools: Placed<RuntimeToolSettings>,
    pub secret_keys: Vec<String>,
    pub server: ServerFacts,
    pub webhooks: Vec<Placed<WebhookSettings>>,
    /// Lists of tools elsewhere in the config, whose names must exist.
    pub mentions: Vec<Placed<Vec<String>>>,
    /// Some entry could not be read, so a name that refers to nothing may be that one's.
    pub is_partial: bool,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
    /// The program that started the server, if that hosts functions.
    pub parent: Option<Placed<Arc<Parent>>>,
}

/// What calls need to know of the `server` section.
#[derive(Clone, Default)]
pub struct ServerFacts {
    /// With no slash at its end.
    pub public_url: Option<String>,
    pub mcp_approvals: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StateSettings {
    pub channels: IndexMap<String, Channel>,
    /// The key of the state that is the conversation; `messages` unless given.
    pub messages_key: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuntimeToolSettings {
    /// The sources and tools that a tenant's own tools may name, and `store`.
    pub allow: Vec<String>,
}

#[derive(JsonSchema)]
pub struct ToolkitDefinition {
    #[schemars(flatten)]
    pub kind: ToolkitSettings,
    #[schemars(flatten)]
    pub selection: Selection,
    /// For all of its tools.
    #[schemars(flatten)]
    pub options: ToolDefinition,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Selection {
    /// Put in front of each tool's name, exactly as written.
    pub prefix: String,
    /// The tools to keep, by their names without the prefix, or by patterns such as `repos_*`.
    pub only: Option<Vec<String>>,
    /// Keeps only the tools that have one of these tags.
    pub only_tags: Option<Vec<String>>,
    /// Options for single tools.
    pub overrides: IndexMap<String, ToolDefinition>,
}

impl Definitions {
    /// Makes the parent's functions a toolkit, under a name that no config has.
    pub fn add_parent(&mut self, parent: &Arc<Parent>) {
        let (at, kind) = (Place::named("local"), ToolkitSettings::Parent(Arc::clone(parent)));
        let toolkit =
            ToolkitDefinition { kind, selection: Selection::default(), options: ToolDefinition::default() };
        self.toolkits.insert("(local)".to_owned(), Placed { value: toolkit, at: at.child("tools") });
        self.parent = Some(Placed { value: Arc::clone(parent), at });
    }

    /// Reads options that are for many tools, and so cannot hold a body or parameters.
    pub fn read_options(written: Value, at: &Place) -> Result<Placed<ToolDefinition>, Problem> {
        match ToolDefinition::OWN_KEYS.iter().find(|key| written.get(key).is_some()) {
            Some(key) => Err(at.child(key).problem("only a single tool can have this")),
            None => at.read(written),
        }
    }
}

impl ToolkitDefinition {
    pub fn wanted(&self, defaults: &ToolDefinition, patience: Duration) -> Wanted {
        let Selection { prefix, only, only_tags, overrides } = &self.selection;
        let mut options = overrides.values().chain([&self.options, defaults]);

        Wanted {
            confine: !options.any(|options| options.sandbox == Some(Sandbox::None)),
            patience,
            prefix: prefix.clone(),
            only: only.clone(),
            only_tags: only_tags.clone(),
        }
    }

    pub fn read(written: Value, at: &Place) -> Result<Placed<Self>, Problem> {
        const SELECTION: [&str; 4] = ["prefix", "only", "only_tags", "overrides"];
        let (options, rest): (Object, Object) = json::into_object(written)
            .into_iter()
            .partition(|(key, _)| ToolDefinition::OPTIONS.contains(&&**key));
        let (selection, own): (Object, Object) =
            rest.into_iter().partition(|(key, _)| SELECTION.contains(&&**key));
        for (name, options) in selection.get("overrides").and_then(Value::as_object).into_iter().flatten() {
            let mut options = options.clone();
            // An upstream may misdescribe its arguments. The other kinds' bodies rely on their own schemas.
            if let (Some(options), Some("openapi" | "mcp")) =
                (options.as_object_mut(), own.get("kind").and_then(Value::as_str))
            {
                options.retain(|key, _| key != "params" && key != "input_schema");
            }
            Definitions::read_options(options, &at.child("overrides").child(name))?;
        }
        let shared = SELECTION.iter().chain(ToolDefinition::OPTIONS).copied();
        let slip = own.keys().find_map(|key| {
            Some((
                key,
                crate::text::nearest(key, shared.clone())
                    .filter(|near| strsim::damerau_levenshtein(key, near) == 1)?,
            ))
        });
        if let Some((key, meant)) = slip {
            return Err(at.child(key).problem(format!("unknown key `{key}`. Did you mean `{meant}`?")));
        }
        let kind = ToolkitSettings::read(own.into(), at)?;
        let value = Self {
            kind,
            selection: at.read(selection.into())?.value,
            options: at.read(options.into())?.value,
        };
        Ok(Placed { value, at: at.clone() })
    }
}
