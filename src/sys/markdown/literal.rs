//! Where CommonMark would change what a text means, the meaning wins: sums, file names and paths
//! keep their signs, and formulas become plain text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TextMergeWithOffset};

use super::latex;
use crate::sys::markdown;

/// Parses what [`protect`] has returned. A style whose signs are meant as they stand becomes those signs.
pub fn events(source: &str, options: Options) -> impl Iterator<Item = Event<'_>> {
    let mut open = Vec::new();
    TextMergeWithOffset::new(Parser::new_ext(source, options).into_offset_iter()).map(move |(event, range)| {
        let part = |range: Range<usize>| source.get(range).unwrap_or_default();
        let signs = match &event {
            Event::Start(tag) => {
                let signs = meant_signs(tag, part(0..range.start), part(range.clone()), part(range.end..source.len()));
                open.push(signs);
                signs
            }
            Event::End(_) => open.pop().flatten(),
            _ => None,
        };
        signs.map_or(event, |signs| Event::Text(signs.into()))
    })
}

/// `markdown` with escapes added, so that parsing it shows what was meant.
pub fn protect(markdown: &str) -> String {
    if !markdown.contains(['$', '\\']) {
        return markdown.into();
    }
    markdown::map_prose(markdown, |mut prose| {
        let mut protected = String::new();
        let mut is_in_path = false;
        let mut is_word_start = true;
        while let Some(next) = prose.chars().next() {
            if is_word_start {
                is_in_path = prose.split(char::is_whitespace).next().is_some_and(has_meant_backslashes);
            }
            is_word_start = next.is_whitespace();
            // "5$" is a price.
            let is_escaped = protected.ends_with(|c: char| c == '\\' || (c.is_ascii_digit() && next == '$'));
            if let Some((source, text, rest)) = latex::split_formula(prose)
                && !is_escaped
            {
                protected.extend(text.as_deref().unwrap_or(source).chars().flat_map(escaped));
                prose = rest;
                continue;
            }
            protected.extend((is_in_path && next == '\\').then_some('\\').into_iter().chain([next]));
            prose = prose.strip_prefix(next).unwrap_or_default();
        }
        protected
    })
}

fn escaped(c: char) -> impl Iterator<Item = char> {
    c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])
}

/// A Windows path or a regular expression. Markdown has no escape for a letter or a digit, so in a word
/// with such a backslash the others are meant too.
fn has_meant_backslashes(word: &str) -> bool {
    word.contains(":\\")
        || word.contains("¯\\")
        || word.split('\\').skip(1).any(|after| after.starts_with(char::is_alphanumeric))
}

/// The signs around a style, if they are meant as they stand. `span` is the style's source, signs and all.
fn meant_signs(tag: &Tag, before: &str, span: &str, after: &str) -> Option<&'static str> {
    let follows_word = before.ends_with(|c: char| c.is_ascii_alphanumeric() || ")/".contains(c));
    let precedes_word = after.starts_with(|c: char| c.is_ascii_alphanumeric());
    let precedes_extension = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let is_identifier = span.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    match (tag, span.chars().next()?) {
        (Tag::Emphasis, '*') if follows_word => Some("*"),
        (Tag::Strong, '*') if (follows_word && precedes_word) || before.ends_with('/') => Some("**"),
        (Tag::Emphasis, '_') if precedes_extension || before.ends_with(['/', '\\', '.']) => Some("_"),
        (Tag::Strong, '_') if is_identifier || precedes_extension => Some("__"),
        (Tag::Strikethrough, _) if !span.starts_with("~~") => Some("~"),
        _ => None,
    }
}
