//! A root of files, shared by all callers or divided into a folder for each thread or tenant.

mod folder;
mod lines;
mod names;
mod path;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

pub use folder::{Entry, EntryKind, Folder};
pub use lines::Lines;
pub use path::{FilePath, LONGEST_PATH};

use crate::config_text::Place;
use crate::keyed_lock::{KeyedGuard, KeyedLock};
use crate::model::{CallError, ErrorCode, Facts, Key, Space};
use crate::units::Size;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSourceSettings {
    root: PathBuf,
    #[serde(default)]
    read_only: bool,
    /// The most that one folder may hold.
    quota: Option<Size>,
    /// Gives each thread or tenant a folder of its own. Without it, all callers share the root.
    per: Option<Per>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    Thread,
    Tenant,
}

pub struct FileSource {
    pub name: String,
    pub root: PathBuf,
    pub read_only: bool,
    pub quota: Option<Size>,
    pub per: Option<Per>,
    writers: KeyedLock<PathBuf>,
}

/// One caller's folder of a source, not yet opened.
#[derive(Clone)]
pub struct Location {
    pub source: Arc<FileSource>,
    pub path: PathBuf,
    /// Of a thread's folder that may be an end user's: the file that notes that it is.
    note: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("`{0}` leads outside the root. Only paths inside the working folder are allowed.")]
    Outside(String),
    #[error("These files are read-only. Listing, reading and searching are allowed.")]
    ReadOnly,
    #[error("`{0}` is a pipe, socket or device. Only ordinary files and folders are allowed.")]
    Special(String),
    #[error("This would take the folder past its quota of {0}. Delete files, or write less.")]
    OverQuota(Size),
    #[error("`{0}` does not exist.")]
    NotFound(String),
    #[error(
        "`{typed}` does not exist. Did you mean {}? Copy the name: it has a special space, quote or dash.",
        quoted(real)
    )]
    LookAlike { typed: String, real: Vec<FilePath> },
    #[error("{0}")]
    Invalid(String),
    #[error("The files are unavailable: {0}.")]
    Unavailable(io::ErrorKind),
}

fn quoted(paths: &[FilePath]) -> String {
    paths.iter().map(|path| format!("`{path}`")).collect::<Vec<_>>().join(" or ")
}

impl From<FileError> for CallError {
    fn from(error: FileError) -> Self {
        let message = error.to_string();
        match error {
            FileError::Outside(_) | FileError::ReadOnly | FileError::Special(_) | FileError::OverQuota(_) => {
                ErrorCode::Denied.error(message)
            }
            FileError::NotFound(_) | FileError::LookAlike { .. } => {
                ErrorCode::ToolError.error(message).typed("NotFound")
            }
            FileError::Invalid(_) => ErrorCode::ToolError.error(message).typed("FileError"),
            FileError::Unavailable(_) => ErrorCode::Unavailable.error(message),
        }
    }
}

impl FileSource {
    pub fn open(name: &str, settings: FileSourceSettings, at: &Place) -> Self {
        let FileSourceSettings { root, read_only, quota, per } = settings;
        Self {
            name: name.to_owned(),
            root: at.resolve(root),
            read_only,
            quota,
            per,
            writers: KeyedLock::default(),
        }
    }

    /// One that no config names, and that can only be read.
    pub fn read_only_at(root: PathBuf) -> Location {
        let (name, writers) = Default::default();
        let source = Self { name, root: root.clone(), read_only: true, quota: None, per: None, writers };
        Location { source: source.into(), path: root, note: None }
    }

    /// Folders are named by hashes, so no id ever acts as a path. `None` means that a thread is needed.
    pub fn locate(self: &Arc<Self>, space: &Space, thread_id: Option<&str>) -> Option<Location> {
        let path = match self.per {
            None => self.root.clone(),
            Some(Per::Tenant) => self.root.join(Key::of([&space.tenant]).to_string()),
            Some(Per::Thread) => {
                let owner = space.user.as_ref().map(|_| space.key(&[]));
                return Some(self.folder_of_thread(owner.as_ref(), &space.thread_key(thread_id?)));
            }
        };
        Some(Location { source: Arc::clone(self), path, note: None })
    }

    pub fn folder_of_thread(self: &Arc<Self>, owner: Option<&Key>, thread: &Key) -> Location {
        let note = owner.map(|owner| self.notes_of(owner).join(thread.to_string()));
        Location { source: Arc::clone(self), path: self.root.join(thread.to_string()), note }
    }

    /// A thread that is only ever named in a header has no row, so this is how its user's folders are found.
    fn notes_of(&self, owner: &Key) -> PathBuf {
        self.root.join(".owners").join(owner.to_string())
    }

    /// Erases the folders of all of an end user's threads.
    pub async fn erase_folders_of(self: &Arc<Self>, owner: &Key) -> io::Result<()> {
        let mut notes = match tokio::fs::read_dir(self.notes_of(owner)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            notes => notes?,
        };
        while let Some(note) = notes.next_entry().await? {
            if let Ok(thread) = Key::try_from(note.file_name().to_string_lossy().into_owned()) {
                self.folder_of_thread(Some(owner), &thread).erase().await?;
            }
        }
        Ok(())
    }

    pub fn locate_for(self: &Arc<Self>, facts: &Facts) -> Result<Location, CallError> {
        self.locate(&facts.caller.space, facts.home_thread()).ok_or_else(|| {
            ErrorCode::Denied.error("This tool works in a thread's folder, and this call has no thread.")
        })
    }
}

impl Location {
    fn make(&self) -> io::Result<()> {
        if let Some(note) = self.note.as_ref().filter(|note| !note.exists()) {
            note.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(note, "")?;
        }
        std::fs::create_dir_all(&self.path)
    }

    /// Does blocking work in the folder. If the future is dropped, the folder's `stop` fires.
    pub async fn work<T, F>(&self, work: F) -> Result<T, FileError>
    where
        T: Send + 'static,
        F: FnOnce(&Folder) -> Result<T, FileError> + Send + 'static,
    {
        let (location, stop) = (self.clone(), CancellationToken::new());
        let _stop_when_dropped = stop.clone().drop_guard();
        let task = tokio::task::spawn_blocking(move || work(&Folder::open(&location, stop)?));
        task.await.unwrap_or(Err(FileError::Unavailable(io::ErrorKind::Interrupted)))
    }

    /// One writer at a time on this replica, so that edits and the quota see each other.
    pub async fn write_turn(&self) -> KeyedGuard<'_, PathBuf> {
        self.source.writers.lock(self.path.clone()).await
    }

    pub async fn erase(&self) -> io::Result<()> {
        let Self { path, note, .. } = self.clone();
        tokio::task::spawn_blocking(move || {
            crate::sandbox::remove_tree(&path)?;
            // The folders above the note go too, if that leaves them empty.
            for note in note.filter(|note| std::fs::remove_file(note).is_ok()).iter() {
                note.ancestors().skip(1).take(2).for_each(|folder| drop(std::fs::remove_dir(folder)));
            }
            Ok(())
        })
        .await?
    }
}
