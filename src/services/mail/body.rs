//! A mail's text.

use std::sync::LazyLock;

use mail_parser::{Message, MessagePart, PartType, decoders::html::html_to_text};
use regex::Regex;

use crate::domain::vault::regex;

/// A plain part that is shorter may only say that the mail is in its HTML part.
const STUB_BYTES: usize = 200;
/// What newsletters pad their preview with.
const PADDING: [char; 5] = ['\u{ad}', '\u{34f}', '\u{200b}', '\u{200c}', '\u{feff}'];

static BLOCK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)</?(?:div|p|tr|li|h[1-6]|table|blockquote|hr)\b"));
static CELL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)</t[dh]>"));
static LINK: LazyLock<Regex> = LazyLock::new(|| regex(r#"<[aA][ \r\n][^<>]*?href=["'](http[^"'<>]+)["'][^<>]*>"#));

/// Not by a tree of its elements: a stranger's nesting must not fill the daemon's stack. The parser alone would run
/// lines and cells together.
fn of_html(html: &str, with_links: bool) -> String {
    let html = LINK.replace_all(html, if with_links { " [$1] " } else { "" });
    let text = html_to_text(&BLOCK.replace_all(&CELL.replace_all(&html, "&nbsp;"), "<br>$0"));
    let words = |line: &str| {
        Vec::from_iter(line.split_whitespace().filter(|word| !word.trim_matches(PADDING).is_empty())).join(" ")
    };
    Vec::from_iter(text.lines().map(words).filter(|line| !line.is_empty())).join("\n")
}

pub(super) fn text(message: &Message, with_links: bool) -> String {
    let of_part = |part: &MessagePart| match &part.body {
        PartType::Html(html) => of_html(html, with_links),
        PartType::Text(text) => text.replace('\r', ""),
        _ => String::new(),
    };
    let plain = Vec::from_iter(message.text_bodies().map(of_part)).join("\n");
    let rich = (plain.len() < STUB_BYTES).then(|| Vec::from_iter(message.html_bodies().map(of_part)).join("\n"));
    rich.filter(|rich| rich.len() > plain.len()).unwrap_or(plain).trim().into()
}

#[cfg(test)]
#[test]
fn html_keeps_its_lines_cells_and_links_and_beats_a_stub() {
    let mail = "Content-Type: multipart/alternative; boundary=b\n\n--b\n\nSee HTML\n--b\nContent-Type: text/html\n\n\
                <div>&zwnj;&nbsp;&zwnj;</div><div>Room 4</div><DIV>10 am</DIV><table><tr><td>2</td><td>15.00</td></tr></table>\
                <a class=x href=\"https://example.org/?a=1&amp;b=2\">Pay</a>\n--b--";
    let message = mail_parser::MessageParser::default().parse(mail).unwrap();
    assert_eq!(text(&message, true), "Room 4\n10 am\n2 15.00\n[https://example.org/?a=1&b=2] Pay");
    assert_eq!(text(&message, false), "Room 4\n10 am\n2 15.00\nPay");
}
