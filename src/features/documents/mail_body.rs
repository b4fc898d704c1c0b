//! A mail's text.

use std::sync::LazyLock;

use anyhow::Result;
use mail_parser::{Message, MessagePart, MimeHeaders, PartType, decoders::html::html_to_text};
use regex::Regex;

use crate::sys::{media, pattern::regex};

/// What newsletters pad their preview with. One alone may belong to a word.
static PADDING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:[\x{AD}\x{34F}\x{200B}\x{200C}\x{FEFF}][ \x{A0}\x{2007}]*){2,}"));
static BLOCK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)</?(?:div|p|tr|li|h[1-6]|table|blockquote|hr)\b"));
static CELL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)</t[dh]>"));
static STRUCK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)</?(?:s|del|strike)(?: [^<>]*)?>"));
static RAISED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)</?sup(?: [^<>]*)?>"));

static HIDDEN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)<(?:span|div|p) [^<>]*display: ?none[^<>]*>[^<]*"));

/// For lists and events, which cannot start a reader for each mail. It builds no tree of the elements, since a
/// stranger's nesting must not fill the daemon's stack. The parser alone would run lines, cells and numbers together.
fn words_of_html(html: &str) -> Result<String> {
    const CELL_END: &str = "\u{e000}";
    let html = HIDDEN.replace_all(html, "");
    let html = STRUCK.replace_all(&html, "~~");
    let html = RAISED.replace_all(&html, "^");
    let text = html_to_text(&BLOCK.replace_all(&CELL.replace_all(&html, CELL_END), "<br>$0"));
    let words = |line: &str| {
        let cells = line.split(CELL_END).map(|cell| Vec::from_iter(cell.split_whitespace()).join(" "));
        let mut cells = Vec::from_iter(cells);
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        // One text among empty cells only lays the mail out.
        let is_row = cells.iter().filter(|cell| !cell.is_empty()).count() > 1;
        if is_row { format!("| {} |", cells.join(" | ")) } else { cells.concat() }
    };
    Ok(Vec::from_iter(text.lines().map(words).filter(|line| !line.is_empty())).join("\n"))
}

/// With `format=flowed`, a line that ends in a space goes on (RFC 3676).
fn unwrapped(part: &MessagePart, text: &str) -> String {
    let says = |key, value| {
        part.content_type().and_then(|it| it.attribute(key)).is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    if !says("format", "flowed") {
        return text.into();
    }
    let join = |line: &str| match line.strip_suffix(" \n").filter(|start| *start != "--" && !start.starts_with('>')) {
        Some(start) if says("delsp", "yes") => start.to_owned(),
        Some(start) => format!("{start} "),
        None => line.into(),
    };
    text.split_inclusive('\n').map(join).collect()
}

pub fn preview(message: &Message) -> String {
    text(message, words_of_html).unwrap_or_default()
}

/// Its HTML, as a mail app shows it, unless that says much less than the plain text: it may be only a picture.
pub fn text(message: &Message, of_html: fn(&str) -> Result<String>) -> Result<String> {
    let of_part = |part: &MessagePart| match &part.body {
        PartType::Html(html) => Ok(PADDING.replace_all(&of_html(html)?, "").into()),
        PartType::Text(text) => Ok(unwrapped(part, &text.replace('\r', ""))),
        _ => Ok(String::new()),
    };
    let rich = message.html_bodies().map(of_part).collect::<Result<Vec<_>>>()?.join("\n");
    let plain = message.text_bodies().filter(|part| !part.is_text_html()).map(of_part);
    let plain = plain.collect::<Result<Vec<_>>>()?.join("\n");
    let words = |text: &str| text.split_whitespace().count();
    let text = if 2 * words(&rich) < words(&plain) {
        // Either may be the stub.
        format!("{}\n\n{}", rich.trim(), plain.trim())
    } else {
        rich
    };
    let remark = if text.contains('\u{fffd}') { format!("\n\n[{}]", media::NOT_UTF8) } else { String::new() };
    Ok(text.trim().to_owned() + &remark)
}

#[cfg(test)]
#[test]
fn a_preview_keeps_lines_cells_and_numbers_apart() {
    let mail = "Content-Type: multipart/alternative; boundary=b\n\n--b\n\nSee HTML\n--b\nContent-Type: text/html\n\n\
                <div>&zwnj;&nbsp;&zwnj;</div><div>Room 4</div><DIV>10 am</DIV><table><tr><td>2</td><td>15.00</td></tr></table>\
                <s>27</s>18<sup>99</sup> <a class=x href=\"https://example.org/?a=1&amp;b=2\">Pay</a>\n--b--";
    let message = mail_parser::MessageParser::default().parse(mail).unwrap();
    assert_eq!(preview(&message), "Room 4\n10 am\n| 2 | 15.00 |\n~~27~~18^99^ Pay");
}
