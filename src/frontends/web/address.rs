//! The addresses of the app's pages. Every value in one is escaped here.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{engine::log::conversation::Conversation, sys::markdown::note};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':');

pub fn with_query(page: &str, pairs: &[(&str, &str)]) -> String {
    format!("{page}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub fn chat(conversation: &Conversation) -> String {
    format!("/chat/{}", utf8_percent_encode(&conversation.to_string(), ESCAPED))
}

pub fn note(path: &str) -> String {
    with_query("/note", &[("path", path)])
}

pub fn file(path: &str) -> String {
    with_query("/file", &[("path", path)])
}

/// The id of a heading in a rendered note.
pub fn heading_id(heading: &str) -> String {
    format!("h-{}", note::anchor_key(heading).split_whitespace().collect::<Vec<_>>().join("-"))
}

/// `anchor` may be empty.
pub fn note_at(path: &str, anchor: &str) -> String {
    let id = heading_id(anchor);
    if anchor.is_empty() { note(path) } else { format!("{}#{}", note(path), utf8_percent_encode(&id, ESCAPED)) }
}
