//! Rewrites the few things in a file that office_oxide would misread, in terms that it knows.

use std::{
    collections::HashMap,
    io::{Cursor, Read, Write},
    sync::LazyLock,
};

use anyhow::Result;
use regex::{Captures, Regex};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::markup::Style;
use crate::sys::pattern::regex;

/// A row that begins in a later column.
static LATE_ROW: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?s)<w:gridBefore w:val="([1-9][0-9]*)" ?/>.*?</w:trPr>"#));
/// The parts of a formula, whose texts would be run together: a half would be 12.
static FORMULA_PART: LazyLock<Regex> = LazyLock::new(|| regex(r"<(/?)m:(num|den|sup|sub|rad|d|mr)>"));

/// Text that is raised or lowered by a distance, of two points or more.
static SHIFT: LazyLock<Regex> = LazyLock::new(|| regex(r#"<w:position w:val="(-?)(?:[4-9]|[1-9][0-9])" ?/>"#));
/// A part of a cell's text that is struck out, up to its text, and that text.
static STRUCK_RUN: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(<strike(?: val="(?:1|true)")? ?/>(?:<[^<>]*/>)*</rPr><t(?: [^<>]*)?>)([^<]+)"#));

/// The end of a paragraph that a tracked change has deleted. It would still use up its number.
static DELETED_END: LazyLock<Regex> = LazyLock::new(|| regex(r"<w:rPr>(?:<w:ins [^<>]*/>)?<w:del [^<>]*/>"));
/// Where a comment is shown. Those numbers would be taken for its text.
static COMMENT_PLACE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)<commentPr[^<>]*[^/]>.*?</commentPr>"));

pub fn mend_word(file: Vec<u8>) -> Result<Vec<u8>> {
    rewrite(file, &["word/document.xml"], |xml| {
        let xml = LATE_ROW.replace_all(xml, r#"$0<w:tc><w:tcPr><w:gridSpan w:val="$1"/></w:tcPr><w:p/></w:tc>"#);
        let xml = SHIFT.replace_all(&xml, |found: &Captures| {
            format!(r#"<w:vertAlign w:val="{}"/>"#, if found[1].is_empty() { "superscript" } else { "subscript" })
        });
        let xml = DELETED_END.replace_all(&xml, r#"<w:numPr><w:numId w:val="0"/></w:numPr>$0"#);
        FORMULA_PART.replace_all(&xml, with_sign).into()
    })
}

pub fn mend_sheets(file: Vec<u8>) -> Result<Vec<u8>> {
    let struck = |run: &Captures| run[1].to_owned() + &Style { is_struck: true, shift: None }.apply(&run[2]);
    rewrite(file, &["xl/sharedStrings", "xl/worksheets/sheet", "xl/comments"], |xml| {
        COMMENT_PLACE.replace_all(&STRUCK_RUN.replace_all(xml, struck), "").into()
    })
}

/// The parts whose names begin with one of `names`.
fn rewrite(file: Vec<u8>, names: &[&str], mend: impl Fn(&str) -> String) -> Result<Vec<u8>> {
    let mut archive = ZipArchive::new(Cursor::new(&file))?;
    let mut mended = HashMap::new();
    for number in 0..archive.len() {
        let Ok(mut part) = archive.by_index(number) else { continue };
        let (name, mut old) = (part.name()?.to_string(), String::new());
        if names.iter().any(|start| name.starts_with(start)) && part.read_to_string(&mut old).is_ok() {
            mended.extend(Some(mend(&old)).filter(|new| *new != old).map(|new| (number, (name, new))));
        }
    }
    if mended.is_empty() {
        return Ok(file);
    }
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    for number in 0..archive.len() {
        let Some((name, xml)) = mended.remove(&number) else {
            copy.raw_copy_file(archive.by_index_raw(number)?)?;
            continue;
        };
        copy.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        copy.write_all(xml.as_bytes())?;
    }
    Ok(copy.finish()?.into_inner())
}

fn with_sign(tag: &Captures) -> String {
    let (opening, closing) = match &tag[2] {
        "num" => (" (", ")/"),
        "sup" => ("^(", ")"),
        "sub" => ("_(", ")"),
        "rad" => ("√(", ")"),
        _ => ("(", ")"),
    };
    let run = |sign| format!(r#"<m:r><m:t xml:space="preserve">{sign}</m:t></m:r>"#);
    if tag[1].is_empty() { format!("{}{}", &tag[0], run(opening)) } else { format!("{}{}", run(closing), &tag[0]) }
}
