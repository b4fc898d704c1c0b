//! JSON as programs in JavaScript write it.

use serde::de::DeserializeOwned;

/// JavaScript escapes half an emoji, which a stream can hold, in a way that Rust refuses.
pub fn parse_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok().or_else(|| {
        let escape = regex::Regex::new(r"(\\\\)|\\ud[89a-f][0-9a-f]{2}").ok()?;
        let mend = |found: &regex::Captures| found.get(1).map_or("\u{fffd}", |backslash| backslash.as_str()).to_owned();
        serde_json::from_str(&escape.replace_all(text, mend)).ok()
    })
}
