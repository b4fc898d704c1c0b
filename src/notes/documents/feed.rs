//! RSS, Atom and JSON Feed. The parsing runs only in the confined child, `evie extract`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::extract::markdown;
use crate::{
    domain::{markdown::plain_text, timing::Time},
    sys::text,
};

const MAX_SUMMARY_CHARS: usize = 2000;
const MAX_LINK_BYTES: usize = 4000;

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

/// Its own ids for items that have none can be random.
fn parser() -> feed_rs::parser::Parser {
    feed_rs::parser::Builder::new().id_generator(|_, _, _| String::new()).build()
}

fn title(title: Option<feed_rs::model::Text>) -> String {
    text::one_line(&title.map(|it| it.content).unwrap_or_default(), 300)
}

fn items(feed: feed_rs::model::Feed) -> Result<Vec<FeedItem>> {
    let feed_title = title(feed.title);
    let item = |entry: feed_rs::model::Entry| {
        let is_its_page = |link: &feed_rs::model::Link| link.rel.as_deref().is_none_or(|rel| rel == "alternate");
        // An episode of a podcast may have only its recording.
        let media = entry.media.into_iter().next().unwrap_or_default();
        let recording = media.content.into_iter().find_map(|it| it.url).map(String::from);
        let link = entry.links.into_iter().find(is_its_page).map(|link| link.href).or(recording);
        let link = link.filter(|link| link.len() < MAX_LINK_BYTES);
        let summary = entry
            .summary
            .or(media.description)
            .map(|it| it.content)
            .or(entry.content.and_then(|it| it.body))
            .unwrap_or_default();
        let (title, summary) =
            (title(entry.title), text::clip(&plain_text(&markdown(&summary, &[])?), MAX_SUMMARY_CHARS));
        Ok(FeedItem {
            id: Some(entry.id).filter(|id| !id.is_empty()),
            feed: feed_title.clone(),
            author: entry.authors.into_iter().find_map(|author| author.name).map(|name| text::one_line(&name, 200)),
            published: entry.published.or(entry.updated),
            title,
            link,
            summary,
        })
    };
    feed.entries.into_iter().map(item).collect()
}

pub(super) fn as_markdown(bytes: &[u8]) -> Result<String> {
    let feed = parser().parse(bytes)?;
    let mut text = format!("# {}\n", title(feed.title.clone()));
    for FeedItem { title, link, published, summary, .. } in items(feed)? {
        let date = published.map(|time| format!(", {}", time.date_naive())).unwrap_or_default();
        text += &format!("\n- [{title}]({}){date}: {}", link.unwrap_or_default(), text::one_line(&summary, 400));
    }
    Ok(text)
}

pub(super) fn as_json(bytes: &[u8]) -> Result<String> {
    Ok(serde_json::to_string(&items(parser().parse(bytes)?)?)?)
}
