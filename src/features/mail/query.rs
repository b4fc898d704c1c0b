//! A search for mail, as people write it in a mail app.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDate;
use regex::Regex;

use super::imap::quoted;
use crate::sys::pattern::regex;

const MAX_CHARS: usize = 500;

static TERM: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?:([a-z]+):)?(?:"([^"]*)"|([^ \t\r\n"]+))"#));

#[derive(Default)]
pub struct Query {
    /// For IMAP's SEARCH.
    pub criteria: String,
    pub folder: Option<String>,
    pub mailbox: Option<String>,
    /// It looks for words or people, and so in the archive too.
    pub has_text: bool,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(text.chars().count() <= MAX_CHARS, "A search can have {MAX_CHARS} characters. Use fewer words.");
        let mut query = Self { criteria: "UNDELETED".into(), ..Self::default() };
        for term in TERM.captures_iter(if text.trim().is_empty() { "is:unread" } else { text }) {
            let value = term.get(2).or(term.get(3)).map_or("", |value| value.as_str());
            let day = || {
                value
                    .parse::<NaiveDate>()
                    .map(|day| day.format("%-d-%b-%Y"))
                    .ok()
                    .context("Write a date as 2027-03-01.")
            };
            let criterion = match (term.get(1).map_or("", |key| key.as_str()), value) {
                ("is", "unread") => "UNSEEN".into(),
                ("is", "read") => "SEEN".into(),
                ("is", "flagged") => "FLAGGED".into(),
                ("is", _) => bail!("After is: comes unread, read or flagged."),
                ("has" | "label", _) => {
                    bail!("IMAP cannot search by has: or label:. Use words, from:, subject: or folder:.")
                }
                ("since" | "after", _) => format!("SINCE {}", day()?),
                ("before", _) => format!("BEFORE {}", day()?),
                (key @ ("folder" | "in" | "mailbox"), _) => {
                    *(if key == "mailbox" { &mut query.mailbox } else { &mut query.folder }) = Some(value.into());
                    continue;
                }
                (key, _) => {
                    query.has_text = true;
                    match key {
                        "from" | "to" | "subject" => format!("{} {}", key.to_uppercase(), quoted(value)),
                        _ => format!("TEXT {}", quoted(term[0].trim_matches('"'))),
                    }
                }
            };
            query.criteria += &format!(" {criterion}");
        }
        Ok(query)
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn fuzz_a_search_stays_one_command(
        text in crate::text_of("from:¦subject:¦folder:¦since:¦before:¦is:¦unread¦2027-03-01¦9999-12-31¦{5}¦(¦)¦a", 10)
    ) {
        if let Ok(query) = Query::parse(&text) {
            // A line may end only where a literal begins.
            let mut lines = query.criteria.split('\n').rev().skip(1);
            proptest::prop_assert!(lines.all(|line| line.ends_with("}\r")), "{}", query.criteria);
        }
    }

    #[test]
    fn fuzz_folders_and_letters(
        text in crate::text_of("&¦-¦AOQ¦2D0¦,¦<a href=¦<p¦<style¦<!--¦</a>¦>¦&#¦;¦http://a.b", 16)
    ) {
        crate::features::mail::imap::decoded(&text);
        let mail = format!("Content-Type: text/html\r\n\r\n{text}");
        let message = mail_parser::MessageParser::new().parse(&mail);
        message.iter().for_each(|message| drop(crate::features::documents::preview(message)));
    }
}
