//! URLs that an operator wrote, which may hold a password.

use url::Url;

pub const USER_AGENT: &str = concat!("toolyard/", env!("CARGO_PKG_VERSION"));

/// An error never repeats the text.
pub fn parse(text: &str) -> Result<Url, String> {
    let parsed = Url::parse(text);
    match cutting_character(text, parsed.is_ok()) {
        Some(character) => Err(format!(
            "the URL's password seems to hold `{character}`, which must be written as %{:02X}",
            u32::from(character)
        )),
        None => parsed.map_err(|error| format!("the URL is not valid: {error}")),
    }
}

pub fn parse_http(text: &str) -> Result<Url, String> {
    let has_scheme = |scheme: &str| {
        text.trim().get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    if has_scheme("http:") || has_scheme("https:") {
        parse(text)
    } else {
        Err("this must be an http:// or https:// URL".to_owned())
    }
}

/// The `#`, `/` or `?` that ends the host part in the middle of a password.
fn cutting_character(text: &str, parses: bool) -> Option<char> {
    let (scheme, rest) = text.split_once("://")?;
    let (authority, tail) = rest.split_at(rest.find(['#', '/', '?'])?);
    let (before_at, _) = tail.split_once('@').filter(|_| authority.contains(':'))?;
    let character = tail.chars().next()?;
    // A password that starts with digits passes for a port, and its end for a path, a query or a fragment.
    let is_ordinary = match character {
        '#' => false,
        '/' if scheme.starts_with("http") || authority.contains('@') => true,
        _ => before_at.contains('='),
    };
    (!parses || !is_ordinary).then_some(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_password_is_named_and_an_ordinary_at_sign_is_not() {
        for (url, escape) in [
            ("postgres://app:a#b@db/shop", "%23"),
            ("postgres://app:12/b@db/shop", "%2F"),
            ("https://app:12?b@api/v1", "%3F"),
            ("mysql://app:a@b#c@db/shop", "%23"),
        ] {
            assert!(parse(url).unwrap_err().contains(escape), "{url}");
        }
        for url in [
            "https://registry:8080/@scope/name",
            "https://api:8080?user=a@b.example",
            "postgres://db:5432/shop?user=app@server",
            "postgres://app:p@ss@db/shop",
        ] {
            assert!(parse(url).is_ok(), "{url}");
        }
    }
}
