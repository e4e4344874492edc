//! A text file as lines, in bounded memory however long a line is.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::text::{self, Charset};

const SNIFF_BYTES: u64 = 64 << 10;
const PIECE_BYTES: u64 = 256 << 10;

pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    line_end: u8,
    buffer: Vec<u8>,
    /// Bytes at the end of the buffer that belong to the next piece.
    held_back: usize,
    number: usize,
    mid_line: bool,
}

/// A line, or a part of one that is very long.
pub struct Piece<'a> {
    /// From 1.
    pub line: usize,
    pub text: Cow<'a, str>,
    pub ends_line: bool,
}

impl Lines {
    /// `None` for a file that is not text.
    pub fn open(mut file: File) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        file.by_ref().take(SNIFF_BYTES).read_to_end(&mut start)?;
        let Some(charset) = Charset::sniff(&start, (start.len() as u64) < SNIFF_BYTES) else {
            return Ok(None);
        };
        let line_end =
            if text::ends_lines_with_cr(&charset.encoding.decode(&start).0) { b'\r' } else { b'\n' };
        let bytes = Cursor::new(start).chain(file);
        let reader: Box<dyn Read> = match charset {
            Charset { encoding, bom: false } if encoding == UTF_8 => Box::new(bytes),
            Charset { encoding, .. } => Box::new(
                DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(bytes),
            ),
        };
        let reader = BufReader::with_capacity(PIECE_BYTES as usize, reader);
        Ok(Some(Self { reader, line_end, buffer: Vec::new(), held_back: 0, number: 0, mid_line: false }))
    }

    /// Passes over whole lines without decoding them. Stops early if `give_up` says so.
    pub fn skip(&mut self, lines: usize, give_up: impl Fn() -> bool) -> io::Result<()> {
        while self.number < lines && !give_up() {
            let available = self.reader.fill_buf()?;
            let Some(last_byte) = available.last().copied() else { break };
            let ends = memchr::memchr_iter(self.line_end, available).take(lines - self.number);
            let (count, last_end) = ends.fold((0, 0), |(count, _), end| (count + 1, end + 1));
            self.number += count;
            let used = if self.number == lines { last_end } else { available.len() };
            self.reader.consume(used);
            if self.number < lines && last_byte != self.line_end && self.reader.fill_buf()?.is_empty() {
                self.number += 1;
            }
        }
        Ok(())
    }

    /// How many lines have been started.
    pub fn count(&self) -> usize {
        self.number
    }

    pub fn next_piece(&mut self) -> io::Result<Option<Piece<'_>>> {
        self.buffer.drain(..self.buffer.len() - self.held_back);
        self.reader.by_ref().take(PIECE_BYTES).read_until(self.line_end, &mut self.buffer)?;
        if self.buffer.is_empty() {
            return Ok(None);
        }
        let ends_line = self.buffer.ends_with(&[self.line_end]) || self.reader.fill_buf()?.is_empty();
        self.held_back = match str::from_utf8(&self.buffer) {
            Err(cut) if !ends_line && cut.error_len().is_none() => self.buffer.len() - cut.valid_up_to(),
            _ => usize::from(!ends_line && self.buffer.ends_with(b"\r")),
        };
        self.number += usize::from(!self.mid_line);
        self.mid_line = !ends_line;

        let bytes = &self.buffer[..self.buffer.len() - self.held_back];
        let bytes = bytes
            .strip_suffix(&[self.line_end])
            .map_or(bytes, |line| line.strip_suffix(b"\r").unwrap_or(line));
        // A Windows-1252 file looks like UTF-8 until its first accent, which may come late.
        let text = str::from_utf8(bytes)
            .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed);
        Ok(Some(Piece { line: self.number, text, ends_line }))
    }
}
