//! Small helpers for the text of error messages, and for text as people save it.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = excerpt(name, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (similarity(&name, &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score >= 0.5)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, candidate)| candidate)
}

fn similarity(name: &str, candidate: &str) -> f64 {
    let contained =
        name.len().min(candidate.len()) >= 3 && (candidate.contains(name) || name.contains(candidate));
    strsim::normalized_damerau_levenshtein(name, candidate).max(if contained { 0.55 } else { 0.0 })
}

/// A sentence that points from a wrong name to the nearest right one, or else lists them.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match nearest(name, candidates.clone()) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None => format!("Valid names: {}.", list(candidates)),
    }
}

/// Names joined by commas, up to a number that is still worth reading.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 40;
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// The first `chars` characters, with an ellipsis if there were more.
pub fn excerpt(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// How much text an encoding is guessed from.
pub const SAMPLE_BYTES: usize = 64 << 10;

/// How a text file is encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charset {
    pub encoding: &'static Encoding,
    pub bom: bool,
}

impl Charset {
    /// What a byte-order mark says, or else what Firefox would guess. `whole` says that no more bytes follow.
    pub fn of(bytes: &[u8], whole: bool) -> Self {
        if let Some((encoding, _)) = Encoding::for_bom(bytes) {
            return Self { encoding, bom: true };
        }
        let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES);
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes[..end], whole && end == bytes.len());
        Self { encoding: detector.guess(None, Utf8Detection::Allow), bom: false }
    }

    /// The same, and `None` for binary data.
    pub fn of_text(bytes: &[u8], whole: bool) -> Option<Self> {
        let charset = Self::of(bytes, whole);
        // Git's rule: no text has a NUL among its first 8,000 bytes.
        let start = charset.encoding.decode(&bytes[..bytes.len().min(8000)]).0;
        (!start.contains('\0')).then_some(charset)
    }

    /// The text, unless the bytes are not valid in this encoding.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let (text, malformed) = self.encoding.decode_with_bom_removal(bytes);
        (!malformed).then(|| text.into_owned())
    }

    /// The bytes, unless this encoding lacks one of the characters.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let text = if self.bom { Cow::Owned(format!("\u{feff}{text}")) } else { Cow::Borrowed(text) };
        if self.encoding == UTF_16LE {
            Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else if self.encoding == UTF_16BE {
            Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
        } else {
            let (bytes, _, unmappable) = self.encoding.encode(&text);
            (!unmappable).then(|| bytes.into_owned())
        }
    }
}

/// Whether lines end in a lone CR, as in the CSV files that Excel saves for the Macintosh.
pub fn ends_lines_with_cr(text: &str) -> bool {
    !text.contains('\n') && text.trim_end_matches('\r').contains('\r')
}

/// Reads a whole text file in whichever common encoding it was saved.
pub fn read_file(path: &std::path::Path) -> std::io::Result<String> {
    decode_whole(&std::fs::read(path)?)
        .ok_or_else(|| std::io::Error::other("it is not text, or is UTF-16 without a byte-order mark"))
}

/// The text with whole lines put in after its line of this number. 0 is the start.
pub fn with_lines_inserted(text: &str, after: usize, new: &str, line_end: &str) -> Result<String, String> {
    let count = text.split_inclusive('\n').count();
    if after > count {
        return Err(format!("`insert_line` is {after}, and it has {count} lines"));
    }
    let (before, rest) = text.split_at(text.split_inclusive('\n').take(after).map(str::len).sum());
    let end_of = |part: &str| if part.is_empty() || part.ends_with('\n') { "" } else { line_end };
    Ok([before, end_of(before), new, end_of(new), rest].concat())
}

/// A whole file's bytes as text, unless they are binary.
pub fn decode_whole(bytes: &[u8]) -> Option<String> {
    Charset::of_text(bytes, true)?.decode(bytes)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{UTF_8, WINDOWS_1252};

    use super::*;

    #[test]
    fn slips_find_their_name_and_strangers_do_not() {
        let names = ["get_order", "add", "timeout"];
        assert_eq!(nearest("get_ordr", names), Some("get_order"));
        assert_eq!(nearest("GetOrder", names), Some("get_order"));
        assert_eq!(nearest("ad", names), Some("add"));
        assert_eq!(nearest("launch_rocket", names), None);
    }

    #[test]
    fn every_charset_is_recognised_and_round_trips() {
        let text = "café, 5 €\r\nnaïve\r\n";
        let marked = [UTF_8, UTF_16LE, UTF_16BE].map(|encoding| Charset { encoding, bom: true });
        let unmarked = [UTF_8, WINDOWS_1252].map(|encoding| Charset { encoding, bom: false });
        for charset in marked.into_iter().chain(unmarked) {
            let bytes = charset.encode(text).unwrap();
            assert_eq!(Charset::of_text(&bytes, true), Some(charset));
            assert_eq!(charset.decode(&bytes).unwrap(), text);
        }
        assert_eq!(Charset::of_text(b"h\0i\0\n\0", true), None);
        assert_eq!(Charset::of_text(b"\xFF\xFE\0\0h\0\0\0", true), None);
        assert_eq!(Charset::of_text(b"\x7fELF\x02\x01\x01\0\0\0\0", true), None);
    }
}
