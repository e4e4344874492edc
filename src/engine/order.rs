//! Which calls of a batch must run in message order.

use std::sync::Arc;

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::json::Object;
use crate::policy::Tool;
use crate::source::files::FilePath;
use crate::tool::Reach;

/// Each tool comes with a way to get its call's arguments, which most pairs never need.
pub fn would_race(
    (first, first_args): (&Tool, impl Fn() -> Option<Arc<Object>>),
    (second, second_args): (&Tool, impl Fn() -> Option<Arc<Object>>),
) -> bool {
    let overlap = |a: &Reach, b: &Reach| {
        let paths = || path(a, first_args().as_deref()).zip(path(b, second_args().as_deref()));
        a.source == b.source
            && (a.writes || b.writes)
            && paths().is_some_and(|(a, b)| a.below(&b).or(b.below(&a)).is_some())
    };
    (std::ptr::eq(first, second) && first.options.is_serial())
        || first.reach.iter().any(|a| second.reach.iter().any(|b| overlap(a, b)))
}

/// Without its path argument a call reaches the whole folder. The exception is a query that saves nothing.
fn path(reach: &Reach, args: Option<&Object>) -> Option<FilePath> {
    match reach.path_argument.map(|name| args?.get(name)) {
        Some(None) if reach.writes => None,
        Some(Some(Value::String(path))) => Some(FilePath::parse(&path.nfc().to_string()).unwrap_or_default()),
        _ => Some(FilePath::default()),
    }
}
