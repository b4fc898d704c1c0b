//! Polls a URL, and publishes when it changes. The first answer ever is only remembered.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use reqwest::{Response, Url, header::HeaderMap};
use sha2::{Digest, Sha256};

use super::Publisher;
use crate::{
    domain::event::{self, MAX_PAYLOAD_BYTES, NewEvent},
    store::{Db, Fact},
    sys::http,
};

const TIMEOUT: Duration = Duration::from_secs(30);

pub async fn poll(out: &Publisher, url: &Url, every: Duration, headers: &HeaderMap) -> Result<Infallible> {
    loop {
        let client = http::client(&out.config.get().proxy).await?;
        let request = client.get(url.clone()).headers(headers.clone()).timeout(TIMEOUT);
        // The URL may hold a key.
        let response =
            request.send().await.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)?;
        let body = http::body(response, MAX_PAYLOAD_BYTES).await?.context("the page is over the limit of 1 MB")?;
        let seen = [url.as_str().as_bytes(), &body].map(|bytes| hex::encode(Sha256::digest(bytes)));
        let name = format!("http/{}", out.name);
        let event = NewEvent::new(&out.topic, event::payload_of(&body));
        let compare = move |db: &Db| match db.fact::<[String; 2]>(Fact::SeenBySource(&name))? {
            Some(before) if before == seen => Ok(()),
            before => {
                if before.is_some_and(|before| before.first() == seen.first()) {
                    db.publish(&event)?;
                }
                db.set_fact(Fact::SeenBySource(&name), &seen)
            }
        };
        out.store.run_retrying(compare).await?;
        out.report_working();
        tokio::time::sleep(every).await;
    }
}
