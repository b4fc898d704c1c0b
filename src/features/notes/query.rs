//! A search as people write it: words, and filters such as `tag:home`.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use chrono::{Months, NaiveDate};
use regex::Regex;

use crate::sys::{markdown::checkbox::parse_date, pattern::regex, words};

const MAX_CHARS: usize = 2000;
const MAX_WORDS: usize = 40;

/// A question is full of these, and they say nothing about the answer.
const STOP_WORDS: &str = "a about an and are as at be been but by can could did do does for from had has have he her \
    him his how i if in is it its me my of on or our s she should so t that the their them they this to was we were \
    what when where which who whom why will with would you your";

static FILTER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r##"(?:^| )(?i-u:(tag|folder|path|title|alias|date|after|before): ?|#)(?:["“„]([^"“”]*)["“”]|([^ ]+))"##)
});

/// All texts in it are folded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    pub words: Vec<String>,
    /// The beginning of a word that is still being typed.
    pub unfinished: Option<String>,
    /// A note needs all of these, or tags below them.
    pub tags: Vec<String>,
    /// At any depth. An empty one is the top.
    pub folder: Option<String>,
    /// Part of the title, or of an alias.
    pub title: Option<String>,
    /// Both are included.
    pub first_day: Option<NaiveDate>,
    pub last_day: Option<NaiveDate>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(
            text.chars().count() <= MAX_CHARS,
            "The search is over the limit of 2,000 characters. Use a few words."
        );
        let text = text.replace(char::is_whitespace, " ");
        let mut query = Self::default();
        let mut plain = FILTER.replace_all(&text, " ").into_owned();
        for filter in FILTER.captures_iter(&text) {
            let value = words::fold(filter.get(2).or(filter.get(3)).map_or("", |value| value.as_str()));
            match filter.get(1).map(|key| key.as_str().to_lowercase()).as_deref() {
                // A tag needs a letter, so this is a number such as #4711.
                None if !value.contains(char::is_alphabetic) => plain += &format!(" {value}"),
                None | Some("tag") => query.tags.push(value.trim_matches(['#', ',', '?', '.']).into()),
                Some("folder" | "path") => {
                    query.folder = Some(value.trim_start_matches("./").trim_matches(['/', '.']).into())
                }
                Some("title" | "alias") => query.title = Some(value),
                Some("after") => query.first_day = period(&value)?.last.succ_opt(),
                Some("before") => query.last_day = period(&value)?.first.pred_opt(),
                Some(_) => {
                    let period = period(&value)?;
                    query.first_day = Some(period.first);
                    query.last_day = Some(period.last);
                }
            }
        }
        query.words = words::for_query(&plain);
        let says_something = |word: &String| !STOP_WORDS.split(' ').any(|stop| stop == word);
        if query.words.iter().any(says_something) {
            query.words.retain(says_something);
        }
        let is_only_signs = query.words.is_empty() && !plain.trim_matches([' ', '*', '.', '/']).is_empty();
        ensure!(!is_only_signs, "The search has no word in it. Signs and emoji are not indexed.");
        query.words.truncate(MAX_WORDS);
        Ok(query)
    }

    /// For search as you type: the last word also finds those that begin with it.
    pub fn parse_unfinished(text: &str) -> Result<Self> {
        let query = Self::parse(text)?;
        // A shorter one begins too many words.
        let is_unfinished = |word: &&String| word.chars().count() >= 3 && words::fold(text).ends_with(*word);
        Ok(Self { unfinished: query.words.last().filter(is_unfinished).cloned(), ..query })
    }
}

struct Period {
    first: NaiveDate,
    last: NaiveDate,
}

/// A day, a month or a year.
fn period(text: &str) -> Result<Period> {
    let months = |start: String, count| {
        let first = parse_date(&start)?;
        Some(Period { first, last: first.checked_add_months(Months::new(count))?.pred_opt()? })
    };
    let day = parse_date(text).map(|day| Period { first: day, last: day });
    let period = day.or_else(|| months(format!("{text}-01"), 1)).or_else(|| months(format!("{text}-01-01"), 12));
    period.with_context(|| format!("{text:?} is not a date. Write it as 2027-03-01, 2027-03 or 2027."))
}
