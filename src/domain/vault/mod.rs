//! What the text of a note means: its links, checkboxes and passages, as Obsidian and its plug-ins read them.

pub mod checkbox;
pub mod daily;
pub mod front_matter;
pub mod link;
pub mod note;
pub mod obsidian;
pub mod passage;
pub mod query;
mod recurrence;
pub mod relink;
pub mod resolver;
#[cfg(test)]
mod tests;
pub mod words;

use regex::Regex;

/// For a pattern that stands in the source.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern is valid")
}
