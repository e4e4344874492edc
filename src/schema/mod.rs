//! JSON Schema for arguments and results: building it, repairing values to fit it, explaining misfits.

pub mod aliases;
mod arguments;
pub mod components;
mod effort;
mod explain;
pub mod export;
mod misfit;
mod nulls;
mod params;
mod repair;
pub mod strict;
mod trail;
pub mod typescript;
mod validator;
mod view;

pub use arguments::{Arguments, UNLISTED};
pub use effort::check_complexity;
pub use params::{Param, apply_nullable};
pub use validator::Validator;
pub use view::for_each_subschema;

#[cfg(test)]
mod tests;
