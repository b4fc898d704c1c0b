//! Excel: a part for each sheet.

use std::collections::HashMap;

use office_oxide::{
    ir::VerticalAlign,
    xls::{self, XlsDocument},
    xlsx::{
        Cell, CellRef, CellValue, HyperlinkTarget, SheetState, Worksheet, XlsxDocument, shared_strings::RichTextRun,
    },
};

use super::{
    markup::{self, Line, Shift, Style},
    number_format,
    table::{self, Row},
    xls_records,
};

/// `extras` lie on top of the cells, as charts and comments do.
pub fn sheet(name: &str, is_hidden: bool, rows: impl Iterator<Item = Row>, extras: Vec<String>) -> String {
    let filled = |mut row: Row| {
        row.retain(|_, text| !text.trim().is_empty());
        Some(row).filter(|row| !row.is_empty())
    };
    let grid = table::grid(&Vec::from_iter(rows.filter_map(filled)));
    markup::sheet(name, is_hidden, &markup::paragraphs([grid, extras.join("\n")]))
}

fn chart<T: AsRef<str>>(lines: &[T]) -> Option<String> {
    (!lines.is_empty()).then(|| markup::placeholder("Chart", &Vec::from_iter(lines.iter().map(T::as_ref)).join("; ")))
}

fn truth(value: bool) -> String {
    value.to_string().to_uppercase()
}

pub fn of_xlsx(book: &XlsxDocument) -> Vec<String> {
    let one = |own: &Worksheet| {
        // A program has written the formulas, and no spreadsheet has opened them since.
        let mut formulas = own.rows.iter().flat_map(|row| &row.cells).filter(|cell| cell.formula().is_some());
        let is_uncalculated = formulas.all(|cell| cell_text(book, cell).is_empty());
        let place = |cell: &Cell| {
            let text = match cell.formula() {
                Some(formula) if is_uncalculated => format!("[not calculated: ={formula}]"),
                _ => cell_text(book, cell),
            };
            (cell.reference.col as usize, text)
        };
        let mut rows = Vec::from_iter(own.rows.iter().map(|row| Row::from_iter(row.cells.iter().map(place))));
        let numbers =
            own.rows.iter().enumerate().filter_map(|(index, row)| Some((row.cells.first()?.reference.row, index)));
        let indexes = HashMap::<_, _>::from_iter(numbers);
        let comments = own.comments.iter().map(|it| (&it.cell_ref, markup::comment(it.author.as_deref(), &it.text)));
        let links = own.hyperlinks.iter().filter_map(|link| match &link.target {
            HyperlinkTarget::External(url) => Some((&link.cell_ref, markup::placeholder("Link", url))),
            HyperlinkTarget::Internal(_) => None,
        });
        for (cell, remark) in comments.chain(links) {
            if let Some(at) = CellRef::parse(cell.split(':').next().unwrap_or_default()) {
                add_remark(&mut rows, indexes.get(&at.row).copied(), at.col as usize, remark);
            }
        }
        let pictures = own.images.iter().chain(&own.cell_images);
        let extras = (chart(&own.chart_text).into_iter())
            .chain(own.text_shapes.iter().map(|shape| markup::placeholder("Text box", &shape.text)))
            .chain(pictures.map(|it| markup::placeholder("Picture", it.alt_text.as_deref().unwrap_or_default())));
        sheet(&own.name, own.state != SheetState::Visible, rows.into_iter(), extras.collect())
    };
    let mut sheets = Vec::from_iter(book.worksheets.iter().map(one));
    // The library does not say on which sheet these lie.
    if let Some(last) = sheets.last_mut() {
        book.chart_text
            .iter()
            .for_each(|text| *last += &format!("{}\n", markup::placeholder("Chart in this file", text)));
    }
    sheets
}

fn add_remark(rows: &mut Vec<Row>, row: Option<usize>, column: usize, remark: String) {
    match row.and_then(|row| rows.get_mut(row)) {
        Some(row) => *row.entry(column).or_default() += &format!(" {remark}"),
        None => rows.push(Row::from([(column, remark)])),
    }
}

fn cell_text(book: &XlsxDocument, cell: &Cell) -> String {
    let styled = book.styles.as_ref().zip(cell.style_index);
    let text = match &cell.value {
        CellValue::Number(number) => {
            let id = styled.and_then(|(styles, index)| styles.number_format_id_for(index)).unwrap_or_default();
            let code = styled.and_then(|(styles, index)| styles.number_format_override_for(index));
            number_format::shown(*number, id, code, book.workbook.date1904)
        }
        CellValue::SharedString(index) => match book.shared_strings.get_shared(*index) {
            Some(shared) => shared.rich_text.as_deref().map_or_else(|| shared.text.clone(), rich_text),
            None => "[cannot be read]".into(),
        },
        CellValue::String(text) => cell.rich_runs().map_or_else(|| text.clone(), |runs| rich_text(runs)),
        CellValue::Boolean(value) => truth(*value),
        CellValue::Empty => String::new(),
        _ => book.format_cell_value(cell),
    };
    // The parts of a rich text have their own styles.
    let is_struck = !text.contains("~~")
        && styled.and_then(|(styles, index)| styles.font_for(index)).is_some_and(|font| font.strike);
    // That is how the file spells a carriage return.
    Style { is_struck, shift: None }.apply(&text.replace("_x000D_", "\n"))
}

fn rich_text(runs: &[RichTextRun]) -> String {
    let mut line = Line::default();
    for run in runs {
        let shift = match run.vert_align {
            Some(VerticalAlign::Superscript) => Some(Shift::Raised),
            Some(VerticalAlign::Subscript) => Some(Shift::Lowered),
            _ => None,
        };
        line.push(Style { is_struck: false, shift }, &run.text);
    }
    line.finish()
}

pub fn of_xls(book: &XlsDocument, formats: &xls_records::Formats) -> Vec<String> {
    let one = |own: &xls::Sheet| {
        let row = |(number, values): (usize, &Vec<xls::CellValue>)| {
            let style = |column| own.xf.get(number).and_then(|styles| styles.get(column)).copied().unwrap_or_default();
            let text = |(column, value): (usize, &xls::CellValue)| match value {
                xls::CellValue::Empty => None,
                xls::CellValue::Number(number) => Some((column, formats.number(*number, style(column)))),
                xls::CellValue::String(text) => Some((column, formats.text(text, style(column)))),
                xls::CellValue::Bool(value) => Some((column, truth(*value))),
                other => Some((column, other.as_text())),
            };
            Row::from_iter(values.iter().enumerate().filter_map(text))
        };
        let mut rows = Vec::from_iter(own.rows.iter().enumerate().map(row));
        for comment in &own.comments {
            let text = markup::comment(comment.author.as_deref(), &comment.text);
            add_remark(&mut rows, Some(comment.row.into()), comment.col.into(), text);
        }
        sheet(&own.name, own.hidden, rows.into_iter(), Vec::from_iter(chart(&own.chart_text)))
    };
    book.sheets.iter().map(one).collect()
}
