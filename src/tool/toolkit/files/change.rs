use std::io::Read;

use serde::Deserialize;

use super::line_ends::{self, Search};
use super::{Room, patch, unreadable};
use crate::model::Output;
use crate::source::files::{FileError, FilePath, Folder};
use crate::text::{self, Charset};
use crate::units::Size;

/// An edit holds the file in memory.
const LARGEST_EDIT: Size = Size::mebibytes(64);
const MANNER_SAMPLE: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct WriteFile {
    file_path: String,
    content: String,
}

#[derive(Deserialize)]
pub struct EditFile {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: bool,
    /// With no `old_string`, `new_string` goes after this line.
    insert_line: Option<usize>,
    /// With no `old_string`, `new_string` is the hunks of a patch.
    #[serde(default)]
    is_patch: bool,
}

#[derive(Deserialize)]
pub struct DeleteFile {
    file_path: String,
}

pub fn write_file(folder: &Folder, args: WriteFile, _: Room) -> Result<Output, FileError> {
    let path = FilePath::parse(&args.file_path)?;
    let bytes = in_the_manner_of(folder, &path, &args.content).unwrap_or_else(|| args.content.into_bytes());
    let file = folder.write(&path, &bytes)?;
    Ok(Output {
        result: format!("Wrote {} bytes to {path}.", file.size).into(),
        files: vec![file],
        ..Output::default()
    })
}

/// The content in the encoding and line ends of the text file that it replaces, if there is one.
fn in_the_manner_of(folder: &Folder, path: &FilePath, content: &str) -> Option<Vec<u8>> {
    let ((file, size), mut start) = (folder.read(path).ok()?, Vec::new());
    file.take(MANNER_SAMPLE).read_to_end(&mut start).ok()?;
    let charset = Charset::of_text(&start, size <= MANNER_SAMPLE)?;
    let content = content.strip_prefix('\u{feff}').filter(|_| charset.bom).unwrap_or(content);
    let content = line_ends::converted(content, line_ends::first(&charset.encoding.decode(&start).0));
    // Nothing of the old text stays, so UTF-8 loses nothing where the old encoding lacks a character.
    Some(charset.encode(&content).unwrap_or_else(|| content.into_owned().into_bytes()))
}

pub fn delete_file(folder: &Folder, args: DeleteFile, _: Room) -> Result<Output, FileError> {
    let path = FilePath::parse(&args.file_path)?;
    folder.delete(&path).map(|()| Output::of(format!("Deleted {path}.")))
}

pub fn edit_file(folder: &Folder, args: EditFile, _: Room) -> Result<Output, FileError> {
    let path = FilePath::parse(&args.file_path)?;
    let invalid = |reason: String| FileError::Invalid(format!("`{path}` was not changed: {reason}."));

    let (file, size) = folder.read(&path)?;
    if size > LARGEST_EDIT.0 {
        return Err(invalid(too_large()));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_EDIT.0).read_to_end(&mut bytes).map_err(unreadable)?;
    let decoded = Charset::of_text(&bytes, true).and_then(|charset| Some((charset, charset.decode(&bytes)?)));
    let (charset, text) = decoded.ok_or_else(|| invalid("it is not text".to_owned()))?;

    let (edited, result) = match (args.old_string.is_empty(), args.insert_line) {
        (false, _) => replaced(&text, &args),
        (true, Some(line)) => {
            let new = line_ends::converted(&args.new_string, line_ends::first(&text));
            text::with_lines_inserted(&text, line, &new, line_ends::first(&text))
                .map(|edited| (edited, format!("Inserted the text after line {line}")))
        }
        (true, None) if args.is_patch => {
            patch::apply(&text, &args.new_string).map(|edited| (edited, "Applied the patch".to_owned()))
        }
        (true, None) => Err("`old_string` is empty".to_owned()),
    }
    .map_err(invalid)?;
    let edited = charset.encode(&edited).ok_or_else(|| {
        invalid(format!("`new_string` has a character that its encoding, {}, lacks", charset.encoding.name()))
    })?;
    Ok(Output { files: vec![folder.write(&path, &edited)?], ..Output::of(format!("{result} in {path}.")) })
}

/// The new text, and what was done.
fn replaced(text: &str, args: &EditFile) -> Result<(String, String), String> {
    let search = Search::new(text, &args.old_string);
    match search.count() {
        0 => Err("`old_string` was not found. Read the file, and copy the text exactly".to_owned()),
        count @ 2.. if !args.replace_all => Err(format!(
            "`old_string` occurs {count} times. Include more of the text around it, or set replace_all"
        )),
        count if count.saturating_mul(args.new_string.len()) > 2 * LARGEST_EDIT.bytes() => Err(too_large()),
        count => {
            let done = format!("Replaced {count} occurrence{}", if count == 1 { "" } else { "s" });
            Ok((search.replace_with(&args.new_string), done))
        }
    }
}

fn too_large() -> String {
    format!("a file of more than {LARGEST_EDIT} cannot be edited")
}
