//! Tables, written so that each value stands under its column.

use std::collections::{BTreeMap, BTreeSet};

use super::markup::paragraphs;

/// A cell with more, and with a heading or a table in it, is a page's frame.
const MAX_CELL_BYTES: usize = 2000;
/// A merged cell with more is not written again in each place that it covers.
const MAX_REPEATED_BYTES: usize = 80;
/// As in HTML.
const MAX_SPAN: usize = 1000;
const RULE: &str = "| --- |";

pub struct Cell {
    pub text: String,
    /// How many it covers.
    pub columns: usize,
    pub rows: usize,
}

/// The texts of a row, by column. An empty one is left out.
pub type Row = BTreeMap<usize, String>;

/// A table of a text or a page. Each row lists only the cells that begin in it.
pub fn with_spans(rows: Vec<Vec<Cell>>) -> String {
    let rows = spread(rows);
    let is_one_column = columns(&rows).len() < 2;
    let is_page =
        |text: &String| text.len() > MAX_CELL_BYTES && (text.contains("\n#") || text.contains(RULE) || rows.len() == 1);
    let is_frame =
        |row: &Row| is_one_column || row.values().all(|text| text.contains(RULE)) || row.values().any(is_page);
    let columns = columns(rows.iter().filter(|row| !is_frame(row)));
    let write = |rows: &[Row]| match rows.first().is_some_and(is_frame) {
        true => paragraphs(rows.iter().flat_map(Row::values).cloned()),
        false => in_columns(rows, &columns),
    };
    paragraphs(rows.chunk_by(|one, next| is_frame(one) == is_frame(next)).map(write))
}

/// A merged cell holds for each place that it covers, unless it is alone in its row, as a heading is.
fn spread(rows: Vec<Vec<Cell>>) -> Vec<Row> {
    let mut spread = vec![Row::new(); rows.len()];
    // Word cuts a table into many more columns than one sees.
    let mut starts = BTreeSet::new();
    for (number, cells) in rows.into_iter().enumerate() {
        let is_alone = cells.len() == 1 && spread.get(number).is_some_and(Row::is_empty);
        let mut column = 0;
        for cell in cells {
            while spread.get(number).is_some_and(|row| row.contains_key(&column)) {
                column += 1;
            }
            let (text, width) = (cell.text.trim(), cell.columns.clamp(1, MAX_SPAN));
            let again = if text.len() > MAX_REPEATED_BYTES { "[the same]" } else { text };
            for (down, row) in spread.iter_mut().skip(number).take(cell.rows.clamp(1, MAX_SPAN)).enumerate() {
                row.insert(column, if down == 0 { text } else { again }.into());
                row.extend((column + 1..column + width).map(|it| (it, if is_alone { "" } else { again }.into())));
            }
            starts.insert(column);
            column += width;
        }
    }
    spread.iter_mut().for_each(|row| row.retain(|column, text| !text.is_empty() && starts.contains(column)));
    spread.retain(|row| !row.is_empty());
    spread
}

fn columns<'a>(rows: impl IntoIterator<Item = &'a Row>) -> BTreeSet<usize> {
    rows.into_iter().flat_map(Row::keys).copied().collect()
}

/// As a Markdown table, without the columns that are empty.
pub fn grid(rows: &[Row]) -> String {
    in_columns(rows, &columns(rows))
}

fn in_columns(rows: &[Row], columns: &BTreeSet<usize>) -> String {
    let mut table = String::new();
    for (number, row) in rows.iter().enumerate() {
        // Only the first has to be complete.
        let last = if number == 0 { columns.last() } else { row.keys().next_back() };
        table.push('|');
        for column in columns.range(..=last.copied().unwrap_or_default()) {
            table += &format!(" {} |", row.get(column).map(|text| on_one_line(text)).unwrap_or_default());
        }
        table.push('\n');
        if number == 0 {
            table += &format!("|{}\n", " --- |".repeat(columns.len()));
        }
    }
    table
}

fn on_one_line(text: &str) -> String {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(RULE));
    Vec::from_iter(lines).join("<br>").replace("\\|", "|").replace('|', "\\|")
}

/// The first row and the rule of the table in which `text` ends.
pub fn header_at_end(text: &str) -> Option<String> {
    let mut lines = text.lines().rev().take_while(|line| line.starts_with('|'));
    let rule = lines.find(|line| line.starts_with(RULE))?;
    Some(format!("{}\n{rule}\n", lines.next()?))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    /// By another reader of Markdown.
    #[test]
    fn each_value_is_read_back_from_its_column(
        cells in proptest::collection::vec(proptest::collection::vec("[a1 |\\\\]{0,4}", 3), 1..5)
    ) {
        use pulldown_cmark::{Event, Options, Parser, Tag};
        let filled = |texts: &Vec<String>| Row::from_iter(texts.iter().cloned().enumerate().filter(|(_, it)| !it.trim().is_empty()));
        let numbered = |mut row: Row| {
            row.iter_mut().for_each(|(column, text)| *text += &format!("#{column}"));
            row
        };
        let heading = Row::from_iter((0..3).map(|column| (column, "h".into())));
        let rows = Vec::from_iter([heading].into_iter().chain(cells.iter().map(filled)).filter(|row| !row.is_empty()).map(numbered));
        let (table, mut column, mut found) = (grid(&rows), 0, 0);
        for event in Parser::new_ext(&table, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::TableHead | Tag::TableRow) => column = 0,
                Event::Start(Tag::TableCell) => column += 1,
                Event::Text(text) if text.ends_with(&format!("#{}", column - 1)) => found += 1,
                _ => {}
            }
        }
        proptest::prop_assert_eq!(found, rows.iter().map(Row::len).sum::<usize>(), "{}", table);
    }
}
