//! The requests to a calendar's server.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::{NaiveDate, TimeDelta};
use reqwest::{
    Method, RequestBuilder, StatusCode, Url,
    header::{CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH},
};
use serde::{Deserialize, Serialize};

use super::edit::essence;
use crate::{
    config::{Calendar, Config},
    sys::{http, text},
};

const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_BYTES: usize = 50_000_000;
const CALDAV: &str = "urn:ietf:params:xml:ns:caldav";
const CHANGED: &str = "it has been changed elsewhere since";

/// One file on the server: an event with all its occurrences, or a whole feed.
pub struct Resource {
    /// Relative to the calendar's address.
    pub href: String,
    pub text: String,
}

pub(super) struct Client<'a> {
    http: reqwest::Client,
    calendar: &'a Calendar,
}

struct Answer {
    status: StatusCode,
    etag: Option<String>,
    text: String,
}

impl<'a> Client<'a> {
    pub async fn new(config: &Config, calendar: &'a Calendar) -> Result<Self> {
        Ok(Self { http: http::client(&config.proxy).await?, calendar })
    }

    fn request(&self, method: &str, href: &str) -> Result<RequestBuilder> {
        let Calendar { url: base, username, password, .. } = self.calendar;
        let url: Url = base.join(href)?;
        ensure!(url.origin() == base.origin(), "its server names an event on another host");
        let request = self.http.request(Method::from_bytes(method.as_bytes())?, url).timeout(TIMEOUT);
        Ok(match username {
            Some(username) => request.basic_auth(username, password.as_ref()),
            None => request,
        })
    }

    /// A status of `also` is no error.
    async fn send(&self, request: RequestBuilder, also: &[StatusCode]) -> Result<Answer> {
        let response = request.send().await.map_err(|error| {
            anyhow!("its server cannot be reached ({})", anyhow::Error::from(error.without_url()).root_cause())
        })?;
        let status = response.status();
        match status {
            _ if status.is_success() || also.contains(&status) => {}
            StatusCode::UNAUTHORIZED => bail!("its server refuses the username or the password"),
            StatusCode::PRECONDITION_FAILED => bail!(CHANGED),
            _ => bail!("its server answered {status}"),
        }
        let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok()).map(String::from);
        let body = http::body(response, MAX_BYTES).await?.context("it is over the limit of 50 MB")?;
        Ok(Answer { status, etag, text: text::decode(&body) })
    }

    async fn xml(&self, method: &str, depth: &str, body: String) -> Result<String> {
        let request =
            self.request(method, "")?.header("Depth", depth).header(CONTENT_TYPE, "application/xml; charset=utf-8");
        Ok(self.send(request.body(body), &[]).await?.text)
    }

    /// At least those with an event on these days.
    pub async fn resources(&self, first: NaiveDate, last: NaiveDate) -> Result<Vec<Resource>> {
        if !self.calendar.is_caldav {
            let feed = self.send(self.request("GET", "")?, &[]).await?;
            return Ok(vec![Resource { href: String::new(), text: feed.text }]);
        }
        // An account or a folder of calendars would seem to have no events.
        let wrong = "caldav must be the address of one calendar, not of the server or the account";
        let kind = self
            .xml("PROPFIND", "0", r#"<propfind xmlns="DAV:"><prop><resourcetype/></prop></propfind>"#.into())
            .await?;
        let kind = roxmltree::Document::parse(&kind).ok().context(wrong)?;
        ensure!(kind.descendants().any(|node| node.has_tag_name((CALDAV, "calendar"))), wrong);

        // The server does not know the user's zone.
        let [start, end] =
            [first - TimeDelta::days(2), last + TimeDelta::days(3)].map(|day| day.format("%Y%m%dT000000Z").to_string());
        let query = format!(
            r#"<calendar-query xmlns="{CALDAV}" xmlns:d="DAV:"><d:prop><d:getetag/><calendar-data/></d:prop><filter>
            <comp-filter name="VCALENDAR"><comp-filter name="VEVENT"><time-range start="{start}" end="{end}"/>
            </comp-filter></comp-filter></filter></calendar-query>"#
        );
        let listing = self.xml("REPORT", "1", query).await?;
        let listing = roxmltree::Document::parse(&listing).context("its server's answer is not XML")?;
        let resource = |response: roxmltree::Node| {
            let text = |name| response.descendants().find(|node| node.has_tag_name(name))?.text().map(String::from);
            Some(Resource { href: text(("DAV:", "href"))?.trim().into(), text: text((CALDAV, "calendar-data"))? })
        };
        Ok(listing.descendants().filter(|node| node.has_tag_name(("DAV:", "response"))).filter_map(resource).collect())
    }

    /// `None` if there is none.
    async fn get(&self, href: &str) -> Result<Option<Answer>> {
        let missing = [StatusCode::NOT_FOUND, StatusCode::GONE];
        // Some servers change the ETag of what they compress.
        let request = self.request("GET", href)?.header("Accept-Encoding", "identity");
        Ok(Some(self.send(request, &missing).await?).filter(|answer| !missing.contains(&answer.status)))
    }
}

/// A file on a CalDAV server, before and after. `None` is no file.
#[derive(Clone, Serialize, Deserialize)]
pub struct EventChange {
    pub calendar: String,
    pub href: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

fn says(found: &Option<Answer>, text: &Option<String>) -> bool {
    found.as_ref().map(|found| essence(&found.text)) == text.as_deref().map(essence)
}

impl EventChange {
    async fn client<'a>(&self, config: &'a Config) -> Result<Client<'a>> {
        Client::new(config, super::writable(config, Some(&self.calendar))?).await
    }

    pub async fn is_made(&self, config: &Config) -> Result<bool> {
        Ok(says(&self.client(config).await?.get(&self.href).await?, &self.new))
    }

    /// It adds an event that is there, though perhaps changed since.
    pub async fn has_added(&self, config: &Config) -> Result<bool> {
        Ok(self.old.is_none() && self.client(config).await?.get(&self.href).await?.is_some())
    }

    /// Only if the event still is as `old`. Afterwards `new` is what the server has made of it.
    pub async fn make(&mut self, config: &Config) -> Result<()> {
        let client = self.client(config).await?;
        let found = client.get(&self.href).await?;
        if says(&found, &self.new) {
            return Ok(());
        }
        ensure!(found.is_some() || self.old.is_none(), "it has been removed elsewhere since");
        ensure!(says(&found, &self.old), CHANGED);
        let request = match &self.new {
            Some(text) => client
                .request("PUT", &self.href)?
                .header(CONTENT_TYPE, "text/calendar; charset=utf-8")
                .body(text.clone()),
            None => client.request("DELETE", &self.href)?,
        };
        let request = match found {
            Some(found) => request
                .header(IF_MATCH, found.etag.context("its server gives no ETag, so a change could overwrite another")?),
            None => request.header(IF_NONE_MATCH, "*"),
        };
        let stored_as_sent = client.send(request, &[]).await?.etag;
        // An ETag that differs is that of somebody else's later change, which must not pass for this one.
        let is_ours = |found: &Answer| stored_as_sent.is_none() || found.etag == stored_as_sent;
        if let Some(found) =
            client.get(&self.href).await.ok().flatten().filter(|found| self.new.is_some() && is_ours(found))
        {
            self.new = Some(found.text);
        }
        Ok(())
    }
}
