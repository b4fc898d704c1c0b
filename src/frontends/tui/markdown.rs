//! Markdown as styled lines.

use pulldown_cmark::{Event, LinkType, Options, Tag, TagEnd};
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

use super::text::printable;
use crate::sys::markdown::{self, literal, obsidian};

const MAX_INDENT_LEVELS: usize = 8;

#[derive(Default)]
struct Writer {
    lines: Vec<Line<'static>>,
    /// The line that is being written.
    spans: Vec<Span<'static>>,
    /// For each open tag, its style and what follows it.
    open: Vec<(Style, String)>,
    /// The next number of each open list, or `None` for bullets.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// The cells of an open table, by row.
    table: Option<Vec<Vec<Line<'static>>>>,
}

pub fn render(text: &str) -> Vec<Line<'static>> {
    let mut writer = Writer::default();
    match markdown::without_hidden_secret(text) {
        Some(plain) => writer.text(&plain, Style::new()),
        None => {
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
            literal::events(&literal::protect(&obsidian::as_markdown(text)), options)
                .for_each(|event| writer.event(event));
        }
    }
    writer.end_line();
    writer.lines
}

impl Writer {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text(&text, Style::new()),
            Event::Code(code) => self.text(&code, Style::new().yellow()),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(is_done) => self.text(if is_done { "[x] " } else { "[ ] " }, Style::new()),
            Event::Rule => {
                self.start_block();
                self.text("──────────\n", Style::new().dim());
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        if matches!(
            tag,
            Tag::Paragraph | Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::List(_) | Tag::Table(_)
        ) {
            self.start_block();
        }
        let mut style = self.open.last().map(|(style, _)| *style).unwrap_or_default();
        let mut suffix = String::new();
        match tag {
            Tag::Strong | Tag::TableHead => style = style.bold(),
            Tag::Heading { .. } => style = style.bold().underlined(),
            Tag::Emphasis => style = style.italic(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::CodeBlock(_) => style = style.yellow(),
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::Link { link_type, ref dest_url, .. } | Tag::Image { link_type, ref dest_url, .. } => {
                style = style.underlined();
                suffix.extend(
                    (!matches!(link_type, LinkType::Autolink | LinkType::Email)).then(|| format!(" ({dest_url})")),
                );
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                self.end_line();
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT_LEVELS));
                self.spans.push(Span::raw(indent + &number.map_or("• ".into(), |number| format!("{number}. "))));
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            _ => {}
        }
        if let (Tag::TableHead | Tag::TableRow, Some(rows)) = (tag, &mut self.table) {
            rows.push(Vec::new());
        }
        self.open.push((style, suffix));
    }

    fn end(&mut self, tag: TagEnd) {
        let (_, suffix) = self.open.pop().unwrap_or_default();
        self.text(&suffix, Style::new().dim());
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item => self.end_line(),
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::TableCell => {
                let cell = Line::from(std::mem::take(&mut self.spans));
                self.table.iter_mut().filter_map(|rows| rows.last_mut()).for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn end_table(&mut self) {
        let rows = self.table.take().unwrap_or_default();
        let width = |column| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0);
        let widths: Vec<usize> =
            (0..rows.first().map_or(0, Vec::len)).map(|column: usize| width(column).min(40)).collect();
        for row in rows {
            for (cell, width) in row.into_iter().zip(&widths) {
                let padding = " ".repeat(width.saturating_sub(cell.width()) + 2);
                self.spans.extend(cell.spans.into_iter().chain([padding.into()]));
            }
            self.end_line();
        }
    }

    /// An empty line stands between blocks, but not inside a list.
    fn start_block(&mut self) {
        if self.lists.is_empty() {
            self.end_line();
            self.lines.extend((!self.lines.is_empty()).then(Line::default));
        }
    }

    fn text(&mut self, text: &str, own: Style) {
        let style = self.open.last().map_or(own, |(style, _)| style.patch(own));
        for piece in printable(text).split_inclusive('\n') {
            self.spans.push(Span::styled(piece.trim_end_matches('\n').to_owned(), style));
            if piece.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        if !self.spans.is_empty() {
            let quote = "│ ".repeat(self.quotes.min(MAX_INDENT_LEVELS)).dim();
            self.lines.push([quote].into_iter().chain(self.spans.drain(..)).collect());
        }
    }
}

#[cfg(test)]
#[test]
fn markup_becomes_styles_and_control_characters_become_text() {
    let lines =
        render("# Title\n\n**bold** [a](http://e.org)\u{1b}[2J\n\n1. one\n   - [x] two\n\n|a|bb|\n|-|-|\n|ccc|d|");
    let plain: Vec<_> = lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect();
    assert_eq!(
        plain,
        ["Title", "", "bold a (http://e.org)\\u{1b}[2J", "", "1. one", "  • [x] two", "", "a    bb", "ccc  d"]
    );
    assert_eq!(render(r"3*4*5 __init__.py \\nas\share")[0].to_string(), r"3*4*5 __init__.py \\nas\share");
    assert_eq!(lines[2].spans[1], "bold".bold());
}
