use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::CallError;
use crate::json::{self, Object};

pub type Outcome = Result<Output, CallError>;

/// What a call that succeeded produced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    /// The body's raw value: what templates, `rt.call` and `output_schema` see.
    pub result: Value,
    /// What the model reads, where that is not simply the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Value>,
    /// State writes in the order they were made: those of nested calls, then the call's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<Object>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub goto: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileRef>,
    /// Says that the result is only a part of what was asked for. It follows the content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<String>,
    /// The tools that a search found, which its thread's prompts are to offer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<String>,
    /// The headers of a response that were asked for. They follow the content.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub headers: Object,
}

impl Output {
    pub fn of(result: impl Into<Value>) -> Self {
        Self { result: result.into(), ..Self::default() }
    }

    pub fn of_image(bytes: &[u8], mime_type: &str) -> Self {
        let content = Content::Blocks(vec![Block::Image {
            base64: BASE64_STANDARD.encode(bytes),
            mime_type: mime_type.to_owned(),
        }]);
        Self { result: json::to_value(&content), content: Some(content), ..Self::default() }
    }

    pub fn header_lines(headers: &Object) -> impl Iterator<Item = String> {
        headers.iter().map(|(name, value)| format!("{name}: {}", json::as_text(value)))
    }

    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { content: Some(Content::Text(text.into())), ..self }
    }

    pub fn content(&self) -> Content {
        let content =
            self.content.clone().unwrap_or_else(|| Content::Text(json::as_text(&self.result).into_owned()));
        match (content, &self.cut) {
            (Content::Text(text), Some(cut)) => Content::Text(format!("{text}\n[{cut}]")),
            (content, _) => content,
        }
    }
}

/// What the model reads: text, or blocks where there is media.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text { text: String },
    Image { base64: String, mime_type: String },
}

impl Content {
    /// Plain text where the blocks allow it.
    pub fn from_blocks(blocks: Vec<Block>) -> Self {
        let has_media = blocks.iter().any(|block| matches!(block, Block::Image { .. }));
        let content = Self::Blocks(blocks);
        if has_media { content } else { Self::Text(content.text().into_owned()) }
    }

    /// The content for a reader who cannot see images.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Blocks(blocks) => Cow::Owned(blocks.iter().map(Block::text).collect::<Vec<_>>().join("\n")),
        }
    }

    pub fn blocks(&self) -> Cow<'_, [Block]> {
        match self {
            Self::Text(text) => Cow::Owned(vec![Block::Text { text: text.clone() }]),
            Self::Blocks(blocks) => Cow::Borrowed(blocks),
        }
    }

    /// Adds a line for the model after all the rest.
    pub fn add_note(&mut self, note: &str) {
        match self {
            Self::Text(text) => text.push_str(&format!("\n[{note}]")),
            Self::Blocks(blocks) => blocks.push(Block::Text { text: format!("[{note}]") }),
        }
    }

    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Text(text) => vec![text],
            Self::Blocks(blocks) => (blocks.iter_mut())
                .filter_map(|block| match block {
                    Block::Text { text } => Some(text),
                    Block::Image { .. } => None,
                })
                .collect(),
        }
    }
}

impl Block {
    pub fn is_usual_image(mime_type: &str) -> bool {
        matches!(mime_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp")
    }

    /// The type of the image that starts with these bytes, if it is a usual one.
    pub fn image_type(start: &[u8]) -> Option<&'static str> {
        let mime_type = image::guess_format(start).ok()?.to_mime_type();
        Self::is_usual_image(mime_type).then_some(mime_type)
    }

    pub fn len(&self) -> usize {
        let (Self::Text { text } | Self::Image { base64: text, .. }) = self;
        text.len()
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text { text } => Cow::Borrowed(text),
            Self::Image { mime_type, .. } => {
                format!("[An image ({mime_type}) that cannot be shown here.]").into()
            }
        }
    }
}

/// A file that a call made or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileRef {
    pub source: String,
    pub path: String,
    pub size: u64,
}
