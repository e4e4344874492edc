use std::io::Read;

use serde::Deserialize;

use super::{Room, unreadable};
use crate::model::Output;
use crate::setting::Size;
use crate::source::files::{FileError, FilePath, Folder};
use crate::text::{self, Charset};

/// An edit holds the file in memory.
const LARGEST_EDIT: Size = Size::mebibytes(64);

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
}

#[derive(Deserialize)]
pub struct DeleteFile {
    file_path: String,
}

pub fn write_file(folder: &Folder, args: WriteFile, _: Room) -> Result<Output, FileError> {
    let file = folder.write(&FilePath::parse(&args.file_path)?, args.content.as_bytes())?;
    Ok(Output {
        result: format!("Wrote {} bytes to {}.", file.size, file.path).into(),
        files: vec![file],
        ..Output::default()
    })
}

pub fn delete_file(folder: &Folder, args: DeleteFile, _: Room) -> Result<Output, FileError> {
    let path = FilePath::parse(&args.file_path)?;
    folder.delete(&path).map(|()| Output::of(format!("Deleted {path}.")))
}

pub fn edit_file(folder: &Folder, args: EditFile, _: Room) -> Result<Output, FileError> {
    let path = FilePath::parse(&args.file_path)?;
    let invalid = |reason: String| FileError::Invalid(format!("`{path}` was not changed: {reason}."));
    let too_large = || invalid(format!("a file of more than {LARGEST_EDIT} cannot be edited"));
    let (file, size) = folder.read(&path)?;
    if size > LARGEST_EDIT.0 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_EDIT.0).read_to_end(&mut bytes).map_err(unreadable)?;
    let decoded = Charset::sniff(&bytes, true).and_then(|charset| Some((charset, charset.decode(&bytes)?)));
    let (charset, text) = decoded.ok_or_else(|| invalid("it is not text".to_owned()))?;

    let (old, new) = in_the_files_line_ends(&text, args.old_string, args.new_string);
    let count = text.matches(&old).count();
    match count {
        0 => {
            return Err(invalid(
                "`old_string` was not found. Read the file, and copy the text exactly".to_owned(),
            ));
        }
        2.. if !args.replace_all => {
            return Err(invalid(format!(
                "`old_string` occurs {count} times. Include more of the text around it, or set replace_all"
            )));
        }
        _ if count.saturating_mul(new.len()) > 2 * LARGEST_EDIT.bytes() => return Err(too_large()),
        _ => {}
    }
    let edited = charset.encode(&text.replace(&old, &new));
    let edited = edited.ok_or_else(|| {
        invalid(format!("`new_string` has a character that its encoding, {}, lacks", charset.encoding.name()))
    })?;
    let result = format!("Replaced {count} occurrence{} in {path}.", if count == 1 { "" } else { "s" });
    Ok(Output { files: vec![folder.write(&path, &edited)?], ..Output::of(result) })
}

/// The model reads and writes `\n`, whatever the file has.
fn in_the_files_line_ends(text: &str, old: String, new: String) -> (String, String) {
    if text::ends_lines_with_cr(text) {
        return [old, new].map(|text| text.replace("\r\n", "\r").replace('\n', "\r")).into();
    }
    let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    // In a file of mixed line ends, the line that is edited decides.
    let found = text.find(&with_crlf(&old));
    let line_end =
        found.and_then(|at| text[at..].find('\n').map(|end| at + end).or_else(|| text.rfind('\n')));
    if line_end.is_some_and(|end| text[..end].ends_with('\r')) {
        (with_crlf(&old), with_crlf(&new))
    } else {
        (old, new)
    }
}
