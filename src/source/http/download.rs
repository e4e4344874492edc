//! A response that is a file, saved in the caller's folder.

use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_DISPOSITION, HeaderMap};
use serde_json::json;
use url::Url;

use super::{content_type, image_in};
use crate::model::{Block, Content, Key, Outcome, Output};
use crate::source::files::{FilePath, Location};

const FOLDER: &str = "downloads";
const LONGEST_NAME_BYTES: usize = 200;

pub fn is_textual(media_type: &str) -> bool {
    let media_type = media_type.split(';').next().unwrap_or_default().trim();
    media_type.starts_with("text/")
        || media_type.contains("json")
        || ["/xml", "+xml", "yaml", "javascript", "urlencoded", "graphql"]
            .iter()
            .any(|end| media_type.ends_with(end))
}

fn disposition(headers: &HeaderMap) -> String {
    headers
        .get(CONTENT_DISPOSITION)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        .unwrap_or_default()
}

/// Some services call all their JSON an attachment, to keep browsers from showing it.
pub fn is_download(headers: &HeaderMap) -> bool {
    let media_type = content_type(headers);
    let is_attachment = disposition(headers).to_ascii_lowercase().starts_with("attachment");
    if is_attachment {
        !media_type.contains("json")
    } else {
        !media_type.is_empty() && !is_textual(&media_type)
    }
}

fn name_in(disposition: &str) -> Option<String> {
    if let Some((_, encoded)) = disposition.split_once("filename*=") {
        return Some(
            percent_decode_str(encoded.split(';').next()?.rsplit('\'').next()?)
                .decode_utf8_lossy()
                .into_owned(),
        );
    }
    let (_, rest) = disposition.split_once("filename=")?;
    rest.strip_prefix('"')
        .map_or(rest.split(';').next(), |quoted| quoted.split('"').next())
        .map(str::to_owned)
}

/// The service chooses the name, so it is kept to one plain, visible file.
fn file_name(headers: &HeaderMap, url: &Url) -> String {
    let in_url = || percent_decode_str(url.path().trim_end_matches('/')).decode_utf8_lossy().into_owned();
    let stated = name_in(&disposition(headers)).unwrap_or_else(in_url).replace(char::is_control, "");
    let name = stated.rsplit(['/', '\\']).next().unwrap_or_default().trim_matches([' ', '.']);
    let name = Some(&name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME_BYTES))..])
        .map(|name| name.trim_start_matches('.'));
    let name = name.filter(|name| !name.is_empty()).unwrap_or("download");
    let media_type = content_type(headers);
    let media_type = media_type.split(';').next().unwrap_or_default().trim();
    let extensions = mime_guess::get_mime_extensions_str(media_type)
        .filter(|_| !name.contains('.') && !media_type.ends_with("octet-stream"));
    let extension =
        extensions.and_then(|all| all.iter().find(|known| media_type.ends_with(**known)).or(all.last()));
    extension.map_or_else(|| name.to_owned(), |extension| format!("{name}.{extension}"))
}

/// It replaces no other call's file. An image of up to `shown_up_to` bytes is also shown.
pub async fn save(
    location: &Location,
    (url, headers, bytes): (&Url, &HeaderMap, Vec<u8>),
    call: Key,
    shown_up_to: usize,
) -> Outcome {
    let (name, image) =
        (file_name(headers, url), (bytes.len() <= shown_up_to).then(|| image_in(&bytes, headers)).flatten());
    let _turn = location.write_turn().await;
    let saved = location.work(move |folder| {
        let downloads = FilePath::default().child(FOLDER);
        let is_taken = folder.is_folder(&downloads.child(&name)).is_ok();
        let path = downloads.child(&if is_taken { format!("{:.8}-{name}", call.to_string()) } else { name });
        Ok((folder.write(&path, &bytes)?, path))
    });
    let (file, path) = saved.await?;
    let result = json!({"path": path.to_string(), "size": file.size, "content_type": content_type(headers)});
    let content = image.map(|image| {
        Content::Blocks([&[Block::Text { text: result.to_string() }], &*image.content().blocks()].concat())
    });
    Ok(Output { result, content, files: vec![file], ..Output::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(disposition: &str, media_type: &'static str) -> String {
        let headers = [(CONTENT_DISPOSITION, disposition), (reqwest::header::CONTENT_TYPE, media_type)];
        let headers = headers.into_iter().map(|(name, value)| (name, value.parse().unwrap())).collect();
        file_name(&headers, &Url::parse("http://api.test/reports/7").unwrap())
    }

    #[test]
    fn a_name_comes_from_the_header_or_else_the_url() {
        assert_eq!(name(r#"attachment; filename="a; b.csv"; size=3"#, "text/csv"), "a; b.csv");
        assert_eq!(
            name("attachment; filename=e.pdf; filename*=UTF-8''%C3%A9.pdf", "application/pdf"),
            "é.pdf"
        );
        assert_eq!(name("inline", "application/pdf"), "7.pdf");
    }

    #[test]
    fn any_name_is_one_visible_file() {
        let mut rng = fastrand::Rng::with_seed(18);
        for _ in 0..5_000 {
            let pieces = ["/", "..", ".", "\\", "%2F", "%00", "%C3%A9", " ", "a"];
            let stated: String = (0..rng.usize(..300)).map(|_| rng.choice(pieces).unwrap()).collect();
            let name = name(&format!("attachment; filename*=UTF-8''{stated}"), "application/zip");
            assert!(
                !name.starts_with('.') && !name.contains(['/', '\\', '\0']) && (1..240).contains(&name.len()),
                "{name}"
            );
        }
    }
}
