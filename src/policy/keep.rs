//! What a batch keeps of a call's output until it ends, and the memory for that.

use std::sync::Arc;

use super::frame::Writes;
use super::{retry, truncate};
use crate::capacity::memory::{self, Held};
use crate::json;
use crate::model::{Block, CallError, Content, Outcome, Output};
use crate::text;

/// Each part is in the call's entry, in its message and in their JSON.
const COPIES: usize = 4;
const LONGEST_MESSAGE: usize = 100_000;

/// Cuts the content to size, and drops the raw result unless the caller wants it.
pub fn within_memory(
    outcome: Outcome,
    max_chars: usize,
    wants_raw_result: bool,
    writes: &Writes,
) -> (Outcome, Option<Arc<Held>>) {
    let mut output = match outcome {
        Ok(output) => output,
        Err(error) => {
            let message = text::excerpt(&error.message, LONGEST_MESSAGE).into_owned();
            return (Err(CallError { message, ..error }), None);
        }
    };
    let mut content = truncate::truncate(output.content(), max_chars);
    Output::header_lines(&std::mem::take(&mut output.headers)).for_each(|line| content.add_note(&line));
    (output.content, output.cut) = (Some(content), None);
    if !wants_raw_result {
        output.result.take();
    }
    match memory::hold(COPIES * size(&output) + json::size_in_memory(&output.result)) {
        Ok(held) => (Ok(output), Some(held.into())),
        Err(exhausted) => {
            let mut error = CallError::from(exhausted);
            error.message.insert_str(0, "The tool ran, and there is no room for its result. ");
            retry::forbid_after_write(&mut error, writes);
            (Err(error), None)
        }
    }
}

fn size(output: &Output) -> usize {
    let content = match &output.content {
        Some(Content::Blocks(blocks)) => blocks.iter().map(Block::len).sum(),
        Some(Content::Text(text)) => text.len(),
        None => 0,
    };
    let values = output.updates.iter().flat_map(|update| update.values()).chain(&output.artifact);
    content + values.map(json::size_in_memory).sum::<usize>()
}
