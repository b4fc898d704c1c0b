//! Obsidian's additions to Markdown, as plain Markdown.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::link;
use crate::sys::{markdown, pattern::regex};

static CALLOUT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^([ >]*)\[!([A-Za-z])([A-Za-z_-]*)\][+-]? *(.*)$"));
/// `a == b` and `x==1 or y==2` are no highlights.
static HIGHLIGHT: LazyLock<Regex> = LazyLock::new(|| regex(r"(^|[^A-Za-z0-9=\\)\]])==([^ =\n](?:[^=\n]*[^ =\n])?)=="));

/// A wikilink becomes its label.
pub fn as_markdown(text: &str) -> String {
    convert(text, link::as_shown)
}

pub fn as_markdown_with_wikilinks(text: &str) -> String {
    convert(text, str::to_owned)
}

fn convert(text: &str, links: fn(&str) -> String) -> String {
    if !["[[", "[!", "=="].iter().any(|sign| text.contains(sign)) {
        return text.into();
    }
    let callout = |found: &Captures| {
        let colon = if found[4].is_empty() { "" } else { ":" };
        format!("{}**{}{}{colon}** {}", &found[1], found[2].to_uppercase(), found[3].to_lowercase(), &found[4])
    };
    markdown::map_prose(text, |prose| {
        HIGHLIGHT.replace_all(&CALLOUT.replace_all(&links(prose), callout), "$1**$2**").into()
    })
}
