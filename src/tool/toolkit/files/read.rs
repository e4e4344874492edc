use std::fmt::Write;
use std::io::{Read, Seek};

use serde::Deserialize;

use super::search::{Ls, ls};
use super::{Room, unreadable};
use crate::model::{Block, Output};
use crate::source::files::{FileError, FilePath, Folder, Lines};

#[derive(Deserialize)]
pub struct ReadFile {
    file_path: String,
    offset: usize,
    limit: usize,
    column: usize,
    /// An editor's `view` takes a folder too.
    #[serde(default)]
    or_list: bool,
}

pub fn read_file(folder: &Folder, args: ReadFile, room: Room) -> Result<Output, FileError> {
    let path = FilePath::parse(&args.file_path)?;
    if args.or_list && folder.is_folder(&path).unwrap_or(false) {
        return ls(folder, Ls { path: args.file_path }, room);
    }
    let (mut file, size) = match folder.read(&path) {
        // A model may be unable to type the real name, and reading harms nothing.
        Err(FileError::LookAlike { real, .. }) if real.len() == 1 => folder.read(&real[0]),
        opened => opened,
    }?;
    let mut bytes = Vec::new();
    file.by_ref().take(12).read_to_end(&mut bytes).map_err(unreadable)?;
    if let Some(mime_type) = Block::image_type(&bytes) {
        if size > room.bytes {
            return Err(FileError::Invalid(format!(
                "`{path}` is an image of {size} bytes, and `limits.result` is {}.",
                room.bytes
            )));
        }
        file.take(room.bytes).read_to_end(&mut bytes).map_err(unreadable)?;
        return Ok(Output::of_image(&bytes, mime_type));
    }
    file.rewind().map_err(unreadable)?;
    let not_text = || {
        FileError::Invalid(format!("`{path}` is a binary file of {size} bytes: neither text nor an image."))
    };
    let mut lines = Lines::open(file).map_err(unreadable)?.ok_or_else(not_text)?;
    lines.skip(args.offset, || folder.stop.is_cancelled()).map_err(unreadable)?;
    match page(&mut lines, &args, room.chars, folder).map_err(unreadable)? {
        page if !page.is_empty() => Ok(Output::of(page)),
        _ if lines.count() == 0 => Ok(Output::of("[The file is empty.]")),
        _ => Err(FileError::Invalid(format!(
            "`offset` {} is past the end: `{path}` has {} lines.",
            args.offset,
            lines.count()
        ))),
    }
}

/// Numbered lines, and a note on how to go on if there are more.
fn page(lines: &mut Lines, args: &ReadFile, mut room: usize, folder: &Folder) -> std::io::Result<String> {
    const NUMBER_WIDTH: usize = 8;
    let (mut page, mut to_skip) = (String::new(), args.column);
    // How many characters of the current line have gone by, if it is not a new one.
    let mut column = None;
    while let Some(piece) = lines.next_piece()?.filter(|_| !folder.stop.is_cancelled()) {
        let (offset, length) = (piece.line - 1, piece.text.chars().count());
        if column.is_none() {
            if offset - args.offset == args.limit || (!page.is_empty() && length + NUMBER_WIDTH > room) {
                let _ = write!(page, "\n[More lines follow. Go on with offset={offset}.]");
                break;
            }
            let _ = write!(page, "{}{:>6}\t", if page.is_empty() { "" } else { "\n" }, piece.line);
            room = room.saturating_sub(NUMBER_WIDTH);
        }
        let skipped = to_skip.min(length);
        let shown = room.min(length - skipped);
        page.extend(piece.text.chars().skip(skipped).take(shown));
        let reached = column.unwrap_or(0) + skipped + shown;
        if skipped + shown < length {
            let _ = write!(page, "\n[This line is cut short. Go on with offset={offset}, column={reached}.]");
            break;
        }
        room -= shown;
        (to_skip, column) = if piece.ends_line { (0, None) } else { (to_skip - skipped, Some(reached)) };
    }
    Ok(page)
}
