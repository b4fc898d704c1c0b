//! Text with Telegram's styles on it, and its split into parts that Telegram accepts.

use std::ops::Range;

use teloxide::types::{MessageEntity, MessageEntityKind as Kind};
use unicode_segmentation::UnicodeSegmentation;

use crate::sys::redact;

/// In UTF-16 units. Telegram takes 4096; the rest is room for an outcome written under a question.
const MAX_UNITS: usize = 4000;
/// Telegram drops what goes beyond about 100.
const MAX_ENTITIES: usize = 90;
/// File endings that are also top-level domains, so that Telegram would make a web link of the name.
const LINK_LIKE: [&str; 6] = [".md", ".py", ".sh", ".rs", ".zip", ".mov"];

#[derive(Default)]
pub struct Styled {
    text: String,
    /// Byte ranges, by start. They nest and never cross.
    spans: Vec<(Range<usize>, Kind)>,
    /// The spans that reach the end of the text, outermost first.
    open: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub text: String,
    pub entities: Vec<MessageEntity>,
}

impl Styled {
    /// `styles` go from the outermost in.
    pub fn push(&mut self, text: &str, styles: &[Kind]) {
        let is_code = |style: &Kind| matches!(style, Kind::Code | Kind::Pre { .. });
        let is_link = styles.iter().any(|style| matches!(style, Kind::TextLink { .. }));
        // Code combines with nothing but a quote, and a link is worth more than the look of code.
        let has_code = !is_link && styles.iter().any(is_code);
        let styles: Vec<_> =
            styles.iter().filter(|style| **style == Kind::Blockquote || is_code(style) == has_code).cloned().collect();
        if has_code || is_link {
            return self.append(text, &styles);
        }
        for word in text.split_inclusive(char::is_whitespace) {
            let name = word.trim_matches(|c: char| !c.is_alphanumeric());
            let is_file =
                LINK_LIKE.iter().any(|ending| name.to_lowercase().ends_with(ending)) && !name.contains([':', '@']);
            match word.split_once(name) {
                Some((before, after)) if is_file => {
                    self.append(before, &styles);
                    self.push(name, &[&styles[..], &[Kind::Code]].concat());
                    self.append(after, &styles);
                }
                _ => self.append(word, &styles),
            }
        }
    }

    fn append(&mut self, text: &str, styles: &[Kind]) {
        if text.is_empty() {
            return;
        }
        let start = self.text.len();
        // Telegram removes these, which would shift every entity after them.
        self.text.extend(
            text.chars()
                .filter(|c| *c != '\r')
                .map(|c| if c.is_control() && !"\n\t".contains(c) { '\u{fffd}' } else { c }),
        );
        let staying = self.open.iter().zip(styles).take_while(|(span, style)| self.spans[**span].1 == **style).count();
        self.open.truncate(staying);
        for style in styles.iter().skip(staying) {
            self.open.push(self.spans.len());
            self.spans.push((start..start, style.clone()));
        }
        self.open.iter().for_each(|span| self.spans[*span].0.end = self.text.len());
    }

    /// Ends the line, and with 2 the paragraph, unless that is done already.
    pub fn newlines(&mut self, count: usize, styles: &[Kind]) {
        if !self.text.is_empty() {
            let have = self.text.chars().rev().take(count).take_while(|c| *c == '\n').count();
            let continuing =
                self.open.iter().zip(styles).take_while(|(span, style)| self.spans[**span].1 == **style).count();
            self.append(&"\n".repeat(count - have), styles.get(..continuing).unwrap_or_default());
        }
    }

    /// The bare text, redacted, if it holds a secret.
    pub fn without_secrets(&self) -> Option<String> {
        Some(redact::text(&self.text)).filter(|redacted| *redacted != self.text)
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn is_blank_from(&self, start: usize) -> bool {
        self.text.get(start..).is_none_or(|rest| rest.trim().is_empty())
    }

    /// Splits at a paragraph, else a line, else a space, else between graphemes.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        let mut start = 0;
        let mut ahead = self.spans.iter().peekable();
        let mut within = Vec::<&(Range<usize>, Kind)>::new();
        while let Some(rest) = self.text.get(start..).filter(|rest| !rest.trim_start().is_empty()) {
            // Telegram trims both ends. Only code keeps its indentation, by starting with an entity.
            let blank = rest.strip_suffix(rest.trim_start()).unwrap_or_default();
            start += blank.rfind('\n').map_or(0, |newline| newline + 1);
            within.retain(|(range, _)| range.end > start);
            let crowded = ahead
                .clone()
                .nth(MAX_ENTITIES.saturating_sub(within.len()))
                .map(|(range, _)| range.start.saturating_sub(start));
            let piece = first_piece(self.text.get(start..).unwrap_or_default(), crowded.unwrap_or(usize::MAX));
            within.extend(std::iter::from_fn(|| ahead.next_if(|(range, _)| range.start < start + piece.len())));
            let text = piece.trim_end();
            let entity = |(range, kind): &&(Range<usize>, Kind)| {
                let from = range.start.saturating_sub(start);
                let to = range.end.saturating_sub(start).min(text.len());
                let inside = text.get(from..to)?.trim_end();
                (!inside.is_empty()).then_some(MessageEntity::new(
                    kind.clone(),
                    units(text.get(..from)?),
                    units(inside),
                ))
            };
            if !text.is_empty() {
                parts.push(Part { text: text.into(), entities: within.iter().filter_map(entity).collect() });
            }
            start += piece.len();
        }
        parts
    }
}

pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Never empty, unless `text` is.
fn first_piece(text: &str, max_bytes: usize) -> &str {
    let mut used = 0;
    let mut too_far = |(at, c): &(usize, char)| {
        used += c.len_utf16();
        used > MAX_UNITS || (*at >= max_bytes && *at > 0)
    };
    let Some((limit, next)) = text.char_indices().find(|found| too_far(found)) else { return text };
    let window = text.get(..limit).unwrap_or(text);
    let with_next = text.get(..limit + next.len_utf8()).unwrap_or(text);
    // A break in the first quarter would leave a stub of a message.
    let after = |separator: &str| window.rfind(separator).map(|at| at + separator.len()).filter(|end| *end > limit / 4);
    let between_graphemes = || with_next.grapheme_indices(true).map(|(at, _)| at).next_back().filter(|at| *at > 0);
    let end = after("\n\n").or_else(|| after("\n")).or_else(|| after(" ")).or_else(between_graphemes);
    text.get(..end.unwrap_or(limit)).unwrap_or(text)
}
