use serde::{Deserialize, Serialize};

use crate::json::{Object, SharedObject};

/// One tool call, in no provider's shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// As the model sent it: perhaps empty, perhaps repeated. Results go by position.
    pub id: String,
    pub name: String,
    /// The arguments, or why they could not be read.
    pub args: Result<SharedObject, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
    /// Fields of the call that the provider wants back in its result.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub echo: Object,
    /// Why it must not run, if its response was refused, filtered or left unfinished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// What the model wrote in place of arguments, for a tool that takes free text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub free_text: Option<String>,
    /// The name that the model called, if that only stands for this tool: `call_tool`, or a provider's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
}

impl Call {
    pub fn new(id: String, name: String, args: Result<SharedObject, String>) -> Self {
        let (repairs, echo, withheld, free_text, via) = Default::default();
        Self { id, name, args, repairs, echo, withheld, free_text, via }
    }
}
