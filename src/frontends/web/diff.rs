//! A diff in colour.

use anyhow::Result;
use askama::Template;

use super::page::Markup;
use crate::sys::{diff::DiffLine, redact, text};

const MAX_LINE_CHARS: usize = 2000;

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff {
    lines: Vec<(DiffLine, String)>,
    is_cut: bool,
}

/// Of the first lines, up to about `max_bytes` of HTML.
pub fn render(diff: &str, max_bytes: usize) -> Result<Markup> {
    let diff = redact::text(diff);
    let mut rest = diff.lines().peekable();
    let mut lines = Vec::new();
    let mut bytes = 0;
    while let Some(line) = rest.next_if(|_| bytes < max_bytes) {
        let shown = text::clip(&text::visible(line.trim_start_matches("=== ")), MAX_LINE_CHARS);
        // A tag, and signs that are escaped.
        bytes += 60 + shown.len() + 4 * shown.matches(['<', '>', '&', '"', '\'']).count();
        lines.push((DiffLine::of(line), shown));
    }
    Markup::of(&Diff { lines, is_cut: rest.peek().is_some() })
}
