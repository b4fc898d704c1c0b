//! Gets what an account's calendars hold.

use std::{ops::RangeInclusive, sync::LazyLock};

use anyhow::{Context, Result};
use chrono::{NaiveDate, TimeDelta};
use futures_util::{StreamExt, stream};
use reqwest::Url;
use roxmltree::{Document, Node};
use serde::{Deserialize, Serialize};

use super::{
    client::{Client, Request},
    discovery::{CALDAV, Collection, DAV, below, href, responses},
    events,
};
use crate::sys::{media, text, timing::Time};

const SIDE_BY_SIDE: usize = 6;

/// Many programs fold a line in the middle of a letter.
static FOLD: LazyLock<Result<regex::bytes::Regex, regex::Error>> =
    LazyLock::new(|| regex::bytes::Regex::new(r"\r?\n[ \t]"));

/// One file on the server: an event with all its occurrences, a task, or a whole feed.
#[derive(Serialize, Deserialize)]
pub struct Resource {
    /// Its address. A feed's is a secret, and is left empty.
    pub href: String,
    pub text: String,
    /// Otherwise it is a feed, or somebody else's calendar.
    pub is_writable: bool,
}

/// The events of one calendar, or its tasks.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub calendar: String,
    /// `events` or `tasks`.
    pub kind: String,
    pub resources: Vec<Resource>,
    /// A sentence that says why something is missing from it.
    pub gap: Option<String>,
    /// If an earlier answer fills that gap, its time.
    pub filled_from: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Download {
    /// See `discovery::Found`.
    pub home: Option<String>,
    pub listings: Vec<Listing>,
}

impl Client {
    /// At least the events on these days, and the tasks that are open.
    pub async fn download(&self, days: RangeInclusive<NaiveDate>, known_home: Option<Url>) -> Result<Download> {
        if !self.account.is_caldav {
            return self.feed().await;
        }
        let found = self.discover(known_home).await?;
        // The server does not know the user's zone.
        let [start, end] = [*days.start() - TimeDelta::days(2), *days.end() + TimeDelta::days(3)]
            .map(|day| day.format("%Y%m%dT000000Z").to_string());
        let events = format!(r#"<comp-filter name="VEVENT"><time-range start="{start}" end="{end}"/></comp-filter>"#);
        let tasks =
            r#"<comp-filter name="VTODO"><prop-filter name="COMPLETED"><is-not-defined/></prop-filter></comp-filter>"#;
        let mut queries = Vec::new();
        for collection in &found.collections {
            if collection.has_events {
                queries.push(self.query(collection, &events, "events"));
            }
            if collection.has_tasks {
                queries.push(self.query(collection, tasks, "tasks"));
            }
        }
        let listings = stream::iter(queries).buffered(SIDE_BY_SIDE).collect().await;
        Ok(Download { home: Some(found.home.into()), listings })
    }

    async fn feed(&self) -> Result<Download> {
        let calendar = self.account.name.clone();
        let answer = self.send(Request::new("GET", self.account.url.clone())).await?.ok()?;
        let charset = answer.content_type.charset();
        let mut decoded = media::decode(&answer.body, charset);
        if !decoded.is_whole {
            decoded = media::decode(&FOLD.as_ref().map_err(Clone::clone)?.replace_all(&answer.body, b""), charset);
        }
        // A login page must not take the place of the last good answer.
        events::check_is_whole(&decoded.text)?;
        let gap = (!decoded.is_whole).then(|| format!("The calendar {calendar}: {}", media::NOT_UTF8));
        let resources = vec![Resource { href: String::new(), text: decoded.text, is_writable: false }];
        Ok(Download {
            home: None,
            listings: vec![Listing { calendar, kind: "events".into(), resources, gap, filled_from: None }],
        })
    }

    /// `kind` is what `filter` finds, in words.
    async fn query(&self, collection: &Collection, filter: &str, kind: &str) -> Listing {
        let (resources, failure) = match self.report(collection, filter).await {
            Ok(answered) => answered,
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        let calendar = collection.name.clone();
        let gap = failure.map(|why| format!("The calendar {calendar} is incomplete, so {kind} may be missing: {why}."));
        Listing { calendar, kind: kind.into(), resources, gap, filled_from: None }
    }

    /// With why some are missing, if they are.
    async fn report(&self, collection: &Collection, filter: &str) -> Result<(Vec<Resource>, Option<String>)> {
        let query = format!(
            r#"<calendar-query xmlns="{CALDAV}" xmlns:d="DAV:"><d:prop><d:getetag/><calendar-data/></d:prop><filter>
            <comp-filter name="VCALENDAR">{filter}</comp-filter></filter></calendar-query>"#
        );
        let request =
            Request::new("REPORT", collection.url.clone()).header("Depth", "1").body("application/xml", query);
        let answer = self.send(request).await?.ok()?;
        let listing = media::decode(&answer.body, answer.content_type.charset()).text;
        let listing = Document::parse(&listing).ok().filter(|it| it.root_element().has_tag_name((DAV, "multistatus")));
        let listing = listing.context("its server's answer is no list of events")?;
        let resource = |response: Node| {
            let text = below(response, (CALDAV, "calendar-data"))?.text()?.into();
            Some(Resource { href: href(response, &answer.url)?.into(), text, is_writable: collection.is_writable })
        };
        // 404 is an event that has just been removed, or a property that the calendar itself lacks.
        let is_failure = |status: &&str| status.split(' ').nth(1).is_some_and(|code| code >= "400" && code != "404");
        let statuses = listing.descendants().filter(|it| it.has_tag_name((DAV, "status")));
        let failure = statuses.filter_map(|it| it.text().map(str::trim)).find(is_failure).map(|status| {
            let (_version, status) = status.split_once(' ').unwrap_or_default();
            format!("its server answered {} for some", text::one_line(status, 60))
        });
        Ok((responses(&listing).filter_map(resource).collect(), failure))
    }
}
