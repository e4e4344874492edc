//! Finds the skills in a folder, and reads what can be understood of each.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gray_matter::engine::Engine;
use gray_matter::{Matter, Pod};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::config_text::{Place, Problem};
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
        let (began, entries) = (SystemTime::now(), std::fs::read_dir(root.join(folder))?);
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
        // A skill's own folder is not watched, since its other files are read when they are asked for.
        at.depended_on(root.join(folder), began);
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

#[derive(Default, Deserialize)]
struct Front {
    name: Option<String>,
    description: Option<String>,
    #[serde(default, rename = "disable-model-invocation")]
    is_for_people: bool,
}

/// A skill's name, description and instructions.
fn understand(
    text: &str,
    folder_name: &str,
    remarks: &mut Vec<String>,
) -> Result<(String, String, String), String> {
    let parts =
        Matter::<Unread>::new().parse::<Value>(text.trim_start()).map_err(|error| error.to_string())?;
    let front = serde_saphyr::from_str::<Option<Front>>(&parts.matter)
        .map(Option::unwrap_or_default)
        .unwrap_or_else(|error| {
            remarks.push(format!(
                "its front matter is not valid YAML: {}",
                error.to_string().lines().next().unwrap_or_default()
            ));
            line_by_line(&parts.matter)
        });
    if front.is_for_people {
        return Err("it says `disable-model-invocation`".to_owned());
    }
    let words = |field: Option<String>| {
        Some(field?.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|words| !words.is_empty())
    };
    let mut description = words(front.description).ok_or("it has no front matter with a `description`")?;
    if let Some(written) = words(line_by_line(&parts.matter).description)
        .filter(|written| written.starts_with(&format!("{description} #")))
    {
        remarks.push("YAML takes ` #` for the start of a comment. Put the description in quotes".to_owned());
        description = written;
    }
    let name = words(front.name).unwrap_or_else(|| {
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
fn line_by_line(matter: &str) -> Front {
    let mut fields: Vec<(String, String)> = Vec::new();
    for line in matter.lines().filter(|line| !line.starts_with('#')) {
        match (line.split_once(':').filter(|_| !line.starts_with(char::is_whitespace)), fields.last_mut()) {
            (Some((key, value)), _) => {
                fields.push((key.to_owned(), value.trim().trim_start_matches(['>', '|', '-']).to_owned()))
            }
            (None, Some((_, value))) => *value += &format!(" {line}"),
            (None, None) => {}
        }
    }
    let field = |wanted: &str| {
        let value = fields.iter().find(|(key, _)| key == wanted)?.1.trim();
        let unquoted =
            ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Some(unquoted.unwrap_or(value).to_owned())
    };
    Front {
        name: field("name"),
        description: field("description"),
        is_for_people: field("disable-model-invocation").is_some_and(|value| value == "true"),
    }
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

    #[test]
    fn a_description_is_kept_as_it_was_written() {
        for written in ["Post in #help about C#", "Use when: they say \"hi\"", "1.10"] {
            let text = format!("---\nname: a\n# a comment\ndescription: {written}\n---\n");
            assert_eq!(
                understand(&text, "a", &mut Vec::new()).unwrap(),
                ("a".into(), written.into(), String::new())
            );
        }
    }
}
