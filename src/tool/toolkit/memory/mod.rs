//! The `memory` toolkit: facts in the store, which outlast a thread.

mod as_files;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::as_files::Shelf;
use super::Ready;
use crate::json;
use crate::model::{CallError, Effect, ErrorCode, MAX_ID_BYTES, Native, Outcome, Output, StoreRequest};
use crate::template::Template;
use crate::tool::{Body, Built, Invocation};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryToolkit {
    /// Where in the store the memories are, such as `[memories, "{{ context.user_id }}"]`.
    namespace: Option<Vec<Template>>,
    /// Exports it as Claude's own memory tool, in which a key is a path below `/memories`.
    #[serde(default)]
    native: bool,
}

#[derive(Clone, Copy)]
enum Action {
    Remember,
    Recall,
    Forget,
}

struct Memory {
    namespace: Arc<[Template]>,
    action: Action,
}

impl MemoryToolkit {
    pub fn build(&self) -> Vec<Ready> {
        let namespace: Arc<[_]> =
            self.namespace.clone().unwrap_or_else(|| vec![Template::Constant("memories".into())]).into();
        let tool =
            |name, description, params, action, effect| {
                let writes = effect != Effect::Read;
                // The store is ordered as a folder would be, with a file for each key.
                let built = Built::new(Memory { namespace: Arc::clone(&namespace), action }, effect)
                    .reaching("(store)", (writes && !self.native).then_some("key"), writes);
                Ready { uses_store: true, ..Ready::own(name, description, params, built) }
            };
        let key = json!({"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES, "description": "A short name for the memory."});
        let text =
            json!({"type": "string", "description": "What to remember, as a sentence that stands alone."});
        let recall = json!({
            "query": {"type": "string", "required": false, "description": "What to look for. Without it, the newest memories come."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 5, "description": "The most to return."},
        });
        let native = |native| self.native.then_some(native);
        let (string, count) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
        let remembers = "Save a fact for later conversations. Using a key again replaces its text.";
        vec![
            tool(
                "remember",
                remembers,
                json!({"key": key, "text": text}),
                Action::Remember,
                // An insertion is not the same when it is made twice.
                if self.native { Effect::Write } else { Effect::Idempotent },
            )
            .behind(native(Native::Remember), json!({"in_place_of": string, "insert_line": count})),
            tool(
                "recall",
                "Search the facts that were saved with `remember`, best match first.",
                recall,
                Action::Recall,
                Effect::Read,
            )
            .behind(native(Native::Recall), json!({"key": string, "offset": count, "lines": count})),
            tool(
                "forget",
                "Delete a saved fact by its key.",
                json!({"key": key}),
                Action::Forget,
                Effect::Idempotent,
            )
            .behind(native(Native::Forget), json!({"or_folder": {"type": "boolean"}, "moving_to": string})),
        ]
    }
}

impl Memory {
    fn namespace(&self, call: &Invocation) -> Result<Vec<String>, CallError> {
        let scope = call.scope();
        let namespace =
            self.namespace.iter().map(|segment| segment.render(&scope)).collect::<Result<Vec<_>, _>>()?;
        // All the callers with no user would otherwise share one namespace, `null`.
        if namespace.iter().any(|segment| segment.is_null() || segment == "") {
            return Err(
                ErrorCode::Denied.error("Memories are kept for a known user, and the caller named none.")
            );
        }
        Ok(namespace.iter().map(|segment| json::as_text(segment).into_owned()).collect())
    }
}

#[async_trait]
impl Body for Memory {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let namespace = self.namespace(call).map_err(CallError::not_applied)?;
        let arg = |name| call.args.get(name).unwrap_or(&Value::Null);
        let key = json::as_text(arg("key"));
        let shelf = Shelf { namespace: &namespace, host: call.host };
        let number = |name| arg(name).as_u64().and_then(|number| usize::try_from(number).ok());
        match self.action {
            Action::Forget if let Some(new) = arg("moving_to").as_str() => shelf.rename(&key, new).await,
            Action::Remember => {
                let given = json::as_text(arg("text"));
                let text = match (arg("in_place_of").as_str(), number("insert_line")) {
                    (Some(old), _) => shelf.replaced(&key, old, &given).await?,
                    (_, Some(line)) => shelf.inserted(&key, line, &given).await?,
                    _ => given.into_owned(),
                };
                shelf.put(&key, json!({"text": text})).await?;
                Ok(Output::of(format!("Remembered `{key}`.")))
            }
            Action::Forget if arg("or_folder") == true => shelf.delete(&key).await,
            Action::Recall if arg("key").is_string() => {
                shelf.view(&key, number("offset").unwrap_or(0), number("lines")).await
            }
            Action::Forget => match call
                .host
                .store(StoreRequest::Delete(json!({"namespace": namespace, "key": key})))
                .await?
            {
                Value::Bool(true) => Ok(Output::of(format!("Forgot `{key}`."))),
                _ => Ok(Output::of(format!("Nothing was remembered as `{key}`."))),
            },
            Action::Recall => {
                let search = json!({"namespace": namespace, "query": arg("query"), "limit": arg("limit")});
                let found = call.host.store(StoreRequest::Search(search)).await?;
                let memory = |item: &Value| json!({"key": item["key"], "text": item["value"].get("text").unwrap_or(&item["value"])});
                let memories: Value = json::items(&found["items"]).iter().map(memory).collect();
                Ok(match found["warning"].as_str() {
                    Some(warning) => {
                        Output::of(memories.clone()).with_text(format!("{memories}\n[{warning}]"))
                    }
                    None => Output::of(memories),
                })
            }
        }
    }
}
