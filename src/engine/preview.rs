//! What would become of a call, for a framework that must know before it runs one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::Origin;
use super::service::Engine;
use crate::json::Object;
use crate::model::{Call, Facts, Principal, Refusal, check_id};
use crate::policy;
use crate::registry::Catalog;
use crate::thread::Thread;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewRequest {
    name: String,
    #[serde(default)]
    #[schema(value_type = HashMap<String, Value>)]
    args: Object,
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Object>,
}

#[derive(Serialize, ToSchema)]
pub struct Preview {
    /// False too for a call that would be refused, since nobody is asked about one.
    needs_approval: bool,
}

impl Engine {
    pub async fn preview(
        &self,
        caller: Arc<Principal>,
        id: &str,
        asked: PreviewRequest,
        origin: &Origin,
    ) -> Result<Preview, Refusal> {
        check_id("A thread's id", id)?;
        let (registry, thread) = (self.registry(), Thread::load(&self.storage, &caller.space, id).await?);
        let mut call = Call::new(String::new(), asked.name, Ok(asked.args.into()));
        Catalog::of_config(&registry, &caller).make_direct(&mut call);
        let catalog =
            self.catalog_for(&caller, (asked.context.clone(), Some(id)), Some(&[&call.name]), origin).await?;
        let facts = Facts {
            thread_id: Some(thread.id.clone()),
            state: registry.channels.split(&thread.state).0,
            context: caller.context_for(asked.context)?,
            limits: registry.limits,
            ..Facts::outside_a_batch(Arc::clone(&caller))
        };
        let asked = catalog.find(&call.name).zip(call.args.ok());
        Ok(Preview {
            needs_approval: asked.is_some_and(|(tool, args)| policy::would_ask(tool, &facts, "call", &args)),
        })
    }
}
