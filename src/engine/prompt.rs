//! What to send to a model next.

use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::Origin;
use super::service::Engine;
use super::tailor::Asker;
use crate::format::Format;
use crate::json::Object;
use crate::model::{Facts, Principal, Refusal};
use crate::registry::Catalog;
use crate::template::Scope;
use crate::thread::family::{self, Task};

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PromptRequest {
    /// That of the last assistant message unless given, or else `openai`.
    format: Option<Format>,
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
    toolset: Option<String>,
    strict: bool,
    /// A bound on the conversation as JSON. Old results are left out first, and then old turns.
    #[schema(value_type = Option<usize>, minimum = 1)]
    max_chars: Option<NonZeroUsize>,
}

#[derive(Serialize, ToSchema)]
pub struct Prompt {
    pub agent: Option<String>,
    /// The keyword arguments for the provider's SDK, the model's name apart.
    #[schema(value_type = HashMap<String, Value>)]
    pub request: Object,
}

impl Engine {
    /// The speaking agent's prompt, its tools and the conversation, for one provider.
    pub async fn prompt(
        &self,
        caller: Arc<Principal>,
        id: &str,
        asked: PromptRequest,
        origin: &Origin,
    ) -> Result<Prompt, Refusal> {
        let (registry, thread) = (self.registry(), self.thread(&caller, id).await?);
        let agent = registry.rules().speaker(thread.head.agent.as_deref(), &thread.state);
        let catalog = Catalog::whole(&registry, &caller)
            .await
            .narrowed_to(registry.tools_of_agent(agent))
            .inherited_by(&thread.head)
            .with_toolset(asked.toolset.as_ref())?;
        let format = asked.format.or(thread.head.tail.format).unwrap_or(Format::Openai);

        let mut context = match family::task_of(&self.storage, &thread.head).await? {
            Task::Open { context } => context,
            Task::Done | Task::GivenUp => Object::new(),
        };
        context.extend(caller.context_for(asked.context)?);
        let asker = Asker {
            caller: &caller,
            context: context.clone(),
            thread: Some(id),
            state: &thread.state,
            origin,
        };
        let to_tailor = catalog.to_tailor(None);
        let (catalog, mut system) = (self.tailor(catalog, to_tailor, asker).await, Vec::new());
        context.retain(|key, _| !registry.secret_keys.contains(key));
        if let Some(template) = registry
            .routing
            .as_ref()
            .zip(agent)
            .and_then(|(routing, agent)| routing.agents[agent].prompt.as_ref())
        {
            let state = registry.channels.split(&thread.state).0;
            let facts = Facts {
                thread_id: Some(thread.id.clone()),
                state,
                context,
                ..Facts::outside_a_batch(Arc::clone(&caller))
            };
            let text = template.render(&Scope::batch(&facts)).map_err(|error| {
                Refusal::invalid(format!("The agent's prompt cannot be rendered: {error}."))
            })?;
            system.push(text.trim_end().to_owned());
        }
        let (system, messages, _held) =
            thread.for_a_model(&self.storage, format, system, asked.max_chars).await?;
        let specs: Vec<_> =
            catalog.exported(&thread.head.found).into_iter().map(|tool| catalog.describe(tool)).collect();
        let tools: Vec<_> = specs.iter().map(AsRef::as_ref).collect();
        Ok(Prompt {
            agent: agent.map(str::to_owned),
            request: format.write_request(system, &tools, asked.strict, messages),
        })
    }
}
