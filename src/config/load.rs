//! Reads one file after another into a config, a section and an entry at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::shape::SECTIONS;
use super::{Config, variables};
use crate::config_text::{Document, OneOrMany, Place, Placed, Problem, Problems, Stamp};
use crate::json::{self, Object};
use crate::registry::{Definitions, StateSettings, ToolkitDefinition};
use crate::text;

pub struct Loader {
    pub config: Config,
    /// Keys that the command line overrides, whose variables need not be set.
    overridden: Vec<(&'static str, &'static str)>,
    /// The sections that only one file may have, and where each was first seen.
    seen: HashMap<String, Place>,
}

impl Loader {
    pub fn new(has_listen: bool, has_database_url: bool, is_built_in: bool) -> Self {
        let overridden =
            [has_listen.then_some(("server", "listen")), has_database_url.then_some(("storage", "url"))];
        Self {
            config: Config { is_built_in, ..Config::default() },
            overridden: overridden.into_iter().flatten().collect(),
            seen: HashMap::new(),
        }
    }

    pub fn read_file(&mut self, file: &Path) {
        let inputs = &mut self.config.inputs;
        // A glob may well match the file that holds it.
        if file.exists()
            && inputs.files.iter().any(|read| read.path.canonicalize().ok() == file.canonicalize().ok())
        {
            return;
        }
        inputs.files.push(Stamp::of(file.to_owned()));
        if let Some((value, root)) = self.config.problems.keep(Document::read(file)) {
            self.read_document(value, &root);
        }
    }

    pub fn read_document(&mut self, value: Value, root: &Place) {
        let inputs = &mut self.config.inputs;
        if inputs.documents.is_empty() {
            self.config.storage.at = root.child("storage");
        }
        inputs.documents.push(root.clone());

        let mut sections = self.entries(value, root);
        let includes = sections.shift_remove("include").filter(|patterns| !patterns.is_null());
        for (name, value) in sections
            .into_iter()
            .filter(|(name, value)| !value.is_null() || !SECTIONS.contains(&name.as_str()))
        {
            let at = root.child(&name);
            let read = self.read_section(&name, value, &at);
            self.config.problems.keep(read);
        }
        let at = root.child("include");
        if let Some(patterns) =
            includes.and_then(|patterns| self.config.problems.keep(at.read::<OneOrMany>(patterns)))
        {
            patterns
                .as_slice()
                .iter()
                .enumerate()
                .for_each(|(index, pattern)| self.include(pattern, &at.child(index)));
        }
    }

    fn include(&mut self, written: &str, at: &Place) {
        let folder = glob::Pattern::escape(&at.file().parent().unwrap_or(Path::new("")).to_string_lossy());
        let pattern = Path::new(&folder).join(written).to_string_lossy().into_owned();
        let Some(files) =
            self.config.problems.keep(matching(&pattern).map_err(|error| at.problem(error.msg)))
        else {
            return;
        };
        if files.is_empty() && !written.contains(['*', '?', '[']) {
            self.config.problems.push(at.problem(format!("there is no file `{written}`")));
        }
        files.iter().for_each(|file| self.read_file(file));
        self.config.inputs.patterns.push((pattern, files));
    }

    fn entries(&mut self, value: Value, at: &Place) -> Object {
        if !value.is_object() && !value.is_null() {
            self.config
                .problems
                .push(at.problem(format!("expected keys and values, not {}", json::kind(&value))));
        }
        json::into_object(value)
    }

    fn substitute(&mut self, value: &mut Value, at: &Place) {
        // The built-in starter keeps its data beside its own unpacked folder.
        let is_built_in = self.config.is_built_in;
        let secrets = RefCell::new(&mut self.config.inputs.secrets);
        let lookup = |name: &str| match name.strip_prefix(variables::FILE) {
            Some(path) => {
                secrets.borrow_mut().push(Stamp::of(at.resolve(path)));
                variables::read_file(&at.resolve(path))
            }
            None => (std::env::var(name).ok())
                .or_else(|| (is_built_in && name == "TOOLYARD_DATA").then(|| "..".to_owned()))
                .ok_or_else(|| format!("the environment variable `{name}` is not set")),
        };
        variables::substitute(value, at, false, &lookup, &mut self.config.problems);
    }

    /// A section that only one file may have.
    fn single<T: DeserializeOwned>(
        &mut self,
        name: &str,
        value: Value,
        at: &Place,
    ) -> Result<Placed<T>, Problem> {
        match self.seen.insert(name.to_owned(), at.clone()) {
            Some(first) => Err(at.problem(format!("this is already set, at {first}"))),
            None => at.read(value),
        }
    }

    fn read_section(&mut self, name: &str, mut value: Value, at: &Place) -> Result<(), Problem> {
        if let Some(keys) = value.as_object_mut() {
            keys.retain(|key, _| !self.overridden.iter().any(|overridden| *overridden == (name, key)));
        }
        if ["server", "storage", "auth", "store", "sources", "telemetry", "webhooks"].contains(&name) {
            self.substitute(&mut value, at);
        }
        match name {
            "server" => self.config.server = self.single(name, value, at)?.value,
            "storage" => self.config.storage = self.single(name, value, at)?,
            "telemetry" => self.config.telemetry = self.single(name, value, at)?.value,
            "auth" => self.read_auth(value, at)?,
            "limits" => self.config.definitions.limits = self.single(name, value, at)?.value,
            "store" => self.config.definitions.store = self.single(name, value, at)?,
            "routing" => self.config.definitions.routing = Some(self.single(name, value, at)?),
            "runtime_tools" => self.config.definitions.runtime_tools = self.single(name, value, at)?,
            "defaults" => {
                self.config.definitions.defaults =
                    Definitions::read_options(self.single(name, value, at)?.value, at)?
            }
            "webhooks" => {
                for (index, entry) in at.read::<Vec<Value>>(value)?.value.into_iter().enumerate() {
                    self.config
                        .definitions
                        .webhooks
                        .extend(self.config.problems.keep(at.child(index).read(entry)));
                }
            }
            "state" => self.read_state(value, at)?,
            "sources" | "toolkits" | "tools" | "toolsets" | "interceptors" => {
                self.entries(value, at)
                    .into_iter()
                    .for_each(|(key, entry)| self.read_entry(name, key, entry, at));
            }
            // A place for YAML anchors, and for an editor's pointer to the schema.
            _ if name.starts_with("x-") || name == "$schema" => {}
            _ => {
                return Err(at.problem(format!(
                    "unknown key `{name}`. {}",
                    text::suggest(name, SECTIONS.iter().copied())
                )));
            }
        }
        Ok(())
    }

    fn read_entry(&mut self, section: &str, name: String, mut entry: Value, section_at: &Place) {
        let at = section_at.child(&name);
        match section {
            "tools" if let Some(env) = entry.pointer_mut("/command/env") => {
                self.substitute(env, &at.child("command").child("env"))
            }
            "toolkits" if let Some(env) = entry.get_mut("env") => self.substitute(env, &at.child("env")),
            _ => {}
        }
        let Config { definitions, problems, .. } = &mut self.config;
        let added = match section {
            "sources" => add(&mut definitions.sources, &name, at.read(entry), problems),
            "toolkits" => {
                add(&mut definitions.toolkits, &name, ToolkitDefinition::read(entry, &at), problems)
            }
            "tools" => add(&mut definitions.tools, &name, at.read(entry), problems),
            "toolsets" => add(&mut definitions.toolsets, &name, at.read(entry), problems),
            _ => add(&mut definitions.interceptors, &name, at.read(entry), problems),
        };
        definitions.is_partial |= !added;
    }

    fn read_state(&mut self, value: Value, at: &Place) -> Result<(), Problem> {
        let StateSettings { channels, messages_key } = at.read(value)?.value;
        for (name, channel) in channels {
            let channel = Placed { value: channel, at: at.child("channels").child(&name) };
            add(&mut self.config.definitions.channels, &name, Ok(channel), &mut self.config.problems);
        }
        if let Some(key) = messages_key {
            self.config.definitions.messages_key =
                Some(self.single("messages_key", key.into(), &at.child("messages_key"))?.value);
        }
        Ok(())
    }

    fn read_auth(&mut self, value: Value, at: &Place) -> Result<(), Problem> {
        self.config.auth = self.single("auth", value, at)?;
        let auth = &self.config.auth;
        let of_keys =
            auth.keys.iter().enumerate().map(|(index, key)| (&key.tools, at.child("keys").child(index)));
        let lists = of_keys.chain(auth.jwt.iter().map(|jwt| (&jwt.tools, at.child("jwt"))));
        self.config.definitions.mentions.extend(
            lists.filter_map(|(tools, at)| Some(Placed { value: tools.clone()?, at: at.child("tools") })),
        );
        Ok(())
    }
}

/// Hidden files do not match a wildcard: editors leave them beside the ones that they have open.
pub fn matching(pattern: &str) -> Result<Vec<PathBuf>, glob::PatternError> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    Ok(glob::glob_with(pattern, options)?.flatten().filter(|file| file.is_file()).collect())
}

/// Says whether the entry could be read.
fn add<T>(
    entries: &mut IndexMap<String, Placed<T>>,
    name: &str,
    entry: Result<Placed<T>, Problem>,
    problems: &mut Problems,
) -> bool {
    let Some(entry) = problems.keep(entry) else { return false };
    match entries.get(name) {
        Some(first) => {
            problems.push(entry.at.problem(format!("the name `{name}` is already taken, at {}", first.at)))
        }
        None => drop(entries.insert(name.to_owned(), entry)),
    }
    true
}
