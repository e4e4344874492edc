//! A message in no provider's shape, and the helpers that dialects read and write it with.

use serde_json::Value;

use super::Stop;
use crate::json::{self, Object};
use crate::model::{Block, Call, Content};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub role: Role,
    pub id: Option<String>,
    /// Text and inline images. Reasoning, and what the provider ran itself, stay in the original.
    pub blocks: Vec<Block>,
    pub calls: Vec<Call>,
    pub replies: Vec<Reply>,
    pub stop: Stop,
}

/// The result of one call.
#[derive(Clone, Debug)]
pub struct Reply {
    pub call_id: String,
    pub name: String,
    pub content: Content,
    pub is_error: bool,
    pub artifact: Option<Value>,
    pub echo: Object,
}

impl Turn {
    /// An empty turn with the role and id that most formats keep under those names.
    pub(super) fn of(message: &Value) -> Result<Self, String> {
        Self::with_role(&message["role"], &message["id"])
    }

    pub(super) fn with_role(role: &Value, id: &Value) -> Result<Self, String> {
        let role = match role.as_str() {
            Some("system" | "developer") => Role::System,
            Some("user" | "human") => Role::User,
            Some("assistant" | "ai" | "model") => Role::Assistant,
            Some("tool" | "function") => Role::Tool,
            _ => return Err(format!("`role` must be system, user, assistant or tool, not {role}")),
        };
        let id = Some(string(id)).filter(|id| !id.is_empty());
        Ok(Self { role, id, blocks: Vec::new(), calls: Vec::new(), replies: Vec::new(), stop: Stop::Done })
    }

    /// Marks the calls that must not run, given how the response ended.
    pub fn ended_by(mut self, stop: Stop) -> Self {
        if stop == Stop::AtLimit {
            self.cut_off_last_call();
        }
        if let Some(why) = stop.why_no_call_runs() {
            self.calls.iter_mut().for_each(|call| call.withheld = Some(why.clone()));
        }
        Self { stop: stop.or(self.stop), ..self }
    }

    pub(super) fn cut_off_last_call(&mut self) {
        if let Some(call) = self.calls.last_mut() {
            call.args = Err("the response stopped at its token limit, so they may be cut off".to_owned());
        }
    }

    /// Some providers put results in a user message, which is no word from the user.
    pub(super) fn settle_role(mut self) -> Self {
        if self.role == Role::User && !self.replies.is_empty() {
            self.role = Role::Tool;
        }
        self
    }

    pub fn text(&self) -> String {
        Content::Blocks(self.blocks.clone()).text().into_owned()
    }

    pub(super) fn content(&self) -> Content {
        Content::from_blocks(self.blocks.clone())
    }

    /// The blocks that are not empty text, which providers refuse.
    pub(super) fn filled_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| !block.text().trim().is_empty())
    }

    pub(super) fn is_blank(&self) -> bool {
        self.calls.is_empty() && self.filled_blocks().next().is_none()
    }

    pub(super) fn role_name(&self) -> &'static str {
        if self.role == Role::Assistant { "assistant" } else { "user" }
    }
}

impl Reply {
    pub fn to(call: &Call, content: Content, is_error: bool) -> Self {
        let (call_id, echo) = (call.id.clone(), call.echo.clone());
        let name = call.via.as_ref().unwrap_or(&call.name).clone();
        Self { call_id, name, content, is_error, artifact: None, echo }
    }

    pub(super) fn read(call_id: &Value, name: &Value, blocks: Vec<Block>, is_error: bool) -> Self {
        let content = Content::from_blocks(blocks);
        Self {
            call_id: string(call_id),
            name: string(name),
            content,
            is_error,
            artifact: None,
            echo: Object::new(),
        }
    }
}

/// The first of these spellings that is present and not null.
pub fn field<'a>(value: &'a Value, spellings: &[&str]) -> &'a Value {
    spellings.iter().map(|name| &value[name]).find(|member| !member.is_null()).unwrap_or(&Value::Null)
}

/// Takes a member out, if it is there and not null.
pub fn take(value: &mut Value, pointer: &str) -> Option<Value> {
    value.pointer_mut(pointer).map(Value::take).filter(|taken| !taken.is_null())
}

pub fn string(value: &Value) -> String {
    if value.is_null() { String::new() } else { json::as_text(value).into_owned() }
}

/// A list that may be absent, but may not be something else.
pub fn list<'a>(value: &'a Value, name: &str) -> Result<&'a [Value], String> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) => match items.iter().position(|item| !item.is_object()) {
            Some(index) => {
                Err(format!("`{name}[{index}]` must be an object, not {}", json::kind(&items[index])))
            }
            None => Ok(items),
        },
        other => Err(format!("`{name}` must be a list, not {}", json::kind(other))),
    }
}

/// The blocks of a content that may also be plain text.
pub fn parts(content: &Value) -> Result<&[Value], String> {
    if content.is_string() { Ok(&[]) } else { list(content, "content") }
}

pub fn has_part(message: &Value, types: &[&str]) -> bool {
    json::items(&message["content"]).iter().any(|part| types.iter().any(|name| part["type"] == *name))
}

pub fn text_block(value: &Value) -> Block {
    Block::Text { text: string(value) }
}

pub fn image_block(base64: &Value, mime_type: &Value) -> Option<Block> {
    Some(Block::Image { base64: base64.as_str()?.to_owned(), mime_type: mime_type.as_str()?.to_owned() })
}

/// The text and inline images of a content, in the spellings that providers share.
pub fn blocks(content: &Value) -> Vec<Block> {
    let block = |part: &Value| match part["type"].as_str() {
        None if part.is_string() => Some(text_block(part)),
        Some("text" | "input_text" | "output_text") => Some(text_block(&part["text"])),
        Some("refusal") => Some(text_block(&part["refusal"])),
        Some("image_url" | "input_image") => {
            let url = part["image_url"].as_str().or(part["image_url"]["url"].as_str())?;
            let (mime_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
            image_block(&base64.into(), &mime_type.into())
        }
        Some("image" | "image-data" | "media" | "file" | "file-data") => {
            let source = if part["source"].is_object() { &part["source"] } else { part };
            let mime_type = field(source, &["mime_type", "media_type", "mediaType", "mimeType"]);
            let data = field(source, &["base64", "data", "image"]);
            image_block(data.get("data").unwrap_or(data), mime_type)
                .filter(|_| string(mime_type).starts_with("image/"))
        }
        _ => None,
    };
    match content {
        Value::Null => Vec::new(),
        Value::Array(parts) => parts.iter().filter_map(block).collect(),
        other => vec![text_block(other)],
    }
}

/// Text as it is, or each block as `write` spells it.
pub fn write_content(content: Content, write: impl Fn(&Block) -> Value) -> Value {
    match content {
        Content::Text(text) => text.into(),
        Content::Blocks(blocks) => blocks.iter().map(write).collect(),
    }
}

pub fn data_url(base64: &str, mime_type: &str) -> String {
    format!("data:{mime_type};base64,{base64}")
}

/// A call's arguments for another provider, where unreadable ones must still be an object.
pub fn args(call: &Call) -> Value {
    call.args.as_deref().cloned().unwrap_or_default().into()
}

/// An object without the members that have no value.
pub fn object<const N: usize>(members: [(&str, Option<Value>); N]) -> Object {
    let mut object = Object::with_capacity(members.iter().filter(|(_, value)| value.is_some()).count());
    object.extend(members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    object
}
