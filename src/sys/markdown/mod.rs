//! Tells the code in Markdown from the prose around it, and the words from the markup.

pub mod checkbox;
pub mod front_matter;
pub mod latex;
pub mod link;
pub mod literal;
pub mod note;
pub mod obsidian;
pub mod passage;
pub mod recurrence;
pub mod relink;

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::redact;

/// The byte ranges of code blocks and code spans, in order.
pub fn code_ranges(text: &str) -> Vec<Range<usize>> {
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event)).map(|(_, range)| range).collect()
}

/// `text` in pieces, each with whether it is code.
pub fn pieces(text: &str) -> Vec<(&str, bool)> {
    let mut pieces = Vec::new();
    let mut at = 0;
    for code in code_ranges(text) {
        pieces.extend(text.get(at..code.start).map(|prose| (prose, false)));
        pieces.extend(text.get(code.clone()).map(|code| (code, true)));
        at = code.end;
    }
    pieces.extend(text.get(at..).map(|prose| (prose, false)));
    pieces
}

/// Passes each stretch of prose through `change`, and leaves the code as it is.
pub fn map_prose(text: &str, mut change: impl FnMut(&str) -> String) -> String {
    pieces(text).into_iter().map(|(piece, is_code)| if is_code { piece.into() } else { change(piece) }).collect()
}

/// Markup can hide a secret until it is rendered. If it does, this is the text without its styles and the secret.
pub fn without_hidden_secret(text: &str) -> Option<String> {
    let words = |event| match event {
        Event::Text(words) | Event::Code(words) | Event::Html(words) | Event::InlineHtml(words) => words.into_string(),
        Event::SoftBreak | Event::HardBreak | Event::Start(Tag::Paragraph | Tag::Item) => "\n".into(),
        _ => String::new(),
    };
    let plain: String = Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH).map(words).collect();
    Some(redact::text(&plain)).filter(|redacted| *redacted != plain)
}

/// Only the words, with a line for each block.
pub fn plain_text(markdown: &str) -> String {
    let mut text = String::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(words) | Event::Code(words) | Event::Html(words) | Event::InlineHtml(words) => text += &words,
            Event::SoftBreak | Event::End(TagEnd::TableCell) => text.push(' '),
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image) => {}
            Event::HardBreak | Event::End(_) | Event::Start(Tag::List(_)) => text.push('\n'),
            _ => {}
        }
    }
    let lines = text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n")
}
