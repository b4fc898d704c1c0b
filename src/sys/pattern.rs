//! Regular expressions that stand in the source.

use regex::Regex;

/// For a pattern that stands in the source.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern is valid")
}
