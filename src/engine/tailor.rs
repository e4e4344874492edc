//! Works out computed definitions for one request. Each lookup is a batch like any other.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::plan::Plan;
use super::request::{BatchRequest, Origin, Submission};
use super::service::Engine;
use crate::json::{self, Object, Sorted};
use crate::model::{Facts, Key, Principal, Refusal, RefusalCode, Scope, State, check_id};
use crate::policy::{Audience, Tool};
use crate::registry::{Catalog, Registry, Tailored};
use crate::thread::Thread;
use crate::units::Period;

const LOOKUPS_AT_ONCE: usize = 8;

/// Whom definitions are worked out for.
pub struct Asker<'a> {
    pub caller: &'a Arc<Principal>,
    /// With the credential's own, and with its secrets, which only lookups get.
    pub context: Object,
    pub thread: Option<&'a str>,
    pub state: &'a State,
    pub origin: &'a Origin,
}

#[derive(Clone)]
struct Failure {
    reason: String,
    may_pass: bool,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, may_pass: false }
    }
}

/// A lookup's tool and arguments, and how long its result may be kept.
type Wanted = (String, Object, Option<Period>);

impl Engine {
    /// The tools on offer to a request that runs none of them. With `names`, only those are sure to be there.
    pub async fn catalog_for(
        &self,
        caller: &Arc<Principal>,
        (context, thread): (Option<Object>, Option<&str>),
        names: Option<&[&str]>,
        origin: &Origin,
    ) -> Result<Catalog, Refusal> {
        let registry = self.registry();
        let catalog = match names {
            Some(names) => Catalog::for_names(&registry, caller, names).await,
            None => Catalog::whole(&registry, caller).await,
        };
        let (context, tools) = (caller.context_for(context)?, catalog.to_tailor(names));
        let state = match thread.filter(|_| !tools.is_empty()) {
            Some(id) => {
                check_id("A thread's id", id)?;
                Thread::load(&self.storage, &caller.space, id).await?.state
            }
            None => State::new(),
        };
        Ok(self.tailor(catalog, tools, Asker { caller, context, thread, state: &state, origin }).await)
    }

    /// With the computed tools that a plan's calls can come to.
    pub(super) async fn tailor_for(&self, catalog: Catalog, plan: &Plan, origin: &Origin) -> Catalog {
        let names: Vec<_> = plan.calls.iter().map(|call| call.name.as_str()).collect();
        let tools = catalog.to_tailor(Some(&names));
        if tools.is_empty() {
            return catalog;
        }
        let context = plan.context.clone().into_iter().chain(origin.secrets.clone()).collect();
        let asker = Asker {
            caller: &plan.caller,
            context,
            thread: plan.thread_id.as_deref(),
            state: &plan.start.state,
            origin,
        };
        self.tailor(catalog, tools, asker).await
    }

    /// It is boxed because a lookup comes through the pipeline that calls this.
    pub(super) fn tailor<'a>(
        &'a self,
        catalog: Catalog,
        mut tools: Vec<Arc<Tool>>,
        asker: Asker<'a>,
    ) -> BoxFuture<'a, Catalog> {
        Box::pin(async move {
            if tools.is_empty() {
                return catalog;
            }
            let (facts, mut wanted) = (facts_of(&asker, &catalog.registry), HashMap::<Key, Wanted>::new());
            tools.retain(|tool| {
                tool.options.computed.as_ref().is_some_and(|computed| !computed.is_ruled_out(&facts))
            });
            let keys: Vec<_> = tools.iter().map(|tool| note_lookups(tool, &facts, &mut wanted)).collect();
            let (asker, facts, registry) = (&asker, &facts, &catalog.registry);
            let looked_up = stream::iter(wanted)
                .map(|(key, one)| async move { (key, self.look_up(registry, asker, one).await) });
            let results: HashMap<_, _> = looked_up.buffer_unordered(LOOKUPS_AT_ONCE).collect().await;

            let mut tailored = Tailored::default();
            for (tool, keys) in tools.iter().zip(keys) {
                let work_out = || {
                    let found = keys?
                        .iter()
                        .map(|key| results[key].as_deref().map_err(Failure::clone))
                        .collect::<Result<Vec<_>, _>>()?;
                    Ok(tool
                        .options
                        .computed
                        .as_ref()
                        .map_or(Ok(None), |computed| computed.apply(tool, facts, &found))?)
                };
                let name = &tool.spec.name;
                match work_out() {
                    Ok(tool) => tailored.by_name.extend(tool.map(|tool| (name.clone(), tool))),
                    Err(Failure { reason, may_pass }) => {
                        tracing::warn!(tool = name, reason, "its `computed` failed, so it is not on offer");
                        tailored.unsettled.extend(may_pass.then(|| name.clone()));
                    }
                }
            }
            catalog.tailored(tailored)
        })
    }

    async fn look_up(
        &self,
        registry: &Registry,
        asker: &Asker<'_>,
        wanted: Wanted,
    ) -> Result<Arc<Value>, Failure> {
        let ((tool, args, cache), caller) = (wanted, asker.caller);
        if !caller.scopes.contains(&Scope::Execute) {
            return Err("a lookup needs the `execute` scope".to_owned().into());
        }
        // All that the tool can see is in the key, so callers who could get different answers share none.
        let seen = || {
            (
                &**caller,
                Sorted::Object(&asker.context),
                asker.thread,
                asker.state,
                &tool,
                Sorted::Object(&args),
            )
        };
        let kept = cache.map(|period| (Key::of([json::to_vec(&seen())]), period.0));
        if let Some(result) = kept.and_then(|(key, fresh_for)| registry.lookups.get(&key, fresh_for)) {
            return Ok(result);
        }
        let request = BatchRequest {
            context: Some(asker.context.clone()),
            state: Some(json::into_object(json::to_value(asker.state))),
            ..BatchRequest::one_call(&tool, args.into())
        };
        let origin = Origin::new(asker.origin.request_id.clone(), asker.origin.span.clone());
        let submission = Submission {
            scope: asker.thread.map(str::to_owned),
            audience: Audience::Nobody,
            is_lookup: true,
            ..Submission::new(Arc::clone(caller), request, origin)
        };
        let answer = async { Ok::<_, Refusal>(self.shared().execute(submission).await?.into_answer()?) };
        let report = answer
            .await
            .map_err(|refusal| Failure {
                may_pass: matches!(
                    refusal.code,
                    RefusalCode::RateLimited | RefusalCode::Overloaded | RefusalCode::StorageUnavailable
                ),
                reason: refusal.detail,
            })?
            .calls
            .pop()
            .unwrap_or_default();
        if let Some(error) = report.error {
            return Err(Failure {
                reason: format!("the lookup `{tool}` failed with {}", error.code.as_str()),
                may_pass: error.retryable,
            });
        }
        let result = Arc::new(report.result.unwrap_or_default());
        kept.iter().for_each(|(key, _)| registry.lookups.put(*key, &result));
        Ok(result)
    }
}

fn facts_of(asker: &Asker, registry: &Registry) -> Facts {
    let mut context = asker.context.clone();
    context.retain(|key, _| !registry.secret_keys.contains(key));
    let (thread_id, state) = (asker.thread.map(str::to_owned), registry.channels.split(asker.state).0);
    Facts {
        thread_id,
        state,
        context,
        limits: registry.limits,
        ..Facts::outside_a_batch(Arc::clone(asker.caller))
    }
}

/// Gives the keys of a tool's lookups. Tools that want the same one share it.
fn note_lookups(tool: &Tool, facts: &Facts, wanted: &mut HashMap<Key, Wanted>) -> Result<Vec<Key>, String> {
    let lookups = tool.options.computed.iter().flat_map(|computed| computed.lookup.values());
    lookups
        .map(|lookup| {
            let args = lookup.args(facts)?;
            let key = Key::of([json::to_vec(&(&lookup.tool, &args, lookup.cache.map(|period| period.0)))]);
            wanted.insert(key, (lookup.tool.clone(), args, lookup.cache));
            Ok(key)
        })
        .collect()
}
