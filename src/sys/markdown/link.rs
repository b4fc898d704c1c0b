//! A link from a note to a file, and its place in the note's text.

use std::{ops::Range, sync::LazyLock};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use crate::sys::{pattern::regex, text};

static WIKILINK: LazyLock<Regex> = LazyLock::new(|| regex(r"\[\[([^\[\n](?:[^\[\]\n]|\[[^\[\]\n]*\])*)\]\]"));
/// What follows `](`, or the `]:` of a definition.
static DESTINATION: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^[ \t\r\n]*(?:<([^>#]*)|((?:[^ \t\r\n()#\\]|\\.|\([^ ()]*\))*))"#));
static SCHEME: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[A-Za-z][A-Za-z0-9+.-]*:|//)"));

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'(').add(b')').add(b'%').add(b'#').add(b'<').add(b'>');

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The file as it is named. Empty for a link within the note.
    pub target: String,
    /// The heading or the `^block` after the `#`.
    pub anchor: String,
    pub syntax: Syntax,
    /// Where the target stands.
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    /// `[[Note]]`.
    Wiki,
    /// `[text](Note.md)`.
    Markdown,
    /// `[text](<Note.md>)`.
    Bracketed,
}

/// The wikilinks and embeds in `text`, which stands at `offset` in its note.
pub fn wikilinks(text: &str, offset: usize) -> impl Iterator<Item = Link> {
    WIKILINK.captures_iter(text).filter_map(move |found| {
        let inner = found.get(1)?;
        if text.get(..found.get(0)?.start())?.ends_with('\\') {
            return None;
        }
        // In a table, the bar before a label is escaped.
        let unlabelled = inner.as_str().split('|').next().filter(|part| !part.is_empty()).unwrap_or(inner.as_str());
        let unlabelled = unlabelled.trim_end_matches('\\');
        let (target, anchor) = unlabelled.split_once('#').unwrap_or((unlabelled, ""));
        let start = offset + inner.start() + target.len() - target.trim_start().len();
        let target = target.trim();
        Some(Link {
            target: target.into(),
            anchor: anchor.trim().into(),
            syntax: Syntax::Wiki,
            range: start..start + target.len(),
        })
    })
}

/// The Markdown link whose `destination` is written at the start of `source`. `None` if it leads to the web.
pub fn markdown(destination: &str, source: &str, offset: usize) -> Option<Link> {
    if destination.is_empty() || SCHEME.is_match(destination) {
        return None;
    }
    let written = DESTINATION.captures(source)?;
    let syntax = if written.get(1).is_some() { Syntax::Bracketed } else { Syntax::Markdown };
    let path = written.get(1).or(written.get(2))?;
    let decode = |part: &str| text::decode(&percent_decode_str(part).collect::<Vec<_>>());
    let (target, anchor) = destination.split_once('#').unwrap_or((destination, ""));
    Some(Link {
        target: decode(target),
        anchor: decode(anchor),
        syntax,
        range: offset + path.start()..offset + path.end(),
    })
}

/// The file that a Markdown link's `destination` names, with its anchor. `None` if it leads to the web.
pub fn local_target(destination: &str) -> Option<String> {
    (!SCHEME.is_match(destination)).then(|| text::decode(&percent_decode_str(destination).collect::<Vec<_>>()))
}

impl Link {
    /// A link that stands in no note. `written` may end in an anchor.
    pub fn to(written: &str, syntax: Syntax) -> Self {
        let (target, anchor) =
            written.trim_end_matches('\\').split_once('#').unwrap_or((written.trim_end_matches('\\'), ""));
        Self { target: target.trim().into(), anchor: anchor.trim().into(), syntax, range: 0..0 }
    }

    /// `target` as this link's syntax needs it written.
    pub fn spell(&self, target: &str) -> String {
        // Letters of other scripts stay readable, as Obsidian leaves them.
        let escape = |c: char| match c.is_ascii() {
            true => utf8_percent_encode(&c.to_string(), ESCAPED).to_string(),
            false => c.to_string(),
        };
        match self.syntax {
            Syntax::Wiki => target.into(),
            Syntax::Markdown => target.chars().map(escape).collect(),
            Syntax::Bracketed => target.chars().map(|c| if " ()".contains(c) { c.into() } else { escape(c) }).collect(),
        }
    }
}

/// `text` with each wikilink as a reader would see it: its label, or else its target.
pub fn as_shown(text: &str) -> String {
    let text = text.replace("![[", "[[");
    let show = |found: &regex::Captures| {
        let inner = &found[1];
        // `[[1, 2]]`, `[[[a]]]` and a shell's `[[ -f x ]]` are no links.
        let is_nested = text.get(..found.get_match().start()).is_some_and(|before| before.ends_with('['));
        if is_nested || inner.starts_with(' ') || !inner.contains(|c: char| c.is_alphabetic() || c == '-') {
            return found[0].to_owned();
        }
        let (target, label) = inner.split_once('|').unwrap_or((inner, ""));
        // After a picture, a number is its width.
        match label.trim_matches(|c: char| c.is_ascii_digit() || c == 'x').is_empty()
            && (label.is_empty() || target.contains('.'))
        {
            true => target.trim_end_matches('\\').trim_start_matches('#').replace("#^", " › ").replace('#', " › "),
            false => label.into(),
        }
    };
    WIKILINK.replace_all(&text, show).into()
}
