//! The occurrences of a calendar's events on some days.
//!
//! calcard parses, and follows a rule. Its own expansion is not used for the rest: it matches a moved occurrence
//! by its sequence number and not by its event, and compares UNTIL with local times.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use anyhow::{Context, Result};
use calcard::{
    common::PartialDateTime,
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarParameterName, ICalendarPeriod,
        ICalendarProperty as Property, ICalendarStatus, ICalendarValue,
    },
};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta};
use chrono_tz::Tz;

use super::{rule::repeats, standing, zones::Zones};
use crate::sys::{text, timing::Time};

/// Of one event, on the days that are asked for.
const MAX_LISTED: usize = 5000;
/// In the problem of an event that cannot be listed.
pub const LEFT_OUT: &str = "is left out, because";
/// The property that Evie gives an event whose text comes from outside content.
pub const OUTSIDE: &str = "X-EVIE-OUTSIDE";
/// Far inside what a date can hold.
const MAX_LENGTH: TimeDelta = TimeDelta::days(36_500);
/// For zones.
const MARGIN: TimeDelta = TimeDelta::days(2);
/// For a series that was moved to other days from one occurrence on.
const WIDE_MARGIN: TimeDelta = TimeDelta::days(32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Day(NaiveDate),
    At(DateTime<Tz>),
}

#[derive(Clone, Debug)]
pub struct CalendarEvent {
    pub title: String,
    pub start: When,
    /// For whole days, the last one.
    pub end: When,
    pub location: String,
    pub description: String,
    pub is_repeating: bool,
    /// It is a to-do, which starts and ends when it is due.
    pub is_task: bool,
    /// Such as "declined", if it is no ordinary appointment.
    pub standing: Option<String>,
    /// It is an invitation, or Evie has written it after she had read outside content.
    pub is_outside: bool,
    /// Where its series had it, before it was moved.
    pub original: When,
    /// The index of the component that it comes from.
    pub component: usize,
}

impl When {
    pub fn day(self) -> NaiveDate {
        self.local().date()
    }

    pub fn time(self) -> Option<Time> {
        if let Self::At(time) = self { Some(time.to_utc()) } else { None }
    }

    pub fn local(self) -> NaiveDateTime {
        match self {
            Self::Day(day) => day.and_time(NaiveTime::MIN),
            Self::At(time) => time.naive_local(),
        }
    }

    /// How much later it is than `earlier`.
    pub fn since(self, earlier: Self) -> TimeDelta {
        self.time().zip(earlier.time()).map_or(self.local() - earlier.local(), |(time, earlier)| time - earlier)
    }

    pub fn plus(self, length: TimeDelta) -> Self {
        match self {
            Self::Day(day) => Self::Day(day.checked_add_signed(length).unwrap_or(day)),
            Self::At(time) => Self::At(time.checked_add_signed(length).unwrap_or(time)),
        }
    }
}

/// A date, or RFC 3339.
impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Day(day) => day.fmt(f),
            Self::At(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::Secs, false)),
        }
    }
}

pub fn text_of<'a>(component: &'a ICalendarComponent, name: &Property) -> &'a str {
    component.property(name).and_then(|entry| entry.values.first()?.as_text()).unwrap_or_default()
}

pub fn sequence(component: &ICalendarComponent) -> Option<i64> {
    component.property(&Property::Sequence).and_then(|entry| entry.values.first()?.as_integer())
}

/// With its TZID.
pub fn date_of<'a>(
    component: &'a ICalendarComponent,
    name: &Property,
) -> Option<(&'a PartialDateTime, Option<&'a str>)> {
    let entry = component.property(name)?;
    Some((entry.values.first()?.as_partial_date_time()?, entry.tz_id()))
}

struct Reader<'a> {
    calendar: &'a ICalendar,
    zones: Zones,
    zone: Tz,
    first: NaiveDateTime,
    last: NaiveDateTime,
    /// The person's mail addresses.
    own: Vec<String>,
}

impl Reader<'_> {
    fn at(&self, local: NaiveDateTime, (value, id): (&PartialDateTime, Option<&str>)) -> When {
        match value.has_time() {
            true => When::At(self.zones.get(value, id).to_utc(local).with_timezone(&self.zone)),
            false => When::Day(local.date()),
        }
    }

    fn when(&self, date: (&PartialDateTime, Option<&str>)) -> Option<When> {
        let written = date.0.to_date_time()?;
        let offset = TimeDelta::seconds(written.offset.map_or(0, |offset| offset.local_minus_utc()).into());
        Some(self.at(written.date_time - offset, date))
    }

    /// The values of EXDATE or RDATE, each with its length if it has its own. One without a zone has the event's.
    fn listed(&self, component: &ICalendarComponent, name: &Property) -> Vec<(When, Option<TimeDelta>)> {
        let own_zone = date_of(component, &Property::Dtstart).and_then(|(_, id)| id);
        let values =
            component.properties(name).flat_map(|entry| entry.values.iter().map(move |value| (value, entry.tz_id())));
        let read = |(value, id): (&ICalendarValue, Option<&str>)| {
            let when = |date| self.when((date, id.or(own_zone)));
            Some(match value {
                ICalendarValue::Period(ICalendarPeriod::Range { start, end }) => {
                    (when(start)?, Some(when(end)?.since(when(start)?)))
                }
                ICalendarValue::Period(ICalendarPeriod::Duration { start, duration }) => {
                    (when(start)?, duration.to_time_delta())
                }
                _ => (when(value.as_partial_date_time()?)?, None),
            })
        };
        values.filter_map(read).collect()
    }

    /// The component, at its own start.
    fn event(&self, index: usize) -> Result<CalendarEvent> {
        let component = self.calendar.components.get(index).context("it is gone")?;
        let when = |name| self.when(date_of(component, name)?);
        let original = when(&Property::RecurrenceId);
        let is_task = component.component_type == ICalendarComponentType::VTodo;
        let start = when(&Property::Due).or(when(&Property::Dtstart)).or(original).context("it has no start")?;
        let duration = component.property(&Property::Duration).and_then(|entry| match entry.values.first()? {
            ICalendarValue::Duration(duration) => duration.to_time_delta(),
            _ => None,
        });
        // A task with a start and a length is due at its end.
        let start = match duration {
            Some(duration) if is_task => start.plus(duration),
            _ => start,
        };
        let length = if is_task { None } else { when(&Property::Dtend).map(|end| end.since(start)).or(duration) };
        let mut length = length.unwrap_or_default().max(TimeDelta::zero());
        if start.time().is_none() {
            length -= TimeDelta::days(1);
        }
        let text = |name, most| text::one_line(text_of(component, name), most);
        Ok(CalendarEvent {
            title: Some(text(&Property::Summary, 300)).filter(|title| !title.is_empty()).unwrap_or("(no title)".into()),
            start,
            end: start.plus(length.clamp(TimeDelta::zero(), MAX_LENGTH)),
            location: text(&Property::Location, 200),
            description: text(&Property::Description, 1000),
            is_repeating: component.is_recurrent_or_override(),
            is_task,
            standing: standing::of(component, &self.own),
            is_outside: component.entries.iter().any(|entry| match &entry.name {
                Property::Other(name) => name.eq_ignore_ascii_case(OUTSIDE),
                name => [Property::Organizer, Property::Attendee].contains(name),
            }),
            original: original.unwrap_or(start),
            component: index,
        })
    }

    fn excluded(&self, series: &ICalendarComponent) -> HashSet<When> {
        self.listed(series, &Property::Exdate).into_iter().map(|(when, _)| when).collect()
    }

    /// The latest version of each occurrence that was changed. One that its series has dropped since is gone.
    fn moved(
        &self,
        mut versions: Vec<(usize, &ICalendarComponent)>,
        series: Option<&ICalendarComponent>,
    ) -> Vec<CalendarEvent> {
        versions.sort_by_key(|(_, version)| std::cmp::Reverse(sequence(version)));
        let dropped = series.map(|series| self.excluded(series)).unwrap_or_default();
        let mut seen = HashSet::new();
        let mut moved = Vec::new();
        for (index, version) in versions {
            let Ok(event) = self.event(index) else { continue };
            let is_dropped = dropped.contains(&event.original) && series.and_then(sequence) > sequence(version);
            if seen.insert(event.original) && !is_dropped {
                moved.push(event);
            }
        }
        moved
    }

    /// Those that are open, and have a date. An app moves the date of one that repeats when it is ticked.
    fn tasks(&self) -> impl Iterator<Item = CalendarEvent> {
        let is_open = |(_, task): &(usize, &ICalendarComponent)| {
            task.component_type == ICalendarComponentType::VTodo
                && task.property(&Property::Completed).is_none()
                && !matches!(task.status(), Some(ICalendarStatus::Completed | ICalendarStatus::Cancelled))
        };
        self.calendar.components.iter().enumerate().filter(is_open).filter_map(|(index, _)| self.event(index).ok())
    }

    /// `moved` are the components that stand in for single occurrences of it.
    fn series(&self, master: usize, moved: &[CalendarEvent]) -> Result<Vec<CalendarEvent>> {
        let first = self.event(master)?;
        let component = self.calendar.components.get(master).context("it is gone")?;
        let date = date_of(component, &Property::Dtstart).context("it has no start")?;
        let start = date.0.to_date_time().context("its start cannot be read")?.date_time;
        let changes_later_ones = |event: &&CalendarEvent| {
            let id = self.calendar.components.get(event.component).and_then(|it| it.property(&Property::RecurrenceId));
            id.is_some_and(|id| id.has_parameter(&ICalendarParameterName::Range))
        };
        let ranges: Vec<_> = moved.iter().filter(changes_later_ones).collect();
        let margin = if ranges.is_empty() { MARGIN } else { WIDE_MARGIN };
        let span = self.first - margin - first.end.since(first.start)..=self.last + margin;
        let locals = repeats(component, start, span, self.zones.get(date.0, date.1))?;
        let by_rule = locals.into_iter().map(|local| (self.at(local, date), None));
        let starts = self.listed(component, &Property::Rdate).into_iter().chain(by_rule);

        let mut taken = self.excluded(component);
        taken.extend(moved.iter().map(|event| event.original));
        // Outlook names a whole day by its midnight, and other programs name a time by its day.
        if first.start.time().is_none() {
            let noon = |when: &When| When::Day((when.local() + TimeDelta::hours(12)).date());
            taken = taken.iter().map(noon).collect();
        }
        let occurrence = |(original, own_length): (When, Option<TimeDelta>)| {
            let earlier = ranges.iter().copied().filter(|range| range.original.local() < original.local());
            let model = earlier.max_by_key(|range| range.original.local()).unwrap_or(&first);
            let start = original.plus(model.start.since(model.original));
            let length = own_length.unwrap_or(model.end.since(model.start)).clamp(TimeDelta::zero(), MAX_LENGTH);
            CalendarEvent { start, end: start.plus(length), original, ..model.clone() }
        };
        Ok(starts
            .filter(|(start, _)| !taken.contains(&When::Day(start.day())) && taken.insert(*start))
            .map(occurrence)
            .collect())
    }
}

/// The events that touch these days in `zone` and the tasks that are due by their end, and a line for each event
/// that cannot be read. `own` are the person's mail addresses.
pub fn events(
    calendar: &ICalendar,
    first: NaiveDate,
    last: NaiveDate,
    zone: Tz,
    own: &[String],
) -> (Vec<CalendarEvent>, Vec<String>) {
    let [start, end] = [first, last].map(|day| day.and_time(NaiveTime::MIN));
    // Google names a person's own calendar by their address.
    let title = calendar.components.first().map(|it| text_of(it, &Property::Other("X-WR-CALNAME".into())));
    let own = own.iter().cloned().chain(title.map(str::to_lowercase)).filter(|it| it.contains('@')).collect();
    let reader =
        Reader { calendar, zones: Zones::of(calendar, zone, end + WIDE_MARGIN), zone, first: start, last: end, own };
    let mut by_uid = HashMap::<_, Vec<_>>::new();
    for (index, component) in calendar.components.iter().enumerate().filter(|(_, it)| it.component_type.is_event()) {
        by_uid.entry(component.uid().ok_or(index)).or_default().push((index, component));
    }
    let is_on = |event: &CalendarEvent| {
        let is_cancelled =
            calendar.components.get(event.component).and_then(|it| it.status()) == Some(&ICalendarStatus::Cancelled);
        let ends_at_midnight =
            event.end.time().is_some() && event.end != event.start && event.end.local().time() == NaiveTime::MIN;
        !is_cancelled
            && event.start.day() <= last
            && (event.end.day() > first || (event.end.day() == first && !ends_at_midnight))
    };
    let mut events = Vec::from_iter(reader.tasks().filter(|task| task.start.day() <= last));
    let mut problems = Vec::new();
    for components in by_uid.into_values() {
        let (moved, masters): (Vec<_>, Vec<_>) =
            components.into_iter().partition(|(_, it)| it.is_recurrence_override());
        let moved = reader.moved(moved, masters.iter().map(|(_, it)| *it).max_by_key(|it| sequence(it)));
        // An export can hold an earlier version of an event too.
        let latest = masters.iter().map(|(_, it)| sequence(it)).max();
        for (index, master) in masters.into_iter().filter(|(_, it)| Some(sequence(it)) == latest) {
            let title = text::one_line(text_of(master, &Property::Summary), 60);
            let before = events.len();
            match reader.series(index, &moved).map(|series| Vec::from_iter(series.into_iter().filter(is_on))) {
                Ok(series) if series.len() > MAX_LISTED => {
                    problems.push(format!("\"{title}\" {LEFT_OUT} it occurs over {MAX_LISTED} times"));
                }
                Ok(series) => events.extend(series),
                Err(why) => problems.push(format!("\"{title}\" {LEFT_OUT} {why}")),
            }
            let zone = date_of(master, &Property::Dtstart).and_then(|(_, id)| id);
            let unknown = zone.filter(|id| events.len() > before && !reader.zones.knows(id));
            problems.extend(unknown.map(|id| {
                format!("\"{title}\" is in the unknown zone {}, which I take for yours", text::one_line(id, 60))
            }));
        }
        events.extend(moved.into_iter().filter(is_on));
    }
    events.sort_by_cached_key(|event| (event.start.local(), event.start.time().is_some(), event.title.clone()));
    problems.sort();
    (events, problems)
}
