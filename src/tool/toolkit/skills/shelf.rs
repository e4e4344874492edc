//! Finds the skills in a folder, and reads what can be understood of each.

use std::path::{Path, PathBuf};

use gray_matter::engine::Engine;
use gray_matter::{Matter, Pod};
use indexmap::IndexMap;
use serde_json::Value;

use crate::config_text::{Place, Problem};
use crate::json::{self, Object};
use crate::text;

pub const FILE: &str = "SKILL.md";
const DEEPEST: usize = 4;
const LARGEST_FILE: u64 = 1 << 20;
/// The specification's bounds.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1_024;

pub struct Skill {
    /// From the toolkit's folder.
    pub folder: PathBuf,
    pub description: String,
    pub instructions: String,
}

#[derive(Default)]
pub struct Shelf {
    pub skills: IndexMap<String, Skill>,
    /// What is amiss, for `check` to report.
    pub remarks: Vec<String>,
}

pub fn is_clutter(name: &str) -> bool {
    name.starts_with('.') || ["node_modules", "__pycache__", "__MACOSX"].contains(&name)
}

impl Shelf {
    pub fn read(root: &Path, at: &Place) -> Result<Self, Problem> {
        let mut shelf = Self::default();
        shelf
            .search(root, Path::new(""), at)
            .map_err(|error| at.problem(format!("cannot read `{}`: {error}", root.display())))?;
        Ok(shelf)
    }

    fn search(&mut self, root: &Path, folder: &Path, at: &Place) -> std::io::Result<()> {
        let entries = std::fs::read_dir(at.depend_on(root.join(folder)))?;
        let mut names: Vec<_> =
            entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        if let Some(file) = names.iter().find(|name| name.eq_ignore_ascii_case(FILE)) {
            let (file, mut remarks) = (folder.join(file), Vec::new());
            if let Err(reason) = self.add(&at.depend_on(root.join(&file)), folder, &mut remarks) {
                remarks.push(format!("it is left out, since {reason}"));
            }
            self.remarks.extend(remarks.iter().map(|remark| format!("{}: {remark}", file.display())));
            return Ok(());
        }
        for below in names.iter().filter(|name| !is_clutter(name)).map(|name| folder.join(name)) {
            if below.components().count() <= DEEPEST
                && root.join(&below).is_dir()
                && let Err(error) = self.search(root, &below, at)
            {
                self.remarks.push(format!("cannot read `{}`: {error}", below.display()));
            }
        }
        Ok(())
    }

    fn add(&mut self, file: &Path, folder: &Path, remarks: &mut Vec<String>) -> Result<(), String> {
        if !file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_FILE) {
            return Err("it is no file of at most 1 MiB".to_owned());
        }
        let text = text::read_file(file).map_err(|error| error.to_string())?;
        let folder_name = file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let (name, description, instructions) = understand(&text, &folder_name, remarks)?;
        if let Some(first) = self.skills.get(&name) {
            return Err(format!("the skill in `{}` is also named `{name}`", first.folder.display()));
        }
        self.skills.insert(name, Skill { folder: folder.to_owned(), description, instructions });
        Ok(())
    }
}

/// Leaves the front matter as text, for the YAML reader that the config uses.
struct Unread;

impl Engine for Unread {
    fn parse(_: &str) -> gray_matter::Result<Pod> {
        Ok(Pod::Null)
    }
}

/// A skill's name, description and instructions.
fn understand(
    text: &str,
    folder_name: &str,
    remarks: &mut Vec<String>,
) -> Result<(String, String, String), String> {
    let parts =
        Matter::<Unread>::new().parse::<Value>(text.trim_start()).map_err(|error| error.to_string())?;
    let fields = serde_saphyr::from_str::<Option<Object>>(&parts.matter)
        .map(Option::unwrap_or_default)
        .unwrap_or_else(|_| {
            remarks
                .push("its front matter is not valid YAML. Put a value that has `: ` in quotes".to_owned());
            line_by_line(&parts.matter)
        });
    let field = |key| {
        let words = json::as_text(fields.get(key).filter(|value| !value.is_null())?)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        (!words.is_empty()).then_some(words)
    };
    let description = field("description").ok_or("it has no front matter with a `description`")?;
    let name = field("name").unwrap_or_else(|| {
        remarks.push("it has no `name`, so it takes its folder's".to_owned());
        folder_name.to_owned()
    });
    let is_plain =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    if name.chars().count() > LONGEST_NAME || !name.split('-').all(is_plain) {
        remarks.push(format!(
            "a name should be at most {LONGEST_NAME} lowercase letters, digits and single hyphens"
        ));
    } else if name != folder_name {
        remarks.push(format!("its name, `{name}`, should be that of its folder"));
    }
    if description.chars().count() > LONGEST_DESCRIPTION {
        remarks.push(format!("a description should be at most {LONGEST_DESCRIPTION} characters"));
    }
    Ok((
        name,
        text::excerpt(&description, 4 * LONGEST_DESCRIPTION).to_string(),
        parts.content.trim().to_owned(),
    ))
}

/// Many skills have `description: Use when: ...`, which their authors' own tools take.
fn line_by_line(matter: &str) -> Object {
    let mut fields: Vec<(String, String)> = Vec::new();
    for line in matter.lines() {
        match (line.split_once(':').filter(|_| !line.starts_with(char::is_whitespace)), fields.last_mut()) {
            (Some((key, value)), _) => {
                fields.push((key.to_owned(), value.trim().trim_start_matches(['>', '|', '-']).to_owned()))
            }
            (None, Some((_, value))) => *value += &format!(" {line}"),
            (None, None) => {}
        }
    }
    fields.into_iter().map(|(key, value)| (key, value.trim().trim_matches(['"', '\'']).into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_that_is_not_yaml_is_still_understood() {
        let (text, mut remarks) = (
            "---\r\nname: pdf\r\ndescription: Use when: a form\r\n  is to be filled\r\n---\r\nA\r\n---\r\nB",
            Vec::new(),
        );
        let skill = understand(text, "pdf", &mut remarks).unwrap();
        assert_eq!(skill, ("pdf".into(), "Use when: a form is to be filled".into(), "A\n---\nB".into()));
        assert_eq!(remarks.len(), 1);
    }
}
