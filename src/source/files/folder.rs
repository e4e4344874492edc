//! An open folder. Every access goes through its directory handle, which no link or swap can leave.

use std::io::{self, ErrorKind, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{Dir, File, OpenOptions};
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::{FileError, FilePath, FileSource, Location, names};
use crate::model::FileRef;
use crate::units::Size;

const DRAFT_PREFIX: &str = ".toolyard-draft-";

pub struct Folder {
    dir: Dir,
    source: Arc<FileSource>,
    /// Fires when nobody waits for the work any more.
    pub stop: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Folder,
    /// A link, pipe, socket or device.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub path: FilePath,
    pub kind: EntryKind,
    pub size: u64,
    pub modified: Option<SystemTime>,
}

/// The system's own text would be shown with no path, or with the server's.
fn explain(path: &FilePath, error: &io::Error) -> FileError {
    match error.kind() {
        ErrorKind::NotFound => FileError::NotFound(path.to_string()),
        // cap-std's own refusal is the one that has no error number.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => FileError::Outside(path.to_string()),
        ErrorKind::ReadOnlyFilesystem => FileError::ReadOnly,
        kind @ ErrorKind::StorageFull => FileError::Unavailable(kind),
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            FileError::Invalid(format!("`{path}` cannot be used: a part of it is a file, not a folder."))
        }
        kind => FileError::Invalid(format!("`{path}` cannot be used: {kind}.")),
    }
}

impl Folder {
    pub(super) fn open(location: &Location, stop: CancellationToken) -> Result<Self, FileError> {
        let source = Arc::clone(&location.source);
        if !source.read_only || source.per.is_some() {
            location.make().map_err(|error| FileError::Unavailable(error.kind()))?;
        }
        let dir = Dir::open_ambient_dir(&location.path, cap_std::ambient_authority());
        Ok(Self { dir: dir.map_err(|error| FileError::Unavailable(error.kind()))?, source, stop })
    }

    /// For a path that had to be there.
    fn explain(&self, path: &FilePath, error: &io::Error) -> FileError {
        match explain(path, error) {
            FileError::NotFound(typed) => match names::look_alikes(&self.dir, path) {
                real if real.iter().all(|real| real == path) => FileError::NotFound(typed),
                real => FileError::LookAlike { typed, real },
            },
            other => other,
        }
    }

    pub fn is_folder(&self, path: &FilePath) -> Result<bool, FileError> {
        let path = &names::as_stored(&self.dir, path);
        Ok(self.dir.metadata(path.relative()).map_err(|error| self.explain(path, &error))?.is_dir())
    }

    /// Opens an ordinary file, and gives its size.
    pub fn read(&self, path: &FilePath) -> Result<(std::fs::File, u64), FileError> {
        let path = &names::as_stored(&self.dir, path);
        let fail = |error| self.explain(path, &error);
        let require_file = |metadata: cap_std::fs::Metadata| match metadata {
            _ if metadata.is_file() => Ok(metadata.len()),
            _ if metadata.is_dir() => Err(FileError::Invalid(format!("`{path}` is a folder."))),
            _ => Err(FileError::Special(path.to_string())),
        };
        require_file(self.dir.metadata(path.relative()).map_err(fail)?)?;
        let mut options = OpenOptions::new();
        // Should a pipe be swapped in just now, opening it must not wait for a writer.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = self.dir.open_with(path.relative(), options.read(true)).map_err(fail)?;
        let size = require_file(file.metadata().map_err(fail)?)?;
        Ok((file.into_std(), size))
    }

    /// A folder's entries, by name.
    pub fn list(&self, path: &FilePath) -> Result<Vec<Entry>, FileError> {
        let found = self
            .dir
            .read_dir(names::as_stored(&self.dir, path).relative())
            .map_err(|error| self.explain(path, &error))?;
        let describe = |found: cap_std::fs::DirEntry| {
            let name = found.file_name().to_string_lossy().into_owned();
            let metadata = found.metadata().ok().filter(|_| !name.starts_with(DRAFT_PREFIX))?;
            let (kind, size) = match metadata.file_type() {
                kind if kind.is_file() => (EntryKind::File, metadata.len()),
                kind if kind.is_dir() => (EntryKind::Folder, 0),
                _ => (EntryKind::Other, 0),
            };
            Some(Entry {
                path: path.child(&name),
                kind,
                size,
                modified: metadata.modified().ok().map(|time| time.into_std()),
            })
        };
        let mut entries: Vec<_> = found.flatten().filter_map(describe).collect();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// Visits the ordinary files below a folder, in order, without following links.
    pub fn walk(
        &self,
        start: &FilePath,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        let mut to_visit: Vec<_> = self.list(start)?.into_iter().rev().collect();
        while let Some(entry) = to_visit.pop().filter(|_| !self.stop.is_cancelled()) {
            match entry.kind {
                EntryKind::Folder => to_visit.extend(self.list(&entry.path).into_iter().flatten().rev()),
                EntryKind::File if visit(entry).is_break() => break,
                EntryKind::File | EntryKind::Other => {}
            }
        }
        Ok(())
    }

    pub fn bytes_used(&self) -> Result<u64, FileError> {
        let mut used = 0;
        self.walk(&FilePath::default(), |entry| {
            used += entry.size;
            ControlFlow::Continue(())
        })?;
        Ok(used)
    }

    /// Starts a file that will replace the one at this path, whole, when it is committed.
    pub fn draft(&self, path: &FilePath) -> Result<Draft, FileError> {
        if self.source.read_only {
            return Err(FileError::ReadOnly);
        }
        let path = &names::as_stored(&self.dir, path);
        let fail = |error| explain(path, &error);
        // Writing to a link writes to its target, which the handle keeps inside the root.
        let (target, old) = match self.dir.metadata(path.relative()) {
            Ok(old) if old.is_dir() => return Err(FileError::Invalid(format!("`{path}` is a folder."))),
            Ok(old) if !old.is_file() => return Err(FileError::Special(path.to_string())),
            Ok(old) => (self.dir.canonicalize(path.relative()).map_err(fail)?, Some(old)),
            Err(error) if error.kind() == ErrorKind::NotFound => (path.relative().to_owned(), None),
            Err(error) => return Err(fail(error)),
        };
        let parent = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
        self.dir.create_dir_all(parent).map_err(fail)?;
        let room = self.room_for(path)?;
        let dir = self.dir.open_dir(parent).map_err(fail)?;
        let draft_name = format!("{DRAFT_PREFIX}{}", uuid::Uuid::now_v7().simple());
        let file =
            dir.open_with(&draft_name, OpenOptions::new().write(true).create_new(true)).map_err(fail)?;
        if let Some(old) = old {
            file.set_permissions(old.permissions()).map_err(fail)?;
        }
        let name = target.file_name().unwrap_or_default().into();
        Ok(Draft {
            dir,
            file,
            draft_name,
            name,
            path: path.clone(),
            source: self.source.name.clone(),
            room,
            size: 0,
        })
    }

    /// The quota, and how much of it a file at this path may take.
    fn room_for(&self, path: &FilePath) -> Result<Option<(Size, u64)>, FileError> {
        let Some(quota) = self.source.quota else { return Ok(None) };
        let replaced = self.dir.metadata(path.relative()).map_or(0, |old| old.len());
        Ok(Some((quota, quota.0.saturating_add(replaced).saturating_sub(self.bytes_used()?).max(replaced))))
    }

    /// For a draft that took long enough for others to have written meanwhile.
    pub fn commit_if_it_still_fits(&self, mut draft: Draft) -> Result<FileRef, FileError> {
        draft.room = self.room_for(&draft.path)?;
        draft.append(&[]).and_then(|()| draft.commit())
    }

    pub fn write(&self, path: &FilePath, bytes: &[u8]) -> Result<FileRef, FileError> {
        let mut draft = self.draft(path)?;
        draft.append(bytes)?;
        draft.commit()
    }

    /// Deletes a file, a link or an empty folder.
    pub fn delete(&self, path: &FilePath) -> Result<(), FileError> {
        let path = &names::as_stored(&self.dir, path);
        let fail = |error| self.explain(path, &error);
        match self.dir.symlink_metadata(path.relative()).map_err(fail)? {
            _ if self.source.read_only => Err(FileError::ReadOnly),
            _ if path.is_root() => Err(FileError::Invalid("The root cannot be deleted.".to_owned())),
            found if found.is_dir() => self.dir.remove_dir(path.relative()).map_err(fail),
            _ => self.dir.remove_file(path.relative()).map_err(fail),
        }
    }
}

/// A file being written. Dropped without a commit, it leaves nothing.
pub struct Draft {
    dir: Dir,
    file: File,
    draft_name: String,
    name: PathBuf,
    path: FilePath,
    source: String,
    /// The quota, and how much of it this file may take.
    room: Option<(Size, u64)>,
    size: u64,
}

impl Draft {
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.size += bytes.len() as u64;
        match self.room {
            Some((quota, room)) if self.size > room => Err(FileError::OverQuota(quota)),
            _ => self.file.write_all(bytes).map_err(|error| explain(&self.path, &error)),
        }
    }

    pub fn commit(self) -> Result<FileRef, FileError> {
        let renamed =
            self.file.sync_data().and_then(|()| self.dir.rename(&self.draft_name, &self.dir, &self.name));
        renamed.map_err(|error| explain(&self.path, &error))?;
        Ok(FileRef { source: self.source.clone(), path: self.path.rooted(), size: self.size })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.dir.remove_file(&self.draft_name);
    }
}
