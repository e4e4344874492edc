//! The `skills` toolkit: instructions and files that the model loads when it needs them.

mod shelf;

use std::collections::HashMap;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::shelf::{Shelf, Skill};
use super::{Kit, Ready};
use crate::config_text::{Place, Placed, Problem};
use crate::json;
use crate::model::{Block, CallError, Effect, ErrorCode, Outcome, Output};
use crate::source::files::{FileError, FilePath, FileSource, Folder};
use crate::text;
use crate::tool::{Body, Built, Invocation, Resources};

const FILES_NAMED: usize = 200;
/// So that a folder of assets does not crowd out the scripts.
const NAMED_IN_A_FOLDER: usize = 50;
/// Half of a skill's instructions would mislead.
const LONGEST_ANSWER: usize = 200_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillsToolkit {
    /// A folder, in which each folder with a `SKILL.md` is a skill.
    pub path: PathBuf,
}

struct Skills {
    root: PathBuf,
    by_name: IndexMap<String, Skill>,
    /// A shell or a session can read them.
    are_shared: bool,
    reader: String,
}

struct Load(Arc<Skills>);
struct ReadFile(Arc<Skills>);

#[derive(Deserialize)]
struct Wanted {
    path: String,
    offset: usize,
}

impl SkillsToolkit {
    pub fn build(&self, resources: &Resources, prefix: &str, at: &Place) -> Result<Kit, Problem> {
        let root = at.resolve(&self.path);
        let Shelf { skills: by_name, remarks: mut skipped } = Shelf::read(&root, &at.child("path"))?;
        if by_name.is_empty() {
            skipped.push(format!("`{}` has no folder with a usable SKILL.md", self.path.display()));
            return Ok(Kit { skipped, ..Kit::default() });
        }
        let lines: Vec<_> =
            by_name.iter().map(|(name, skill)| format!("- {name}: {}", skill.description)).collect();
        let loads = format!(
            "Load a skill: instructions for one kind of task. Load it before you start on such a task.\n\n{}",
            lines.join("\n")
        );
        let name = json!({"type": "string", "enum": Vec::from_iter(by_name.keys()), "description": "The skill's name."});
        let path = json!({"type": "string", "description": "The file's path in the skill's folder."});
        let offset = json!({"type": "integer", "minimum": 0, "default": 0, "description": "How many characters to skip."});
        let are_shared = resources.shared_skills.values().any(|shared| *shared == root);
        let skills =
            Arc::new(Skills { root, by_name, are_shared, reader: format!("{prefix}read_skill_file") });
        let options =
            Placed { value: json::into_object(json!({"max_result_chars": LONGEST_ANSWER})), at: at.clone() };
        let load = Ready::own(
            "load_skill",
            &loads,
            json!({"name": name}),
            Built::new(Load(skills.clone()), Effect::Read),
        );
        let read = Ready::own(
            "read_skill_file",
            "Read a file of a skill that you have loaded.",
            json!({"name": {"type": "string", "description": "The skill's name."}, "path": path, "offset": offset}),
            Built::new(ReadFile(skills), Effect::Read),
        );
        Ok(Kit { tools: vec![Ready { options: Some(options), ..load }, read], skipped, ..Kit::default() })
    }
}

impl Skills {
    fn named(&self, call: &Invocation<'_>) -> Result<&Skill, CallError> {
        let name = json::as_text(&call.args["name"]);
        self.by_name
            .get(&*name)
            .ok_or_else(|| ErrorCode::InvalidArguments.error(format!("There is no skill named `{name}`.")))
    }
}

#[async_trait]
impl Body for Load {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let skill = self.0.named(call)?;
        let mut files = FileSource::read_only_at(self.0.root.join(&skill.folder)).work(file_names).await?;
        let mut text = skill.instructions.clone();
        if files.len() > FILES_NAMED {
            files[FILES_NAMED] = "(and more)".to_owned();
        }
        if !files.is_empty() {
            text +=
                &format!("\n\nThis skill's files, which `{}` gives:\n{}", self.0.reader, files.join("\n"));
            if self.0.are_shared {
                text += &format!(
                    "\n\nCommands can read and run them, in the folder \"$SKILLS/{}\".",
                    skill.folder.display()
                );
            }
        }
        Ok(Output::of(text))
    }
}

fn file_names(folder: &Folder) -> Result<Vec<String>, FileError> {
    let (mut names, mut counts) = (Vec::new(), HashMap::<String, usize>::new());
    folder.walk(&FilePath::default(), |entry| {
        let path = entry.path.as_str();
        if !path.eq_ignore_ascii_case(shelf::FILE) && !path.split('/').any(shelf::is_clutter) {
            let top = path.split_once('/').map_or("", |(top, _)| top);
            let count = *counts.entry(top.to_owned()).and_modify(|count| *count += 1).or_insert(0);
            names.extend((count <= NAMED_IN_A_FOLDER).then(|| {
                if count < NAMED_IN_A_FOLDER { path.to_owned() } else { format!("(and more in ./{top})") }
            }));
        }
        if names.len() > FILES_NAMED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(names)
}

#[async_trait]
impl Body for ReadFile {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        let (skill, wanted) = (self.0.named(call)?, call.typed_args()?);
        let (most, room) = (call.facts.limits.result.0, call.max_chars.saturating_sub(100).max(1));
        let location = FileSource::read_only_at(self.0.root.join(&skill.folder));
        Ok(location.work(move |folder| read(folder, &wanted, most, room)).await?)
    }
}

fn read(folder: &Folder, wanted: &Wanted, most_bytes: u64, room: usize) -> Result<Output, FileError> {
    let path = FilePath::parse(&wanted.path)?;
    // A skill's folder may hold a `.env` or a `.git`.
    if path.as_str().split('/').any(|name| name.starts_with('.')) {
        return Err(FileError::NotFound(path.to_string()));
    }
    let ((file, size), mut bytes) = (folder.read(&path)?, Vec::new());
    if size > most_bytes {
        return Err(FileError::Invalid(format!(
            "`{path}` has {size} bytes, and `limits.result` is {most_bytes}."
        )));
    }
    file.take(most_bytes).read_to_end(&mut bytes).map_err(|error| FileError::Unavailable(error.kind()))?;
    if let Some(mime_type) = Block::image_type(&bytes) {
        return Ok(Output::of_image(&bytes, mime_type));
    }
    let text = text::decode_whole(&bytes).ok_or_else(|| {
        FileError::Invalid(format!("`{path}` is a binary file of {size} bytes: neither text nor an image."))
    })?;
    let mut rest = text.chars().skip(wanted.offset);
    let mut page: String = rest.by_ref().take(room).collect();
    if rest.next().is_some() {
        page += &format!("\n[More follows. Go on with offset={}.]", wanted.offset + room);
    }
    Ok(Output::of(page))
}
