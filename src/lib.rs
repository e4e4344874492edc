//! Toolyard is the service where an LLM agent's tool calls run.
//!
//! Its interfaces are the HTTP API, MCP, the config file and the command line. This crate's only public
//! item is [`run`], the whole of the `toolyard` program. `docs/architecture.md` is the map of the rest.

mod access;
mod app;
mod capacity;
mod cli;
mod clock;
mod config;
mod config_text;
mod engine;
mod format;
#[cfg(any(test, feature = "fuzz"))]
mod fuzz;
mod helper;
mod http;
mod item_store;
mod json;
mod keyed_lock;
mod mcp;
mod model;
mod oauth;
mod paging;
mod policy;
mod pool;
mod registry;
mod sandbox;
mod schema;
mod script;
mod search;
mod source;
mod state;
mod storage;
mod telemetry;
mod template;
mod text;
mod thread;
mod tool;
mod units;
mod urls;
mod webhook;

pub use cli::run;
