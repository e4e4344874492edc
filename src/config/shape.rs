//! The file's top level, for the JSON Schema that editors use.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde_json::Value;

use crate::access::{AuthSettings, ServerSettings};
use crate::config_text::OneOrMany;
use crate::item_store::StoreSettings;
use crate::model::Limits;
use crate::policy::{InterceptorSettings, ToolDefinition};
use crate::registry::{RuntimeToolSettings, StateSettings, ToolkitDefinition};
use crate::source::SourceSettings;
use crate::storage::StorageSettings;
use crate::telemetry::TelemetrySettings;
use crate::thread::Routing;
use crate::webhook::WebhookSettings;

macro_rules! sections {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        /// A Toolyard config.
        #[derive(JsonSchema)]
        #[schemars(deny_unknown_fields, title = "Toolyard")]
        #[expect(dead_code, reason = "the loader reads a section at a time, so as to report every problem")]
        struct File {
            $($(#[$doc])* $name: Option<$type>,)*
        }

        pub const SECTIONS: &[&str] = &[$(stringify!($name)),*];
    };
}

sections! {
    /// More files, by path or glob.
    include: OneOrMany,
    server: ServerSettings,
    storage: StorageSettings,
    auth: AuthSettings,
    limits: Limits,
    telemetry: TelemetrySettings,
    store: StoreSettings,
    state: StateSettings,
    /// Any tool option, for all tools.
    defaults: ToolDefinition,
    sources: IndexMap<String, SourceSettings>,
    toolkits: IndexMap<String, ToolkitDefinition>,
    tools: IndexMap<String, ToolDefinition>,
    /// Names for groups of tools, toolkits and other toolsets.
    toolsets: IndexMap<String, Vec<String>>,
    /// Scripts around calls, first listed outermost.
    interceptors: IndexMap<String, InterceptorSettings>,
    routing: Routing,
    runtime_tools: RuntimeToolSettings,
    /// Where to say that a batch waits or has finished.
    webhooks: Vec<WebhookSettings>,
}

pub fn json_schema() -> Value {
    let mut schema = schemars::schema_for!(File).to_value();
    schema["patternProperties"] = serde_json::json!({"^(x-|\\$schema$)": true});
    // A toolkit's keys come from several types, and none may refuse those of the others.
    let kinds = schema["$defs"]["ToolkitDefinition"].get_mut("oneOf").and_then(Value::as_array_mut);
    kinds
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
        .for_each(|kind| drop(kind.shift_remove("additionalProperties")));
    if let Some(toolkit) = schema["$defs"]["ToolkitDefinition"].as_object_mut() {
        toolkit.shift_remove("additionalProperties");
        toolkit.insert("unevaluatedProperties".to_owned(), false.into());
    }
    schema
}
