use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::caller::{Caller, Execute, InPath, InQuery};
use crate::http::{Shared, body};
use crate::model::{FileRef, Principal, Refusal, RefusalCode};
use crate::paging::Paging;
use crate::source::files::{Entry, EntryKind, FileError, FilePath, Folder, Location, Per};
use crate::template::URL_COMPONENT;
use crate::units::Size;

/// Where a folder has no quota.
const LARGEST_UPLOAD: Size = Size::mebibytes(4096);

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(sources))
        .routes(routes!(list_root))
        .route("/v1/threads/{id}/files/{source}/", get(list_root))
        .routes(routes!(download, upload, delete))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Address {
    id: String,
    /// The name of a `files` source.
    source: String,
    #[serde(default)]
    #[param(required = true)]
    path: String,
}

impl From<FileError> for Refusal {
    fn from(error: FileError) -> Self {
        let code = match error {
            FileError::Outside(_) | FileError::ReadOnly | FileError::Special(_) => RefusalCode::Forbidden,
            FileError::OverQuota(_) => RefusalCode::TooLarge,
            FileError::NotFound(_) | FileError::LookAlike { .. } => RefusalCode::NotFound,
            FileError::Invalid(_) => RefusalCode::InvalidRequest,
            FileError::Unavailable(_) => RefusalCode::StorageUnavailable,
        };
        code.because(error.to_string())
    }
}

impl Address {
    async fn locate(&self, service: &Shared, caller: &Principal) -> Result<(Location, FilePath), Refusal> {
        let home = service.engine.home_thread(&caller.space, &self.id).await?;
        let registry = service.engine.registry();
        let source = registry.resources.sources.all_files().find(|source| source.name == self.source);
        let location = source.and_then(|source| source.locate(&caller.space, Some(&home)));
        let location = location.ok_or_else(|| Refusal::not_found("files source", &self.source))?;
        if location.source.per != Some(Per::Thread) {
            caller.require_backend("reach a folder that it shares with others")?;
        }
        Ok((location, FilePath::parse(&self.path)?))
    }

    /// A thread that was only ever named in `Toolyard-Thread` has a folder and no row.
    async fn locate_existing(
        &self,
        service: &Shared,
        caller: &Principal,
    ) -> Result<(Location, FilePath), Refusal> {
        let (location, path) = self.locate(service, caller).await?;
        if location.source.per != Some(Per::Thread)
            || !tokio::fs::try_exists(&location.path).await.unwrap_or(false)
        {
            service.engine.thread(caller, &self.id).await?;
        }
        Ok((location, path))
    }
}

#[derive(Serialize, ToSchema)]
struct FileSources {
    sources: Vec<String>,
}

/// List the sources in which a thread has a folder of its own
#[utoipa::path(get, path = "/v1/threads/{id}/files", tag = "Files", operation_id = "files.sources", params(("id" = String, Path)), responses((status = 200, description = "Their names.", body = FileSources)))]
async fn sources(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(id): InPath<String>,
) -> Result<Json<FileSources>, Refusal> {
    service.engine.thread(&caller.principal, &id).await?;
    let registry = service.engine.registry();
    let own = registry.resources.sources.all_files().filter(|source| source.per == Some(Per::Thread));
    Ok(Json(FileSources { sources: own.map(|source| source.name.clone()).collect() }))
}

#[derive(Serialize, ToSchema)]
struct Listing {
    entries: Vec<ListedFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ListedFile {
    name: String,
    path: String,
    #[serde(rename = "type")]
    kind: EntryKind,
    size: u64,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes a body")]
struct FileBytes(Vec<u8>);

enum Found {
    Folder(Vec<Entry>),
    File(std::fs::File, u64),
}

/// List a source's root folder
#[utoipa::path(get, path = "/v1/threads/{id}/files/{source}", tag = "Files", operation_id = "files.list", params(("id" = String, Path), ("source" = String, Path), Paging), responses((status = 200, description = "By name.", body = Listing)))]
async fn list_root(
    service: State<Shared>,
    caller: Caller<Execute>,
    address: InPath<Address>,
    paging: InQuery<Paging>,
) -> Result<Response, Refusal> {
    download(service, caller, address, paging).await
}

/// Download a file, or list a folder
#[utoipa::path(get, path = "/v1/threads/{id}/files/{source}/{*path}", tag = "Files", operation_id = "files.get", params(Address, Paging), responses(
    (status = 200, description = "A file's bytes, with `Content-Disposition`; or a folder's listing, as for the root.", content_type = "application/octet-stream", body = inline(FileBytes)),
))]
async fn download(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(address): InPath<Address>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Response, Refusal> {
    let (location, path) = address.locate_existing(&service, &caller.principal).await?;
    let name = path.name().to_owned();
    let open = move |folder: &Folder| {
        if folder.is_folder(&path)? {
            folder.list(&path).map(Found::Folder)
        } else {
            folder.read(&path).map(|(file, size)| Found::File(file, size))
        }
    };
    match location.work(open).await? {
        Found::Folder(entries) => {
            let listed = entries.into_iter().map(|Entry { path, kind, size, .. }| ListedFile {
                name: path.name().to_owned(),
                path: path.rooted(),
                kind,
                size,
            });
            let (entries, next_cursor) = paging.slice(listed.collect())?;
            Ok(Json(Listing { entries, next_cursor }).into_response())
        }
        Found::File(file, size) => {
            // A model wrote this file, so a browser must never run it as a page of this server.
            let headers = [
                (CONTENT_TYPE, mime_guess::from_path(&name).first_or_octet_stream().to_string()),
                (CONTENT_LENGTH, size.to_string()),
                (
                    CONTENT_DISPOSITION,
                    format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&name, URL_COMPONENT)),
                ),
                (CONTENT_SECURITY_POLICY, "sandbox".to_owned()),
                (X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
            ];
            let bytes = ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(size), 64 << 10);
            Ok((headers, Body::from_stream(bytes)).into_response())
        }
    }
}

/// Upload a file
///
/// It appears whole or not at all, and counts against the folder's quota.
#[utoipa::path(put, path = "/v1/threads/{id}/files/{source}/{*path}", tag = "Files", operation_id = "files.put", params(Address), request_body(content = inline(FileBytes), content_type = "application/octet-stream"), responses((status = 200, description = "The file.", body = FileRef)))]
async fn upload(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(address): InPath<Address>,
    content: Body,
) -> Result<Json<FileRef>, Refusal> {
    let mut chunks = content.into_data_stream();

    let (location, path) = address.locate(&service, &caller.principal).await?;
    let mut draft = location.work(move |folder| folder.draft(&path)).await?;
    let mut size = 0;
    while let Some(chunk) = body::next_chunk(&mut chunks).await? {
        size += chunk.len() as u64;
        if location.source.quota.is_none() && size > LARGEST_UPLOAD.0 {
            return Err(RefusalCode::TooLarge
                .because(format!("Without a `quota`, an upload may be at most {LARGEST_UPLOAD}.")));
        }
        draft = tokio::task::spawn_blocking(move || draft.append(&chunk).map(|()| draft))
            .await
            .map_err(|_| Refusal::internal())??;
    }
    service.engine.ensure_thread(&caller.principal, &address.id).await?;
    let _turn = location.write_turn().await;
    Ok(Json(location.work(move |folder| folder.commit_if_it_still_fits(draft)).await?))
}

/// Delete a file, or an empty folder
#[utoipa::path(delete, path = "/v1/threads/{id}/files/{source}/{*path}", tag = "Files", operation_id = "files.delete", params(Address), responses((status = 204, description = "It is gone.")))]
async fn delete(
    State(service): State<Shared>,
    caller: Caller<Execute>,
    InPath(address): InPath<Address>,
) -> Result<StatusCode, Refusal> {
    let (location, path) = address.locate_existing(&service, &caller.principal).await?;
    location.work(move |folder| folder.delete(&path)).await?;
    Ok(StatusCode::NO_CONTENT)
}
