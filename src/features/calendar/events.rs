//! Finds the calendars' events, and a calendar to write in.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use anyhow::{Context, Result, bail, ensure};
use calcard::{Entry, Parser, icalendar::ICalendar};
use chrono::{Datelike, NaiveDate};
use futures_util::future::join_all;
use regex::Regex;
use reqwest::Url;

use super::{
    client::Client,
    download::{Download, Listing, Resource},
    edit,
    expand::{self, CalendarEvent},
    saved,
    settings::{Calendar, CalendarSettings},
};
use crate::{
    engine::{people::viewer::Viewer, trust::Trust},
    features::mail::MailSettings,
    sys::{blocking, pattern::regex, text},
};

/// With a space after it, `BEGIN:VEVENT` would begin no event. Before a folded line, a space is part of the value.
static LINE_END: LazyLock<Regex> = LazyLock::new(|| regex(r"[ \t]*(?:\r\n|\r|\n)+([^ \t\r\n])"));

/// The events of some days, and the tasks that are due by their end.
#[derive(Default)]
pub struct Events {
    pub found: Vec<FoundEvent>,
    /// A line for each calendar or event that is missing.
    pub problems: Vec<String>,
    /// The names of those that were read.
    pub calendars: Vec<String>,
}

#[derive(Clone)]
pub struct FoundEvent {
    pub event: CalendarEvent,
    pub calendar: String,
    /// Where it can be changed. A feed's cannot.
    pub resource: Option<Arc<Resource>>,
    pub is_shared: bool,
}

impl FoundEvent {
    /// What is in a feed, in a shared calendar or in one that can only be read may be anybody's. In a calendar of one's
    /// own, an event with no organiser is one's own too.
    pub fn trust(&self) -> Trust {
        if self.resource.is_none() || self.is_shared || self.event.is_outside { Trust::Outside } else { Trust::Own }
    }

    /// The name of its `[[calendar]]`.
    pub fn account(&self) -> &str {
        account_name(&self.calendar)
    }

    /// It names this occurrence as it is now, so it no longer matches once the event has been changed elsewhere.
    pub fn id(&self) -> Option<String> {
        let CalendarEvent { title, start, end, location, description, original, .. } = &self.event;
        if self.event.is_task {
            return None;
        }
        let href = &self.resource.as_ref()?.href;
        let version = edit::digest(&format!("{href} {original} {start} {end} {:?}", [title, location, description]));
        Some(format!("{}/{}/{version}", self.account(), self.event.start.day()))
    }
}

pub fn account_name(calendar: &str) -> &str {
    calendar.split('/').next().unwrap_or_default()
}

pub fn check_is_whole(text: &str) -> Result<()> {
    ensure!(text.to_ascii_uppercase().contains("END:VCALENDAR"), "it is not a whole calendar; check its address");
    Ok(())
}

pub fn parse(text: &str) -> Result<Vec<ICalendar>> {
    check_is_whole(text)?;
    let text = LINE_END.replace_all(text.trim(), "\r\n$1");
    let mut parser = Parser::new(&text);
    let mut calendars = Vec::new();
    loop {
        match parser.entry() {
            Entry::ICalendar(calendar) => calendars.push(calendar),
            Entry::Eof if !calendars.is_empty() => return Ok(calendars),
            Entry::InvalidLine(_) => {}
            _ => bail!("it is not a valid calendar"),
        }
    }
}

/// As its server has them now. Both days are included.
pub async fn events_of(viewer: &Viewer, account: &Calendar, first: NaiveDate, last: NaiveDate) -> Result<Events> {
    read(viewer, account, saved::fresh(viewer, account, first..=last).await?, first, last).await
}

async fn read(
    viewer: &Viewer,
    account: &Calendar,
    download: Download,
    first: NaiveDate,
    last: NaiveDate,
) -> Result<Events> {
    let of_mailboxes =
        viewer.settings::<MailSettings>().mailboxes.iter().flat_map(|it| it.address.iter().chain([&it.username]));
    let own = account.address.iter().chain(&account.username).chain(of_mailboxes);
    let own = Vec::from_iter(own.map(|address| address.to_lowercase()));
    let (is_caldav, is_shared, zone) = (account.is_caldav, account.is_shared, viewer.zone);
    let expand = move || {
        let (mut events, mut resources) = (Events::default(), BTreeMap::new());
        for Listing { calendar, resources: own, gap, filled_from, .. } in download.listings {
            let age = filled_from.map(|time| format!(" {}", saved::how_old(time, zone))).unwrap_or_default();
            events.problems.extend(gap.map(|gap| gap + &age));
            // By its address, since some servers ignore the filter and list it with both events and tasks.
            resources.extend(own.into_iter().map(|it| (it.href.clone(), (calendar.clone(), Arc::new(it)))));
            events.calendars.push(calendar);
        }
        events.calendars.dedup();
        for (name, resource) in resources.into_values() {
            let calendars = match parse(&resource.text) {
                Err(_) if is_caldav => {
                    events.problems.push(format!("In the calendar {name}, an entry cannot be read."));
                    continue;
                }
                calendars => calendars?,
            };
            for calendar in calendars {
                let (found, unreadable) = expand::events(&calendar, first, last, zone, &own);
                let resource = resource.is_writable.then_some(&resource);
                let in_calendar =
                    |event| FoundEvent { event, calendar: name.clone(), resource: resource.cloned(), is_shared };
                events.found.extend(found.into_iter().map(in_calendar));
                events.problems.extend(unreadable.iter().map(|why| format!("In the calendar {name}, {why}.")));
            }
        }
        Ok(events)
    };
    blocking::run(expand).await?
}

/// Of all calendars. One that cannot be read is named among the problems.
pub async fn events(viewer: &Viewer, first: NaiveDate, last: NaiveDate) -> Events {
    let of_account = async |account| {
        let (download, remark) = saved::soon(viewer, account, first..=last).await?;
        let mut events = read(viewer, account, download, first, last).await?;
        events.problems.splice(..0, remark);
        anyhow::Ok(events)
    };
    let results = join_all(viewer.settings::<CalendarSettings>().calendars.iter().map(of_account)).await;
    let mut all = Events::default();
    for (calendar, result) in viewer.settings::<CalendarSettings>().calendars.iter().zip(results) {
        match result {
            Ok(Events { found, problems, calendars }) => {
                all.calendars.extend(calendars);
                all.found.extend(found);
                all.problems.extend(problems);
            }
            Err(error) => {
                let why = text::one_line(&format!("{error:#}"), 200);
                all.problems.insert(
                    0,
                    format!("The calendar {} is missing, so its events are not listed: {why}.", calendar.name),
                );
            }
        }
    }
    all
}

pub fn account<'a>(viewer: &'a Viewer, name: &str) -> Result<&'a Calendar> {
    let found = viewer
        .settings::<CalendarSettings>()
        .calendars
        .iter()
        .find(|account| account.is_caldav && account.name.eq_ignore_ascii_case(name));
    found.with_context(|| format!("There is no calendar {name} that can be changed."))
}

/// `family/Kim` is also called `family` and `kim`.
pub fn is_named(calendar: &str, wanted: &str) -> bool {
    let (calendar, wanted) = (calendar.to_lowercase(), wanted.trim().to_lowercase());
    calendar == wanted || calendar.splitn(2, '/').any(|part| part == wanted)
}

/// A calendar that takes new events.
pub struct Writable {
    pub name: String,
    pub account: String,
    pub url: Url,
}

/// By its name, with or without its account's. Without a name, the only such.
pub async fn writable(viewer: &Viewer, name: Option<&str>) -> Result<Writable> {
    let named_account = name.and_then(|name| account(viewer, account_name(name)).ok());
    let (mut all, mut failure) = (Vec::new(), None);
    for account in viewer
        .settings::<CalendarSettings>()
        .calendars
        .iter()
        .filter(|it| it.is_caldav && named_account.is_none_or(|named| named == *it))
    {
        let found = match Client::new(&viewer.config, account).await?.discover(None).await {
            Ok(found) => found,
            Err(error) => {
                failure = Some(error.context(format!("The calendar {} cannot be changed now", account.name)));
                continue;
            }
        };
        let collections = found.collections.into_iter().filter(|it| it.has_events && it.is_writable);
        all.extend(collections.map(|it| Writable { name: it.name, account: account.name.clone(), url: it.url }));
    }
    let names = Vec::from_iter(all.iter().map(|it| it.name.as_str())).join(", ");
    all.retain(|it| name.is_none_or(|name| is_named(&it.name, name)));
    // Without a name, the one that was meant may be in the account that has failed.
    if let Some(failure) = failure
        && (name.is_none() || all.is_empty())
    {
        return Err(failure);
    }
    ensure!(!names.is_empty(), "Its server lets Evie only read that calendar.");
    let only = if all.len() == 1 { all.pop() } else { None };
    only.with_context(|| format!("Name one of the calendars that can be changed: {names}."))
}

/// A calendar's years have four digits.
pub fn is_calendar_day(day: &NaiveDate) -> bool {
    (1000..9000).contains(&day.year())
}

/// By its [`FoundEvent::id`].
pub async fn find(viewer: &Viewer, id: &str) -> Result<FoundEvent> {
    let mut parts = id.trim().split('/');
    let (name, day) = (parts.next(), parts.next().and_then(|day| day.parse().ok()).filter(is_calendar_day));
    let day =
        day.context("That is no event's id. agenda shows them; a feed's events have none, and cannot be changed.")?;
    let events = events_of(viewer, account(viewer, name.unwrap_or_default())?, day, day).await?;
    let found = events.found.into_iter().find(|found| found.id().as_deref() == Some(id.trim()));
    found.context(
        "That event has been changed or removed since you saw it, so nothing was done. Look at the agenda again.",
    )
}
