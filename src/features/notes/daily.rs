//! Daily notes: their names and templates, and adding to a note.

use std::sync::LazyLock;

use chrono::{Datelike, Days, NaiveDateTime};
use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::{Captures, Regex};

use crate::sys::{markdown::note::Note, pattern::regex, words};

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\[([^\]]*)\]|YYYY|YY|gggg|GGGG|M{1,4}|DDDD|Do|DD?|d{1,4}|ww?|WW?|HH?|hh?|mm|ss|[QAa]"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| regex(r"\{\{ *([A-Za-z]+) *(?::([^{}]+))?\}\}"));

/// `format` is one of Moment.js, which Obsidian uses: `YYYY-MM-DD`. Names of months and days are English.
pub fn format_date(format: &str, time: NaiveDateTime) -> String {
    // An English week starts on Sunday, and belongs to the year in which it ends.
    let saturday = time + Days::new((6 - time.weekday().num_days_from_sunday()).into());
    let week = saturday.ordinal0() / 7 + 1;
    let fill = |token: &Captures| {
        let specifier = match &token[0] {
            "gggg" => return saturday.year().to_string(),
            "ww" => return format!("{week:02}"),
            "w" => return week.to_string(),
            "dd" => return time.weekday().to_string().chars().take(2).collect(),
            "Do" => match time.day() {
                1 | 21 | 31 => "%-dst",
                2 | 22 => "%-dnd",
                3 | 23 => "%-drd",
                _ => "%-dth",
            },
            name => match SPECIFIERS.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')) {
                Some(specifier) => specifier,
                None => return token.get(1).map_or("", |literal| literal.as_str()).to_owned(),
            },
        };
        time.format(specifier).to_string()
    };
    TOKEN.replace_all(format, fill).into()
}

/// Moment's tokens, and chrono's for the same.
const SPECIFIERS: &str = "YYYY=%Y YY=%y GGGG=%G Q=%q MMMM=%B MMM=%b MM=%m M=%-m DDDD=%j DD=%d D=%-d dddd=%A ddd=%a d=%w \
    WW=%V W=%-V HH=%H H=%-H hh=%I h=%-I mm=%M ss=%S A=%p a=%P";

/// Fills in `{{date}}`, `{{time}}` and `{{title}}`. A template's other code is not run.
pub fn fill_template(template: &str, title: &str, now: NaiveDateTime) -> String {
    let fill = |found: &Captures| {
        let format = |usual| format_date(found.get(2).map_or(usual, |format| format.as_str().trim()), now);
        match found[1].to_lowercase().as_str() {
            "date" => format("YYYY-MM-DD"),
            "time" => format("HH:mm"),
            "title" => title.into(),
            _ => found[0].into(),
        }
    };
    PLACEHOLDER.replace_all(template, fill).into()
}

/// The number of the line after the last table, from `first_line` on, that has as many columns as `rows`. `None`
/// also if `rows` are a table of their own.
fn end_of_table(lines: &[&str], first_line: usize, rows: &str) -> Option<usize> {
    let tables = |text: &str| {
        let mut found = Vec::new();
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            if let Event::Start(Tag::Table(columns)) = event {
                found.push((columns.len(), text.get(..range.start).unwrap_or_default().matches('\n').count()));
            }
        }
        found
    };
    if !tables(rows).is_empty() {
        return None;
    }
    let row = rows.trim().lines().next()?.replace("\\|", "");
    let columns = row.trim().trim_start_matches('|').strip_suffix('|').unwrap_or(&row).matches('|').count() + 1;
    let mut candidates = tables(&lines.concat());
    candidates.retain(|(_, line)| {
        *line >= first_line && lines.get(*line).is_some_and(|it| !it.trim_start().starts_with('>'))
    });
    let (_, start) = candidates.iter().rfind(|(own, _)| *own == columns).or(candidates.last())?;
    Some(start + lines.iter().skip(*start).take_while(|line| line.contains('|')).count())
}

/// Where to insert what, so that `addition` ends the note or the section under `heading`. A heading that the
/// note lacks is added.
pub fn insertion(text: &str, heading: Option<&str>, addition: &str) -> (usize, String) {
    let headings = if heading.is_some() { Note::parse(text).headings } else { Default::default() };
    let name = heading.map(|name| name.trim_start_matches('#').trim());
    let key = |name: &str| Some(words::for_index(name)).filter(|key| !key.is_empty()).unwrap_or(name.into());
    let exact = headings.iter().find(|(_, heading)| name.map(words::fold) == Some(words::fold(&heading.text)));
    let section = exact.or_else(|| headings.iter().find(|(_, heading)| name.map(key) == Some(key(&heading.text))));
    let next_section = section.and_then(|(line, own)| headings.range(line + 1..).find(|(_, it)| it.level <= own.level));

    let mut before: Vec<_> =
        text.split_inclusive('\n').take(next_section.map_or(usize::MAX, |(line, _)| *line)).collect();
    while before.pop_if(|line| line.trim().is_empty()).is_some() {}
    // A row belongs to its table, whatever follows that.
    if addition.trim_start().starts_with('|') && (name.is_none() || section.is_some()) {
        let first_line = section.map_or(0, |(line, _)| *line);
        before.truncate(end_of_table(&before, first_line, addition).unwrap_or(before.len()));
    }
    let last = before.last().copied().unwrap_or_default();
    let mut added = addition.replace("\r\n", "\n").trim_matches('\n').to_owned();
    if let Some(name) = name
        && section.is_none()
    {
        added = format!("## {name}\n\n{added}");
    }
    let is_item = |line: &str| {
        line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['-', '*', '+', '.'])
    };
    let line_end = if last.is_empty() || last.ends_with('\n') { "" } else { "\n" };
    let is_row = last.contains('|') && added.starts_with('|') && !added.contains("---");
    let gap = if last.is_empty() || is_row || (is_item(last) && is_item(&added)) { "" } else { "\n" };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    (before.concat().len(), format!("{line_end}{gap}{added}\n").replace('\n', newline))
}
