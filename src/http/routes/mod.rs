//! A file for each group of routes, with its handlers, types and OpenAPI annotations together.
//!
//! Operation ids have a dot in them, which no tool's name can, so the two never clash.

mod admin;
mod batches;
mod callbacks;
mod calls;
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
use crate::engine::CallStatus;
use crate::format::Format;
use crate::storage::BatchStatus;

#[derive(OpenApi)]
#[openapi(components(schemas(Problem, Format, BatchStatus, CallStatus)))]
struct Base;

pub fn all() -> OpenApiRouter<Shared> {
    let groups = [
        execute::routes,
        tools::routes,
        threads::routes,
        files::routes,
        batches::routes,
        calls::routes,
        callbacks::routes,
        connections::routes,
        oauth::routes,
        store::routes,
        admin::routes,
        health::routes,
        mcp::routes,
        pages::routes,
    ];
    groups.into_iter().fold(OpenApiRouter::with_openapi(Base::openapi()), |all, group| all.merge(group()))
}
