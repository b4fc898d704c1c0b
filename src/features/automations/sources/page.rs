//! Watches one value on a page, and publishes the old one and the new. The first is only remembered.

use std::{collections::HashSet, convert::Infallible};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Publisher,
    site::{self, MAX_PAGE_BYTES},
    source::{Site, Watched},
};
use crate::{
    engine::events::event::NewEvent,
    features::{
        automations::{regexp, routes::condition},
        documents::{self, NotTried},
    },
    sys::{blocking, hash::sha256, markdown},
};

/// As JSON. An event holds up to four such values, and at most 1 MB.
const MAX_VALUE_BYTES: usize = 240_000;

#[derive(Serialize, Deserialize)]
struct LastReading {
    /// A digest of the address and of what is watched there. With another, it starts afresh.
    question: String,
    value: Value,
}

pub async fn poll(out: &Publisher, site: &Site, watched: &Watched) -> Result<Infallible> {
    loop {
        site::report(out, site, look(out, site, watched).await).await?;
        out.pause(site.every).await;
    }
}

async fn look(out: &Publisher, site: &Site, watched: &Watched) -> Result<()> {
    let value = read(out, site, watched).await?;
    let too_long = "what is watched is over the limit of 240 KB; narrow it with json or regex";
    ensure!(value.to_string().len() <= MAX_VALUE_BYTES, too_long);
    let Watched { json, text, regex } = watched;
    // What a new reader words differently is no change of the page.
    let reader = if *text { json!(documents::READER_VERSION) } else { json!(false) };
    let seen = LastReading { question: sha256(json!([site.url.as_str(), json, reader, regex]).to_string()), value };
    let keys = [("json", json), ("regex", regex)]
        .into_iter()
        .filter_map(|(key, it)| Some(format!("{key} = '{}'", it.as_ref()?)));
    let slip =
        format!("the page has nothing that fits {}; compare that with the page", Vec::from_iter(keys).join(" and "));
    let key = format!("page/{}", out.key);
    let events = match out.recall::<LastReading>(&key).await?.filter(|before| before.question == seen.question) {
        Some(before) if is_same(&before.value, &seen.value) => return Ok(()),
        Some(before) => vec![NewEvent::new(&out.topic, change(&before.value, &seen.value))],
        // Later, that is a change. At first, it is a slip that would otherwise never show.
        None if seen.value.is_null() => bail!(slip),
        None => Vec::new(),
    };
    out.remember(events, key, seen).await
}

/// Null where the page does not have it.
async fn read(out: &Publisher, site: &Site, watched: &Watched) -> Result<Value> {
    let _place = out.place_to_look().await?;
    let whole = if watched.text {
        readable(out, site.clone()).await?
    } else {
        let page = site::get(out, site, MAX_PAGE_BYTES).await?;
        documents::source(out.viewer(), page.body, &page.content_type).await?
    };
    let Watched { json, text, regex } = watched.clone();
    let pick = move || {
        let value = match json {
            Some(path) => {
                let document = serde_json::from_str(&whole).ok().context("the answer is not JSON; check url")?;
                condition::at_path(&document, &path).cloned().unwrap_or_default()
            }
            None if text => markdown::plain_text(&whole).into(),
            None => whole.replace("\r\n", "\n").into(),
        };
        if value.is_null() {
            return Ok(value);
        }
        let Some(regex) = regex else { return Ok(value) };
        Ok(regexp::first_match(&regex, &value.as_str().map_or_else(|| value.to_string(), Into::into))?.into())
    };
    blocking::run(pick).await?
}

async fn readable(out: &Publisher, mut site: Site) -> Result<String> {
    const NO_TEXT: &str = "it has no text that I can read; it may need a browser";
    for _ in 0..=documents::MAX_FORWARDS {
        let site::Page { url, content_type, body } = site::get(out, &site, MAX_PAGE_BYTES).await?;
        let page =
            match documents::readable(out.viewer(), body, url.path(), &content_type, &CancellationToken::new()).await {
                Err(error) if error.is::<NotTried>() => return Err(error),
                page => page.ok().context(NO_TEXT)?,
            };
        let Some(next) = page.next(&url) else { return page.into_text().ok().context(NO_TEXT) };
        // They may hold a secret.
        if next.origin() != site.url.origin() {
            site.headers.clear();
        }
        site.url = next;
    }
    bail!("it forwards more than {} times", documents::MAX_FORWARDS)
}

/// 10 is 10.0.
fn is_same(old: &Value, new: &Value) -> bool {
    old == new || ((old.is_f64() || new.is_f64()) && old.as_f64() == new.as_f64())
}

fn change(old: &Value, new: &Value) -> Value {
    let only_in = |one: &Value, other: &Value| {
        let others: HashSet<_> = other.as_str().unwrap_or_default().lines().collect();
        Vec::from_iter(one.as_str().unwrap_or_default().lines().filter(|line| !others.contains(line))).join("\n")
    };
    json!({ "old": old, "new": new, "added": only_in(new, old), "removed": only_in(old, new) })
}
