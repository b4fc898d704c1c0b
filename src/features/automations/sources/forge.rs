//! Polls a repository for new issues, pull requests and requested reviews. What is there at first is only remembered.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Publisher;
use crate::{
    engine::events::event::NewEvent,
    features::repos::{Client, Forge, Item, RateLimited},
    sys::text,
};

const MAX_BODY_CHARS: usize = 10_000;

#[derive(PartialEq, Serialize, Deserialize)]
struct KnownIssues {
    /// Issues and pull requests share their numbers.
    highest: u64,
    reviews: BTreeSet<u64>,
}

pub async fn poll(out: &Publisher, forge: &Forge, every: Duration) -> Result<Infallible> {
    loop {
        match look(out, forge).await.map_err(anyhow::Error::downcast) {
            Ok(()) => {
                out.report_working();
                out.pause(every).await;
            }
            Err(Ok(RateLimited(until))) => out.store.clock().sleep_until(Some(until)).await,
            Err(Err(error)) => return Err(error),
        }
    }
}

async fn look(out: &Publisher, forge: &Forge) -> Result<()> {
    // Another repository under the same name starts afresh.
    let key = format!("forge/{}/{}/{}/{}", out.name, forge.api, forge.owner, forge.name);
    let before: Option<KnownIssues> = out.recall(&key).await?;
    let viewer = out.viewer();
    let client = Client { proxy: &viewer.config.proxy, forge };
    let is_old = |item: &Item| before.as_ref().is_none_or(|before| item.number <= before.highest);
    let mut items = client.items("all", |items| items.last().is_none_or(is_old)).await?;
    let reviews = if forge.token.is_some() { client.requested_reviews().await? } else { Vec::new() };
    let numbers = items.iter().map(|item| item.number).chain(before.as_ref().map(|before| before.highest));
    let seen =
        KnownIssues { highest: numbers.max().unwrap_or(0), reviews: reviews.iter().map(|pull| pull.number).collect() };
    if before.as_ref() == Some(&seen) {
        return Ok(());
    }
    let event = |kind: &str, item: &Item| {
        let body = text::clip(item.body.as_deref().unwrap_or_default(), MAX_BODY_CHARS);
        let payload = json!({
            "repo": out.name, "number": item.number, "title": item.title, "author": item.author(),
            "url": item.html_url, "body": body,
        });
        NewEvent::new(format!("{}/{kind}", out.topic), payload)
    };
    items.retain(|item| !is_old(item) && item.state == "open");
    items.sort_by_key(|item| item.number);
    let opened = items.iter().map(|item| event(if item.is_pull() { "pull" } else { "issue" }, item));
    let is_new = |pull: &&Item| before.as_ref().is_some_and(|before| !before.reviews.contains(&pull.number));
    let events: Vec<_> = opened.chain(reviews.iter().filter(is_new).map(|pull| event("review", pull))).collect();
    out.remember(events, key, seen).await
}
