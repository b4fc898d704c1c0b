//! What office_oxide reads of an `.xls` and keeps to itself: number formats, and which text is struck out or raised.
//! The records are those of MS-XLS, section 2.4.

use std::{collections::HashMap, io::Cursor};

use anyhow::Result;
use office_oxide::cfb::CfbReader;

use super::{
    markup::{Line, Shift, Style},
    number_format,
};
use crate::sys::media;

const END: u16 = 0x0a;
const DATE_1904: u16 = 0x22;
const FONT: u16 = 0x31;
const CONTINUE: u16 = 0x3c;
const CELL_STYLE: u16 = 0xe0;
const STRINGS: u16 = 0xfc;
const FORMAT: u16 = 0x041e;

#[derive(Default)]
pub struct Formats {
    codes: HashMap<u16, String>,
    fonts: Vec<Style>,
    cell_styles: Vec<CellStyle>,
    /// By their plain text, the texts whose parts differ in style.
    rich_texts: HashMap<String, RichText>,
    is_1904: bool,
}

#[derive(Clone, Copy, Default)]
struct CellStyle {
    font: u16,
    format: u16,
}

struct RichText {
    units: Vec<u16>,
    /// Where each part starts in `units`, and its font.
    parts: Vec<(usize, u16)>,
}

fn number(low: &u8, high: &u8) -> u16 {
    u16::from_le_bytes([*low, *high])
}

impl Formats {
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut container = CfbReader::new(Cursor::new(file))?;
        let stream = container.open_stream("Workbook").or_else(|_| container.open_stream("Book"))?;
        let is_excel_95 = matches!(*stream, [_, _, _, _, _, 5, ..]);
        let (mut formats, mut rest) = (Self::default(), stream.as_slice());
        let (mut strings, mut last) = (Vec::new(), END);
        while let [a, b, c, d, after @ ..] = rest
            && let Some((record, later)) = after.split_at_checked(number(c, d).into())
        {
            let kind = if number(a, b) == CONTINUE && last == STRINGS { STRINGS } else { number(a, b) };
            match (kind, record) {
                (END, _) => break,
                (DATE_1904, [flag, ..]) => formats.is_1904 = *flag == 1,
                (FONT, [_, _, flags, _, _, _, _, _, script, ..]) => {
                    let shift = [(1, Shift::Raised), (2, Shift::Lowered)].into_iter().find(|(code, _)| code == script);
                    formats.fonts.push(Style { is_struck: flags & 8 != 0, shift: shift.map(|(_, shift)| shift) });
                }
                (CELL_STYLE, [a, b, c, d, ..]) => {
                    formats.cell_styles.push(CellStyle { font: number(a, b), format: number(c, d) });
                }
                (FORMAT, [low, high, _, code @ ..]) if is_excel_95 => {
                    formats.codes.insert(number(low, high), media::decode(code, Some("latin1")).text);
                }
                (FORMAT, [low, high, _, _, flags, code @ ..]) => {
                    let charset = if flags & 1 == 1 { "utf-16le" } else { "latin1" };
                    formats.codes.insert(number(low, high), media::decode(code, Some(charset)).text);
                }
                (STRINGS, _) => strings.push(record),
                _ => {}
            }
            (rest, last) = (later, kind);
        }
        let mut strings = Strings { current: &[], later: strings.into_iter() };
        // They begin with two counts.
        if strings.skip(8).is_some() {
            let rich = std::iter::from_fn(|| strings.next_text()).filter(|text| !text.parts.is_empty());
            formats.rich_texts = rich.map(|text| (String::from_utf16_lossy(&text.units), text)).collect();
        }
        Ok(formats)
    }

    fn cell_style(&self, index: u16) -> CellStyle {
        self.cell_styles.get(usize::from(index)).copied().unwrap_or_default()
    }

    /// There is no font number 4.
    fn font(&self, index: u16) -> Style {
        self.fonts.get(usize::from(if index > 4 { index - 1 } else { index })).copied().unwrap_or_default()
    }

    pub fn number(&self, value: f64, style: u16) -> String {
        let CellStyle { font, format } = self.cell_style(style);
        let code = self.codes.get(&format).map(String::as_str);
        self.font(font).apply(&number_format::shown(value, format.into(), code, self.is_1904))
    }

    pub fn text(&self, plain: &str, style: u16) -> String {
        let own_font = self.cell_style(style).font;
        let Some(RichText { units, parts }) = self.rich_texts.get(plain) else {
            return self.font(own_font).apply(plain);
        };
        let (mut line, mut from, mut font) = (Line::default(), 0, own_font);
        for (start, next_font) in parts.iter().copied().chain([(units.len(), 0)]) {
            let start = start.clamp(from, units.len());
            line.push(self.font(font), &String::from_utf16_lossy(units.get(from..start).unwrap_or_default()));
            (from, font) = (start, next_font);
        }
        line.finish()
    }
}

/// The table of all texts, which goes on over several records.
struct Strings<'a> {
    current: &'a [u8],
    later: std::vec::IntoIter<&'a [u8]>,
}

impl Strings<'_> {
    fn byte(&mut self) -> Option<u8> {
        while self.current.is_empty() {
            self.current = self.later.next()?;
        }
        self.current.split_off_first().copied()
    }

    fn word(&mut self) -> Option<u16> {
        Some(number(&self.byte()?, &self.byte()?))
    }

    fn skip(&mut self, bytes: u32) -> Option<()> {
        (0..bytes).try_for_each(|_| self.byte().map(drop))
    }

    fn next_text(&mut self) -> Option<RichText> {
        let (length, flags) = (self.word()?, self.byte()?);
        let part_count = if flags & 8 != 0 { self.word()? } else { 0 };
        let phonetic_bytes = if flags & 4 != 0 { u32::from(self.word()?) | u32::from(self.word()?) << 16 } else { 0 };
        let (mut units, mut is_wide) = (Vec::new(), flags & 1 != 0);
        for _ in 0..length {
            // A record that begins inside a text says anew how wide its letters are.
            if self.current.is_empty() {
                is_wide = self.byte()? & 1 != 0;
            }
            units.push(if is_wide { self.word()? } else { self.byte()?.into() });
        }
        let parts = (0..part_count).map(|_| Some((self.word()?.into(), self.word()?))).collect::<Option<_>>()?;
        self.skip(phonetic_bytes)?;
        Some(RichText { units, parts })
    }
}
