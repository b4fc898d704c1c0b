//! Takes the text out of a document, as a person sees it. This runs only in the confined child, `evie extract`.

pub mod form;
pub mod html;
pub mod markup;
pub mod number_format;
pub mod numbering;
pub mod office_xml;
pub mod open_document;
pub mod plain_html;
pub mod selector;
pub mod sheets;
pub mod slides;
pub mod style_rules;
pub mod table;
pub mod word;
pub mod xls_records;

use std::{fmt, io::Cursor};

use anyhow::{Result, bail};
use file_format::FileFormat;
use office_oxide::{Document, DocumentFormat, cfb::CfbReader, xls::XlsError};

use super::{feed, letter};
use crate::sys::{format::Format, media, text};

/// A form feed, as `pdftotext` writes it.
pub const PAGE_END: char = '\x0c';
/// About a printed page.
const PAGE_BYTES: usize = 4000;

/// Why a file is not read, if it is not damaged. The child tells it by its exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreadable {
    Locked = 10,
    OldFormat,
    NoFeed,
}

impl Unreadable {
    pub fn of_code(code: i32) -> Option<Self> {
        [Self::Locked, Self::OldFormat, Self::NoFeed].into_iter().find(|refusal| *refusal as i32 == code)
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Locked => "It is locked with a password. Ask for a copy without one.",
            Self::OldFormat => "It is in the format of Word or PowerPoint before 2007. Ask for it as a PDF.",
            Self::NoFeed => "It is no RSS, Atom or JSON feed.",
        })
    }
}

/// Each page ends in [`PAGE_END`].
pub fn text(format: Format, bytes: Vec<u8>) -> Result<String> {
    let parts = match format {
        Format::Office => office(bytes)?,
        Format::Html => vec![html::whole(&bytes)?],
        Format::Mail => vec![letter::as_text(&bytes, html::of_mail)?],
        // These are cut into parts later, and so are one page.
        Format::Page => return Ok(serde_json::to_string(&html::article(&bytes)?)?),
        Format::Source => return Ok(html::source(&bytes).text.replace(PAGE_END, "")),
        Format::Feed => return Ok(feed::as_markdown(&bytes)?.replace(PAGE_END, "")),
        Format::Items => return feed::as_json(&bytes),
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

/// A part for each sheet or slide.
fn office(bytes: Vec<u8>) -> Result<Vec<String>> {
    let format = match media::sniff(&bytes) {
        FileFormat::OfficeOpenXmlDocument => DocumentFormat::Docx,
        FileFormat::OfficeOpenXmlSpreadsheet => DocumentFormat::Xlsx,
        FileFormat::OfficeOpenXmlPresentation => DocumentFormat::Pptx,
        FileFormat::CompoundFileBinary => {
            let container = CfbReader::new(Cursor::new(&bytes))?;
            if container.has_root_entry("EncryptedPackage") {
                bail!(Unreadable::Locked);
            } else if container.has_root_entry("WordDocument") || container.has_root_entry("PowerPoint Document") {
                bail!(Unreadable::OldFormat);
            }
            DocumentFormat::Xls
        }
        // Banks and shops export a page, or plain text, under a sheet's name.
        FileFormat::HypertextMarkupLanguage => return Ok(vec![html::whole(&bytes)?]),
        _ if !bytes.is_empty() && media::is_text(&bytes) => return Ok(vec![plain(&bytes)]),
        _ => return open_document::read(&bytes),
    };
    let xls_formats =
        if format == DocumentFormat::Xls { xls_records::Formats::read(&bytes)? } else { Default::default() };
    let bytes = match format {
        DocumentFormat::Docx => office_xml::mend_word(bytes)?,
        DocumentFormat::Xlsx => office_xml::mend_sheets(bytes)?,
        _ => bytes,
    };
    let document = match Document::from_reader(Cursor::new(bytes), format) {
        Err(office_oxide::OfficeError::Xls(XlsError::Encrypted | XlsError::EncryptionNotSupported(_))) => {
            bail!(Unreadable::Locked)
        }
        opened => opened?,
    };
    let mut parts = if let Some(docx) = document.as_docx() {
        vec![word::read(docx)]
    } else if let Some(xlsx) = document.as_xlsx() {
        sheets::of_xlsx(xlsx)
    } else if let Some(xls) = document.as_xls() {
        sheets::of_xls(xls, &xls_formats)
    } else {
        slides::read(document.to_ir())?
    };
    let losses = Vec::from_iter(document.damage().iter().filter(|it| it.is_loss()).take(5).map(ToString::to_string));
    if !losses.is_empty() {
        let remark = format!("[Some of this file cannot be read: {}]", text::one_line(&losses.join("; "), 400));
        match parts.first_mut() {
            Some(first) => *first = format!("{remark}\n\n{first}"),
            None => parts.push(remark),
        }
    }
    Ok(parts)
}

fn plain(bytes: &[u8]) -> String {
    let decoded = media::decode(bytes, None);
    decoded.with_remark(&decoded.text)
}
