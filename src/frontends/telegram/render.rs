//! Markdown to Telegram's entities. Sending entities, not markup, leaves nothing to misparse.

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Tag, TagEnd};
use reqwest::Url;
use teloxide::types::MessageEntityKind as Kind;
use unicode_width::UnicodeWidthStr;

use super::styled::{Part, Styled};
use crate::{
    engine::log::message::Block,
    sys::{
        markdown::{literal, obsidian},
        redact, text,
    },
};

/// A wider table would wrap on a phone, so it becomes labelled rows.
const MAX_TABLE_COLUMNS: usize = 40;
/// A label is repeated in every row.
const MAX_LABEL_CHARS: usize = 40;
const MAX_LINK_BYTES: usize = 2048;
const MAX_INDENT_LEVELS: usize = 8;

/// The parts of one message. None is empty, and there are none only if there is no text.
pub fn render(blocks: &[Block]) -> Vec<Part> {
    let mut out = Styled::default();
    for block in blocks {
        out.newlines(2, &[]);
        match block {
            Block::Plain(text) => out.push(text, &[]),
            Block::Code { language, text } => out.push(text, &[pre(language)]),
            Block::Markdown(text) => {
                // Markup can hide a secret until it is rendered. Such a text loses its styles.
                let mut alone = Styled::default();
                write_markdown(&mut alone, text);
                match alone.without_secrets() {
                    Some(plain) => out.push(&plain, &[]),
                    None => write_markdown(&mut out, text),
                }
            }
        }
    }
    out.parts()
}

fn write_markdown(out: &mut Styled, text: &str) {
    let start = out.len();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer { out, styles: vec![], ends: vec![], lists: vec![], marker: None, table: None };
    let source = literal::protect(&obsidian::as_markdown(text));
    literal::events(&source, options).for_each(|event| writer.event(event));
    // Markdown that shows nothing is shown as it was written.
    if out.is_blank_from(start) {
        out.push(text, &[]);
    }
}

fn pre(language: &str) -> Kind {
    let name = language.split([' ', ',', '{']).next().filter(|name| (1..=30).contains(&name.len()));
    Kind::Pre { language: name.map(Into::into) }
}

struct Writer<'a> {
    out: &'a mut Styled,
    styles: Vec<Kind>,
    /// For each open tag: how many styles there were before it, and text to write when it ends.
    ends: Vec<(usize, String)>,
    /// The next number of each open list, or `None` for bullets.
    lists: Vec<Option<u64>>,
    /// An item's bullet or number, held back in case a checkbox replaces it.
    marker: Option<String>,
    table: Option<Vec<Vec<String>>>,
}

impl Writer<'_> {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Code(code) => self.styled(&code, Kind::Code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text(&text),
            Event::SoftBreak | Event::HardBreak => self.text(&format!("\n{}", self.indent(0))),
            Event::TaskListMarker(done) => {
                self.marker =
                    self.marker.take().map(|marker| marker.replace("• ", "") + if done { "☑ " } else { "☐ " });
            }
            Event::Rule => {
                self.new_block();
                self.text("──────────");
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let is_block = matches!(
            tag,
            Tag::Paragraph
                | Tag::Heading { .. }
                | Tag::BlockQuote(_)
                | Tag::CodeBlock(_)
                | Tag::HtmlBlock
                | Tag::List(_)
                | Tag::Table(_)
        );
        if matches!(tag, Tag::List(_) | Tag::CodeBlock(_)) {
            self.text("");
        }
        if is_block {
            self.new_block();
        }
        self.ends.push((self.styles.len(), String::new()));
        match tag {
            Tag::Strong | Tag::Heading { .. } => self.style(Kind::Bold),
            Tag::Emphasis => self.style(Kind::Italic),
            Tag::Strikethrough => self.style(Kind::Strikethrough),
            Tag::BlockQuote(_) => self.style(Kind::Blockquote),
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) => self.style(pre(&language)),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.style(pre("")),
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                self.link(link_type, &dest_url)
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                self.out.newlines(1, &self.styles);
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                self.marker = Some(self.indent(1) + &number.map_or("• ".into(), |number| format!("{number}. ")));
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => self.table.get_or_insert_default().push(Vec::new()),
            Tag::TableCell => {
                if let Some(row) = self.table.as_mut().and_then(|rows| rows.last_mut()) {
                    row.push(String::new());
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        let (styles, suffix) = self.ends.pop().unwrap_or_default();
        self.styles.truncate(styles);
        // Also writes the marker of an empty item.
        self.text(&suffix);
        match tag {
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Table => {
                let rows = self.table.take().unwrap_or_default();
                self.write_table(&rows);
            }
            TagEnd::CodeBlock | TagEnd::Heading(_) | TagEnd::BlockQuote(_) => self.out.newlines(1, &self.styles),
            _ => {}
        }
    }

    /// Telegram does not nest a style, a quote or a link in another of its kind.
    fn style(&mut self, kind: Kind) {
        if !self.styles.iter().any(|open| std::mem::discriminant(open) == std::mem::discriminant(&kind)) {
            self.styles.push(kind);
        }
    }

    /// What cannot be a link in Telegram keeps its target as text.
    fn link(&mut self, kind: LinkType, target: &str) {
        let target = &redact::text(target);
        let is_web = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.host_str().is_some_and(|host| host.contains('.'))
        };
        let suffix = match Url::parse(target).ok().filter(|url| is_web(url) && target.len() <= MAX_LINK_BYTES) {
            _ if kind == LinkType::Email => {
                self.text("<");
                ">".into()
            }
            Some(url) if self.table.is_none() => return self.style(Kind::TextLink { url }),
            _ if kind == LinkType::Autolink || target.is_empty() => return,
            _ => format!(" ({target})"),
        };
        if let Some((_, text)) = self.ends.last_mut() {
            text.push_str(&suffix);
        }
    }

    fn indent(&self, less: usize) -> String {
        "   ".repeat(self.lists.len().saturating_sub(less).min(MAX_INDENT_LEVELS))
    }

    fn new_block(&mut self) {
        if self.marker.is_none() {
            self.out.newlines(if self.lists.is_empty() { 2 } else { 1 }, &self.styles);
        }
    }

    fn text(&mut self, text: &str) {
        if let Some(marker) = self.marker.take() {
            let quoted: Vec<_> = self.styles.iter().filter(|style| **style == Kind::Blockquote).cloned().collect();
            self.out.push(&marker, &quoted);
        }
        match self.table.as_mut().and_then(|rows| rows.last_mut()?.last_mut()) {
            Some(cell) => cell.push_str(text),
            None => self.out.push(text, &self.styles),
        }
    }

    fn styled(&mut self, text: &str, kind: Kind) {
        let before = self.styles.len();
        self.style(kind);
        self.text(text);
        self.styles.truncate(before);
    }

    fn write_table(&mut self, rows: &[Vec<String>]) {
        let Some((header, body)) = rows.split_first() else { return };
        let width =
            |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
        let widths: Vec<_> = (0..header.len()).map(width).collect();
        if widths.iter().map(|width| width + 2).sum::<usize>() <= MAX_TABLE_COLUMNS + 2 {
            let line = |row: &Vec<String>| {
                let cells = row
                    .iter()
                    .zip(&widths)
                    .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
                cells.collect::<String>().trim_end().to_owned()
            };
            let rule = widths.iter().map(|width| "─".repeat(*width)).collect();
            return self
                .styled(&[header, &rule].into_iter().chain(body).map(line).collect::<Vec<_>>().join("\n"), pre(""));
        }
        let labels: Vec<_> = header.iter().map(|label| text::clip(label, MAX_LABEL_CHARS)).collect();
        let is_unused = |column: usize| body.iter().all(|row| row.get(column).is_none_or(String::is_empty));
        if labels != *header || (0..header.len()).any(is_unused) {
            self.text(&header.join(", "));
        }
        for row in body {
            self.out.newlines(2, &self.styles);
            for (label, cell) in labels.iter().zip(row).filter(|(_, cell)| !cell.is_empty()) {
                self.out.newlines(1, &self.styles);
                if !label.is_empty() {
                    self.styled(&format!("{label}: "), Kind::Bold);
                }
                self.text(cell);
            }
        }
    }
}
