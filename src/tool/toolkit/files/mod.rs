//! The `files` toolkit. Each tool is a plain function of a folder and its arguments.

mod change;
mod line_ends;
mod patch;
mod pattern;
mod read;
mod search;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Ready;
use crate::config_text::{Place, Problem};
use crate::model::{CallError, Effect, Native, Outcome, Output};
use crate::source::files::{FileError, FileSource, Folder};
use crate::tool::{Body, Built, Invocation, Resources};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesToolkit {
    source: String,
    /// Exports the provider's own editor or patch tool, in the formats that have one.
    #[serde(default)]
    native: bool,
}

/// How much an answer may hold.
#[derive(Clone, Copy)]
struct Room {
    /// Of text, leaving space for a closing note.
    chars: usize,
    /// Of an image.
    bytes: u64,
}

type Operation<A> = fn(&Folder, A, Room) -> Result<Output, FileError>;

struct FileTool<A> {
    source: Arc<FileSource>,
    operation: Operation<A>,
    writes: bool,
}

#[async_trait]
impl<A: DeserializeOwned + Send + 'static> Body for FileTool<A> {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let (args, operation) = (call.typed_args()?, self.operation);
        let room = Room {
            chars: call.max_chars.saturating_sub(200).max(call.max_chars / 2),
            bytes: call.facts.limits.result.0,
        };
        let location = self.source.locate_for(call.facts).map_err(CallError::not_applied)?;
        let _turn = if self.writes { Some(location.write_turn().await) } else { None };
        location.work(move |folder| operation(folder, args, room)).await.map_err(|error| {
            // A file is replaced in one last step, so only a failure of the system itself can come after it.
            let was_refused = !matches!(error, FileError::Unavailable(_));
            CallError::from(error).not_applied_if(was_refused)
        })
    }
}

fn built<A: DeserializeOwned + Send + 'static>(
    source: &Arc<FileSource>,
    operation: Operation<A>,
    path_argument: &'static str,
    effect: Effect,
) -> Built {
    let effect = if source.read_only { Effect::Read } else { effect };
    let writes = effect != Effect::Read;
    Built::new(FileTool { source: Arc::clone(source), operation, writes }, effect).reaching(
        &source.name,
        Some(path_argument),
        writes,
    )
}

impl FilesToolkit {
    pub fn build(&self, resources: &Resources, at: &Place) -> Result<Vec<Ready>, Problem> {
        let source = &resources.sources.files(&self.source, &at.child("source"))?;
        let text = |description| json!({"type": "string", "description": description});
        let file = text("The file's path from the working folder, such as `./notes.md`.");
        let folder =
            json!({"type": "string", "default": ".", "description": "A folder. `.` is the working folder."});
        let count = |minimum, default, description| json!({"type": "integer", "minimum": minimum, "default": default, "description": description});
        let native = |native| self.native.then_some(native);
        Ok(vec![
            Ready::own(
                "ls",
                "List the files and folders in a folder, with their sizes.",
                json!({"path": folder}),
                built(source, search::ls, "path", Effect::Read),
            ).behind(native(Native::List), json!({})),
            Ready::own(
                "read_file",
                "Read a text file as numbered lines, a page at a time, or look at an image.",
                json!({
                    "file_path": file,
                    "offset": count(0, 0, "How many lines to skip."),
                    "limit": count(1, 2000, "The most lines to return."),
                    "column": count(0, 0, "How many characters of the first line to skip, to go on with a very long one."),
                }),
                built(source, read::read_file, "file_path", Effect::Read),
            ).behind(native(Native::Read), json!({"or_list": {"type": "boolean"}})),
            Ready::own(
                "write_file",
                "Create a file, or replace all that it holds. Missing folders are made.",
                json!({"file_path": file, "content": text("The whole text of the file.")}),
                built(source, change::write_file, "file_path", Effect::Idempotent),
            ).behind(native(Native::Write), json!({})),
            Ready::own(
                "edit_file",
                "Replace exact text in a file. It must occur once, unless replace_all is true.",
                json!({
                    "file_path": file,
                    "old_string": {"type": "string", "minLength": usize::from(!self.native), "description": "The text to find, without line numbers."},
                    "new_string": text("The text to put in its place."),
                    "replace_all": {"type": "boolean", "default": false, "description": "Replace every occurrence."},
                }),
                built(source, change::edit_file, "file_path", Effect::Write),
            ).behind(native(Native::Edit), json!({"insert_line": {"type": "integer", "minimum": 0}, "is_patch": {"type": "boolean"}})),
            Ready::own(
                "delete_file",
                "Delete a file, or a folder that is empty.",
                json!({"file_path": file}),
                built(source, change::delete_file, "file_path", Effect::Idempotent),
            ).behind(native(Native::Delete), json!({})),
            Ready::own(
                "glob",
                "Find files by a pattern: `*.md` in one folder, `**/*.md` in all below it.",
                json!({"pattern": text("A glob pattern."), "path": folder}),
                built(source, search::glob, "path", Effect::Read),
            ),
            Ready::own(
                "grep",
                "Search the text of files. Each match comes as path:line: text.",
                json!({
                    "pattern": text("Plain text or a regular expression. Start with (?i) to ignore case."),
                    "path": {"type": "string", "default": ".", "description": "A file, or a folder to search through."},
                    "glob": {"type": "string", "required": false, "description": "Only files that match this, such as `*.py`."},
                }),
                built(source, search::grep, "path", Effect::Read),
            ),
        ])
    }
}

fn unreadable(error: std::io::Error) -> FileError {
    FileError::Unavailable(error.kind())
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(text: &str, wanted: &str) {
    let _ = pattern::PathPattern::new(wanted).map(|glob| glob.selects(&[text]));
    let _ = pattern::TextPattern::new(wanted);
    line_ends::converted(wanted, line_ends::first(text));
    let _ = patch::apply(text, wanted);
    if !wanted.is_empty() {
        line_ends::Search::new(text, wanted).replace_with("new\n");
    }
}
