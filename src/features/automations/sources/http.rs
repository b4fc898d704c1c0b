//! Polls a URL, and publishes when it changes. The first answer ever is only remembered.

use std::convert::Infallible;

use anyhow::Result;

use super::{Publisher, site, source::Site};
use crate::{
    engine::events::event::{self, MAX_PAYLOAD_BYTES, NewEvent},
    features::documents,
    sys::hash::sha256,
};

pub async fn poll(out: &Publisher, site: &Site) -> Result<Infallible> {
    loop {
        let outcome = look(out, site).await;
        // In the config file, its failures are left to routes on `evie/error/source`.
        match out.source.setup {
            Some(_) => site::report(out, site, outcome).await?,
            None => outcome.map(|()| out.report_working())?,
        }
        out.pause(site.every).await;
    }
}

async fn look(out: &Publisher, site: &Site) -> Result<()> {
    let site::Page { body, content_type, .. } = site::get(out, site, MAX_PAYLOAD_BYTES).await?;
    let seen = [site.url.as_str().as_bytes(), &body].map(sha256);
    let key = format!("http/{}", out.key);
    let events = match out.recall::<[String; 2]>(&key).await? {
        Some(before) if before == seen => return Ok(()),
        Some(before) if before.first() == seen.first() => {
            let text = documents::source(out.viewer(), body, &content_type).await?;
            vec![NewEvent::new(&out.topic, event::payload_of(text.as_bytes()))]
        }
        _ => Vec::new(),
    };
    out.remember(events, key, seen).await
}
