//! Just enough of SQL to tell code from strings and comments.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Postgres,
    Sqlite,
    MySql,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            Self::Sqlite => "SQLite",
            Self::MySql => "MySQL",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    QuotedName,
    Text,
    /// `:name`
    Parameter,
    /// MySQL runs what is inside `/*! ... */`.
    ExecutableComment,
    Symbol,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Range<usize>,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    /// The identifier that this is, quoted or not, in lower case.
    pub fn name(&self) -> Option<String> {
        matches!(self.kind, Kind::Word | Kind::QuotedName)
            .then(|| self.text.trim_matches(['"', '`', '[', ']']).to_lowercase())
    }
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || !c.is_ascii()
}

fn continues_name(c: char) -> bool {
    starts_name(c) || c.is_ascii_digit() || c == '$'
}

fn name_length(text: &str) -> usize {
    text.find(|c| !continues_name(c)).unwrap_or(text.len())
}

pub fn tokens(sql: &str, dialect: Dialect) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = sql[at..].chars().next() {
        let (kind, length) = next_token(&sql[..at], &sql[at..], first, dialect);
        tokens.extend(kind.map(|kind| Token { kind, text: &sql[at..at + length], span: at..at + length }));
        at += length;
    }
    tokens
}

fn next_token(before: &str, rest: &str, first: char, dialect: Dialect) -> (Option<Kind>, usize) {
    let (postgres, mysql) = (dialect == Dialect::Postgres, dialect == Dialect::MySql);
    let after = &rest[first.len_utf8()..];
    let line = || rest.find(|c| c == '\n' || (postgres && c == '\r')).unwrap_or(rest.len());
    match first {
        _ if first.is_ascii_whitespace() || first == '\x0b' => (None, 1),
        '#' if mysql => (None, line()),
        '-' if after.starts_with('-')
            && (!mysql || after[1..].bytes().next().is_none_or(|next| next <= b' ' || next == 0x7f)) =>
        {
            (None, line())
        }
        '/' if mysql && (after.starts_with("*!") || after.starts_with("*M!")) => {
            (Some(Kind::ExecutableComment), comment_length(rest, false))
        }
        '/' if after.starts_with('*') => (None, comment_length(rest, postgres)),
        'e' | 'E' if postgres && after.starts_with('\'') => {
            (Some(Kind::Text), 1 + quoted_length(after, b'\'', true))
        }
        '\'' => (Some(Kind::Text), quoted_length(rest, b'\'', mysql)),
        '"' if mysql => (Some(Kind::Text), quoted_length(rest, b'"', true)),
        '"' => (Some(Kind::QuotedName), quoted_length(rest, b'"', false)),
        '`' if !postgres => (Some(Kind::QuotedName), quoted_length(rest, b'`', false)),
        '[' if dialect == Dialect::Sqlite => {
            (Some(Kind::QuotedName), rest.find(']').map_or(rest.len(), |end| end + 1))
        }
        '$' if postgres => {
            dollar_quoted_length(rest).map_or((Some(Kind::Symbol), 1), |length| (Some(Kind::Text), length))
        }
        ':' if after.starts_with(':') => (Some(Kind::Symbol), 2),
        // In `prices[low:high]` the colon makes a slice.
        ':' if after.starts_with(starts_name) && !before.ends_with(continues_name) => {
            (Some(Kind::Parameter), 1 + name_length(after))
        }
        _ if starts_name(first) => (Some(Kind::Word), name_length(rest)),
        _ => (Some(Kind::Symbol), 1),
    }
}

/// A doubled quote, and with `backslashes` an escaped one, does not end the text.
fn quoted_length(text: &str, quote: u8, backslashes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        match bytes[at] {
            b'\\' if backslashes => at += 2,
            byte if byte == quote && bytes.get(at + 1) == Some(&quote) => at += 2,
            byte if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}

fn comment_length(text: &str, nests: bool) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        match text.as_bytes().get(at..at + 2) {
            Some(b"*/") => (depth, at) = (depth - 1, at + 2),
            Some(b"/*") if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    at
}

fn dollar_quoted_length(text: &str) -> Option<usize> {
    let tag_length = text[1..].find('$')? + 2;
    let tag = &text[..tag_length];
    let name = &tag[1..tag_length - 1];
    (name.is_empty() || (name.starts_with(starts_name) && name.chars().all(continues_name)))
        .then(|| text[tag_length..].find(tag).map_or(text.len(), |end| end + 2 * tag_length))
}
