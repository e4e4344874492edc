//! From a body's result to what the model and the caller get.

use serde_json::Value;

use super::frame::Frame;
use crate::json::{self, Object};
use crate::model::{CallError, Content, ErrorCode, Outcome, Output};
use crate::tool::script::read_goto;

pub fn apply(frame: Frame, args: &Object, mut output: Output) -> Outcome {
    let (options, limits) = (&frame.tool.options, &frame.facts().limits);
    let invalid = |message: String| ErrorCode::InvalidOutput.error(message);
    // With no body, the `content` template is the result.
    if let (None, Some(content)) = (&frame.tool.built, &options.content) {
        output.result = content.render(&frame.scope(args))?;
    } else if frame.tool.built.is_none() {
        output.result = "Done.".into();
    }
    check_schema(frame, &output)?;

    let headers = Value::from(output.headers.clone());
    let result = [("result", &output.result), ("headers", &headers)];
    let scope = frame.scope(args).with(&result);
    if let (Some(_), Some(content)) = (&frame.tool.built, &options.content) {
        output.content = Some(Content::Text(content.render_text(&scope)?));
        output.headers.clear();
    }
    if let Some(artifact) = &options.artifact {
        output.artifact = Some(artifact.render(&scope)?).filter(|artifact| !artifact.is_null());
    }
    match options.update.as_ref().map(|update| update.render(&scope)).transpose()? {
        None | Some(Value::Null) => {}
        Some(Value::Object(update)) => check_writer(frame, &update).map(|()| output.updates.push(update))?,
        Some(other) => {
            return Err(invalid(format!(
                "The tool's `update` must be an object, not {}.",
                json::kind(&other)
            )));
        }
    }
    if let Some(goto) = &options.goto {
        output.goto.extend(read_goto(goto.render(&scope)?)?);
    }
    let sizes = [
        json::size(&output.result),
        json::size(&output.content),
        json::size(&(&output.artifact, &output.updates)),
    ];
    if sizes.into_iter().any(|size| size > limits.result.bytes()) {
        Err(limits.result_too_large())
    } else {
        Ok(output)
    }
}

pub fn check_schema(frame: Frame, output: &Output) -> Result<(), CallError> {
    let checked = frame.tool.options.output_schema.iter().try_for_each(|schema| schema.check(&output.result));
    checked.map_err(|reason| {
        ErrorCode::InvalidOutput.error(format!("The tool's result does not fit its schema: {reason}."))
    })
}

/// Private channels are the config's own.
pub fn check_writer(frame: Frame, update: &Object) -> Result<(), CallError> {
    if frame.tool.owner.is_some() && update.keys().any(|channel| frame.batch.is_private(channel)) {
        return Err(ErrorCode::Denied.error("A tool defined through the API cannot write a private channel."));
    }
    Ok(())
}
