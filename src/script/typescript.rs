//! Takes the types out of a model's code. Everything else keeps its line and column.

use std::sync::Arc;

use parking_lot::Mutex;
use swc_common::errors::{DiagnosticBuilder, Emitter, HANDLER, Handler};
use swc_common::sync::Lrc;
use swc_common::{BytePos, GLOBALS, Globals, SourceMap};
use swc_ts_fast_strip::{Options, operate};

/// The first thing that was wrong, and where.
#[derive(Clone, Default)]
struct FirstError(Arc<Mutex<Option<(String, BytePos)>>>);

impl Emitter for FirstError {
    fn emit(&mut self, error: &mut DiagnosticBuilder<'_>) {
        self.0.lock().get_or_insert((error.message(), error.span.primary_span().unwrap_or_default().lo));
    }
}

/// The error has the line, from 1.
pub fn strip_types(source: &str) -> Result<String, (String, usize)> {
    let (first, files) = (FirstError::default(), Lrc::<SourceMap>::default());
    let handler = Handler::with_emitter(false, false, Box::new(first.clone()));
    let options = Options { module: Some(false), parser: Default::default(), ..Options::default() };
    let strip = || HANDLER.set(&handler, || operate(&files, &handler, source.to_owned(), options));
    GLOBALS.set(&Globals::new(), strip).map(|stripped| stripped.code).map_err(|error| {
        let (message, BytePos(position)) = first.0.lock().take().unwrap_or((error.message, BytePos(1)));
        (
            message,
            1 + source
                .bytes()
                .take(position.saturating_sub(1) as usize)
                .filter(|byte| *byte == b'\n')
                .count(),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_become_blanks_and_an_error_has_its_line() {
        let stripped = strip_types("interface A {\n}\nconst a: A = new Set<string>([]) as A").unwrap();
        assert_eq!(stripped.lines().nth(2).unwrap().replace(' ', ""), "consta=newSet([])");
        assert_eq!(strip_types("let a\nlet b = ;").unwrap_err().1, 2);
        assert!(strip_types("enum A { B }").unwrap_err().0.contains("enum"));
    }
}
