//! Statements and rows, in the few types that both databases share.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use super::{Result, StorageError};
use crate::model::Key;

/// A statement and its values. The text may hold the `{words}` that each database fills in its own way.
pub struct Sql<'a> {
    pub text: Cow<'static, str>,
    pub params: Vec<Param<'a>>,
    /// Where the values are a table, row by row: how many columns it has.
    pub width: Option<usize>,
}

/// A null has a type too, because Postgres fixes a parameter's type when a statement is first prepared.
#[derive(Clone, Copy)]
pub enum Param<'a> {
    Int(Option<i64>),
    Bytes(Option<&'a [u8]>),
    Text(Option<&'a str>),
}

impl<'a> Sql<'a> {
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), params: Vec::new(), width: None }
    }

    /// A statement whose only values are these rows, of which there is at least one. `{rows}` is a query that gives them.
    pub fn with_rows<const N: usize>(
        text: impl Into<Cow<'static, str>>,
        rows: impl IntoIterator<Item = [Param<'a>; N]>,
    ) -> Self {
        Self { text: text.into(), params: rows.into_iter().flatten().collect(), width: Some(N) }
    }

    pub fn bind(mut self, value: impl Into<Param<'a>>) -> Self {
        self.params.push(value.into());
        self
    }

    /// Appends `shape` for each row, with commas between, binding a value for each `?` in it.
    pub fn rows<const N: usize>(
        mut self,
        shape: &str,
        rows: impl IntoIterator<Item = [Param<'a>; N]>,
    ) -> Self {
        let text = self.text.to_mut();
        for (index, row) in rows.into_iter().enumerate() {
            text.push_str(if index == 0 { " " } else { ", " });
            let mut values = row.into_iter();
            for piece in shape.split('?') {
                text.push_str(piece);
                if let Some(value) = values.next() {
                    self.params.push(value);
                    let _ = write!(text, "${}", self.params.len());
                }
            }
        }
        self
    }

    pub fn then(mut self, text: &str) -> Self {
        self.text.to_mut().push_str(text);
        self
    }
}

macro_rules! params {
    ($($variant:ident($type:ty) = |$value:ident| $convert:expr;)*) => {$(
        impl<'a> From<$type> for Param<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$type>> for Param<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map(|$value| $convert))
            }
        }
    )*};
}

params! {
    Int(i64) = |number| number;
    Int(u64) = |number| number.try_into().unwrap_or(i64::MAX);
    Int(usize) = |number| number.try_into().unwrap_or(i64::MAX);
    Int(Duration) = |duration| duration.as_millis().try_into().unwrap_or(i64::MAX);
    Bytes(&'a [u8]) = |bytes| bytes;
    Bytes(&'a Vec<u8>) = |bytes| bytes.as_slice();
    Bytes(&'a Key) = |key| key.0.as_slice();
    Text(&'a str) = |text| text;
}

pub enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

/// A row, read from left to right.
pub struct Row(std::vec::IntoIter<Cell>);

impl Row {
    pub fn new(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }

    pub fn take<T: FromCell>(&mut self) -> Result<T> {
        self.0
            .next()
            .and_then(T::from_cell)
            .ok_or_else(|| StorageError::Unreadable("a column has the wrong type".to_owned()))
    }

    pub fn size(&self) -> usize {
        self.0.as_slice().iter().map(|cell| if let Cell::Bytes(bytes) = cell { bytes.len() } else { 0 }).sum()
    }
}

pub trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! cells {
    ($($type:ty = $variant:ident($value:ident) => $convert:expr;)*) => {$(
        impl FromCell for $type {
            fn from_cell(cell: Cell) -> Option<Self> {
                if let Cell::$variant($value) = cell { $convert } else { None }
            }
        }
    )*};
}

cells! {
    i64 = Int(number) => Some(number);
    u64 = Int(number) => number.try_into().ok();
    bool = Int(number) => Some(number != 0);
    Vec<u8> = Bytes(bytes) => Some(bytes);
    String = Bytes(bytes) => String::from_utf8(bytes).ok();
    Key = Bytes(bytes) => bytes.try_into().ok().map(Key);
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}
