//! What a mail holds: its headers, its text and its attachments.

use std::{borrow::Cow, sync::LazyLock};

use anyhow::Result;
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use mail_parser::{
    Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType,
    decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode},
};
use regex::bytes::{Captures, Regex};

use super::mail_body;
use crate::sys::{media::ContentType, text};

/// Of mails that are attached to one another.
const MAX_DEPTH: usize = 5;
const WORD: &str = r"=\?([A-Za-z0-9_-]+)\?([BbQq])\?([^? \t\r\n]*)\?=";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

static ONE_WORD: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(&format!("(?-u){WORD}")));
static WORDS: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(&format!(r"(?-u){WORD}(?:[ \t\r\n]*{WORD})+")));

pub struct MailAttachment {
    pub name: String,
    pub content_type: ContentType,
    /// As they were sent, in whatever charset.
    pub bytes: Vec<u8>,
}

pub fn parse_letter<T>(mail: &[u8], read: impl FnOnce(&Message) -> T) -> T {
    let is_blank = |line: &&[u8]| line.trim_ascii_end().is_empty();
    let header_bytes = mail.split_inclusive(|byte| *byte == b'\n').take_while(|line| !is_blank(line)).flatten().count();
    let (header, rest) = mail.split_at(header_bytes);
    let mail = match join_words(header) {
        Cow::Borrowed(_) => Cow::Borrowed(mail),
        Cow::Owned(header) => [&header, rest].concat().into(),
    };
    read(&MessageParser::default().parse(&*mail).unwrap_or_default())
}

/// Some senders cut a letter between two encoded words, and mail-parser decodes each word by itself.
fn join_words(header: &[u8]) -> Cow<'_, [u8]> {
    let (Ok(words), Ok(one_word)) = (&*WORDS, &*ONE_WORD) else { return header.into() };
    let join = |run: &Captures| {
        let charset = text::decode(&run[1]).to_lowercase();
        let mut joined = format!("=?{charset}?Q?").into_bytes();
        for word in one_word.captures_iter(&run[0]) {
            // In ISO 2022, each word switches to its letters and back.
            if !word[1].eq_ignore_ascii_case(&run[1]) || charset.contains("2022") {
                return None;
            } else if word[2].eq_ignore_ascii_case(b"q") {
                joined.extend(&word[3]);
            } else {
                joined.extend(BASE64.decode(&word[3]).ok()?.iter().flat_map(|it| format!("={it:02X}").into_bytes()));
            }
        }
        Some([&*joined, b"?="].concat())
    };
    words.replace_all(header, |run: &Captures| join(run).unwrap_or_else(|| run[0].to_vec()))
}

pub fn people(address: Option<&Address>) -> String {
    let one = |person: &mail_parser::Addr| match (person.name(), person.address().unwrap_or_default()) {
        (Some(name), address) => format!("{name} <{address}>"),
        (None, address) => address.into(),
    };
    text::one_line(&address.into_iter().flat_map(Address::iter).map(one).collect::<Vec<_>>().join(", "), 300)
}

fn attachment(message: &Message, part: &MessagePart) -> MailAttachment {
    let raw = |from: u32, to: u32| message.raw_message.get(from as usize..to as usize).unwrap_or_default();
    let sent = raw(part.offset_body, part.offset_end);
    // The parser has made UTF-8 of every text, and lost what was not.
    let bytes = match (&part.body, part.encoding) {
        (PartType::Binary(_) | PartType::InlineBinary(_), _) => None,
        (_, Encoding::Base64) => base64_decode(sent),
        (_, Encoding::QuotedPrintable) => quoted_printable_decode(sent),
        (_, Encoding::None) => Some(sent.into()),
    };
    let name =
        parse_letter(raw(part.offset_header, part.offset_body), |header| header.attachment_name().map(String::from));
    let content_type = match part.content_type() {
        _ if part.is_message() => "message/rfc822".into(),
        Some(kind) => {
            let charset = kind.attribute("charset").map(|charset| format!("; charset={charset}")).unwrap_or_default();
            format!("{}/{}{charset}", kind.ctype(), kind.subtype().unwrap_or_default())
        }
        None => String::new(),
    };
    let usual_name = match part {
        _ if part.is_message() => "attached mail.eml",
        _ if part.is_content_type("text", "calendar") => "invitation.ics",
        _ => "attachment",
    };
    MailAttachment {
        name: text::file_name(name.as_deref().unwrap_or(usual_name)),
        content_type: ContentType::parse(&content_type),
        bytes: bytes.unwrap_or_else(|| part.contents().into()),
    }
}

impl MailAttachment {
    fn is_mail(&self) -> bool {
        self.content_type.essence() == "message/rfc822" || self.name.to_lowercase().ends_with(".eml")
    }
}

fn own_attachments(message: &Message) -> Vec<MailAttachment> {
    message.attachments().map(|part| attachment(message, part)).collect()
}

/// An attached mail is followed by its own.
pub fn attachments(mail: &[u8]) -> Vec<MailAttachment> {
    fn collect(mail: &[u8], depth: usize, all: &mut Vec<MailAttachment>) {
        for attachment in parse_letter(mail, own_attachments) {
            let mut inner = Vec::new();
            if attachment.is_mail() && depth < MAX_DEPTH {
                collect(&attachment.bytes, depth + 1, &mut inner);
            }
            all.push(attachment);
            all.extend(inner);
        }
    }
    let mut all = Vec::new();
    collect(mail, 0, &mut all);
    all
}

/// Its headers, a blank line, its text, and the mails that are attached to it. `of_html` makes text of HTML.
pub fn as_text(mail: &[u8], of_html: fn(&str) -> Result<String>) -> Result<String> {
    fn write(mail: &[u8], of_html: fn(&str) -> Result<String>, depth: usize) -> Result<String> {
        parse_letter(mail, |message| {
            let attachments = own_attachments(message);
            let mut headers = vec![
                ("From", people(message.from())),
                ("To", people(message.to())),
                ("Cc", people(message.cc())),
                ("Date", message.date().map(|date| date.to_rfc822()).unwrap_or_default()),
                ("Subject", text::one_line(message.subject().unwrap_or_default(), 1000)),
            ];
            headers.extend(attachments.iter().map(|attachment| ("Attachment", attachment.name.clone())));
            headers.retain(|(name, value)| !value.is_empty() || *name == "From");
            let mut text = String::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}\n")));
            text += &format!("\n{}", mail_body::text(message, of_html)?);
            for attached in attachments.iter().filter(|attachment| attachment.is_mail() && depth < MAX_DEPTH) {
                text += &format!("\n\n[An attached mail:]\n{}", write(&attached.bytes, of_html, depth + 1)?);
            }
            Ok(text)
        })
    }
    write(mail, of_html, 0)
}

#[cfg(test)]
#[test]
fn a_letter_that_is_cut_between_two_words_is_whole() {
    let subject = |words: &str| {
        parse_letter(format!("Subject: {words}\r\n\r\n").as_bytes(), |it| it.subject().unwrap().to_owned())
    };
    assert_eq!(subject("=?UTF-8?Q?Gr=C3?=\r\n =?utf-8?Q?=BC=C3=9Fe_aus?= Ulm"), "Grüße aus Ulm");
    assert_eq!(subject("=?UTF-8?B?R3LD?= =?UTF-8?B?vMOfZQ==?="), "Grüße");
    assert_eq!(subject("=?UTF-8?B?R3LDvA==?= =?iso-8859-1?Q?=DFe?="), "Grüße");
}
