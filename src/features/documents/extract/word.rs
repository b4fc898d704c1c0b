//! Word. office_oxide parses it; its own Markdown has no clause numbers and no marks of footnotes.

use std::collections::{HashMap, HashSet};

use office_oxide::docx::{
    BlockElement, DocxDocument, DrawingInfo, HyperlinkTarget, NoteBody, NumberFormat, Paragraph, ParagraphContent,
    ParagraphProperties, Run, RunContent, Table, VerticalAlign, table::MergeType,
};

use super::{
    markup::{self, Line, Shift, Style},
    numbering::{Counter, ordinal},
    table::{self, Cell},
};

struct Writer<'a> {
    document: &'a DocxDocument,
    /// By the definition of a list, which several lists can share.
    counters: HashMap<u32, Counter>,
    /// The lists, with a level, that have had an item.
    begun: HashSet<(u32, u8)>,
    /// In the order of their marks.
    notes: Vec<&'a NoteBody>,
}

pub fn read(document: &DocxDocument) -> String {
    let mut writer = Writer { document, counters: HashMap::new(), begun: HashSet::new(), notes: Vec::new() };
    let mut parts = writer.margins(true, "Page header");
    parts.push(writer.blocks(&document.body.elements));
    for (number, note) in (1..).zip(writer.notes.clone()) {
        parts.push(format!("[^{number}]: {}", writer.blocks(&note.content).trim()));
    }
    parts.extend(writer.margins(false, "Page footer"));
    markup::paragraphs(parts)
}

impl<'a> Writer<'a> {
    /// Each different one once.
    fn margins(&mut self, is_header: bool, name: &str) -> Vec<String> {
        let mut margins = Vec::new();
        for margin in self.document.headers_footers.iter().filter(|it| it.active && it.is_header == is_header) {
            let text = self.blocks(&margin.content);
            let margin = markup::placeholder(name, &text);
            if !text.is_empty() && !margins.contains(&margin) {
                margins.push(margin);
            }
        }
        margins
    }

    fn blocks(&mut self, blocks: &'a [BlockElement]) -> String {
        markup::paragraphs(blocks.iter().map(|block| match block {
            BlockElement::Paragraph(paragraph) => self.paragraph(paragraph),
            BlockElement::Table(table) => self.table(table),
        }))
    }

    fn paragraph(&mut self, paragraph: &'a Paragraph) -> String {
        let (styles, own) = (self.document.styles.as_ref(), paragraph.properties.as_ref());
        let properties = match styles {
            Some(styles) => styles.effective_paragraph_properties(own),
            None => own.cloned().unwrap_or_default(),
        };
        let style_id = own.and_then(|own| own.style_id.as_deref());
        let label = self.label(&properties);
        let mut line = Line::default();
        for content in &paragraph.content {
            match content {
                ParagraphContent::Run(run) => self.run(run, style_id, &mut line),
                ParagraphContent::Hyperlink(link) => {
                    let mut text = Line::default();
                    link.runs.iter().for_each(|run| self.run(run, style_id, &mut text));
                    line.push_plain(&match &link.target {
                        HyperlinkTarget::External(url) => markup::link(&text.finish(), url),
                        HyperlinkTarget::Internal(_) => text.finish(),
                    });
                }
            }
        }
        let text = line.finish();
        // Level 9 is that of body text.
        match properties.outline_level.filter(|level| *level < 9) {
            _ if text.trim().is_empty() => String::new(),
            Some(level) => markup::heading(usize::from(level) + 1, &(label + &text)),
            None => label + &text,
        }
    }

    /// With its indent, and a space after it.
    fn label(&mut self, properties: &ParagraphProperties) -> String {
        let mut label = || {
            let (list, numbering) = properties.numbering_ref.as_ref().zip(self.document.numbering.as_ref())?;
            let (id, level) = (list.num_id, list.ilvl);
            let (instance, own) = (numbering.instances.get(&id)?, numbering.resolve_level(id, level)?);
            let start = |level| numbering.resolve_start(id, level).unwrap_or(1);
            let counter = self.counters.entry(instance.abstract_num_id).or_default();
            // An item that skips a level uses up that level's first number.
            for outer in 0..level {
                if counter.get(outer.into()).is_none() {
                    counter.set(outer.into(), start(outer));
                }
            }
            if self.begun.insert((id, level)) && instance.start_overrides.contains_key(&level) {
                counter.set(level.into(), start(level));
            } else {
                counter.advance(level.into(), start(level));
            }
            let mut label = if own.format == NumberFormat::Bullet { "-".into() } else { own.level_text.clone() };
            for outer in 0..=level.min(8) {
                let number = counter.get(outer.into()).unwrap_or(1);
                let written = match numbering.resolve_level(id, outer).map(|it| &it.format) {
                    Some(NumberFormat::LowerLetter) => ordinal(number, "a"),
                    Some(NumberFormat::UpperLetter) => ordinal(number, "A"),
                    Some(NumberFormat::LowerRoman) => ordinal(number, "i"),
                    Some(NumberFormat::UpperRoman) => ordinal(number, "I"),
                    Some(NumberFormat::Other(name)) if name == "decimalZero" => ordinal(number, "01"),
                    Some(NumberFormat::None) => String::new(),
                    _ => number.to_string(),
                };
                label = label.replace(&format!("%{}", outer + 1), &written);
            }
            Some(format!("{}{} ", "  ".repeat(level.into()), label.trim()))
        };
        label().unwrap_or_default()
    }

    fn run(&mut self, run: &'a Run, paragraph_style: Option<&str>, line: &mut Line) {
        let document = self.document;
        let properties = match &document.styles {
            Some(styles) => styles.effective_run_properties(paragraph_style, run.properties.as_ref()),
            None => run.properties.clone().unwrap_or_default(),
        };
        if properties.hidden == Some(true) {
            return;
        }
        let style = Style {
            is_struck: properties.strike == Some(true) || properties.dstrike == Some(true),
            shift: match properties.vertical_align {
                Some(VerticalAlign::Superscript) => Some(Shift::Raised),
                Some(VerticalAlign::Subscript) => Some(Shift::Lowered),
                _ => None,
            },
        };
        for content in &run.content {
            match content {
                RunContent::Text(text) => line.push(style, text),
                RunContent::FormField(field) => line.push(style, field.display_text.as_deref().unwrap_or_default()),
                RunContent::Tab => line.push_plain("\t"),
                RunContent::Break(_) => line.push_plain("\n"),
                RunContent::Drawing(drawing) => line.push_plain(&placeholder(drawing)),
                RunContent::TextBox(blocks) => line.push_plain(&format!("\n{}\n", self.blocks(blocks))),
                RunContent::FootnoteRef(id, _) => line.push_plain(&self.mark(&document.footnotes, *id)),
                RunContent::EndnoteRef(id, _) => line.push_plain(&self.mark(&document.endnotes, *id)),
                // A comment's own text begins with a reference to itself.
                RunContent::CommentRef(id) => {
                    for comment in document.comments.iter().filter(|comment| comment.id == *id) {
                        let text = Vec::from_iter(comment.content.iter().map(only_text)).join(" ");
                        line.push_plain(&format!(" {}", markup::comment(comment.author.as_deref(), &text)));
                    }
                }
                _ => {}
            }
        }
    }

    fn mark(&mut self, notes: &'a [NoteBody], id: u32) -> String {
        let Some(note) = notes.iter().find(|note| note.id == id) else { return String::new() };
        self.notes.push(note);
        format!("[^{}]", self.notes.len())
    }

    fn table(&mut self, table: &'a Table) -> String {
        let mut rows: Vec<Vec<Cell>> = Vec::new();
        // For each column, the row and the place in it of the last cell that began there.
        let mut above = HashMap::new();
        for row in &table.rows {
            let (mut cells, mut column) = (Vec::new(), 0);
            for cell in &row.cells {
                let properties = cell.properties.clone().unwrap_or_default();
                let columns = properties.grid_span.unwrap_or(1) as usize;
                let origin =
                    if properties.vertical_merge == Some(MergeType::Continue) { above.get(&column) } else { None };
                match origin.and_then(|(row, place): &(usize, usize)| rows.get_mut(*row)?.get_mut(*place)) {
                    Some(origin) => origin.rows += 1,
                    None => {
                        above.insert(column, (rows.len(), cells.len()));
                        let text = if properties.deleted { String::new() } else { self.blocks(&cell.content) };
                        cells.push(Cell { text, columns, rows: 1 });
                    }
                }
                column += columns;
            }
            rows.push(cells);
        }
        table::with_spans(rows)
    }
}

fn only_text(block: &BlockElement) -> String {
    let BlockElement::Paragraph(paragraph) = block else { return markup::placeholder("Table", "") };
    let runs = paragraph.content.iter().flat_map(|content| match content {
        ParagraphContent::Run(run) => std::slice::from_ref(run),
        ParagraphContent::Hyperlink(link) => &link.runs,
    });
    let text = |content: &RunContent| if let RunContent::Text(text) = content { text.clone() } else { " ".into() };
    runs.flat_map(|run| &run.content).map(text).collect()
}

fn placeholder(drawing: &DrawingInfo) -> String {
    if drawing.chart_rel_id.is_some() {
        markup::placeholder("Chart", &drawing.chart_text.join("; "))
    } else if drawing.dgm_data_rel_id.is_some() {
        markup::placeholder("Diagram", &drawing.dgm_text.join("; "))
    } else if drawing.decorative || drawing.shape.is_some() {
        String::new()
    } else {
        markup::placeholder("Picture", drawing.description.as_deref().unwrap_or_default())
    }
}
