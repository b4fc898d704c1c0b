//! Who has written what in the notes. It is worked out from the journal, so it holds for every way to write a file,
//! and it is kept for longer than the journal is.

pub mod outside;
pub mod recording;
pub mod store;

use crate::sys::{hash, text, words::for_query};

/// A larger file is not looked at line by line.
pub const MAX_TEXT_BYTES: u64 = 1_000_000;
/// A line is known by so many of its first words, which a tick or a new date leaves as they are.
const WORDS_IN_A_HASH: usize = 6;

/// `None` for what is no text.
pub fn text_of(bytes: &[u8]) -> Option<String> {
    (bytes.len() as u64 <= MAX_TEXT_BYTES && !bytes.contains(&0)).then(|| text::decode_file(bytes))
}

/// `None` for a line without words.
fn line_hash(line: &str) -> Option<i64> {
    let mut words = for_query(line);
    words.retain(|word| word.chars().count() > 1 && !word.contains(char::is_numeric));
    words.truncate(WORDS_IN_A_HASH);
    (!words.is_empty()).then(|| hash::short(words.join(" ")))
}
