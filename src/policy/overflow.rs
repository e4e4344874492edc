//! Content that is too long for the model goes to a file, whole, where its other tools can reach it.

use std::sync::Arc;

use super::frame::Frame;
use crate::model::{Block, Content, Key, Output};
use crate::source::files::{FilePath, FileSource};

/// If it cannot be saved, as past a quota or with no thread, it is cut like any other.
pub async fn save(frame: Frame<'_>, source: &Arc<FileSource>, output: &mut Output) -> Option<()> {
    let (mut content, max_chars) = (output.content(), frame.tool.options.max_chars());
    let whole = content.texts_mut().into_iter().map(std::mem::take).collect::<Vec<_>>().join("\n");
    let length = whole.chars().count();
    let location = source.locate_for(frame.facts()).ok().filter(|_| length > max_chars)?;
    let extension = if output.content.is_none() && !output.result.is_string() { "json" } else { "txt" };
    let name = format!("{}-{:.10}.{extension}", frame.tool.spec.name, Key::of([frame.identity]).to_string());
    let path = FilePath::default().child("overflow").child(&name);

    let note = format!("\n[This is the start of {length} characters. All of them are in {path}]");
    let start: String = whole.chars().take(max_chars.saturating_sub(note.len())).collect();
    let _turn = location.write_turn().await;
    match location.work(move |folder| folder.write(&path, whole.as_bytes())).await {
        Ok(file) => {
            let images = content
                .blocks()
                .iter()
                .filter(|block| matches!(block, Block::Image { .. }))
                .cloned()
                .collect::<Vec<_>>();
            let blocks = [Block::Text { text: start + &note }].into_iter().chain(images).collect();
            (output.content, output.cut) = (Some(Content::from_blocks(blocks)), None);
            output.files.push(file);
            Some(())
        }
        Err(error) => {
            tracing::warn!(tool = frame.tool.spec.name, %error, "a long result could not be saved");
            None
        }
    }
}
