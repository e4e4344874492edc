use std::ops::ControlFlow;

use globset::GlobBuilder;
use regex::Regex;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::Room;
use crate::model::Output;
use crate::source::files::{EntryKind, FileError, FilePath, Folder, Lines};
use crate::text;

/// How much of a long line is shown before a match, and in all.
const LEAD_BYTES: usize = 100;
const SHOWN_CHARS: usize = 400;
/// A match may straddle two pieces of a very long line by this much.
const OVERLAP_BYTES: usize = 4096;

#[derive(Deserialize)]
pub struct Ls {
    path: String,
}

#[derive(Deserialize)]
pub struct Glob {
    pattern: String,
    path: String,
}

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    path: String,
    glob: Option<String>,
}

/// Lines of output, for as long as they fit.
struct Listing {
    lines: Vec<String>,
    room: usize,
    full: bool,
}

impl Listing {
    fn new(room: Room) -> Self {
        Self { lines: Vec::new(), room: room.chars, full: false }
    }

    fn add(&mut self, line: String) -> ControlFlow<()> {
        let length = line.chars().count() + 1;
        self.full = length > self.room && !self.lines.is_empty();
        if self.full {
            return ControlFlow::Break(());
        }
        self.room = self.room.saturating_sub(length);
        self.lines.push(line);
        ControlFlow::Continue(())
    }

    fn finish(mut self, when_empty: &str) -> Output {
        self.lines
            .extend(self.full.then(|| "[The list is truncated. Narrow the path or the pattern.]".to_owned()));
        Output::of(if self.lines.is_empty() { when_empty.to_owned() } else { self.lines.join("\n") })
    }
}

pub fn ls(folder: &Folder, args: Ls, room: Room) -> Result<Output, FileError> {
    let mut listing = Listing::new(room);
    let _ = folder.list(&FilePath::parse(&args.path)?)?.into_iter().try_for_each(|entry| {
        listing.add(match entry.kind {
            EntryKind::File => format!("{} ({} bytes)", entry.path, entry.size),
            EntryKind::Folder => format!("{}/", entry.path),
            EntryKind::Other => format!("{} (a link or special file)", entry.path),
        })
    });
    Ok(listing.finish("The folder is empty."))
}

/// Whether a path matches a glob, however the accents of either are composed.
fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool, FileError> {
    if pattern.split('/').any(|part| part == "..") {
        return Err(FileError::Outside(pattern.to_owned()));
    }
    let pattern: String = pattern.trim_start_matches("./").trim_start_matches('/').nfc().collect();
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    let glob =
        glob.map_err(|error| FileError::Invalid(format!("The glob is not valid: {}.", error.kind())))?;
    let glob = glob.compile_matcher();
    Ok(move |path: &str| glob.is_match(path.nfc().collect::<String>()))
}

pub fn glob(folder: &Folder, args: Glob, room: Room) -> Result<Output, FileError> {
    let (start, matches) = (FilePath::parse(&args.path)?, matcher(&args.pattern)?);
    let base = if args.pattern.starts_with('/') { FilePath::default() } else { start.clone() };
    let mut listing = Listing::new(room);
    folder.walk(&start, |entry| match entry.path.below(&base) {
        Some(path) if matches(path) => listing.add(entry.path.to_string()),
        _ => ControlFlow::Continue(()),
    })?;
    Ok(listing.finish("No files match."))
}

pub fn grep(folder: &Folder, args: Grep, room: Room) -> Result<Output, FileError> {
    // Models send both, and `price (USD)` means itself at least as often as it means a group.
    let literal = regex::escape(&args.pattern);
    let either =
        Regex::new(&args.pattern).and_then(|_| Regex::new(&format!("(?:{})|{literal}", args.pattern)));
    let pattern = either
        .or_else(|_| Regex::new(&literal))
        .map_err(|_| FileError::Invalid("The pattern is too large.".to_owned()))?;
    let only = args.glob.as_deref().filter(|glob| !glob.is_empty()).map(matcher).transpose()?;
    let start = FilePath::parse(&args.path)?;
    let mut listing = Listing::new(room);
    if folder.is_folder(&start)? {
        let is_wanted = |path: &FilePath| {
            let spellings = [path.name(), path.as_str(), path.below(&start).unwrap_or_default()];
            only.as_ref().is_none_or(|matches| spellings.into_iter().any(matches))
        };
        folder.walk(&start, |entry| match is_wanted(&entry.path).then(|| folder.read(&entry.path)) {
            Some(Ok((file, _))) => grep_file(folder, file, &entry.path, &pattern, &mut listing),
            _ => ControlFlow::Continue(()),
        })?;
    } else {
        let _ = grep_file(folder, folder.read(&start)?.0, &start, &pattern, &mut listing);
    }
    Ok(listing.finish("No matches."))
}

fn grep_file(
    folder: &Folder,
    file: std::fs::File,
    path: &FilePath,
    pattern: &Regex,
    listing: &mut Listing,
) -> ControlFlow<()> {
    let Ok(Some(mut lines)) = Lines::open(file) else { return ControlFlow::Continue(()) };
    let (mut carried, mut last_reported) = (String::new(), 0);
    while let (Ok(Some(piece)), false) = (lines.next_piece(), folder.stop.is_cancelled()) {
        let text =
            if carried.is_empty() { piece.text } else { (std::mem::take(&mut carried) + &piece.text).into() };
        if let Some(found) = pattern.find(&text).filter(|_| piece.line != last_reported) {
            last_reported = piece.line;
            let from = if text.len() > SHOWN_CHARS {
                text.floor_char_boundary(found.start().saturating_sub(LEAD_BYTES))
            } else {
                0
            };
            let lead = if from > 0 { "…" } else { "" };
            listing.add(format!(
                "{path}:{}: {lead}{}",
                piece.line,
                text::excerpt(&text[from..], SHOWN_CHARS)
            ))?;
        }
        if !piece.ends_line {
            carried = text[text.floor_char_boundary(text.len().saturating_sub(OVERLAP_BYTES))..].to_owned();
        }
    }
    ControlFlow::Continue(())
}
