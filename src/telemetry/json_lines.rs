//! Each event as a line of JSON. Every call writes one, and `tracing_subscriber`'s own took a twentieth of its time.

use std::fmt;

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// Gives each whole line to its function.
pub struct JsonLines(pub fn(&[u8]));

struct Line(Vec<u8>);

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Vec::with_capacity(512));
        line.add("timestamp", &format_args!("{:.6}", jiff::Timestamp::now()));
        line.add("level", event.metadata().level().as_str());
        event.record(&mut line);
        line.add("target", event.metadata().target());
        line.0.extend(b"}\n");
        self.0(&line.0);
    }
}

impl Line {
    /// A field's name comes from the source, and needs no escaping.
    fn add(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.0.extend(if self.0.is_empty() { b"{\"" } else { b",\"" });
        self.0.extend(name.as_bytes());
        self.0.extend(b"\":");
        let _ = serde_json::to_writer(&mut self.0, value);
    }
}

macro_rules! record {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.add(field.name(), &value);
        }
    )*};
}

impl Visit for Line {
    record!(record_str: &str, record_u64: u64, record_i64: i64, record_f64: f64, record_bool: bool);

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), &format_args!("{value:?}"));
    }
}
