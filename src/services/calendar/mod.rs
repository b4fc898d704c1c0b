//! Calendars: ICS feeds, and CalDAV.

mod caldav;
pub mod edit;
mod expand;
#[cfg(test)]
mod tests;
mod zones;

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use calcard::{Entry, Parser, icalendar::ICalendar};
pub use caldav::{EventChange, Resource};
use chrono::{Datelike, NaiveDate};
pub use expand::{Event, When};
use futures_util::future::join_all;
use regex::Regex;

use crate::{
    config::{Calendar, Config},
    domain::{trust::Trust, vault::regex},
    guard::Viewer,
    sys::{blocking, text},
};

/// With a space after it, `BEGIN:VEVENT` would begin no event. Before a folded line, a space is part of the value.
static LINE_END: LazyLock<Regex> = LazyLock::new(|| regex(r"[ \t]*(?:\r\n|\r|\n)+([^ \t\r\n])"));

/// The events of some days.
#[derive(Default)]
pub struct Events {
    pub found: Vec<FoundEvent>,
    /// A line for each calendar or event that is missing.
    pub problems: Vec<String>,
}

#[derive(Clone)]
pub struct FoundEvent {
    pub event: Event,
    pub calendar: String,
    /// Where it can be changed. A feed's cannot.
    pub resource: Option<Arc<Resource>>,
}

impl FoundEvent {
    /// A feed may be anybody's. In a calendar of one's own, an event with no organiser is one's own too.
    pub fn trust(&self) -> Trust {
        if self.resource.is_none() || self.event.is_outside { Trust::Outside } else { Trust::Own }
    }

    /// It names this occurrence as it is now, so it no longer matches once the event has been changed elsewhere.
    pub fn id(&self) -> Option<String> {
        let Event { title, start, end, location, description, original, .. } = &self.event;
        let href = &self.resource.as_ref()?.href;
        let version = edit::digest(&format!("{href} {original} {start} {end} {:?}", [title, location, description]));
        Some(format!("{}/{}/{version}", self.calendar, self.event.start.day()))
    }
}

fn parse(text: &str) -> Result<Vec<ICalendar>> {
    ensure!(text.to_ascii_uppercase().contains("END:VCALENDAR"), "it is not a whole calendar; check its address");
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

/// Both days are included.
pub async fn events_of(config: &Config, calendar: &Calendar, first: NaiveDate, last: NaiveDate) -> Result<Events> {
    let resources = caldav::Client::new(config, calendar).await?.resources(first, last).await?;
    let (name, is_caldav, zone) = (calendar.name.clone(), calendar.is_caldav, config.zone);
    let expand = move || {
        let mut events = Events::default();
        for resource in resources.into_iter().map(Arc::new) {
            for calendar in parse(&resource.text)? {
                let (found, unreadable) = expand::events(&calendar, first, last, zone);
                let resource = is_caldav.then_some(&resource);
                let in_calendar = |event| FoundEvent { event, calendar: name.clone(), resource: resource.cloned() };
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
    let results = join_all(viewer.calendars.iter().map(|calendar| events_of(viewer, calendar, first, last))).await;
    let mut all = Events::default();
    for (calendar, result) in viewer.calendars.iter().zip(results) {
        match result {
            Ok(Events { found, problems }) => {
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

/// One that can be changed. Without a name, the only such.
pub fn writable<'a>(config: &'a Config, name: Option<&str>) -> Result<&'a Calendar> {
    let all: Vec<_> = config.calendars.iter().filter(|calendar| calendar.is_caldav).collect();
    let names = all.iter().map(|calendar| calendar.name.as_str()).collect::<Vec<_>>().join(", ");
    let is_meant = |calendar: &&Calendar| name.map_or(all.len() == 1, |name| calendar.name.eq_ignore_ascii_case(name));
    all.iter()
        .copied()
        .find(is_meant)
        .with_context(|| format!("Name one of the calendars that can be changed: {names}."))
}

/// A calendar's years have four digits.
pub fn is_usual_day(day: &NaiveDate) -> bool {
    (1000..9000).contains(&day.year())
}

/// By its [`FoundEvent::id`].
pub async fn find(viewer: &Viewer, id: &str) -> Result<FoundEvent> {
    let mut parts = id.trim().split('/');
    let (name, day) = (parts.next(), parts.next().and_then(|day| day.parse().ok()).filter(is_usual_day));
    let day =
        day.context("That is no event's id. agenda shows them; a feed's events have none, and cannot be changed.")?;
    let events = events_of(viewer, writable(viewer, name)?, day, day).await?;
    let found = events.found.into_iter().find(|found| found.id().as_deref() == Some(id.trim()));
    found.context(
        "That event has been changed or removed since you saw it, so nothing was done. Look at the agenda again.",
    )
}
