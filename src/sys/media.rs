//! What bytes are, and the text that they stand for. Nothing else looks at a signature or a charset.

use encoding_rs::{Encoding, UTF_8};
use file_format::FileFormat;
use mime::Mime;

/// Stands before a text of which [`Decoded::is_whole`] is false.
pub const NOT_UTF8: &str = "This text is not UTF-8, and does not rightly name its encoding. Each letter that is lost is shown as \u{fffd}; a copy saved as UTF-8 would have it.";

/// A `Content-Type`. One that is missing or cannot be read says nothing.
#[derive(Clone, Default)]
pub struct ContentType(Option<Mime>);

impl ContentType {
    pub fn parse(text: &str) -> Self {
        Self(text.trim().trim_end_matches(';').parse().ok())
    }

    pub fn of(response: &reqwest::Response) -> Self {
        let header = response.headers().get(reqwest::header::CONTENT_TYPE);
        Self::parse(header.and_then(|it| it.to_str().ok()).unwrap_or_default())
    }

    /// Such as `text/html`, in lower case.
    pub fn essence(&self) -> &str {
        self.0.as_ref().map_or("", Mime::essence_str)
    }

    pub fn is_html(&self) -> bool {
        ["text/html", "application/xhtml+xml"].contains(&self.essence())
    }

    pub fn charset(&self) -> Option<&str> {
        Some(self.0.as_ref()?.get_param(mime::CHARSET)?.as_str())
    }
}

pub struct Decoded {
    pub text: String,
    /// Every byte belongs to the encoding.
    pub is_whole: bool,
}

impl Decoded {
    /// `shown` is what was made of the text.
    pub fn with_remark(&self, shown: &str) -> String {
        if self.is_whole { shown.into() } else { format!("[{NOT_UTF8}]\n\n{shown}") }
    }
}

/// A byte order mark comes first, then `charset`, then UTF-8. Nothing is guessed.
pub fn decode(bytes: &[u8], charset: Option<&str>) -> Decoded {
    let declared = charset.and_then(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    let (text, _, has_errors) = declared.unwrap_or(UTF_8).decode(bytes);
    Decoded { text: text.into(), is_whole: !has_errors }
}

/// By its content. The start of a file is enough, except to tell one kind of zip file from another.
pub fn sniff(bytes: &[u8]) -> FileFormat {
    FileFormat::from_bytes(bytes.trim_ascii_start())
}

/// Its media type, if it is a picture of a kind that models take.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match sniff(bytes) {
        FileFormat::JointPhotographicExpertsGroup => Some("image/jpeg"),
        FileFormat::PortableNetworkGraphics | FileFormat::AnimatedPortableNetworkGraphics => Some("image/png"),
        FileFormat::GraphicsInterchangeFormat => Some("image/gif"),
        FileFormat::Webp => Some("image/webp"),
        _ => None,
    }
}

/// Not by [`sniff`] alone, which takes a text that starts with "BM" for a bitmap.
pub fn is_text(bytes: &[u8]) -> bool {
    sniff(bytes) != FileFormat::PortableDocumentFormat && !decode(bytes, None).text.contains('\0')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_beats_a_declared_charset_and_nothing_is_guessed() {
        let text = |bytes, content_type| {
            let Decoded { text, is_whole } = decode(bytes, ContentType::parse(content_type).charset());
            (text, is_whole)
        };
        assert_eq!(text(b"Gr\xfc\xdfe", "Text/Calendar; Charset=\"ISO-8859-1\";"), ("Grüße".into(), true));
        assert_eq!(text(b"\xff\xfeG\0\xfc\0", "text/plain; charset=iso-8859-1"), ("Gü".into(), true));
        assert_eq!(text(b"Gr\xfc", "text/plain"), ("Gr\u{fffd}".into(), false));
        assert_eq!(text("Grü".as_bytes(), "text/plain; charset=none"), ("Grü".into(), true));
    }

    #[test]
    fn text_that_starts_like_a_signature_is_text() {
        for text in ["BMW service", "MZ 250", "GIF of a cat", "%PDF is how they start"] {
            assert!(is_text(text.as_bytes()) && image_type(text.as_bytes()).is_none(), "{text}");
        }
        assert!(!is_text(b"%PDF-1.7\n") && !is_text(b"ID3\0\0"));
    }
}
