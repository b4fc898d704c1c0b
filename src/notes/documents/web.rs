//! The readable text of something that was fetched, or attached to a mail.

use std::{
    fs,
    path::Path,
    sync::{Arc, LazyLock},
};

use anyhow::{Result, bail};
use encoding_rs::{Encoding, UTF_8};
use regex::{Captures, Regex};
use reqwest::Url;
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::Format;
use crate::{
    config::Config,
    domain::vault::regex,
    services::fetch::Download,
    sys::{safe_fs, text},
};

const HEAD_BYTES: usize = 2000;
/// A long address, with millions of short links, would fill the memory.
const MAX_LINK_BYTES: usize = 5_000_000;

static CHARSET: LazyLock<Regex> = LazyLock::new(|| regex(r#"charset=["']?([a-z0-9_-]+)"#));
/// The target of a link, as the conversion writes it.
static TARGET: LazyLock<Regex> = LazyLock::new(|| regex(r"\]\((?:<([^>\n]*)>|((?:\\.|[^ )\n])+))"));

/// As Markdown, with absolute links.
pub async fn of_download(config: Arc<Config>, download: &Download, stop: &CancellationToken) -> Result<String> {
    let text = readable(config, &download.file, download.url.path(), &download.content_type, stop).await?;
    if !download.content_type.contains("html") && !download.content_type.contains("xml") {
        return Ok(text);
    }
    let mut written = 0;
    let absolute = |found: &Captures| {
        if written > MAX_LINK_BYTES {
            return found[0].to_owned();
        }
        let target = found.get(1).or(found.get(2)).map_or("", |it| it.as_str()).replace('\\', "");
        let url = download.url.join(&target).ok().filter(|url: &Url| url.scheme() != "data");
        written += download.url.as_str().len() + target.len();
        format!("]({}", url.map(String::from).unwrap_or_default())
    };
    Ok(TARGET.replace_all(&text, absolute).into())
}

fn head(bytes: &[u8]) -> String {
    text::decode(bytes.get(..HEAD_BYTES).unwrap_or(bytes)).to_lowercase()
}

fn is_html(head: &str, content_type: &str) -> bool {
    content_type.contains("html") || head.trim_start().starts_with("<!doctype html")
}

/// In the encoding that the server or the page declares.
pub fn decode(bytes: &[u8], content_type: &str) -> String {
    let head = head(bytes);
    let declared = CHARSET.captures(content_type).or(CHARSET.captures(&head).filter(|_| is_html(&head, content_type)));
    declared.and_then(|found| Encoding::for_label(found[1].as_bytes())).unwrap_or(UTF_8).decode(bytes).0.into()
}

/// `content_type` is in lower case.
pub async fn readable(
    config: Arc<Config>,
    file: &NamedTempFile,
    name: &str,
    content_type: &str,
    stop: &CancellationToken,
) -> Result<String> {
    let real = safe_fs::real_path(file.path())?;
    let bytes = tokio::fs::read(&real).await?;
    let head = head(&bytes);
    let is_html = is_html(&head, content_type);
    let is_feed = ["<rss", "<feed", "<rdf:rdf", "jsonfeed.org/version"].iter().any(|sign| head.contains(sign));
    let by_name =
        Format::by_name(Path::new(name)).filter(|format| [Format::Office, Format::Spreadsheet].contains(format));
    let format = match by_name {
        _ if head.starts_with("%pdf-") => Format::Pdf,
        _ if is_feed && !head.contains("<html") => Format::Feed,
        Some(format) if !is_html => format,
        _ => {
            let text = decode(&bytes, content_type);
            if text.contains('\0') || content_type.starts_with("image/") {
                bail!("It is not text or a document, so it cannot be read as such. It can be saved, with save_to.");
            } else if !is_html {
                return Ok(text);
            }
            fs::write(&real, text.as_bytes())?;
            Format::Page
        }
    };
    let text = super::pages(config, real, format, stop).await?.join("\n\n");
    // A page always gets its title.
    if text.lines().skip(usize::from(format == Format::Page)).all(|line| line.trim().is_empty()) {
        bail!("It holds no text. It may be a scan, which can be saved and then read, or a page that needs a browser.");
    }
    Ok(text)
}
