//! Takes the text out of a document. This runs only in the confined child, `evie extract`.

use std::io::{Cursor, Read};

use anyhow::{Result, bail, ensure};
use calamine::{Data, Reader};
use chrono::NaiveTime;
use quick_xml::events::Event;
use zip::ZipArchive;

use super::{Format, feed};
use crate::sys::text;

/// A form feed, as `pdftotext` writes it.
pub const PAGE_END: char = '\x0c';
/// About a printed page.
const PAGE_BYTES: usize = 4000;
const MIN_ARTICLE_CHARS: usize = 500;
/// Word and Excel wrap a locked file in their old format, which starts so.
const OLD_OFFICE: &[u8] = b"\xd0\xcf\x11\xe0";
/// Deleted text, a second rendering of the same, and what is not text at all.
const SKIPPED: [&str; 8] = [
    "del",
    "tracked-changes",
    "Fallback",
    "instrText",
    "binary-data",
    "drawing-page-properties",
    "tabs",
    "note-citation",
];

/// Each page ends in [`PAGE_END`]. The error for a locked file has the word "password".
pub fn text(format: Format, bytes: &[u8]) -> Result<String> {
    let parts = match format {
        Format::Office => office(bytes)?,
        Format::Spreadsheet => sheets(bytes)?,
        Format::Html => vec![markdown(&text::decode_file(bytes), &[])?],
        // These are cut into parts later, and so are one page.
        Format::Page => return Ok(page(&text::decode_file(bytes))?.replace(PAGE_END, "")),
        Format::Feed => return Ok(feed::as_markdown(bytes)?.replace(PAGE_END, "")),
        Format::Items => return feed::as_json(bytes),
        Format::Pdf | Format::Heic => bail!("another program reads that"),
    };
    let mut pages = String::new();
    for part in parts {
        let mut page_start = pages.len();
        for line in part.replace(PAGE_END, "\n").split_inclusive('\n') {
            if pages.len() - page_start > PAGE_BYTES {
                pages.push(PAGE_END);
                page_start = pages.len();
            }
            pages.push_str(line);
        }
        pages.push(PAGE_END);
    }
    Ok(pages)
}

pub(super) fn markdown(html: &str, also_skipped: &[&str]) -> Result<String> {
    let skipped = [&["script", "style", "svg", "img", "template"], also_skipped].concat();
    Ok(htmd::HtmlToMarkdown::builder().skip_tags(skipped).build().convert(html)?)
}

/// The title as a heading, and the article. Where there is none, as on a front page, all but its menus.
fn page(html: &str) -> Result<String> {
    // The reader drops every aside, and so a recipe's ingredients. A div is judged by what it holds.
    let html = &*html.replace("<aside", "<div").replace("</aside", "</div");
    let mut reader = dom_smoothie::Readability::new(html, None, None)?;
    let title = reader.get_article_title().to_string();
    let body = match reader.parse().ok().filter(|article| article.length >= MIN_ARTICLE_CHARS) {
        Some(article) => markdown(&article.content, &[])?,
        None => markdown(html, &["head", "nav", "noscript", "iframe"])?,
    };
    Ok(format!("# {}\n\n{body}", text::one_line(&title, 300)))
}

fn office(bytes: &[u8]) -> Result<Vec<String>> {
    ensure!(!bytes.starts_with(OLD_OFFICE), "it has a password");
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut read = |name: &str| -> Option<String> {
        let mut xml = Vec::new();
        archive.by_name(name).ok()?.read_to_end(&mut xml).ok()?;
        Some(text::decode(&xml))
    };
    ensure!(
        !read("META-INF/manifest.xml").is_some_and(|manifest| manifest.contains("encryption-data")),
        "it has a password"
    );
    if let Some(xml) = read("content.xml") {
        return Ok(vec![paragraphs(&xml, &["p", "h"])?]);
    }
    if let Some(xml) = read("word/document.xml") {
        let notes = ["word/footnotes.xml", "word/endnotes.xml"].into_iter().filter_map(&mut read);
        return Ok(vec![[xml].into_iter().chain(notes).map(|xml| paragraphs(&xml, &["t"])).collect::<Result<_>>()?]);
    }
    let slides = (1..).map_while(|number| read(&format!("ppt/slides/slide{number}.xml")));
    let slides = slides.map(|xml| paragraphs(&xml, &["t"])).collect::<Result<Vec<_>>>()?;
    ensure!(!slides.is_empty(), "it holds no document");
    Ok(slides)
}

/// The text inside the elements named in `holders`. Word's and OpenDocument's names differ, but do not clash.
fn paragraphs(xml: &str, holders: &[&str]) -> Result<String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut text = String::new();
    let mut open_holders = 0;
    let mut open_cells = 0;
    loop {
        match reader.read_event()? {
            Event::Start(element) => match element.local_name().into_inner() {
                name if SKIPPED.contains(&name) => _ = reader.read_to_end(element.name())?,
                name if holders.contains(&name) => open_holders += 1,
                "tc" | "table-cell" => open_cells += 1,
                "tab" | "s" => text.push(' '),
                "br" | "line-break" | "note-body" => text.push('\n'),
                _ => {}
            },
            Event::End(element) => {
                let name = element.local_name().into_inner();
                open_holders -= i32::from(holders.contains(&name));
                match name {
                    "p" | "h" => text.push_str(if open_cells > 0 { " " } else { "\n\n" }),
                    "tc" | "table-cell" => {
                        open_cells -= 1;
                        text.push_str("| ");
                    }
                    "tr" | "table-row" => text.push('\n'),
                    _ => {}
                }
            }
            Event::Text(part) if open_holders > 0 => text.push_str(&part.xml10_content()),
            Event::GeneralRef(name) if open_holders > 0 => {
                text.push_str(&quick_xml::escape::unescape(&format!("&{};", name.xml10_content()))?);
            }
            Event::Eof => return Ok(text),
            _ => {}
        }
    }
}

fn sheets(bytes: &[u8]) -> Result<Vec<String>> {
    let has = |sign: &[u8]| bytes.windows(sign.len()).any(|window| window == sign);
    let mut workbook = match calamine::open_workbook_auto_from_rs(Cursor::new(bytes)) {
        Ok(workbook) => workbook,
        // calamine tries each format in turn, and does not say why all have failed.
        Err(_) if bytes.starts_with(OLD_OFFICE) || has(b"encrypted-package") => bail!("it has a password"),
        Err(error) => return office(bytes).and(Err(error.into())),
    };
    let mut sheets = Vec::new();
    for name in workbook.sheet_names() {
        let line =
            |row: &[Data]| row.iter().map(cell).collect::<Vec<_>>().join(" | ").trim_end_matches([' ', '|']).to_owned();
        let rows: Vec<_> = match workbook.worksheet_range(&name) {
            Ok(range) => range.rows().map(line).filter(|line| !line.is_empty()).collect(),
            Err(_) => vec!["[This sheet cannot be read: it is a chart, too large, or damaged.]".into()],
        };
        sheets.push(format!("Sheet: {name}\n{}\n", rows.join("\n")));
    }
    Ok(sheets)
}

fn cell(data: &Data) -> String {
    match data {
        Data::DateTime(stored) if let Some(time) = stored.as_datetime().filter(|_| !stored.is_duration()) => {
            match time.time() {
                only_time if stored.as_f64() < 1.0 => only_time.to_string(),
                NaiveTime::MIN => time.date().to_string(),
                _ => time.to_string(),
            }
        }
        // Excel shows 15 digits, so 0.1 + 0.2 is 0.3 there.
        Data::Float(number) => format!("{number:.14e}").parse().unwrap_or(*number).to_string(),
        other => other.to_string().replace('\n', " "),
    }
}
