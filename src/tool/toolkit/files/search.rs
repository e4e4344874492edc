use std::ops::ControlFlow;

use serde::Deserialize;

use super::Room;
use super::pattern::{PathPattern, TextPattern};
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
    pub path: String,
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

pub fn glob(folder: &Folder, args: Glob, room: Room) -> Result<Output, FileError> {
    let (start, pattern) = (FilePath::parse(&args.path)?, PathPattern::new(&args.pattern)?);
    let base = if args.pattern.starts_with('/') { FilePath::default() } else { start.clone() };
    let mut listing = Listing::new(room);
    folder.walk(&start, |entry| match entry.path.below(&base) {
        Some(path) if pattern.selects(&[path]) => listing.add(entry.path.to_string()),
        _ => ControlFlow::Continue(()),
    })?;
    Ok(listing.finish("No files match."))
}

pub fn grep(folder: &Folder, args: Grep, room: Room) -> Result<Output, FileError> {
    let pattern = TextPattern::new(&args.pattern)?;
    let only = args.glob.as_deref().filter(|glob| !glob.is_empty()).map(PathPattern::new).transpose()?;
    let start = FilePath::parse(&args.path)?;
    let mut listing = Listing::new(room);
    if folder.is_folder(&start)? {
        let is_wanted = |path: &FilePath| {
            let spellings = [path.name(), path.as_str(), path.below(&start).unwrap_or_default()];
            only.as_ref().is_none_or(|only| only.selects(&spellings))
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
    pattern: &TextPattern,
    listing: &mut Listing,
) -> ControlFlow<()> {
    let Ok(Some(mut lines)) = Lines::open(file) else { return ControlFlow::Continue(()) };
    lines.piece_bytes = lines.piece_bytes.min(pattern.piece_bytes as u64);
    let (mut carried, mut last_reported) = (String::new(), 0);
    while let (Ok(Some(piece)), false) = (lines.next_piece(), folder.stop.is_cancelled()) {
        let text =
            if carried.is_empty() { piece.text } else { (std::mem::take(&mut carried) + &piece.text).into() };
        if let Some(found) = pattern.regex.find(&text).filter(|_| piece.line != last_reported) {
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
