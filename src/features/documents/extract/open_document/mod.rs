//! OpenDocument's texts, sheets and slides. Each holds its numbers as they were last shown.

pub mod forms;
pub mod lists;
pub mod xml;

use std::{
    collections::HashMap,
    io::{Cursor, Read},
};

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node, ParsingOptions};
use zip::ZipArchive;

use self::{
    forms::field_value,
    lists::InList,
    xml::{attribute, child, children, count, name},
};
use super::{
    Unreadable,
    markup::{self, Line, Shift, Style},
    numbering::Counter,
    sheets,
    table::{self, Cell, Row},
};
use crate::sys::text;

/// Of the styles that a style builds on.
const MAX_PARENTS: usize = 20;
/// Of a row or a cell that is not empty. An empty one fills the rest of a sheet.
const MAX_REPEATS: usize = 10_000;

pub fn read(bytes: &[u8]) -> Result<Vec<String>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut file = |name: &str| -> Result<String> {
        let mut xml = Vec::new();
        archive.by_name(name)?.read_to_end(&mut xml)?;
        Ok(text::decode(&xml))
    };
    ensure!(!file("META-INF/manifest.xml").is_ok_and(|list| list.contains("encryption-data")), Unreadable::Locked);
    let (content, styles) = (file("content.xml")?, file("styles.xml").unwrap_or_default());
    let parse = |xml| Document::parse_with_options(xml, ParsingOptions { allow_dtd: true, ..Default::default() });
    let (content, styles) = (parse(&content)?, parse(&styles).ok());
    let body = child(content.root_element(), "body").and_then(|body| body.first_element_child()).context("no body")?;

    let roots = styles.iter().chain([&content]).map(Document::root_element);
    let definitions = roots.flat_map(|root| root.children()).filter(|part| name(*part).ends_with("styles"));
    let mut writer = Writer::default();
    for style in definitions.flat_map(|part| part.children()) {
        let family = attribute(style, "family").unwrap_or(name(style));
        let own_name = if family == "outline-style" { "" } else { attribute(style, "name").unwrap_or_default() };
        writer.styles.insert((family, own_name), style);
    }
    let controls = children(body, "forms").flat_map(|forms| forms.descendants());
    writer.controls = controls.filter_map(|control| Some((attribute(control, "id")?, control))).collect();
    Ok(match name(body) {
        "spreadsheet" => children(body, "table")
            .filter(|sheet| !is_copy_of_another_file(*sheet))
            .map(|sheet| writer.sheet(sheet))
            .collect(),
        "presentation" => (1..).zip(children(body, "page")).map(|(number, page)| writer.slide(number, page)).collect(),
        _ => vec![writer.document(body, styles.as_ref())],
    })
}

/// What a formula last got from it. Nobody sees such a sheet.
fn is_copy_of_another_file(sheet: Node) -> bool {
    attribute(sheet, "name").is_some_and(|name| name.starts_with('\'') && name.contains("'#"))
}

/// They may stand in groups.
fn rows<'a>(table: Node<'a, 'a>) -> Vec<Node<'a, 'a>> {
    let of_child = |child: Node<'a, 'a>| match name(child) {
        "table-row" => vec![child],
        "table-rows" | "table-header-rows" | "table-row-group" => rows(child),
        _ => Vec::new(),
    };
    table.children().flat_map(of_child).collect()
}

#[derive(Default)]
struct Writer<'a> {
    /// By family and name.
    styles: HashMap<(&'a str, &'a str), Node<'a, 'a>>,
    /// By the list's style. That of the headings has no name.
    counters: HashMap<&'a str, Counter>,
    /// How far each list that has an id had come at its end.
    ended: HashMap<&'a str, Counter>,
    /// Of forms, by their id.
    controls: HashMap<&'a str, Node<'a, 'a>>,
    notes: Vec<String>,
}

impl<'a> Writer<'a> {
    /// The style of `node`, and then those that it builds on.
    fn styles_of(&self, node: Node<'a, 'a>, family: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
        let named = move |name: Option<&'a str>| self.styles.get(&(family, name?)).copied();
        let own = named(attribute(node, "style-name"));
        std::iter::successors(own, move |it| named(attribute(*it, "parent-style-name"))).take(MAX_PARENTS)
    }

    fn property(&self, node: Node<'a, 'a>, family: &'a str, key: &str) -> Option<&'a str> {
        self.styles_of(node, family)
            .flat_map(|style| style.children())
            .find_map(|properties| attribute(properties, key))
    }

    fn style(&self, node: Node<'a, 'a>, family: &'a str, outer: Style) -> Style {
        let line_through = ["text-line-through-style", "text-line-through-type"]
            .into_iter()
            .find_map(|key| self.property(node, family, key));
        let position = self.property(node, family, "text-position").and_then(|value| value.split(' ').next());
        Style {
            is_struck: line_through.map_or(outer.is_struck, |it| it != "none"),
            shift: match position {
                None => outer.shift,
                Some("0" | "0%") => None,
                Some(position) if position == "sub" || position.starts_with('-') => Some(Shift::Lowered),
                Some(_) => Some(Shift::Raised),
            },
        }
    }

    fn document(&mut self, body: Node<'a, 'a>, styles: Option<&'a Document<'a>>) -> String {
        let pages =
            Vec::from_iter(styles.iter().flat_map(|it| it.descendants()).filter(|it| name(*it) == "master-page"));
        let mut margins = |element: &str, kind: &str| {
            let mut found = Vec::new();
            for margin in pages.iter().flat_map(Node::children).filter(|it| name(*it).starts_with(element)) {
                let text = self.blocks(margin);
                let placeholder = markup::placeholder(kind, &text);
                if !text.is_empty() && attribute(margin, "display") != Some("false") && !found.contains(&placeholder) {
                    found.push(placeholder);
                }
            }
            found
        };
        let (headers, footers) = (margins("header", "Page header"), margins("footer", "Page footer"));
        let text = self.blocks(body);
        markup::paragraphs([headers, vec![text], std::mem::take(&mut self.notes), footers].concat())
    }

    fn slide(&mut self, number: usize, page: Node<'a, 'a>) -> String {
        let is_hidden = self.property(page, "drawing-page", "visibility") == Some("hidden");
        let notes = child(page, "notes").map(|notes| self.blocks(notes)).unwrap_or_default();
        markup::slide(number, is_hidden, &self.blocks(page), &notes)
    }

    fn sheet(&mut self, sheet: Node<'a, 'a>) -> String {
        let mut all = Vec::new();
        for row in rows(sheet) {
            let (mut cells, mut column) = (Row::new(), 0usize);
            for cell in row.children().filter(Node::is_element) {
                let (text, repeats) = (self.sheet_cell(cell), count(cell, "number-columns-repeated"));
                if !text.is_empty() {
                    cells.extend((column..).take(repeats.min(MAX_REPEATS)).map(|column| (column, text.clone())));
                }
                column += repeats.min(MAX_REPEATS);
            }
            if !cells.is_empty() {
                all.extend(std::iter::repeat_n(cells, count(row, "number-rows-repeated").min(MAX_REPEATS)));
            }
        }
        let is_hidden = self.property(sheet, "table", "display") == Some("false");
        let extras = Vec::from_iter(children(sheet, "shapes").map(|shapes| self.blocks(shapes)));
        sheets::sheet(attribute(sheet, "name").unwrap_or_default(), is_hidden, all.into_iter(), extras)
    }

    fn sheet_cell(&mut self, cell: Node<'a, 'a>) -> String {
        let text = if name(cell) == "table-cell" { self.blocks(cell) } else { return String::new() };
        let value = ["date-value", "time-value", "boolean-value", "string-value", "value"];
        let text = match value.into_iter().find_map(|key| attribute(cell, key)) {
            // 3/1/27 means another day in another country.
            Some(date) if attribute(cell, "date-value").is_some() && text.matches('/').count() == 2 => {
                date.trim_end_matches("T00:00:00").replace('T', " ")
            }
            // Its only sign was its colour.
            Some(value)
                if value.starts_with('-')
                    && text.contains(|c| ('1'..='9').contains(&c))
                    && !text.contains(['-', '−', '(']) =>
            {
                format!("-{text}")
            }
            // Some programs write only the value.
            Some(value) if child(cell, "p").is_none() => format!("{value} {text}").trim().into(),
            _ => text,
        };
        // A part of the text may have a style of its own.
        if text.contains("~~") { text } else { self.style(cell, "table-cell", Style::default()).apply(&text) }
    }

    fn blocks(&mut self, parent: Node<'a, 'a>) -> String {
        markup::paragraphs(parent.children().map(|node| self.block(node, None)))
    }

    fn block(&mut self, node: Node<'a, 'a>, list: Option<InList<'a>>) -> String {
        match name(node) {
            "p" => self.paragraph(node),
            "h" => {
                let (level, text) = (count(node, "outline-level"), self.paragraph(node));
                let is_numbered = list.is_none() && attribute(node, "is-list-header") != Some("true");
                let label = if is_numbered { self.label("", level.saturating_sub(1), node) } else { String::new() };
                if text.trim().is_empty() || list.is_some() { text } else { markup::heading(level, &(label + &text)) }
            }
            "list" => self.list(node, list),
            "table" => self.table(node),
            "frame" => self.frame(node),
            "annotation" => {
                let text = markup::paragraphs(children(node, "p").map(|it| self.paragraph(it)));
                markup::comment(child(node, "creator").and_then(|it| it.text()), &text)
            }
            "tracked-changes" | "notes" | "forms" => String::new(),
            other if other.ends_with("-source") => String::new(),
            "section" if attribute(node, "display") == Some("none") => String::new(),
            _ => self.blocks(node),
        }
    }

    /// Its first child is what it shows. Later ones stand in for that, as a picture of a table does.
    fn frame(&mut self, frame: Node<'a, 'a>) -> String {
        let description = ["desc", "title"].into_iter().find_map(|it| child(frame, it)?.text()).unwrap_or_default();
        let Some(content) = frame.first_element_child() else { return String::new() };
        match name(content) {
            "image" => markup::paragraphs([markup::placeholder("Picture", description), self.blocks(content)]),
            "object" | "object-ole" | "plugin" => markup::placeholder("Chart, formula or other object", description),
            _ => self.block(content, None),
        }
    }

    fn table(&mut self, table: Node<'a, 'a>) -> String {
        let mut all = Vec::new();
        for row in rows(table) {
            let mut cells = Vec::new();
            for cell in children(row, "table-cell") {
                let text = self.blocks(cell);
                let [columns, rows] = ["number-columns-spanned", "number-rows-spanned"].map(|key| count(cell, key));
                let repeats = count(cell, "number-columns-repeated").min(MAX_REPEATS);
                cells.extend((0..repeats).map(|_| Cell { text: text.clone(), columns, rows }));
            }
            all.push(cells);
        }
        table::with_spans(all)
    }

    fn paragraph(&mut self, paragraph: Node<'a, 'a>) -> String {
        let mut line = Line::default();
        self.inline(paragraph, self.style(paragraph, "paragraph", Style::default()), &mut line);
        line.finish()
    }

    fn inline(&mut self, parent: Node<'a, 'a>, style: Style, line: &mut Line) {
        for node in parent.children() {
            match name(node) {
                _ if node.is_text() => line.push(style, &node.text().unwrap_or_default().replace(['\n', '\t'], " ")),
                "s" => line.push(style, " "),
                "tab" => line.push_plain("\t"),
                "line-break" => line.push_plain("\n"),
                "span" if self.property(node, "text", "display") == Some("none") => {}
                "span" => self.inline(node, self.style(node, "text", style), line),
                "a" if let Some(target) = attribute(node, "href").filter(|target| !target.starts_with('#')) => {
                    let mut text = Line::default();
                    self.inline(node, style, &mut text);
                    line.push_plain(&markup::link(&text.finish(), target));
                }
                "note" => {
                    let text = child(node, "note-body").map(|body| self.blocks(body)).unwrap_or_default();
                    let mark = format!("[^{}]", self.notes.len() + 1);
                    self.notes.push(format!("{mark}: {}", text.trim()));
                    line.push_plain(&mark);
                }
                "frame" | "annotation" | "custom-shape" | "g" | "rect" => {
                    line.push_plain(&format!(" {} ", self.block(node, None)));
                }
                "fieldmark" | "fieldmark-start" => line.push_plain(field_value(node)),
                "control" => line.push_plain(&self.control(node)),
                "page-number" if node.text() == Some("<number>") => {}
                "ruby-text" | "number" | "hidden-text" => {}
                _ => self.inline(node, style, line),
            }
        }
    }
}
