//! What to send to a model next.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::service::Engine;
use crate::format::Format;
use crate::json::Object;
use crate::model::{Facts, Principal, Refusal};
use crate::registry::Catalog;
use crate::template::Scope;
use crate::thread::family::{self, Task};
use crate::thread::{self, Purpose};

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PromptRequest {
    /// That of the last assistant message unless given, or else `openai`.
    format: Option<Format>,
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
    toolset: Option<String>,
    strict: bool,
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
    ) -> Result<Prompt, Refusal> {
        let (registry, thread) = (self.registry(), self.thread(&caller, id).await?);
        let agent = registry.rules().speaker(thread.head.agent.as_deref(), &thread.state);
        let catalog = Catalog::whole(&registry, &caller)
            .await
            .narrowed_to(registry.tools_of_agent(agent))
            .inherited_by(&thread.head)
            .with_toolset(asked.toolset.as_ref())?;
        let format = asked.format.or(thread.head.tail.format).unwrap_or(Format::Openai);
        let (transcript, _held) = thread.transcript(&self.storage).await?;
        let (mut system, messages) = thread::convert(&transcript, format, Purpose::Prompting)?;

        let mut context = match family::task_of(&self.storage, &thread.head).await? {
            Task::Open { context } => context,
            Task::Done | Task::GivenUp => Object::new(),
        };
        context.extend(caller.context_for(asked.context)?);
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
            system.insert(0, text.trim_end().to_owned());
        }
        let tools: Vec<_> = catalog.offered().map(|tool| &tool.spec).collect();
        system.retain(|text| !text.trim().is_empty());
        let system = (!system.is_empty()).then(|| system.join("\n\n"));
        Ok(Prompt {
            agent: agent.map(str::to_owned),
            request: format.write_request(system, &tools, asked.strict, messages),
        })
    }
}
