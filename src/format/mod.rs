//! Each provider's messages and tool definitions. No other module knows their shapes.

mod anthropic;
mod arguments;
mod bedrock;
mod gemini;
mod input;
mod interactions;
mod langchain;
mod mend;
mod native;
mod ollama;
mod openai;
mod responses;
mod responses_calls;
mod stop;
mod turn;
mod vercel;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use arguments::decode_arguments;
pub use input::{Entry, Message, is_message_or_response, read_assistant, read_calls, read_conversation};
pub use native::{native_name, read_native};
pub use stop::Stop;
pub use turn::{Reply, Role, Turn};
pub use vercel::messages_of_response;

use crate::json::{self, Object};
use crate::model::{Block, Call, Content, Native, ToolSpec};
use crate::schema::strict::{Allowance, Subset};
use crate::schema::{aliases, export};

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
    Interactions,
}

/// What each provider's file supplies.
trait Dialect: Sync {
    /// The assistant's message inside a whole response, if this is one.
    fn open_response(&self, _body: &mut Value) -> Option<Opened> {
        None
    }

    /// Whether a message bears this format's marks.
    fn recognizes(&self, message: &Value) -> bool;

    fn read(&self, message: &Arc<Value>) -> Result<Turn, String>;

    /// An assistant message with no calls, and a pointer to where they go.
    fn holder_of_calls(&self) -> (Value, &'static str);

    /// A user or assistant turn that arrived in another format.
    fn write_turn(&self, turn: &Turn) -> Vec<Value>;

    fn write_replies(&self, replies: Vec<Reply>) -> Vec<Value>;

    fn takes_image(&self, _role: Role, mime_type: &str) -> bool {
        Block::is_usual_image(mime_type)
    }

    fn takes_id(&self, id: &str) -> bool {
        !id.is_empty()
    }

    /// Whether a parameter may have any name. Claude refuses most, and many formats can lead to Claude.
    fn takes_any_key(&self) -> bool {
        false
    }

    /// The entries of one of its own messages as the provider takes them back, with these calls for those it had.
    /// A message that says nothing leaves none.
    fn mend(&self, entries: Vec<Value>, calls: &[Call]) -> Vec<Value>;

    fn write_tool(&self, tool: &ToolSpec, schema: Value, strict: bool) -> Value;

    /// The provider's own tool that does this, if it has one.
    fn write_native(&self, _native: Native) -> Option<Value> {
        None
    }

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
struct Opened {
    message: Value,
    id: Option<String>,
    stop: Stop,
    /// The messages of its other choices, each with its place.
    alternatives: Vec<(String, Value)>,
}

impl Opened {
    fn new(message: Value, id: &Value, stop: Stop) -> Self {
        let id = id.as_str().filter(|id| !id.is_empty()).map(str::to_owned);
        Self { message, id, stop, alternatives: Vec::new() }
    }

    /// Takes the message at `pointer` from each of a response's choices but the first.
    fn with_alternatives(self, body: &mut Value, list: &str, pointer: &str) -> Self {
        let later = mend::items_mut(body.get_mut(list)).enumerate().skip(1);
        let alternatives =
            later.filter_map(|(at, choice)| Some((format!("{list}[{at}]"), turn::take(choice, pointer)?)));
        Self { alternatives: alternatives.collect(), ..self }
    }
}

impl Format {
    /// In the order of detection: OpenAI's shape is the plainest, so it comes last.
    pub const ALL: [Self; 9] = [
        Self::Langchain,
        Self::Interactions,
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
            Self::Interactions => ("interactions", &interactions::Interactions),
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
        for reply in &mut replies {
            if let Content::Blocks(blocks) = &mut reply.content {
                self.fit_blocks(Role::Tool, blocks);
            }
        }
        if replies.is_empty() { Vec::new() } else { self.dialect().write_replies(replies) }
    }

    pub fn write_turn(self, mut turn: Turn) -> Vec<Value> {
        self.fit_blocks(turn.role, &mut turn.blocks);
        if turn.is_blank() { Vec::new() } else { self.dialect().write_turn(&turn) }
    }

    /// Puts words in the place of each image that the provider would refuse, and drops blank text beside others.
    fn fit_blocks(self, role: Role, blocks: &mut Vec<Block>) {
        if blocks.iter().any(|block| !block.text().trim().is_empty()) {
            blocks.retain(|block| !block.text().trim().is_empty());
        }
        for block in blocks {
            if matches!(block, Block::Image { mime_type, .. } if !self.dialect().takes_image(role, mime_type))
            {
                *block = Block::Text { text: block.text().into_owned() };
            }
        }
    }

    /// Whether a call that came in this format may keep this id.
    pub fn takes_id(self, id: &str) -> bool {
        self.dialect().takes_id(id)
    }

    /// A message in this format, as its provider takes it back.
    pub fn mend(self, entries: &[Value], calls: &[Call]) -> Vec<Value> {
        self.dialect().mend(entries.to_vec(), calls)
    }

    /// A system message, in the formats that keep one among the others.
    pub fn write_system(self, text: &str) -> Option<Value> {
        self.dialect().write_request(Some(text.to_owned()), None, Vec::new()).get("messages")?.get(0).cloned()
    }

    /// Whether a tool's schema can be put in this provider's strict subset.
    pub fn can_be_strict(self, tool: &ToolSpec) -> bool {
        self.dialect().strict_subset().is_some_and(|subset| subset.rewrite(&tool.input_schema).is_some())
    }

    /// A tool that strict mode cannot express is exported without it.
    pub fn write_tools<'a>(self, tools: impl IntoIterator<Item = &'a ToolSpec>, strict: bool) -> Value {
        let mut allowance = self.dialect().strict_subset().filter(|_| strict).map(Allowance::new);
        let mut natives = Vec::new();
        let write = |tool: &ToolSpec| {
            // Several tools stand behind one of the provider's.
            if let Some(native) = tool.native.and_then(|native| self.dialect().write_native(native)) {
                return (!natives.contains(&native)).then(|| {
                    natives.push(native.clone());
                    native
                });
            }
            let strict_schema = allowance.as_mut().and_then(|left| left.spend_on(&tool.input_schema));
            let strict = strict_schema.is_some();
            let mut schema = strict_schema.unwrap_or_else(|| export::portable(&tool.input_schema));
            if !self.dialect().takes_any_key() {
                aliases::rename_odd_keys(&mut schema);
            }
            let mut written = self.dialect().write_tool(tool, schema, strict);
            if let Some(options) = tool.provider_opts.get(self.name()) {
                json::merge(&mut written, options);
            }
            Some(written)
        };
        self.dialect().wrap_tools(tools.into_iter().filter_map(write).collect())
    }

    /// The length of a conversation as compact JSON, with the system prompt where that is among its messages.
    pub fn conversation_chars(self, system: Option<String>, messages: Vec<Value>) -> usize {
        let request = self.dialect().write_request(system, None, messages);
        let conversation = ["messages", "input", "contents"].into_iter().find_map(|key| request.get(key));
        conversation.map_or(0, |conversation| json::to_string(conversation).chars().count())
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

#[cfg(test)]
mod tests;
