//! A query's result, capped while it streams.

use std::fmt::Write;

use serde_json::Value;
use tokio::sync::mpsc;

use crate::json::{self, Object};

/// Where every row goes, kept or not. The first that it gets is the columns' names.
pub type Spill = mpsc::Sender<Vec<Value>>;

pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    pub truncated: bool,
    /// Set for a statement that gives no rows.
    pub rows_affected: Option<u64>,
    max_rows: usize,
    bytes_left: usize,
    spill: Option<Spill>,
}

impl Table {
    pub fn new(max_rows: usize, max_bytes: usize, spill: Option<Spill>) -> Self {
        Self {
            columns: Vec::new(),
            rows: Vec::new(),
            truncated: false,
            rows_affected: None,
            max_rows,
            bytes_left: max_bytes,
            spill,
        }
    }

    /// How many rows are worth asking the database for: one past the cap shows that there were more.
    pub(super) fn rows_wanted(&self) -> Option<usize> {
        self.spill.is_none().then(|| self.max_rows.saturating_add(1))
    }

    pub(super) async fn start(&mut self, columns: Vec<String>) {
        if let Some(spill) = &self.spill {
            let _ = spill.send(columns.iter().map(String::as_str).map(Value::from).collect()).await;
        }
        self.columns = columns;
    }

    /// Takes a row, and says whether more are wanted.
    pub(super) async fn push(&mut self, row: Vec<Value>) -> bool {
        self.push_sized(json::size(&row), row).await
    }

    pub(super) async fn push_sized(&mut self, size: usize, row: Vec<Value>) -> bool {
        self.truncated |= self.rows.len() == self.max_rows || size > self.bytes_left;
        if self.truncated {
            return match &self.spill {
                Some(spill) => spill.send(row).await.is_ok(),
                None => false,
            };
        }
        if let Some(spill) = &self.spill {
            let _ = spill.send(row.clone()).await;
        }
        self.bytes_left -= size;
        self.rows.push(row);
        true
    }

    /// Ends the stream of spilled rows.
    pub fn close(&mut self) {
        self.spill = None;
    }

    /// Each row as an object. A name that repeats gets a number, so that no column is lost.
    pub fn into_objects(self) -> Vec<Value> {
        let mut names = Vec::<String>::new();
        for column in &self.columns {
            let numbered =
                (2..).map(|number| format!("{column}_{number}")).filter(|name| !self.columns.contains(name));
            names.extend([column.clone()].into_iter().chain(numbered).find(|name| !names.contains(name)));
        }
        self.rows.into_iter().map(|row| names.iter().cloned().zip(row).collect::<Object>().into()).collect()
    }
}

/// JSON has no NaN or infinity, so those come as text.
pub fn float(value: f64) -> Value {
    match serde_json::Number::from_f64(value) {
        Some(number) => number.into(),
        None if value.is_nan() => "NaN".into(),
        None => if value > 0.0 { "Infinity" } else { "-Infinity" }.into(),
    }
}

/// By way of its shortest digits, or 0.1 would come back as 0.10000000149011612.
pub fn single_float(value: f32) -> Value {
    float(value.to_string().parse().unwrap_or(f64::NAN))
}

/// Binary data, as Postgres prints it.
pub fn hex(bytes: &[u8]) -> Value {
    let digits = bytes.iter().fold(String::from("\\x"), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    });
    digits.into()
}
