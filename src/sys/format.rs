//! Which reader a file needs.

use std::path::Path;

use feedparser_rs::FeedVersion;
use file_format::FileFormat;

use super::media::{self, ContentType};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Pdf,
    /// Text, sheets and slides, of Microsoft Office or OpenDocument.
    Office,
    Html,
    /// HTML from the web, of which only the article is wanted. As JSON: a `Readable`.
    Page,
    /// HTML as it is written, only decoded.
    Source,
    /// A mail as it is sent, with its headers.
    Mail,
    /// RSS, Atom or JSON Feed.
    Feed,
    /// A feed's items, as a list in JSON.
    Items,
    Heic,
}

impl Format {
    pub fn by_name(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "pdf" => Self::Pdf,
            "docx" | "docm" | "pptx" | "odt" | "odp" | "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Office,
            "html" | "htm" | "xhtml" => Self::Html,
            "eml" => Self::Mail,
            "heic" | "heif" => Self::Heic,
            _ => return None,
        })
    }

    /// Of a file that starts with `head`. Its content counts for more than its name.
    pub fn of_file(head: &[u8], name: &Path) -> Option<Self> {
        match media::sniff(head) {
            FileFormat::PortableDocumentFormat => Some(Self::Pdf),
            FileFormat::HighEfficiencyImageCoding | FileFormat::HighEfficiencyImageFileFormat => Some(Self::Heic),
            _ if media::image_type(head).is_some() => None,
            _ => Self::by_name(name),
        }
    }

    /// Of what was fetched or attached, whose name says little: `README.html` can be served as text.
    pub fn of_download(bytes: &[u8], name: &Path, content_type: &ContentType) -> Option<Self> {
        let sniffed = media::sniff(bytes);
        let may_be_feed = ["xml", "json"].iter().any(|kind| content_type.essence().ends_with(kind))
            || [FileFormat::Atom, FileFormat::ReallySimpleSyndication, FileFormat::JsonFeed].contains(&sniffed)
            || sniffed == FileFormat::ExtensibleMarkupLanguage;
        if sniffed == FileFormat::PortableDocumentFormat {
            Some(Self::Pdf)
        } else if ["docx", "xlsx", "pptx", "odt", "ods", "odp"].contains(&sniffed.extension()) {
            Some(Self::Office)
        } else if may_be_feed && feedparser_rs::detect_format(bytes) != FeedVersion::Unknown {
            Some(Self::Feed)
        } else if content_type.is_html() || sniffed == FileFormat::HypertextMarkupLanguage {
            Some(Self::Page)
        } else if content_type.essence() == "message/rfc822" {
            Some(Self::Mail)
        } else if content_type.essence() == "application/vnd.ms-excel" {
            Some(Self::Office)
        } else {
            Self::by_name(name).filter(|format| [Self::Office, Self::Mail].contains(format))
        }
    }
}

#[cfg(test)]
#[test]
fn only_what_is_a_feed_is_taken_for_one() {
    let of = |text: &str, kind| Format::of_download(text.as_bytes(), "/x".as_ref(), &ContentType::parse(kind));
    let feed = "<rss version='2.0'><channel/></rss>";
    assert_eq!(of(&format!("# A parser\nIt reads `{feed}`."), "text/plain"), None);
    assert_eq!(of("<?xml version='1.0'?><feedback>Good</feedback>", "text/xml"), None);
    assert_eq!(of(r#"{"see": "https://jsonfeed.org/version/1"}"#, "application/json"), None);
    assert_eq!(of(&format!("\n<?xml version='1.0'?>{feed}"), "text/html"), Some(Format::Feed));
    assert_eq!(of(&format!("<!-- made today -->{feed}"), "application/rss+xml"), Some(Format::Feed));
    assert_eq!(of("\n<!doctype html><p>Hi", ""), Some(Format::Page));
}
