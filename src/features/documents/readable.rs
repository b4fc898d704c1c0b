//! The readable text of something that was fetched, or attached to a mail.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{
    engine::people::viewer::Viewer,
    features::documents,
    sys::{
        format::Format,
        media::{self, ContentType},
    },
};

/// Pages that forward to one another.
pub const MAX_FORWARDS: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Readable {
    pub text: String,
    /// A page always gets its title, which does not count.
    pub has_text: bool,
    /// A remark on what is around an article.
    pub left_out: Option<String>,
    /// Where a browser would go on to by itself, as the page writes it.
    pub forwards_to: Option<String>,
}

impl Readable {
    /// `None` also if it only loads itself again.
    pub fn next(&self, own: &Url) -> Option<Url> {
        let mut next = own.join(self.forwards_to.as_ref()?).ok()?;
        next.set_fragment(own.fragment());
        (next != *own && ["http", "https"].contains(&next.scheme())).then_some(next)
    }

    pub fn into_text(self) -> Result<String> {
        let advice = "It may be a scan, which can be saved and then read, or a page that needs a browser.";
        ensure!(self.has_text, "It holds no text. {advice}");
        Ok(self.text)
    }
}

/// A charset that the server names beats the document's own. A byte order mark passes that on to the reader.
pub fn with_declared_charset(bytes: Vec<u8>, content_type: &ContentType) -> Vec<u8> {
    let decoded = content_type.charset().map(|charset| media::decode(&bytes, Some(charset)));
    match decoded {
        Some(decoded) if decoded.is_whole => format!("\u{feff}{}", decoded.text).into(),
        _ => bytes,
    }
}

/// As it is written, with all its markup.
pub async fn source(viewer: Viewer, bytes: Vec<u8>, content_type: &ContentType) -> Result<String> {
    let decoded = media::decode(&bytes, content_type.charset());
    if decoded.is_whole || Format::of_download(&bytes, Path::new(""), content_type) != Some(Format::Page) {
        return Ok(decoded.text);
    }
    documents::text_of(viewer, bytes, Format::Source, &CancellationToken::new()).await
}

pub async fn readable(
    viewer: Viewer,
    bytes: Vec<u8>,
    name: &str,
    content_type: &ContentType,
    stop: &CancellationToken,
) -> Result<Readable> {
    let text = match Format::of_download(&bytes, Path::new(name), content_type) {
        Some(Format::Page) => {
            let page =
                documents::text_of(viewer, with_declared_charset(bytes, content_type), Format::Page, stop).await?;
            return Ok(serde_json::from_str(&page)?);
        }
        Some(Format::Feed) => {
            documents::text_of(viewer, with_declared_charset(bytes, content_type), Format::Feed, stop).await?
        }
        Some(format) => documents::text_of(viewer, bytes, format, stop).await?,
        None => {
            let decoded = media::decode(&bytes, content_type.charset());
            if decoded.text.contains('\0') || content_type.essence().starts_with("image/") {
                bail!("It is not text or a document, so it cannot be read as such. It can be saved, with save_to.");
            }
            return Ok(Readable {
                text: decoded.with_remark(&decoded.text.replace("\r\n", "\n")),
                has_text: true,
                left_out: None,
                forwards_to: None,
            });
        }
    };
    Ok(Readable { has_text: !text.trim().is_empty(), text, left_out: None, forwards_to: None })
}
