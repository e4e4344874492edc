use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Document, Stamp};
use crate::text;

/// A spot in a config file. The default is in no file: a definition that came through the API.
#[derive(Clone, Default)]
pub struct Place {
    document: Arc<Document>,
    path: Vec<String>,
}

/// A setting, and where it was written.
#[derive(Clone, Default)]
pub struct Placed<T> {
    pub value: T,
    pub at: Place,
}

impl<T> Deref for Placed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl Place {
    pub(super) fn root(document: Arc<Document>) -> Self {
        Self { document, path: Vec::new() }
    }

    /// The root of settings that came from no file. Errors give this name, and paths are found from the working folder.
    pub fn named(name: &str) -> Self {
        Self::root(Arc::new(Document { file: name.into(), ..Document::default() }))
    }

    pub fn child(&self, step: impl ToString) -> Self {
        let mut child = self.clone();
        child.path.push(step.to_string());
        child
    }

    pub fn file(&self) -> &Path {
        &self.document.file
    }

    /// A path as written here: relative to the file that holds it.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let joined = self.file().parent().unwrap_or(Path::new("")).join(path);
        std::path::absolute(&joined).unwrap_or(joined)
    }

    /// Resolves a file whose contents become part of the config, so that a change to it causes a reload.
    pub fn depend_on(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.resolve(path);
        self.document.dependencies.lock().push(Stamp::of(path.clone()));
        path
    }

    /// The same for a file that was read at some moment after `since`, and so may have changed already.
    pub fn depended_on(&self, path: impl AsRef<Path>, since: SystemTime) {
        self.document.dependencies.lock().push(Stamp::read_after(self.resolve(path), since));
    }

    pub fn dependencies(&self) -> Vec<Stamp> {
        self.document.dependencies.lock().clone()
    }

    pub fn mark_substituted(&self) {
        self.document.substituted.lock().insert(self.path.clone());
    }

    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        let message = match self.path.as_slice() {
            [] => message.to_string(),
            path => format!("{}: {message}", path.join(".")),
        };
        let (position, message) = self.document.odd_spaces.explain(self.position(), message);
        Problem::in_file(self.file(), position, message)
    }

    /// Its own line and column, or those of the nearest value around it.
    fn position(&self) -> Option<(u64, u64)> {
        (1..=self.path.len())
            .rev()
            .find_map(|length| self.document.positions.get(&self.path[..length]).copied())
    }

    /// A problem for a name that refers to nothing.
    pub fn dangling<'a>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str> + Clone,
    ) -> Problem {
        self.problem(format!("there is no {what} named `{name}`. {}", text::suggest(name, known)))
    }

    /// Takes `kind` out of a map. Serde's own tagged enums would lose the place of any error inside.
    pub fn split_kind(
        &self,
        mut value: Value,
        kinds: &[&'static str],
    ) -> Result<(&'static str, Value), Problem> {
        let Some(written) = value.as_object_mut().and_then(|keys| keys.shift_remove("kind")) else {
            return Err(
                self.problem(format!("missing key `kind`, one of {}", text::list(kinds.iter().copied())))
            );
        };
        match kinds.iter().find(|kind| written == **kind) {
            Some(kind) => Ok((kind, value)),
            None => Err(self.child("kind").dangling(
                "kind",
                &crate::json::as_text(&written),
                kinds.iter().copied(),
            )),
        }
    }

    /// Reads the value at this place as a settings type.
    pub fn read<T: DeserializeOwned>(&self, mut value: Value) -> Result<Placed<T>, Problem> {
        loop {
            let error = match serde_path_to_error::deserialize(&value) {
                Ok(value) => return Ok(Placed { value, at: self.clone() }),
                Err(error) => error,
            };
            let steps = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
                Segment::Unknown => None,
            });
            let culprit = steps.fold(self.clone(), |place, step| place.child(step));
            let message = crate::json::complaint(error.inner());
            let scalar =
                culprit.path[self.path.len()..].iter().try_fold(&mut value, |value, step| match value {
                    Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                    other => other.get_mut(step),
                });
            if !scalar.is_some_and(|scalar| culprit.retype(scalar, &message)) {
                return Err(culprit.problem(explain(&message)));
            }
        }
    }

    /// Gives a scalar the type its setting wants, where the writer had no say: `PORT: 80`, `calls: ${N}`.
    fn retype(&self, scalar: &mut Value, complaint: &str) -> bool {
        let retyped = match &*scalar {
            Value::Number(_) | Value::Bool(_) if complaint.ends_with("expected a string") => {
                Some(Value::String(scalar.to_string()))
            }
            Value::String(text) if self.document.substituted.lock().remove(&self.path) => {
                serde_json::from_str(text)
                    .ok()
                    .filter(|value: &Value| value.is_number() || value.is_boolean())
            }
            _ => None,
        };
        retyped.map(|retyped| *scalar = retyped).is_some()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position() {
            None if self.document.positions.is_empty() => write!(f, "{}", self.file().display()),
            position => {
                let (line, column) = position.unwrap_or((1, 1));
                write!(f, "{}:{line}:{column}", self.file().display())
            }
        }
    }
}

/// Rewords serde's complaint about an unknown name, adding the nearest valid spelling.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = match message.split(" `").next() {
        Some("unknown field") => "key",
        Some("unknown variant") => "value",
        _ => return message.replace("missing field", "missing key"),
    };
    let name = quoted.next().unwrap_or_default();
    format!("unknown {what} `{name}`. {}", text::suggest(name, quoted))
}

/// Something wrong with a config, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    file: PathBuf,
    position: Option<(u64, u64)>,
    message: String,
    /// The fault lies with this moment and not with what was written, so the same text may compile later.
    pub may_pass: bool,
}

impl Problem {
    pub fn in_file(file: &Path, position: Option<(u64, u64)>, message: String) -> Self {
        Self { file: file.to_owned(), position, message, may_pass: false }
    }

    pub fn passing(self) -> Self {
        Self { may_pass: true, ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, message) = (self.file.display(), &self.message);
        match self.position {
            Some((line, column)) => write!(f, "{file}:{line}:{column}: {message}"),
            None if self.file.as_os_str().is_empty() => f.write_str(message),
            None => write!(f, "{file}: {message}"),
        }
    }
}

/// Every problem found so far, so that one run reports them all.
#[derive(Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        if !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// The value, or `None` with its problem noted.
    pub fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn append(&mut self, more: Self) {
        more.0.into_iter().for_each(|problem| self.push(problem));
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}

impl std::error::Error for Problem {}
