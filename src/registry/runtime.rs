//! A tenant's own tools: defined through the API, kept in storage, and compiled by each replica when it needs them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::draft::Draft;
use super::link::Linker;
use super::{Registry, Tools};
use crate::capacity::long_work;
use crate::config_text::{Place, Placed, Problems};
use crate::keyed_lock::KeyedLock;
use crate::model::{Effect, Key, Refusal, RefusalCode, ToolSpec, is_tool_name};
use crate::policy::{OnError, ToolDefinition};
use crate::script::ScriptSettings;
use crate::storage::{self, Storage, payload};
use crate::template::{self, Author};
use crate::{json, schema};

const TOOLS_PER_TENANT: usize = 256;
const TENANTS_CACHED: usize = 1024;
const LARGEST_DEFINITION: usize = 256 << 10;

pub struct RuntimeTools {
    allow: Vec<String>,
    storage: Arc<Storage>,
    compiled: Mutex<HashMap<String, Arc<TenantTools>>>,
    /// After a change, one of a tenant's requests compiles its tools and the others wait for that.
    compiling: KeyedLock<String>,
}

pub struct TenantTools {
    pub by_name: Tools,
    /// The tools that failed to compile for a reason that may pass. They are tried again at the next use.
    pub unready: Vec<String>,
    revisions: Vec<(String, i64)>,
}

impl TenantTools {
    fn are_current(&self, revisions: &[(String, i64)]) -> bool {
        self.revisions == revisions && self.unready.is_empty()
    }
}

impl RuntimeTools {
    pub fn new(allow: Vec<String>, storage: Arc<Storage>) -> Self {
        Self { allow, storage, compiled: Mutex::default(), compiling: KeyedLock::default() }
    }

    async fn definitions(&self, tenant: &str) -> storage::Result<Vec<(String, Value)>> {
        let stored = self.storage.tool_definitions(&Key::of([tenant])).await?;
        stored.into_iter().map(|(name, definition)| Ok((name, payload::decode(&definition)?))).collect()
    }
}

impl Registry {
    /// While storage is down, the last ones seen stand in.
    pub(super) async fn tools_of(&self, tenant: &str) -> Option<Arc<TenantTools>> {
        let known = self.runtime.compiled.lock().get(tenant).cloned();
        self.refresh(tenant, known.as_ref()).await.unwrap_or(known)
    }

    async fn refresh(
        &self,
        tenant: &str,
        known: Option<&Arc<TenantTools>>,
    ) -> storage::Result<Option<Arc<TenantTools>>> {
        let revisions = self.runtime.storage.tool_revisions(&Key::of([tenant])).await?;
        if let Some(known) = known.filter(|known| known.are_current(&revisions)) {
            return Ok(Some(Arc::clone(known)));
        }
        if revisions.is_empty() && known.is_none() {
            return Ok(None);
        }
        let _turn = self.runtime.compiling.lock(tenant.to_owned()).await;
        let latest = self.runtime.compiled.lock().get(tenant).cloned();
        if let Some(latest) = latest.filter(|latest| latest.are_current(&revisions)) {
            return Ok(Some(latest));
        }
        let (mut drafts, mut unready) = (Vec::new(), Vec::new());
        for (name, definition) in self.runtime.definitions(tenant).await? {
            match self.draft(tenant, &name, definition).await {
                Ok(draft) => drafts.push(draft),
                Err(refusal) if refusal.code == RefusalCode::Overloaded => unready.push(name),
                Err(refusal) => tracing::warn!(
                    tenant,
                    tool = name,
                    reason = refusal.detail,
                    "the config no longer allows a stored tool"
                ),
            }
        }
        let by_name = self.linker(known.map(|known| &known.by_name)).link(drafts, &mut Problems::default());
        let tools = Arc::new(TenantTools { by_name, unready, revisions });
        let mut compiled = self.runtime.compiled.lock();
        if compiled.len() >= TENANTS_CACHED {
            compiled.clear();
        }
        compiled.insert(tenant.to_owned(), Arc::clone(&tools));
        Ok(Some(tools))
    }

    fn linker<'a>(&'a self, previous: Option<&'a Tools>) -> Linker<'a> {
        Linker {
            groups: &self.tools.groups,
            interceptors: &self.tools.interceptors,
            base: &self.tools.by_name,
            previous,
            lenient: false,
        }
    }

    async fn draft(&self, tenant: &str, name: &str, definition: Value) -> Result<Draft, Refusal> {
        let read = || {
            for key in ["input_schema", "output_schema", "params"] {
                schema::check_complexity(&definition[key])
                    .map_err(|reason| Place::default().child(key).problem(reason))?;
            }
            template::by_author(Author::Tenant, || Place::default().read(definition.clone()))
        };
        let written: Placed<ToolDefinition> =
            long_work::run(read).map_err(|problem| Refusal::invalid(problem.to_string()))?;
        if let Some(reason) = self.objection(name, &written, definition) {
            return Err(Refusal::invalid(reason));
        }
        let draft =
            Draft::of_definition(name, &written, &self.tools.defaults, &self.resources, Some(tenant)).await;
        draft.map_err(|problem| {
            let code = if problem.may_pass { RefusalCode::Overloaded } else { RefusalCode::InvalidRequest };
            code.because(problem.to_string())
        })
    }

    /// A tenant is trusted less than the config's author.
    fn objection(&self, name: &str, written: &ToolDefinition, mut raw: Value) -> Option<String> {
        let allow = &self.runtime.allow;
        let sources =
            written.sql.iter().map(|sql| &sql.source).chain(written.http.iter().map(|http| &http.source));
        let named = written
            .uses
            .iter()
            .flatten()
            .chain(written.fallback.iter().flat_map(|list| list.as_slice()))
            .chain(
                written
                    .computed
                    .iter()
                    .flat_map(|computed| computed.lookup.values())
                    .map(|lookup| &lookup.tool),
            )
            .chain(&written.overflow)
            .chain(written.http.iter().flat_map(|http| &http.files))
            .chain(sources);
        let mut forbidden = named.filter(|name| !self.tools.groups.covers(allow, name));
        let reads_a_file = matches!(written.script, Some(ScriptSettings::File { .. }))
            || written.on_error.as_ref().is_some_and(OnError::uses_a_file);
        let writes_private = self
            .channels
            .declared
            .keys()
            .any(|channel| self.channels.is_private(channel) && raw["update"].get(channel).is_some());
        let reads_private = self.channels.declared.keys().any(|channel| {
            self.channels.is_private(channel)
                && raw["inject"].to_string().contains(&format!("state.{channel}"))
        });
        // A script's own template literals are not variables.
        raw.as_object_mut()?.retain(|key, _| key != "script" && key != "on_error");

        Some(if self.tools.places.contains_key(name) {
            format!("The name `{name}` is taken by the config.")
        } else if let Some(name) = forbidden.next() {
            format!("`{name}` is not listed under `runtime_tools.allow`.")
        } else if written.command.is_some() || written.sandbox.is_some() || reads_a_file {
            "A tool defined through the API can have no `command`, `sandbox` or file path.".to_owned()
        } else if written.sql.is_some() && written.effect.is_some_and(|effect| effect != Effect::Read) {
            "The `sql` of a tool defined through the API can only read.".to_owned()
        } else if writes_private || reads_private {
            "A tool defined through the API cannot use a private channel.".to_owned()
        } else if raw.to_string().replace("${{", "").contains("${") {
            "A tool defined through the API cannot use `${}` variables.".to_owned()
        } else {
            return None;
        })
    }

    /// Checks a definition, and stores it for every replica. Says too whether the name is new.
    pub async fn put_tool(
        &self,
        tenant: &str,
        name: &str,
        definition: Value,
    ) -> Result<(ToolSpec, bool), Refusal> {
        if json::size(&definition) > LARGEST_DEFINITION {
            return Err(RefusalCode::TooLarge.because("A tool's definition may be at most 256 KiB."));
        }
        let mut problems = Problems::default();
        let linked =
            self.linker(None).link(vec![self.draft(tenant, name, definition.clone()).await?], &mut problems);
        let linked = problems.or(linked).map_err(|problems| Refusal::invalid(problems.to_string()))?;

        let (storage, key) = (&self.runtime.storage, Key::of([tenant]));
        let existing = storage.tool_revisions(&key).await?;
        let is_new = !existing.iter().any(|(existing, _)| existing == name);
        if is_new && existing.len() >= TOOLS_PER_TENANT {
            return Err(Refusal::invalid(format!(
                "A tenant may have at most {TOOLS_PER_TENANT} tools of its own."
            )));
        }
        storage.put_tool(&key, name, &payload::encode(&definition)).await?;
        Ok((linked[name].spec.clone(), is_new))
    }

    pub async fn delete_tool(&self, tenant: &str, name: &str) -> Result<(), Refusal> {
        if is_tool_name(name) && self.runtime.storage.delete_tool(&Key::of([tenant]), name).await? {
            return Ok(());
        }
        Err(Refusal::not_found("tool of this tenant's own named", name))
    }
}
