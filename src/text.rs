//! Small helpers for the text of error messages, and for text as people save it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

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

/// How a text file is encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charset {
    pub encoding: &'static Encoding,
    pub bom: bool,
}

impl Charset {
    /// Guesses from a file's first bytes; `whole` says that there are no more. Binary data gives `None`.
    pub fn sniff(start: &[u8], whole: bool) -> Option<Self> {
        // UTF-32, whose mark begins as UTF-16's does.
        if start.starts_with(b"\xFF\xFE\0\0") {
            return None;
        }
        if let Some((encoding, _)) = Encoding::for_bom(start) {
            return Some(Self { encoding, bom: true });
        }
        let zeros = |parity| start.iter().skip(parity).step_by(2).filter(|byte| **byte == 0).count();
        let (even, odd) = (zeros(0), zeros(1));
        let encoding = match str::from_utf8(start) {
            // Without a mark, UTF-16 shows as a zero in every other byte of mostly Latin text.
            _ if even == 0 && odd * 3 > start.len() => UTF_16LE,
            _ if odd == 0 && even * 3 > start.len() => UTF_16BE,
            Ok(text) if !text.contains(['\x01', '\x02', '\x03']) && (even + odd) * 3 <= start.len() => UTF_8,
            _ if even + odd > 0 => return None,
            Err(error) if whole || error.error_len().is_some() => WINDOWS_1252,
            _ => UTF_8,
        };
        Some(Self { encoding, bom: false })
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
    let bytes = std::fs::read(path)?;
    Charset::sniff(&bytes, true)
        .and_then(|charset| charset.decode(&bytes))
        .ok_or_else(|| std::io::Error::other("it is not text in UTF-8, UTF-16 or Windows-1252"))
}

#[cfg(test)]
mod tests {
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
            assert_eq!(Charset::sniff(&bytes, true), Some(charset));
            assert_eq!(charset.decode(&bytes).unwrap(), text);
        }
        assert_eq!(Charset::sniff(b"h\0i\0\n\0", true).unwrap().encoding, UTF_16LE);
        assert_eq!(Charset::sniff(b"\xFF\xFE\0\0h\0\0\0", true), None);
        assert_eq!(Charset::sniff(b"\x7fELF\x02\x01\x01\0\0\0\0", true), None);
    }
}
