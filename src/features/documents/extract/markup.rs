//! How every reader writes what plain text lacks.

use crate::sys::text;

const DIGITS: &str = "0123456789+-−";
const RAISED_DIGITS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻";
const LOWERED_DIGITS: &str = "₀₁₂₃₄₅₆₇₈₉₊₋₋";

/// The boxes and ticks of that font, which forms are made with.
const WINGDINGS: [(char, char); 7] = [
    ('\u{f0fe}', '☑'),
    ('\u{f0fd}', '☒'),
    ('\u{f0a8}', '☐'),
    ('\u{f06f}', '☐'),
    ('\u{f071}', '☐'),
    ('\u{f0fc}', '✓'),
    ('\u{f0fb}', '✗'),
];

/// The formatting that changes what a text means. Bold and italic do not.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Style {
    pub is_struck: bool,
    pub shift: Option<Shift>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shift {
    Raised,
    Lowered,
}

impl Style {
    pub fn apply(self, text: &str) -> String {
        let inner = text.trim();
        if inner.is_empty() || self == Self::default() {
            return text.into();
        }
        let mut styled = match self.shift {
            Some(Shift::Raised) => shifted(inner, RAISED_DIGITS, '^'),
            Some(Shift::Lowered) => shifted(inner, LOWERED_DIGITS, '~'),
            None => inner.into(),
        };
        if self.is_struck {
            styled = format!("~~{styled}~~");
        }
        text.replacen(inner, &styled, 1)
    }
}

/// `10³`, or `1^st^` where Unicode has no such letters.
fn shifted(text: &str, digits: &str, mark: char) -> String {
    let shift = |c: char| digits.chars().nth(DIGITS.chars().position(|digit| digit == c)?);
    text.chars().map(shift).collect::<Option<String>>().unwrap_or_else(|| format!("{mark}{text}{mark}"))
}

/// A paragraph that is put together from pieces. Editors cut one number into several.
#[derive(Default)]
pub struct Line {
    pieces: Vec<(Style, String)>,
}

impl Line {
    pub fn push(&mut self, style: Style, text: &str) {
        match self.pieces.last_mut() {
            Some((last_style, last)) if *last_style == style => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.pieces.push((style, text.into())),
        }
    }

    pub fn push_plain(&mut self, text: &str) {
        self.push(Style::default(), text);
    }

    pub fn finish(self) -> String {
        // A soft hyphen is not seen, and would hide its word from a search.
        let seen =
            |c| (c != '\u{ad}').then(|| WINGDINGS.iter().find(|(code, _)| *code == c).map_or(c, |(_, sign)| *sign));
        self.pieces.iter().map(|(style, text)| style.apply(&String::from_iter(text.chars().filter_map(seen)))).collect()
    }
}

/// Stands in the place of what is not text, such as a `Picture` or a `Chart`.
pub fn placeholder(kind: &str, description: &str) -> String {
    match text::one_line(description, 4000) {
        description if description.is_empty() => format!("[{kind}]"),
        description => format!("[{kind}: {description}]"),
    }
}

pub fn comment(author: Option<&str>, text: &str) -> String {
    placeholder(
        &author
            .filter(|name| !name.trim().is_empty())
            .map_or("Comment".into(), |author| format!("Comment by {}", text::one_line(author, 80))),
        text,
    )
}

pub fn link(text: &str, target: &str) -> String {
    if text.trim().is_empty() || text.trim() == target { text.into() } else { format!("[{text}]({target})") }
}

pub fn heading(level: usize, text: &str) -> String {
    format!("{} {}", "#".repeat(level.clamp(1, 6)), text.trim())
}

/// Those that are not empty, with a blank line between them.
pub fn paragraphs(all: impl IntoIterator<Item = String>) -> String {
    let all = Vec::from_iter(all.into_iter().filter(|text| !text.trim().is_empty()));
    Vec::from_iter(all.iter().map(|text| text.trim_end().trim_start_matches('\n'))).join("\n\n")
}

/// `Slide 3`, and what is on it.
pub fn slide(number: usize, is_hidden: bool, content: &str, notes: &str) -> String {
    let title = format!("Slide {number}{}", if is_hidden { " (hidden)" } else { "" });
    let notes = if notes.trim().is_empty() { String::new() } else { format!("Speaker's notes: {}", notes.trim()) };
    paragraphs([title, content.into(), notes]) + "\n"
}

pub fn sheet(name: &str, is_hidden: bool, content: &str) -> String {
    format!("Sheet: {name}{}\n{content}\n", if is_hidden { " (hidden)" } else { "" })
}
