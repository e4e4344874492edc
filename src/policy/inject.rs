use std::borrow::Cow;

use super::Tool;
use super::frame::Frame;
use crate::json::Object;
use crate::model::{CallError, Outcome, Secrets};

/// A model's value for an injected argument is dropped without a word, so as not to reveal the name.
pub fn drop_from(args: &mut Object, tool: &Tool) {
    if let Some(injected) = &tool.options.inject {
        args.retain(|name, _| !injected.contains_key(name));
    }
}

/// The arguments that a body gets.
pub struct Injected<'a> {
    args: Cow<'a, Object>,
    /// How many of them the model gave. The rest follow.
    given: usize,
}

impl<'a> Injected<'a> {
    pub fn new(frame: Frame, given: &'a Object) -> Result<Self, CallError> {
        let scope = frame.scope(given);
        let scope = if frame.tool.owner.is_none() { scope.with_private_state() } else { scope };
        let mut args = Cow::Borrowed(given);
        for (name, template) in frame.tool.options.inject.iter().flatten() {
            args.to_mut().insert(name.clone(), template.render(&scope)?);
        }
        Ok(Self { args, given: given.len() })
    }

    pub fn args(&self) -> &Object {
        &self.args
    }

    /// A database or a service may well quote a value that it refuses.
    pub fn mask(&self, outcome: Outcome) -> Outcome {
        outcome.map_err(|mut error| {
            Secrets::of(self.args.values().skip(self.given)).mask(&mut error.message);
            error
        })
    }
}
