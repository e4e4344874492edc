//! A tool as a config writes it.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::approval::ApprovalSettings;
use super::background::Background;
use super::computed::Computed;
use super::limits::{RateLimit, Throttle};
use super::on_error::OnErrorSettings;
use super::once::Once;
use super::require::Requirement;
use super::retry::Retry;
use crate::config_text::OneOrMany;
use crate::json::Object;
use crate::model::{Effect, Example};
use crate::schema::{Param, Validator};
use crate::script::ScriptSettings;
use crate::template::Template;
use crate::tool::http::HttpSettings;
use crate::tool::process::CommandSettings;
use crate::tool::sql::SqlSettings;
use crate::units::Period;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    /// Runs a process unconfined, where the system cannot confine it.
    None,
}

/// Every key is optional, so that a tool, its toolkit and `defaults` can be laid over one another.
macro_rules! definition {
    (
        own { $($(#[$own_doc:meta])* $own:ident: $own_type:ty,)* }
        options { $($(#[$doc:meta])* $option:ident: $type:ty,)* }
    ) => {
        #[derive(Clone, Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct ToolDefinition {
            $($(#[$own_doc])* pub $own: Option<$own_type>,)*
            $($(#[$doc])* pub $option: Option<$type>,)*
        }

        impl ToolDefinition {
            /// The keys that only a single tool can have.
            pub const OWN_KEYS: &[&str] = &[$(stringify!($own)),*];
            /// The keys that `defaults` and toolkits take too.
            pub const OPTIONS: &[&str] = &[$(stringify!($option)),*];

            /// Takes the options that this does not set from `base`.
            pub fn over(self, base: &Self) -> Self {
                Self { $($option: self.$option.or_else(|| base.$option.clone()),)* ..self }
            }
        }
    };
}

definition! {
    own {
        /// Each parameter's type or JSON Schema.
        params: IndexMap<String, Param>,
        /// A whole JSON Schema, in place of `params`.
        input_schema: Object,
        /// The body of an async JavaScript function of `args` and `rt`.
        script: ScriptSettings,
        sql: SqlSettings,
        http: HttpSettings,
        command: CommandSettings,
        /// The caller runs it, and posts its result. It has no body.
        client: bool,
    }
    options {
        /// What the model is told of the tool.
        description: String,
        /// Arguments added after validation, which the model can neither see nor set.
        inject: IndexMap<String, Template>,
        /// What the model reads. It and the next three also see the body's `result`.
        content: Template,
        /// What only the caller gets.
        artifact: Template,
        /// State writes.
        update: Template,
        /// Who speaks next.
        goto: Template,
        output_schema: Validator,
        examples: Vec<Example>,
        /// Whether a call may be run again. Inferred where that is safe.
        effect: Effect,
        /// The tools that its script may call, and `store`.
        uses: Vec<String>,
        once: Once,
        /// For each attempt; 30s unless given.
        timeout: Period,
        retry: Retry,
        /// Tools tried in turn when this one's body fails.
        fallback: OneOrMany,
        on_error: OnErrorSettings,
        require: Vec<Requirement>,
        approval: ApprovalSettings,
        /// Its script or function may wait, and goes on after a crash, by replay.
        durable: bool,
        /// How long it may wait for an answer; 24h unless given.
        expires: Period,
        /// A call that takes longer goes on after its batch, as a job.
        background: Background,
        rate_limit: RateLimit,
        throttle: Throttle,
        /// On each replica.
        max_concurrency: NonZeroUsize,
        max_calls_per_thread: u64,
        max_calls_per_turn: u64,
        /// With `false`, this tool's calls in a batch run one after another.
        concurrent: bool,
        /// 20,000 unless given.
        max_result_chars: NonZeroUsize,
        /// A `files` source, in which longer content is saved whole.
        overflow: String,
        /// Of an HTTP response: the headers that the model and templates see, such as `link`.
        response_headers: Vec<String>,
        /// Worked out for each request, and laid over the rest.
        computed: Arc<Computed>,
        /// The turn ends if every call in the batch is such a tool, and all succeeded.
        return_direct: bool,
        /// Reachable only through `rt.call` or `fallback`.
        hidden: bool,
        sandbox: Sandbox,
        tags: Vec<String>,
        metadata: Object,
        /// By format: merged into that format's export of the tool.
        provider_opts: IndexMap<String, Value>,
    }
}

impl ToolDefinition {
    pub fn time_allowed(&self) -> Duration {
        self.timeout.unwrap_or(Period::seconds(30)).0
    }

    pub fn expires_in(&self) -> Duration {
        self.expires.unwrap_or(Period::seconds(24 * 3600)).0
    }

    pub fn background_after(&self) -> Option<Duration> {
        self.background?.after()
    }

    pub fn max_chars(&self) -> usize {
        self.max_result_chars.map_or(20_000, usize::from)
    }

    pub fn is_hidden(&self) -> bool {
        self.hidden == Some(true)
    }

    pub fn is_capped(&self) -> bool {
        self.max_calls_per_thread.is_some() || self.max_calls_per_turn.is_some()
    }

    pub fn is_serial(&self) -> bool {
        self.concurrent == Some(false)
    }
}
