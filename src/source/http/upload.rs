//! Files from a caller's folder, as a request's body or as parts of one.

use std::io::Read;
use std::sync::Arc;

use futures_util::TryStreamExt;
use reqwest::multipart::{Form, Part};
use serde_json::Value;

use super::RequestBody;
use crate::capacity::memory::{self, Held};
use crate::json;
use crate::model::{CallError, ErrorCode, Facts};
use crate::source::files::{FileError, FilePath, FileSource};

pub struct Upload {
    name: String,
    bytes: Vec<u8>,
    held: Held,
}

impl Upload {
    pub async fn read(
        files: Option<&Arc<FileSource>>,
        facts: &Facts,
        path: &Value,
    ) -> Result<Self, CallError> {
        let files =
            files.ok_or_else(|| ErrorCode::Denied.error("This tool has no `files` to upload from."))?;
        let path = path
            .as_str()
            .ok_or_else(|| ErrorCode::InvalidArguments.error("A file to upload is given by its path."))?;
        let (location, path) = (files.locate_for(facts)?, FilePath::parse(path)?);
        let name = path.name().to_owned();
        let (file, size) = location.work(move |folder| folder.read(&path)).await?;
        if size > facts.limits.transfer.0 {
            return Err(facts.limits.transfer_too_large());
        }
        // It is copied once more, into the request.
        let held = memory::hold(2 * size as usize)?;
        let read = move |_: &_| {
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut bytes).map_err(|error| FileError::Unavailable(error.kind()))?;
            Ok(bytes)
        };
        Ok(Self { name, bytes: location.work(read).await?, held })
    }

    /// The one that is declared, unless that is a wildcard or a list.
    fn media_type(&self, declared: Option<&str>) -> String {
        let guessed = || mime_guess::from_path(&self.name).first_or_octet_stream().to_string();
        declared.filter(|name| !name.contains(['*', ','])).map_or_else(guessed, str::to_owned)
    }

    pub fn into_body(self, declared: Option<&str>) -> RequestBody {
        RequestBody {
            media_type: self.media_type(declared),
            bytes: self.bytes.into(),
            _held: vec![self.held],
        }
    }
}

#[derive(Default)]
pub struct Multipart {
    parts: Vec<(String, Part)>,
    held: Vec<Held>,
}

/// As browsers escape a name, which is what servers expect.
fn quotable(name: &str) -> String {
    name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A").replace('\\', "%5C")
}

impl Multipart {
    fn push(&mut self, name: &str, part: Part, media_type: Option<&str>) {
        let media_type = media_type.and_then(|name| name.parse().ok());
        let headers = media_type.map(|value| (reqwest::header::CONTENT_TYPE, value)).into_iter().collect();
        self.parts.push((quotable(name), part.headers(headers)));
    }

    /// A list repeats its name, null leaves it out, and an object is JSON.
    pub fn add(&mut self, name: &str, value: &Value, declared: Option<&str>) {
        let declared = declared.filter(|name| !name.contains(['*', ',']));
        match value {
            Value::Null => {}
            Value::Array(items) if !declared.is_some_and(|name| name.contains("json")) => {
                items.iter().for_each(|item| self.add(name, item, declared));
            }
            _ => {
                let media_type = declared.or((json::depth(value) > 0).then_some("application/json"));
                self.push(name, Part::text(json::as_text(value).into_owned()), media_type);
            }
        }
    }

    /// `paths` is a path, a list of them, or null.
    pub async fn add_files(
        &mut self,
        name: &str,
        paths: &Value,
        declared: Option<&str>,
        files: Option<&Arc<FileSource>>,
        facts: &Facts,
    ) -> Result<(), CallError> {
        for path in paths
            .as_array()
            .map_or(std::slice::from_ref(paths), Vec::as_slice)
            .iter()
            .filter(|path| !path.is_null())
        {
            let upload = Upload::read(files, facts, path).await?;
            let media_type = upload.media_type(declared);
            self.push(name, Part::bytes(upload.bytes).file_name(quotable(&upload.name)), Some(&media_type));
            self.held.push(upload.held);
        }
        Ok(())
    }

    /// It is built whole, since a redirect or a renewed login sends it again.
    pub async fn into_body(self) -> Result<RequestBody, CallError> {
        let form = self
            .parts
            .into_iter()
            .fold(Form::new().percent_encode_noop(), |form, (name, part)| form.part(name, part));
        let media_type = format!("multipart/form-data; boundary={}", form.boundary());
        let chunks: Vec<_> = form
            .into_stream()
            .try_collect()
            .await
            .map_err(|error| ErrorCode::ToolError.error(error.to_string()))?;
        Ok(RequestBody { media_type, bytes: chunks.concat().into(), _held: self.held })
    }
}
