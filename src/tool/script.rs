//! The `script` body.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::{Body, Built, Code, Invocation, Pause};
use crate::json::{self, Object};
use crate::model::{Block, CallError, Content, Effect, ErrorCode, Outcome, Output};
use crate::script::{Returned, Run, Script, Workers};

pub struct ScriptBody {
    pub script: Script,
    pub workers: Arc<Workers>,
}

impl ScriptBody {
    pub fn built(self) -> Built {
        let (code, sees_offer) = (Code::Script(self.script.source()), self.script.reads_tools());
        Built { sees_offer, ..Built::new(self, Effect::Read).pausing(Pause::ByReplay(code)) }
    }
}

#[async_trait]
impl Body for ScriptBody {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        // Secrets are not stored, so a replay could not be given them.
        let without_secrets = call.is_durable.then(|| call.facts.context_without_secrets());
        let context = without_secrets.as_ref().unwrap_or(&call.facts.context);
        let run = Run {
            input: call.args,
            call_id: call.id,
            facts: call.facts,
            context,
            host: call.host,
            next: None,
        };
        // A script changes nothing except through its host, which accounts for each such write by itself.
        let vouch = |error: CallError| {
            let doubts_itself = error.code == ErrorCode::OutcomeUnknown;
            error.not_applied_if(!doubts_itself)
        };
        match self.workers.run(&self.script, run).await.map_err(vouch)? {
            Returned::Value(value) => Ok(Output::of(value)),
            Returned::Rich(fields) => rich_output(fields),
        }
    }
}

/// The fields of `rt.result`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rich {
    content: Value,
    blocks: Option<Vec<Block>>,
    artifact: Option<Value>,
    update: Option<Object>,
    goto: Value,
}

fn invalid(reason: impl std::fmt::Display) -> CallError {
    ErrorCode::InvalidOutput.error(format!("The tool's result is not valid: {reason}."))
}

pub fn rich_output(fields: Object) -> Outcome {
    let Rich { content, blocks, artifact, update, goto } = json::typed(fields.into()).map_err(invalid)?;
    let is_sound = |block: &Block| match block {
        Block::Image { base64, mime_type } => {
            mime_type.starts_with("image/") && BASE64_STANDARD.decode(base64).is_ok()
        }
        Block::Text { .. } => true,
    };
    if !blocks.iter().flatten().all(is_sound) {
        return Err(invalid("an image needs a `mime_type` such as image/png, and its bytes in `base64`"));
    }
    let (result, content) = match blocks {
        Some(blocks) if content.is_null() => (json::to_value(&blocks), Some(Content::Blocks(blocks))),
        None if content.is_null() => ("".into(), None),
        blocks => (content, blocks.map(Content::Blocks)),
    };
    Ok(Output {
        result,
        content,
        artifact,
        updates: Vec::from_iter(update),
        goto: read_goto(goto)?,
        ..Output::default()
    })
}

/// A name, a list of names, or nothing.
pub fn read_goto(goto: Value) -> Result<Vec<String>, CallError> {
    match goto {
        Value::Null => Ok(Vec::new()),
        Value::String(name) => Ok(Vec::from_iter(Some(name).filter(|name| !name.is_empty()))),
        other => json::typed(other).map_err(|_| invalid("`goto` must be a name or a list of names")),
    }
}
