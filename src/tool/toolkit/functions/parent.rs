//! The program that started this server through a client's `local`, and that hosts functions on its standard streams.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::conversation::Lost;
use super::frames::{Line, ToHost};
use super::link::Link;
use super::{Described, Description, Function};
use crate::config_text::{Place, Problem};
use crate::json;
use crate::model::{CallError, Effect, Limits, Outcome, Output};
use crate::tool::toolkit::Kit;
use crate::tool::{Body, Built, Invocation};

/// What the parent says in its first line.
#[derive(Debug, Deserialize)]
pub struct Parent {
    /// In place of a file.
    pub config: Option<Value>,
    tools: Vec<Described>,
    /// The tools whose bodies it replaces.
    pub stubs: Vec<String>,
    #[serde(skip)]
    link: OnceLock<Link>,
}

struct InParent {
    parent: Arc<Parent>,
    function: Function,
}

/// Tells the parent of each body that is about to run, and waits until it has taken note.
struct Witness(Arc<Parent>);

impl Parent {
    pub fn read_greeting() -> Result<Self, String> {
        let mut line = String::new();
        std::io::stdin().read_line(&mut line).map_err(|error| error.to_string())?;
        json::parse(line.as_bytes()).map_err(|error| error.to_string()).and_then(json::typed)
    }

    /// Until this, the only thing to say is that the server has failed.
    pub fn connect(&self, url: &str, limits: &Limits) {
        say(&ToHost::Listening { url });
        self.link.get_or_init(|| Link::new(tokio::io::stdin(), tokio::io::stdout(), Line::longest(limits)));
    }

    pub fn report_failure(message: &str) {
        say(&ToHost::Failed { message });
    }

    pub async fn hung_up(&self) {
        if let Some(link) = self.link.get() {
            link.closed.cancelled().await;
        }
    }

    pub fn kit(self: &Arc<Self>, at: &Place) -> Result<Kit, Problem> {
        let build = |function| Built::new(InParent { parent: Arc::clone(self), function }, Effect::Write);
        Description { tools: self.tools.clone(), version: Arc::default() }.kit(build, at)
    }

    pub fn stub(self: &Arc<Self>, name: &str) -> Arc<dyn Body> {
        let function = Function { name: name.to_owned(), reads_state: true, is_stub: true };
        Arc::new(InParent { parent: Arc::clone(self), function })
    }

    pub fn witness(self: &Arc<Self>) -> Arc<dyn Body> {
        Arc::new(Witness(Arc::clone(self)))
    }
}

fn say(frame: &ToHost) {
    let _ = std::io::stdout().write_all(&frame.to_line(0));
}

#[async_trait]
impl Body for InParent {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let ended = match self.parent.link.get() {
            Some(link) => link.open().call(&self.function, &|_| None, call).await,
            None => Err(Lost),
        };
        if let (Err(Lost), Some(replay)) = (&ended, call.host.replay()) {
            replay.wait_for_program().await;
        }
        ended.unwrap_or_else(|Lost| Err(CallError::outcome_unknown()))
    }
}

#[async_trait]
impl Body for Witness {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        if let Some(link) = self.0.link.get() {
            link.ask(&ToHost::Running { name: call.name, args: call.args }).await;
        }
        Ok(Output::default())
    }
}
