//! Polls an RSS, Atom or JSON feed, and publishes each new item once. What is there at first is only remembered.

use std::{collections::HashSet, convert::Infallible};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    Publisher,
    site::{self, MAX_PAGE_BYTES, digest},
};
use crate::{
    domain::{event::NewEvent, setup::source::Site},
    notes::documents::{self, Format, feed::FeedItem},
    store::{Db, Fact},
    sys::safe_fs,
};

/// Beside those that the feed still lists, since an item may leave it and come back.
const MAX_REMEMBERED: usize = 2000;

/// Each value is a digest.
#[derive(Serialize, Deserialize)]
struct Seen {
    url: String,
    body: String,
    /// Newest first.
    items: Vec<String>,
}

pub async fn poll(out: &Publisher, site: &Site) -> Result<Infallible> {
    loop {
        site::report(out, site, look(out, site).await).await?;
        tokio::time::sleep(site.every).await;
    }
}

async fn look(out: &Publisher, site: &Site) -> Result<()> {
    let page = site::get(out, site, MAX_PAGE_BYTES).await?;
    let (url, body) = (digest(site.url.as_str()), digest(&page.body));
    let key = format!("feed/{}", out.name);
    let own_key = key.clone();
    let before: Option<Seen> = out.store.run_retrying(move |db| db.fact(Fact::SeenBySource(&own_key))).await?;
    let before = before.filter(|before| before.url == url);
    if before.as_ref().is_some_and(|before| before.body == body) {
        return Ok(());
    }
    let config = out.config.get();
    let file = page.save(&config).await?;
    let parsed =
        documents::pages(config, safe_fs::real_path(file.path())?, Format::Items, &CancellationToken::new()).await;
    let parsed = parsed.ok().context("it is not an RSS, Atom or JSON feed; give the address of the site's feed")?;
    let mut items: Vec<FeedItem> = serde_json::from_str(&parsed.concat())?;
    let mut listed = HashSet::new();
    items.retain(|item| listed.insert(digest(&item.id)));
    // Oldest first. A feed without dates has its newest on top.
    items.reverse();
    items.sort_by_key(|item| item.published);

    let earlier = before.map(|before| before.items);
    let known: Option<HashSet<_>> = earlier.as_ref().map(|earlier| earlier.iter().collect());
    let is_new = |item: &&FeedItem| known.as_ref().is_some_and(|known| !known.contains(&digest(&item.id)));
    let event = |item: &FeedItem| {
        let url = item.link.as_ref().and_then(|link| page.url.join(link).ok()).map(String::from);
        let FeedItem { feed, title, author, published, summary, .. } = item;
        let payload = json!({
            "feed": feed, "title": title, "url": url, "author": author, "published": published, "summary": summary,
        });
        NewEvent::new(&out.topic, payload)
    };
    let events: Vec<_> = items.iter().filter(is_new).map(event).collect();
    let gone = earlier.into_iter().flatten().filter(|id| !listed.contains(id)).take(MAX_REMEMBERED);
    let seen = Seen { url, body, items: items.iter().rev().map(|item| digest(&item.id)).chain(gone).collect() };
    let record = move |db: &Db| {
        events.iter().try_for_each(|event| db.publish(event).map(drop))?;
        db.set_fact(Fact::SeenBySource(&key), &seen)
    };
    out.store.run_retrying(record).await
}
