//! A file for each group of routes, with its handlers, types and OpenAPI annotations together.
//!
//! Operation ids have a dot in them, which no tool's name can, so the two never clash.

mod batches;
mod callbacks;
mod connections;
mod execute;
mod files;
mod health;
mod mcp;
mod oauth;
mod pages;
mod store;
mod threads;
mod tools;

use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::Shared;
use super::problem::Problem;
use crate::format::Format;
use crate::storage::BatchStatus;

#[derive(OpenApi)]
#[openapi(components(schemas(Problem, Format, BatchStatus)))]
struct Base;

pub fn all() -> OpenApiRouter<Shared> {
    let groups = [
        execute::routes,
        tools::routes,
        threads::routes,
        files::routes,
        batches::routes,
        callbacks::routes,
        connections::routes,
        oauth::routes,
        store::routes,
        health::routes,
        mcp::routes,
        pages::routes,
    ];
    groups.into_iter().fold(OpenApiRouter::with_openapi(Base::openapi()), |all, group| all.merge(group()))
}
