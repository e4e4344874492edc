//! The host that a running script or toolkit calls back into.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::earlier_writes::EarlierWrites;
use super::frame::{Frame, Uses};
use super::step::Stepper;
use super::{Tool, hand_over, invoke};
use crate::json::{self, Object};
use crate::model::{
    CallError, Delegate, Effect, ErrorCode, Host, Key, Limits, MessagesRequest, Outcome, Output, Refusal,
    RefusalCode, Service, StoreRequest, WaitRequest,
};
use crate::text;
use crate::tool::Purpose;
use crate::units::Period;

pub struct Callback<'a> {
    frame: Frame<'a>,
    uses: &'a Uses,
    /// For a tool's body: its arguments before injection.
    shown: Option<&'a Object>,
    calls_made: AtomicUsize,
    pub earlier_writes: EarlierWrites,
    /// What each nested call passes up, with its number.
    passed_up: Mutex<Vec<(usize, Output)>>,
}

impl<'a> Callback<'a> {
    /// For an interceptor or a handler. If its frame has a path, each of its writes is a step in the journal.
    pub fn new(frame: Frame<'a>, uses: &'a Uses) -> Self {
        let (calls_made, earlier_writes, passed_up) = Default::default();
        Self { frame, uses, shown: None, calls_made, earlier_writes, passed_up }
    }

    pub fn of_body(frame: Frame<'a>, shown: &'a Object) -> Self {
        Self { shown: Some(shown), ..Self::new(frame, &frame.tool.uses) }
    }

    /// Keeps what a nested call passes up, and gives the result that its caller sees.
    pub fn pass_up(&self, number: usize, name: &str, output: Output) -> Result<Value, CallError> {
        let Output { result, updates, files, cut, mut goto, .. } = output;
        // A script decides on hand-offs itself. The model's code has no way to.
        goto.retain(|_| self.frame.tool.lists(Purpose::Code).is_some());
        // A script would take a part of the rows for all of them.
        if let Some(cut) = cut {
            return Err(ErrorCode::TooLarge.error(format!("`{name}` could not give its whole result. {cut}")));
        }
        self.passed_up.lock().push((number, Output { updates, files, goto, ..Output::default() }));
        Ok(result)
    }

    pub fn forget_nested_calls(&self) {
        self.passed_up.lock().clear();
        self.calls_made.store(0, Ordering::Relaxed);
    }

    pub fn tool_in_reach(&self, name: &str) -> Result<&'a Tool, CallError> {
        self.frame.batch.tool(name).filter(|_| self.uses.tools.contains(name)).ok_or_else(|| {
            let (name, allowed) =
                (text::excerpt(name, 80), text::list(self.uses.tools.iter().map(String::as_str)));
            ErrorCode::Denied.error(format!("`{name}` is not among the tools under `uses`: {allowed}."))
        })
    }

    /// Where an interceptor's write is in the journal.
    fn path_of_write(&self, name: &str, request: &impl Serialize) -> Option<String> {
        self.frame.path.filter(|_| self.shown.is_none())?;
        self.earlier_writes.path_for(self.frame, name, Key::of([json::to_vec(request)]))
    }

    /// Adds the updates and files of the nested calls, in the order that they were made, before the caller's own.
    pub fn join(&self, mut output: Output) -> Output {
        let mut nested = std::mem::take(&mut *self.passed_up.lock());
        nested.sort_by_key(|(number, _)| *number);
        for (_, nested) in nested.into_iter().rev() {
            output.updates.splice(..0, nested.updates);
            output.files.splice(..0, nested.files);
            output.goto.splice(..0, nested.goto);
        }
        output
    }

    pub fn count_nested_call(&self) -> Result<(), CallError> {
        let limits = &self.frame.facts().limits;
        let exceeded = |key: &'static str, max| {
            Limits::hit(key);
            Err(ErrorCode::CallLimit.error(format!("This call went past `limits.{key}`, which is {max}.")))
        };
        if self.frame.depth >= limits.call_depth {
            exceeded("call_depth", limits.call_depth)
        } else if self.frame.root.nested_calls.fetch_add(1, Ordering::Relaxed) >= limits.nested_calls {
            exceeded("nested_calls", limits.nested_calls)
        } else {
            Ok(())
        }
    }

    pub async fn use_store(&self, frame: Frame<'_>, request: StoreRequest) -> Outcome {
        if request.is_change() && !self.uses.store {
            return Err(ErrorCode::Denied.error("Writing to the store needs `uses: [store]`."));
        }
        let writes = request.is_change() && frame.tool.spec.effect == Effect::Write;
        if writes {
            frame.store_intent().await;
        }
        if request.is_change() {
            frame.confirm_lease().await;
        }
        if writes {
            frame.writes.begin();
        }
        self.serve_store(request).await.map(Output::of).map_err(|refusal| match refusal.code {
            RefusalCode::StorageUnavailable => ErrorCode::Unavailable.error(refusal.detail),
            code => {
                if writes && code != RefusalCode::Internal {
                    frame.writes.retract();
                }
                if code == RefusalCode::TooLarge { ErrorCode::TooLarge } else { ErrorCode::ToolError }
                    .error(refusal.detail)
            }
        })
    }

    async fn serve_store(&self, request: StoreRequest) -> Result<Value, Refusal> {
        let (store, facts) = (self.frame.batch.store(), self.frame.facts());
        let tenant = &facts.caller.space.tenant;
        fn body<T: serde::de::DeserializeOwned>(body: Value) -> Result<T, Refusal> {
            json::typed(body).map_err(Refusal::invalid)
        }
        Ok(match request {
            StoreRequest::Get(address) => json::to_value(&store.get(tenant, &body(address)?).await?),
            StoreRequest::Search(search) => json::to_value(&store.search(tenant, body(search)?).await?),
            StoreRequest::Namespaces(query) => json::to_value(&store.namespaces(tenant, body(query)?).await?),
            StoreRequest::Delete(address) => store.delete(tenant, &body(address)?).await?.into(),
            StoreRequest::Put(mut item) => {
                facts.secrets.mask_value(&mut item);
                json::to_value(&store.put(tenant, &body(item)?).await?)
            }
        })
    }
}

#[async_trait]
impl Host for Callback<'_> {
    async fn call(&self, name: &str, args: Object) -> Result<Value, CallError> {
        let tool = self.tool_in_reach(name)?;
        self.count_nested_call()?;
        let number = self.calls_made.fetch_add(1, Ordering::Relaxed);
        let (identity, repairs) = (format!("{}/{number}", self.frame.identity), &mut Vec::new());
        let output =
            match (tool.spec.effect == Effect::Write).then(|| self.path_of_write(name, &args)).flatten() {
                Some(path) => {
                    let step = Stepper::new(self.frame, &path, name);
                    Box::pin(step.at_most_once(invoke(
                        step.frame().nested(tool, &identity),
                        args.into(),
                        repairs,
                    )))
                    .await
                }
                None => invoke(self.frame.nested(tool, &identity), args.into(), repairs).await,
            };
        self.pass_up(number, name, output?)
    }

    async fn messages(&self, request: MessagesRequest) -> Result<Vec<Value>, CallError> {
        self.frame.batch.messages(request).await
    }

    async fn store(&self, request: StoreRequest) -> Result<Value, CallError> {
        self.calls_made.fetch_add(request.is_change().into(), Ordering::Relaxed);
        let output = match request.is_change().then(|| self.path_of_write("store", &request)).flatten() {
            Some(path) => {
                let step = Stepper::new(self.frame, &path, "rt.store");
                Box::pin(step.at_most_once(self.use_store(step.frame(), request))).await
            }
            None => self.use_store(self.frame, request).await,
        };
        Ok(output?.result)
    }

    async fn wait(&self, request: WaitRequest) -> Result<Value, CallError> {
        let WaitRequest::Sleep(millis) = request else {
            let (name, member) = (
                &self.frame.tool.spec.name,
                if matches!(request, WaitRequest::Ask(_)) { "ask" } else { "callback" },
            );
            return Err(ErrorCode::Denied.error(format!(
                "`{name}` cannot wait here. `rt.{member}` needs `durable: true`, on its tool and on each tool above it."
            )));
        };
        tokio::time::sleep(Period::of_millis(millis).0).await;
        Ok(Value::Null)
    }

    async fn hand_over(&self, to: Delegate) -> Result<Value, CallError> {
        Err(hand_over::start(self.frame, self.shown.unwrap_or(&Object::new()), to).await)
    }

    async fn serve(&self, request: Service) -> Outcome {
        self.frame.batch.serve(request).await
    }

    fn emit(&self, mut progress: Value) {
        self.frame.facts().secrets.mask_value(&mut progress);
        self.frame.batch.emit(self.frame.root.position, progress);
    }

    fn tools(&self) -> Value {
        self.frame.batch.offered()
    }

    fn start_over(&self) -> bool {
        let may = !self.frame.writes.may_have_happened();
        if may {
            self.forget_nested_calls();
        }
        may
    }
}
