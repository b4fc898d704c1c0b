//! What the text of a note means: its links, checkboxes and passages, as Obsidian and its plug-ins read them.

use regex::Regex;

/// For a pattern that stands in the source.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern is valid")
}
