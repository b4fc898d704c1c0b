//! The occurrences of a calendar's events on some days.
//!
//! calcard parses, and follows a rule. Its own expansion is not used for the rest: it matches a moved occurrence
//! by its sequence number and not by its event, and compares UNTIL with local times.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use anyhow::{Context, Result, ensure};
use calcard::{
    common::{PartialDateTime, timezone::Tz as NamedZone},
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarParameterName, ICalendarPeriod,
        ICalendarProperty as Property, ICalendarStatus, ICalendarValue,
    },
};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta};
use chrono_tz::Tz;

use super::zones::{Zone, Zones};
use crate::{domain::timing::Time, sys::text};

/// Of one rule, from its start: a century of days.
const MAX_REPEATS: usize = 40_000;
/// Of one event, on the days that are asked for.
const MAX_LISTED: usize = 5000;
const MAX_RULES: usize = 4;
/// In the problem of an event that cannot be listed.
pub(super) const LEFT_OUT: &str = "is left out, because";
/// The property that Evie gives an event whose text comes from outside content.
pub(super) const OUTSIDE: &str = "X-EVIE-OUTSIDE";
/// Far inside what a date can hold.
const MAX_LENGTH: TimeDelta = TimeDelta::days(36_500);
/// For zones, and for occurrences that were moved to an earlier day.
const MARGIN: TimeDelta = TimeDelta::days(32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Day(NaiveDate),
    At(DateTime<Tz>),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub title: String,
    pub start: When,
    /// For whole days, the last one.
    pub end: When,
    pub location: String,
    pub description: String,
    pub is_repeating: bool,
    /// It is an invitation, or Evie has written it after she had read outside content.
    pub is_outside: bool,
    /// Where its series had it, before it was moved.
    pub original: When,
    /// The index of the component that it comes from.
    pub(super) component: usize,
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

pub(super) fn text_of<'a>(component: &'a ICalendarComponent, name: &Property) -> &'a str {
    component.property(name).and_then(|entry| entry.values.first()?.as_text()).unwrap_or_default()
}

pub(super) fn sequence(component: &ICalendarComponent) -> Option<i64> {
    component.property(&Property::Sequence).and_then(|entry| entry.values.first()?.as_integer())
}

/// With its TZID.
pub(super) fn date_of<'a>(
    component: &'a ICalendarComponent,
    name: &Property,
) -> Option<(&'a PartialDateTime, Option<&'a str>)> {
    let entry = component.property(name)?;
    Some((entry.values.first()?.as_partial_date_time()?, entry.tz_id()))
}

/// The local times at which a component starts, up to about `until`. Its own start is always among them.
pub(super) fn repeats(
    component: &ICalendarComponent,
    start: NaiveDateTime,
    until: NaiveDateTime,
    zone: &Zone,
) -> Result<Vec<NaiveDateTime>> {
    ensure!(component.properties(&Property::Rrule).count() <= MAX_RULES, "it has more than {MAX_RULES} rules");
    let mut starts = vec![start];
    for entry in component.properties(&Property::Rrule) {
        let mut rule = match entry.values.first() {
            Some(ICalendarValue::RecurrenceRule(rule)) => rule.clone(),
            // Some programs write an empty rule.
            other => {
                ensure!(other.is_none_or(|value| value.as_text() == Some("")), "its rule cannot be read");
                continue;
            }
        };
        let own_end = rule.until.take().and_then(|end| {
            let written = end.to_date_time()?.date_time;
            Some(match end {
                _ if !end.has_time() => written + TimeDelta::days(1) - TimeDelta::seconds(1),
                _ if end.has_zone() => zone.to_local(written.and_utc()),
                _ => written,
            })
        });
        let end = own_end.map_or(until, |end| end.min(until));
        if end <= start {
            continue;
        }
        let count = rule.count.take().filter(|count| *count > 0).map_or(usize::MAX, |count| count as usize);
        let floating = |time: NaiveDateTime| PartialDateTime::from_naive_timestamp(time.and_utc().timestamp());
        rule.until = Some(floating(end));
        let mut alone = ICalendarComponent::new(ICalendarComponentType::VEvent);
        alone.add_property(Property::Dtstart, floating(start));
        alone.add_property(Property::Rrule, rule);
        let expanded = ICalendar { components: vec![alone] }.expand_dates(NamedZone::Floating, count.min(MAX_REPEATS));
        ensure!(expanded.errors.is_empty(), "its rule is not valid");
        ensure!(expanded.events.len() < MAX_REPEATS, "it repeats more than {MAX_REPEATS} times");
        starts.extend(expanded.events.iter().map(|event| event.start.naive_local()));
    }
    Ok(starts)
}

struct Reader<'a> {
    calendar: &'a ICalendar,
    zones: Zones,
    zone: Tz,
    until: NaiveDateTime,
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

    /// The values of EXDATE or RDATE. One without a zone has the event's.
    fn listed(&self, component: &ICalendarComponent, name: &Property) -> Vec<When> {
        let own_zone = date_of(component, &Property::Dtstart).and_then(|(_, id)| id);
        let values =
            component.properties(name).flat_map(|entry| entry.values.iter().map(move |value| (value, entry.tz_id())));
        let read = |(value, id): (&ICalendarValue, Option<&str>)| match value {
            ICalendarValue::Period(ICalendarPeriod::Range { start, .. } | ICalendarPeriod::Duration { start, .. }) => {
                self.when((start, id.or(own_zone)))
            }
            _ => self.when((value.as_partial_date_time()?, id.or(own_zone))),
        };
        values.filter_map(read).collect()
    }

    /// The component, at its own start.
    fn event(&self, index: usize) -> Result<Event> {
        let component = self.calendar.components.get(index).context("it is gone")?;
        let when = |name| self.when(date_of(component, name)?);
        let original = when(&Property::RecurrenceId);
        let start = when(&Property::Dtstart).or(original).context("it has no start")?;
        let duration = component.property(&Property::Duration).and_then(|entry| match entry.values.first()? {
            ICalendarValue::Duration(duration) => duration.to_time_delta(),
            _ => None,
        });
        let length = when(&Property::Dtend).map(|end| end.since(start)).or(duration);
        let mut length = length.unwrap_or_default().max(TimeDelta::zero());
        if start.time().is_none() {
            length -= TimeDelta::days(1);
        }
        let text = |name, most| text::one_line(text_of(component, name), most);
        Ok(Event {
            title: Some(text(&Property::Summary, 300)).filter(|title| !title.is_empty()).unwrap_or("(no title)".into()),
            start,
            end: start.plus(length.clamp(TimeDelta::zero(), MAX_LENGTH)),
            location: text(&Property::Location, 200),
            description: text(&Property::Description, 1000),
            is_repeating: component.is_recurrent_or_override(),
            is_outside: component.entries.iter().any(|entry| match &entry.name {
                Property::Other(name) => name.eq_ignore_ascii_case(OUTSIDE),
                name => [Property::Organizer, Property::Attendee].contains(name),
            }),
            original: original.unwrap_or(start),
            component: index,
        })
    }

    /// `moved` are the components that stand in for single occurrences of it.
    fn series(&self, master: usize, moved: &[Event]) -> Result<Vec<Event>> {
        let first = self.event(master)?;
        let component = self.calendar.components.get(master).context("it is gone")?;
        let date = date_of(component, &Property::Dtstart).context("it has no start")?;
        let start = date.0.to_date_time().context("its start cannot be read")?.date_time;
        let locals = repeats(component, start, self.until, self.zones.get(date.0, date.1))?;
        let starts =
            locals.into_iter().map(|local| self.at(local, date)).chain(self.listed(component, &Property::Rdate));

        let mut taken: HashSet<_> = self.listed(component, &Property::Exdate).into_iter().collect();
        taken.extend(moved.iter().map(|event| event.original));
        // Outlook names a whole day by its midnight, and other programs name a time by its day.
        if first.start.time().is_none() {
            let noon = |when: &When| When::Day((when.local() + TimeDelta::hours(12)).date());
            taken = taken.iter().map(noon).collect();
        }
        let changes_later_ones = |event: &&Event| {
            let id = self.calendar.components.get(event.component).and_then(|it| it.property(&Property::RecurrenceId));
            id.is_some_and(|id| id.has_parameter(&ICalendarParameterName::Range))
        };
        let ranges: Vec<_> = moved.iter().filter(changes_later_ones).collect();
        let occurrence = |original: When| {
            let earlier = ranges.iter().copied().filter(|range| range.original.local() < original.local());
            let model = earlier.max_by_key(|range| range.original.local()).unwrap_or(&first);
            let start = original.plus(model.start.since(model.original));
            Event { start, end: start.plus(model.end.since(model.start)), original, ..model.clone() }
        };
        Ok(starts
            .filter(|start| !taken.contains(&When::Day(start.day())) && taken.insert(*start))
            .map(occurrence)
            .collect())
    }
}

/// Those that touch these days in `zone`, and a line for each event that cannot be read.
pub(super) fn events(calendar: &ICalendar, first: NaiveDate, last: NaiveDate, zone: Tz) -> (Vec<Event>, Vec<String>) {
    let until = last.and_time(NaiveTime::MIN) + MARGIN;
    let reader = Reader { calendar, zones: Zones::of(calendar, zone, until), zone, until };
    let mut by_uid = HashMap::<_, Vec<_>>::new();
    for (index, component) in calendar.components.iter().enumerate().filter(|(_, it)| it.component_type.is_event()) {
        by_uid.entry(component.uid().ok_or(index)).or_default().push((index, component));
    }
    let is_on = |event: &Event| {
        let is_cancelled =
            calendar.components.get(event.component).and_then(|it| it.status()) == Some(&ICalendarStatus::Cancelled);
        let ends_at_midnight =
            event.end.time().is_some() && event.end != event.start && event.end.local().time() == NaiveTime::MIN;
        !is_cancelled
            && event.start.day() <= last
            && (event.end.day() > first || (event.end.day() == first && !ends_at_midnight))
    };
    let mut events = Vec::new();
    let mut problems = Vec::new();
    for components in by_uid.into_values() {
        let (moved, masters): (Vec<_>, Vec<_>) =
            components.into_iter().partition(|(_, it)| it.is_recurrence_override());
        let moved: Vec<_> = moved.into_iter().filter_map(|(index, _)| reader.event(index).ok()).collect();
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
