//! Each provider's messages and tool definitions. No other module knows their shapes.

mod anthropic;
mod arguments;
mod bedrock;
mod gemini;
mod input;
mod langchain;
mod ollama;
mod openai;
mod responses;
mod turn;
mod vercel;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use input::{Entry, Message, is_message_or_response, read_assistant, read_calls, read_conversation};
pub use turn::{Reply, Role, Turn};

use crate::json::Object;
use crate::model::ToolSpec;
use crate::schema::export::{self, Subset};

/// A provider's way of writing messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Langchain,
    OpenaiResponses,
    Gemini,
    Vercel,
    Anthropic,
    Bedrock,
    Ollama,
    Openai,
}

/// What each provider's file supplies.
trait Dialect: Sync {
    /// The assistant's message inside a whole response, if this is one.
    fn open_response(&self, _body: &mut Value) -> Option<Opened> {
        None
    }

    /// Whether a message bears this format's marks.
    fn recognizes(&self, message: &Value) -> bool;

    fn read(&self, message: &Value) -> Result<Turn, String>;

    /// An assistant message with no calls, and a pointer to where they go.
    fn holder_of_calls(&self) -> (Value, &'static str);

    /// A user or assistant turn that arrived in another format.
    fn write_turn(&self, turn: &Turn) -> Vec<Value>;

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value>;

    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value;

    /// The value that the SDK takes as its tools.
    fn wrap_tools(&self, tools: Vec<Value>) -> Value {
        tools.into()
    }

    fn strict_subset(&self) -> Option<&'static Subset> {
        None
    }

    /// The keyword arguments of the SDK's call to the model.
    fn write_request(&self, system: Option<String>, tools: Option<Value>, messages: Vec<Value>) -> Object;
}

/// What a response says about the message in it.
#[derive(Default)]
struct Opened {
    message: Value,
    id: Option<String>,
    /// The model stopped at its token limit.
    cut_off: bool,
}

impl Format {
    /// In the order of detection: OpenAI's shape is the plainest, so it comes last.
    pub const ALL: [Self; 8] = [
        Self::Langchain,
        Self::OpenaiResponses,
        Self::Gemini,
        Self::Vercel,
        Self::Anthropic,
        Self::Bedrock,
        Self::Ollama,
        Self::Openai,
    ];

    fn entry(self) -> (&'static str, &'static dyn Dialect) {
        match self {
            Self::Langchain => ("langchain", &langchain::LangChain),
            Self::OpenaiResponses => ("openai-responses", &responses::Responses),
            Self::Gemini => ("gemini", &gemini::Gemini),
            Self::Vercel => ("vercel", &vercel::Vercel),
            Self::Anthropic => ("anthropic", &anthropic::Anthropic),
            Self::Bedrock => ("bedrock", &bedrock::Bedrock),
            Self::Ollama => ("ollama", &ollama::Ollama),
            Self::Openai => ("openai", &openai::OpenAi),
        }
    }

    pub fn name(self) -> &'static str {
        self.entry().0
    }

    fn dialect(self) -> &'static dyn Dialect {
        self.entry().1
    }

    /// The messages that answer a batch of calls.
    pub fn write_replies(self, mut replies: Vec<Reply>) -> Vec<Value> {
        if !matches!(self, Self::Langchain | Self::Vercel) {
            replies.iter_mut().for_each(|reply| reply.content.drop_unusual_images());
        }
        if replies.is_empty() { Vec::new() } else { self.dialect().write_replies(replies) }
    }

    pub fn write_turn(self, turn: &Turn) -> Vec<Value> {
        if turn.is_blank() { Vec::new() } else { self.dialect().write_turn(turn) }
    }

    /// A system message, in the formats that keep one among the others.
    pub fn write_system(self, text: &str) -> Option<Value> {
        self.dialect().write_request(Some(text.to_owned()), None, Vec::new()).get("messages")?.get(0).cloned()
    }

    /// Whether a tool's schema can be put in this provider's strict subset.
    pub fn can_be_strict(self, tool: &ToolSpec) -> bool {
        self.strict_schema(tool).is_some()
    }

    fn strict_schema(self, tool: &ToolSpec) -> Option<Value> {
        self.dialect().strict_subset()?.rewrite(&tool.input_schema)
    }

    /// A tool that strict mode cannot express is exported without it.
    pub fn write_tools<'a>(self, tools: impl IntoIterator<Item = &'a ToolSpec>, strict: bool) -> Value {
        let write = |tool: &ToolSpec| {
            let strict_schema = strict.then(|| self.strict_schema(tool)).flatten();
            let strict = strict_schema.is_some();
            let schema = strict_schema.unwrap_or_else(|| export::portable(&tool.input_schema));
            let mut written = self.dialect().write_tool(tool, schema, strict);
            if let Some(options) = tool.provider_opts.get(self.name()) {
                merge(&mut written, options);
            }
            written
        };
        self.dialect().wrap_tools(tools.into_iter().map(write).collect())
    }

    /// Providers refuse an empty list of tools, so none is sent.
    pub fn write_request(
        self,
        system: Option<String>,
        tools: &[&ToolSpec],
        strict: bool,
        messages: Vec<Value>,
    ) -> Object {
        let tools = (!tools.is_empty()).then(|| self.write_tools(tools.iter().copied(), strict));
        self.dialect().write_request(system, tools, messages)
    }
}

fn merge(target: &mut Value, extra: &Value) {
    match (target, extra) {
        (Value::Object(target), Value::Object(extra)) => {
            extra.iter().for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
        }
        (target, extra) => *target = extra.clone(),
    }
}

#[cfg(test)]
mod tests;
