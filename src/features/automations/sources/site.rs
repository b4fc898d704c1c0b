//! What the sources that poll a site have in common: the request, and saying once when it is down and when it is back.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, bail};
use reqwest::{StatusCode, Url, header::RETRY_AFTER};
use serde::{Deserialize, Serialize};

use super::{Publisher, seen_by_source, source::Site};
use crate::{
    engine::{
        fetch,
        log::message::Message,
        people::{self, viewer::Viewer},
        store::Db,
    },
    sys::{http, media::ContentType, text, timing::Time},
};

pub const MAX_PAGE_BYTES: usize = 20_000_000;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A site that is away for less, and for less than its interval, is not worth a message.
const BRIEF_OUTAGE: Duration = Duration::from_secs(600);
const LONGEST_WAIT: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub struct Refused {
    status: StatusCode,
    /// What the site has asked for.
    pub wait: Duration,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let advice = match self.status.as_u16() {
            401 | 403 => "; it may need a key in headers",
            404 | 410 => "; check url",
            _ => "",
        };
        write!(f, "the site answers {}{advice}", self.status)
    }
}

pub struct Page {
    /// After the redirects.
    pub url: Url,
    pub content_type: ContentType,
    pub body: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Outage {
    since: Time,
    is_told: bool,
}

pub async fn get(out: &Publisher, site: &Site, max_bytes: usize) -> Result<Page> {
    let viewer = out.viewer();
    tokio::time::timeout(TIMEOUT, read(out, &viewer, site, max_bytes))
        .await
        .ok()
        .context("the site does not answer in time")?
}

async fn read(out: &Publisher, viewer: &Viewer, site: &Site, max_bytes: usize) -> Result<Page> {
    let response = if out.source.setup.is_some() {
        fetch::follow(viewer, site.url.clone(), site.headers.clone(), true).await?
    } else {
        let request = http::client(&viewer.config.proxy).await?.get(site.url.clone()).headers(site.headers.clone());
        // The URL may hold a key.
        request.send().await.map_err(reqwest::Error::without_url).context("the site does not answer")?
    };
    let status = response.status();
    if status.is_client_error() || status.is_server_error() {
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        bail!(Refused { status, wait: Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_WAIT) });
    }
    let (url, content_type) = (response.url().clone(), ContentType::of(&response));
    let too_large = || format!("the page is over the limit of {} MB", max_bytes / 1_000_000);
    Ok(Page { url, content_type, body: http::body(response, max_bytes).await?.with_context(too_large)? })
}

/// Passes on the outcome of a look, after telling whose source it is if it begins or ends an outage.
pub async fn report(out: &Publisher, site: &Site, outcome: Result<()>) -> Result<()> {
    let problem = outcome.as_ref().err().map(|error| text::one_line(&format!("{error:#}"), 300));
    let (viewer, name, patience) = (out.viewer(), out.name.clone(), site.every.min(BRIEF_OUTAGE));
    let host = site.url.host_str().unwrap_or_default().to_owned();
    let (key, setup) = (format!("outage/{}", out.key), out.source.setup.clone());
    let record = move |db: &Db| {
        let fact = &seen_by_source(&key);
        let tell = |text: String| match &setup {
            Some(setup) => db.send(&setup.conversation, Message::plain(text)).map(|_| true),
            None => people::tell_owner(db, &viewer.config, &text),
        };
        match (db.fact::<Outage>(fact)?, &problem) {
            (None, None) => Ok(()),
            (None, Some(_)) => db.set_fact(fact, &Outage { since: db.now, is_told: false }),
            (Some(Outage { is_told, .. }), None) => {
                if is_told {
                    tell(format!("The source {name} on {host} works now."))?;
                }
                db.forget(fact)
            }
            (Some(Outage { since, is_told: false }), Some(problem)) if since + patience <= db.now => {
                let problem = problem.trim_end_matches('.');
                let is_told = tell(format!(
                    "I cannot read the source {name} on {host}: {problem}. I keep trying, and tell you when it works."
                ))?;
                db.set_fact(fact, &Outage { since, is_told })
            }
            (Some(_), Some(_)) => Ok(()),
        }
    };
    out.store.run_retrying(record).await?;
    outcome.inspect(|()| out.report_working())
}
