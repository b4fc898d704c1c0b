//! RSS, Atom and JSON Feed. The parsing runs only in the confined child, `evie extract`.

use anyhow::{Result, ensure};
use chrono::{DateTime, NaiveTime};
use feedparser_rs::{Entry, FeedVersion, ParseOptions, ParsedFeed, ParserLimits, TextConstruct, TextType};
use regex::bytes::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::extract::{Unreadable, html};
use crate::sys::{
    markdown::{checkbox::find_date, plain_text},
    media, text,
    timing::Time,
};

const MAX_SUMMARY_CHARS: usize = 2000;
const MAX_LINK_BYTES: usize = 4000;
const UNREADABLE: &str = "Some items of this feed are damaged, and cannot be read";
/// What is to stay as it is, or a text in which sites forget to escape their HTML. Groups would make it slow.
const TEXTS: &str = r"(?s-u)<!\[CDATA\[.*?\]\]>|<!--.*?-->|<(?:title|description)>.*?</(?:title|description)>";
/// What is to stay as it is, the start of an item, a bare ampersand, or a bracket that begins no tag.
const SIGNS: &str = r"(?s-u)<!\[CDATA\[.*?\]\]>|<!--.*?-->|&#?\w+;|<(?:item|entry)[\s>]|&|<[\s0-9=]";

#[derive(Serialize, Deserialize)]
pub struct FeedItem {
    pub id: Option<String>,
    /// The feed's title.
    pub feed: String,
    pub title: String,
    pub link: Option<String>,
    pub author: Option<String>,
    pub published: Option<Time>,
    pub summary: String,
}

/// As feed readers do, it reads what is not well-formed.
fn parse(bytes: &[u8]) -> Result<ParsedFeed> {
    let version = feedparser_rs::detect_format(media::decode(bytes, None).text.as_bytes());
    ensure!(version != FeedVersion::Unknown, Unreadable::NoFeed);
    let is_json = [FeedVersion::JsonFeed10, FeedVersion::JsonFeed11].contains(&version);
    let (mended, listed) = if is_json || bytes.contains(&0) { (bytes.to_vec(), 0) } else { escaped(bytes)? };
    // It sets room aside for so many. Only text is kept, so nothing needs sanitising.
    let limits = ParserLimits { max_entries: (bytes.len() / 10).clamp(100, 100_000), ..ParserLimits::default() };
    let options = ParseOptions { limits, sanitize_html: false, ..ParseOptions::default() };
    let mut feed = feedparser_rs::parse_with_options(&mended, &options)?;
    ensure!(!(feed.bozo && feed.entries.is_empty()), "it is damaged");
    if feed.bozo && feed.entries.len() < listed {
        feed.entries.push(Entry { title: Some(UNREADABLE.into()), ..Entry::default() });
    }
    Ok(feed)
}

/// With the number of its items. The parser drops an item that has a bare ampersand, and ends at a bare bracket.
fn escaped(xml: &[u8]) -> Result<(Vec<u8>, usize)> {
    let mut items = 0;
    let escape_sign = |found: &Captures| {
        items += usize::from(found[0].starts_with(b"<item") || found[0].starts_with(b"<entry"));
        match &found[0] {
            b"&" => b"&amp;".to_vec(),
            [b'<', next] => [b"&lt;", &[*next][..]].concat(),
            other => other.to_vec(),
        }
    };
    let escape_text = |found: &Captures| with_escaped_text(&found[0]).unwrap_or_else(|| found[0].to_vec());
    let xml = Regex::new(TEXTS)?.replace_all(xml, escape_text);
    let xml = Regex::new(SIGNS)?.replace_all(&xml, escape_sign).into_owned();
    Ok((xml, items))
}

/// Of a match of [`TEXTS`]. `None` if it is to stay as it is.
fn with_escaped_text(found: &[u8]) -> Option<Vec<u8>> {
    let (rest, end_tag) = found.split_at_checked(found.iter().rposition(|byte| *byte == b'<')?)?;
    let (start_tag, text) = rest.split_at_checked(rest.iter().position(|byte| *byte == b'>')? + 1)?;
    if found.starts_with(b"<!") || text.trim_ascii().starts_with(b"<![") || text.trim_ascii().ends_with(b"]]>") {
        return None;
    }
    Some([start_tag, &Vec::from_iter(text.split(|byte| *byte == b'<')).join(&b"&lt;"[..]), end_tag].concat())
}

/// The parser knows only America's zones, and needs the seconds.
fn odd_time(written: &str) -> Option<Time> {
    let european = written.replace("CEST", "+0200").replace("CET", "+0100").replace("BST", "+0100");
    let day = || Some(find_date(written)?.and_time(NaiveTime::MIN).and_utc());
    DateTime::parse_from_rfc2822(&european).map(|time| time.to_utc()).ok().or_else(day)
}

fn title(title: Option<&str>, detail: Option<&TextConstruct>) -> Result<String> {
    let title = title.unwrap_or_default();
    let is_html = detail.is_some_and(|detail| detail.content_type != TextType::Text);
    // RSS does not say whether a title is HTML. One with `<details>` in it is not.
    let has_markup = title.contains("</") || (title.contains('&') && title.contains(';'));
    Ok(text::one_line(&if has_markup || (is_html && !title.contains('<')) { shown(title)? } else { title.into() }, 300))
}

fn shown(html: &str) -> Result<String> {
    Ok(plain_text(&html::fragment(html)?))
}

fn items(feed: ParsedFeed) -> Result<Vec<FeedItem>> {
    let feed_title = title(feed.feed.title.as_deref(), feed.feed.title_detail.as_ref())?;
    let item = |entry: Entry| {
        // An episode of a podcast may have only its recording.
        let recording = entry.enclosures.first().map(|it| it.url.to_string());
        let recording = recording.or(entry.media_content.first().map(|it| it.url.to_string()));
        // The parser takes an id for the link if there is none.
        let (page, id_as_link) = if entry.guidislink == Some(true) { (None, entry.link) } else { (entry.link, None) };
        let content = entry.content.into_iter().next().map(|it| it.value);
        let summary = [entry.summary, entry.media_description, content].into_iter().flatten().find(|it| !it.is_empty());
        Ok(FeedItem {
            id: entry.id.map(|id| id.to_string()).filter(|id| !id.is_empty()),
            feed: feed_title.clone(),
            title: title(entry.title.as_deref(), entry.title_detail.as_ref())?,
            link: page
                .or(recording)
                .or(id_as_link.filter(|id| id.starts_with("http")))
                .filter(|link| link.len() < MAX_LINK_BYTES),
            author: entry.author.map(|name| text::one_line(&name, 200)),
            published: entry
                .published
                .or(entry.updated)
                .or_else(|| odd_time(&entry.published_str.or(entry.updated_str)?)),
            summary: text::clip(&shown(&summary.unwrap_or_default())?, MAX_SUMMARY_CHARS),
        })
    };
    feed.entries.into_iter().map(item).collect()
}

pub fn as_markdown(bytes: &[u8]) -> Result<String> {
    let feed = parse(bytes)?;
    let mut text = format!("# {}\n", title(feed.feed.title.as_deref(), feed.feed.title_detail.as_ref())?);
    for FeedItem { title, link, published, summary, .. } in items(feed)? {
        let date = published.map(|time| format!(", {}", time.date_naive())).unwrap_or_default();
        text += &format!("\n- [{title}]({}){date}: {}", link.unwrap_or_default(), text::one_line(&summary, 400));
    }
    Ok(text)
}

pub fn as_json(bytes: &[u8]) -> Result<String> {
    Ok(serde_json::to_string(&items(parse(bytes)?)?)?)
}
