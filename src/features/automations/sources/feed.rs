//! Polls an RSS, Atom or JSON feed, and publishes each new item once. What is there at first is only remembered.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Publisher,
    site::{self, MAX_PAGE_BYTES},
    source::Site,
};
use crate::{
    engine::events::event::NewEvent,
    features::documents::{self, FeedItem, NotTried},
    sys::{format::Format, hash::sha256},
};

/// Marks, beside those of the items that the feed still lists, since an item may leave it and come back.
const MAX_REMEMBERED: usize = 6000;
/// The newest of a feed that lists more.
const MAX_ITEMS: usize = 10_000;

/// Each value is a digest.
#[derive(Serialize, Deserialize)]
struct KnownItems {
    url: String,
    body: String,
    /// Newest first.
    items: Vec<String>,
}

pub async fn poll(out: &Publisher, site: &Site) -> Result<Infallible> {
    loop {
        site::report(out, site, look(out, site).await).await?;
        out.pause(site.every).await;
    }
}

async fn look(out: &Publisher, site: &Site) -> Result<()> {
    let _place = out.place_to_look().await?;
    let page = site::get(out, site, MAX_PAGE_BYTES).await?;
    let (url, body) = (sha256(site.url.as_str()), sha256(&page.body));
    let key = format!("feed/{}", out.key);
    let before: Option<KnownItems> = out.recall(&key).await?;
    let before = before.filter(|before| before.url == url);
    if before.as_ref().is_some_and(|before| before.body == body) {
        return Ok(());
    }
    let is_page = Format::of_download(&page.body, "".as_ref(), &page.content_type) == Some(Format::Page);
    let bytes = documents::with_declared_charset(page.body, &page.content_type);
    let parsed = match documents::text_of(out.viewer(), bytes, Format::Items, &CancellationToken::new()).await {
        Err(error) if error.is::<NotTried>() => return Err(error),
        parsed => parsed.ok().context(match is_page {
            true => "it is a page, not an RSS, Atom or JSON feed; give the address of the site's feed",
            false => {
                "the feed is damaged, or is no RSS, Atom or JSON feed; if url is right, only the site can mend that"
            }
        })?,
    };
    let mut items: Vec<FeedItem> = serde_json::from_str(&parsed)?;
    forget_shared_ids(&mut items);
    let mut listed = HashSet::new();
    items.retain(|item| listed.insert(marks(item)));
    let listed: HashSet<_> = items.iter().flat_map(stored_marks).collect();
    // Oldest first. A feed without dates has its newest on top.
    items.reverse();
    items.sort_by_key(|item| item.published);
    items.drain(..items.len().saturating_sub(MAX_ITEMS));

    let earlier = before.map(|before| before.items);
    let known: Option<HashSet<_>> = earlier.as_ref().map(|earlier| earlier.iter().collect());
    let is_new =
        |item: &&FeedItem| known.as_ref().is_some_and(|known| !marks(item).iter().any(|mark| known.contains(mark)));
    let event = |item: &FeedItem| {
        let url = item.link.as_ref().and_then(|link| page.url.join(link).ok()).map(String::from);
        let FeedItem { feed, title, author, published, summary, .. } = item;
        let payload = json!({
            "feed": feed, "title": title, "url": url, "author": author, "published": published, "summary": summary,
        });
        NewEvent::new(&out.topic, payload)
    };
    let events = items.iter().filter(is_new).map(event).collect();
    let gone = earlier.into_iter().flatten().filter(|id| !listed.contains(id)).take(MAX_REMEMBERED);
    let seen = KnownItems { url, body, items: items.iter().rev().flat_map(stored_marks).chain(gone).collect() };
    out.remember(events, key, seen).await
}

/// An id that different items share names none of them.
fn forget_shared_ids(items: &mut [FeedItem]) {
    let mut by_id = HashMap::<_, HashSet<_>>::new();
    for item in &*items {
        by_id.entry(item.id.clone()).or_default().insert(link_and_name(item).to_string());
    }
    for item in items {
        if by_id.get(&item.id).is_some_and(|different| different.len() > 1) {
            item.id = None;
        }
    }
}

fn name(item: &FeedItem) -> &str {
    if item.title.is_empty() { &item.summary } else { &item.title }
}

fn link_and_name(item: &FeedItem) -> Value {
    json!([item.link, name(item)])
}

/// An item is known by either. Sites change all their ids at a move, and some give every item the same link.
fn marks(item: &FeedItem) -> [String; 2] {
    let FeedItem { id, link, published, .. } = item;
    let identity = id.as_ref().map_or_else(|| link_and_name(item), |id| json!(id));
    let looks =
        if id.is_some() && published.is_none() { identity.clone() } else { json!([link, name(item), published]) };
    [identity, looks].map(|mark| sha256(mark.to_string()))
}

/// With the one that it is known by once its id turns out to be shared.
fn stored_marks(item: &FeedItem) -> [String; 3] {
    let [identity, looks] = marks(item);
    [identity, looks, sha256(link_and_name(item).to_string())]
}
