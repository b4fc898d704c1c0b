//! Makes the text of a new or changed event. Whatever it does not change stays, such as alarms.

use anyhow::{Context, Result, bail, ensure};
use calcard::{
    common::PartialDateTime,
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarEntry, ICalendarParameter,
        ICalendarParameterName, ICalendarProperty as Property, ICalendarValue, ICalendarValueType,
    },
};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use chrono_tz::Tz;

use super::{
    events,
    expand::{self, CalendarEvent, When, date_of},
    zones::Zones,
};
use crate::sys::{clock, hash::sha256, random, timing};

const REPEATING: [Property; 4] = [Property::Rrule, Property::Rdate, Property::Exdate, Property::Exrule];

const ZONES_HOLD_UNTIL: NaiveDate = NaiveDate::from_ymd_opt(2100, 1, 1).expect("it is a date");

/// What is to be set.
#[derive(Clone)]
pub struct Fields {
    pub title: Option<String>,
    pub start: Option<When>,
    /// For whole days, the last one.
    pub end: Option<When>,
    pub location: Option<String>,
    pub description: Option<String>,
    /// As in RFC 5545.
    pub rule: Option<String>,
    /// The texts may be a stranger's.
    pub is_outside: bool,
}

pub fn digest(text: &str) -> String {
    sha256(text).chars().take(8).collect()
}

fn parse(text: &str) -> Result<ICalendar> {
    events::parse(text)?.pop().context("The event cannot be read.")
}

/// What an event says, however a server has rewritten it.
pub fn essence(text: &str) -> Vec<Vec<String>> {
    let stamps = [
        Property::Dtstamp,
        Property::LastModified,
        Property::Created,
        Property::Sequence,
        Property::Other(expand::OUTSIDE.into()),
    ];
    let Ok(calendar) = parse(text) else { return Vec::new() };
    let zones = Zones::of(&calendar, Tz::UTC, ZONES_HOLD_UNTIL.and_time(NaiveTime::MIN));
    // A server may spell a moment in another zone, such as TZID=UTC with a Z.
    let value = |entry: &ICalendarEntry, value: &ICalendarValue| {
        let written =
            value.as_partial_date_time().filter(|it| it.has_time() && (it.has_zone() || entry.tz_id().is_some()));
        let moment = written.and_then(|it| Some(zones.get(it, entry.tz_id()).to_utc(it.to_date_time()?.date_time)));
        moment.map_or_else(|| format!("{value:?}"), |moment| moment.to_string())
    };
    let line = |entry: &ICalendarEntry| {
        format!("{:?} {:?}", entry.name, Vec::from_iter(entry.values.iter().map(|it| value(entry, it))))
    };
    let lines = |component: &ICalendarComponent| {
        let mut lines: Vec<_> =
            component.entries.iter().filter(|entry| !stamps.contains(&entry.name)).map(line).collect();
        lines.sort();
        lines
    };
    let mut all: Vec<_> = calendar
        .components
        .iter()
        .filter(|it| it.component_type.is_event() || it.component_type.is_alarm())
        .map(lines)
        .collect();
    all.sort();
    all
}

fn set(component: &mut ICalendarComponent, entry: ICalendarEntry) {
    component.entries.retain(|old| old.name != entry.name);
    component.entries.push(entry);
}

/// Writes times in the zone in which an event has its start, so that it repeats as it did.
struct Clock {
    zones: Zones,
    like: Option<(PartialDateTime, Option<String>)>,
    zone: Tz,
}

impl Clock {
    fn of(calendar: &ICalendar, event: &ICalendarComponent, zone: Tz, around: When) -> Self {
        let like = date_of(event, &Property::Dtstart).filter(|(start, _)| start.has_time());
        let zones = Zones::of(calendar, zone, around.local() + TimeDelta::days(800));
        Self { zones, like: like.map(|(start, id)| (start.clone(), id.map(Into::into))), zone }
    }

    fn entry(&self, name: Property, when: When) -> ICalendarEntry {
        let seconds = |local: NaiveDateTime| local.and_utc().timestamp();
        let entry = ICalendarEntry::new(name);
        let (local, id) = match (when.time(), &self.like) {
            (None, _) => {
                let day = PartialDateTime::from_date_timestamp(seconds(when.local()));
                return entry.with_param(ICalendarParameter::value(ICalendarValueType::Date)).with_value(day);
            }
            (Some(time), Some((like, _))) if like.has_zone() => {
                return entry.with_value(PartialDateTime::from_utc_timestamp(time.timestamp()));
            }
            (Some(time), Some((like, id))) => (self.zones.get(like, id.as_deref()).to_local(time), id.clone()),
            (Some(_), None) => (when.local(), Some(self.zone.name().into())),
        };
        entry
            .with_param_opt(id.map(ICalendarParameter::tzid))
            .with_value(PartialDateTime::from_naive_timestamp(seconds(local)))
    }
}

impl Fields {
    /// From `now`, an event keeps its length, unless it gets an end or changes between a time and whole days.
    pub fn span(&self, now: Option<&CalendarEvent>) -> Result<(When, When)> {
        let start = self.start.or(now.map(|now| now.start)).context("start is missing.")?;
        let is_timed = |when: When| when.time().is_some();
        let kept = now.filter(|now| is_timed(now.start) == is_timed(start)).map(|now| now.end.since(now.start));
        let usual = if is_timed(start) { TimeDelta::hours(1) } else { TimeDelta::zero() };
        let end = self.end.unwrap_or(start.plus(kept.unwrap_or(usual)));
        ensure!(is_timed(start) == is_timed(end), "Give start and end both with a time, or both without.");
        ensure!(end.since(start) >= TimeDelta::zero(), "end is before start.");
        Ok((start, end))
    }

    fn write(&self, event: &mut ICalendarComponent, clock: &Clock, span: Option<(When, When)>) -> Result<()> {
        let texts = [
            (Property::Summary, &self.title),
            (Property::Location, &self.location),
            (Property::Description, &self.description),
        ];
        for (name, text) in texts {
            let Some(text) = text else { continue };
            set(event, ICalendarEntry::new(name).with_value(text.replace(|c: char| c.is_control() && c != '\n', "")));
        }
        if self.is_outside {
            set(event, ICalendarEntry::new(Property::Other(expand::OUTSIDE.into())).with_value("TRUE".to_owned()));
        }
        if let Some((start, end)) = span {
            let after_end = if end.time().is_some() { end } else { end.plus(TimeDelta::days(1)) };
            event.entries.retain(|entry| entry.name != Property::Duration);
            set(event, clock.entry(Property::Dtstart, start));
            set(event, clock.entry(Property::Dtend, after_end));
        }
        if let Some(rule) = &self.rule {
            set(event, parse_rule(rule)?);
        }
        let sequence = expand::sequence(event);
        set(
            event,
            ICalendarEntry::new(Property::Sequence).with_value(sequence.map_or(0, |number| number.saturating_add(1))),
        );
        set(
            event,
            ICalendarEntry::new(Property::Dtstamp)
                .with_value(PartialDateTime::from_utc_timestamp(clock::Clock::system().now().timestamp())),
        );
        Ok(())
    }
}

fn parse_rule(rule: &str) -> Result<ICalendarEntry> {
    let help = "repeat must be a rule such as FREQ=WEEKLY;INTERVAL=2;COUNT=10.";
    let rule = rule.trim().to_uppercase().replace("RRULE:", "");
    ensure!(rule.chars().all(|c| c.is_ascii_alphanumeric() || "=;,+-".contains(c)), help);
    let calendar = parse(&format!("BEGIN:VCALENDAR\r\nRRULE:{rule}\r\nEND:VCALENDAR\r\n"))?;
    let is_rule = |entry: &ICalendarEntry| matches!(entry.values.first(), Some(ICalendarValue::RecurrenceRule(_)));
    calendar.components.into_iter().flat_map(|it| it.entries).find(is_rule).context(help)
}

fn push(calendar: &mut ICalendar, component: ICalendarComponent) -> Result<()> {
    let id = calendar.components.len().try_into()?;
    calendar.components.first_mut().context("The event cannot be read.")?.component_ids.push(id);
    calendar.components.push(component);
    Ok(())
}

/// Also checks that it reads back, on the day of `start`.
fn finish(mut calendar: ICalendar, start: When, zone: Tz) -> Result<String> {
    calendar.add_missing_timezones();
    let text = calendar.to_string();
    let (_, problems) = expand::events(&parse(&text)?, start.day(), start.day(), zone, &[]);
    match problems.iter().find(|problem| problem.contains(expand::LEFT_OUT)) {
        Some(problem) => bail!("Nothing was done: {problem}."),
        None => Ok(text),
    }
}

/// Returns its UID and its text.
pub fn new_event(fields: &Fields, zone: Tz) -> Result<(String, String)> {
    ensure!(fields.title.is_some(), "title is missing.");
    let (uid, span) = (random::hex(16)?, fields.span(None)?);
    let mut calendar = parse("BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Evie//EN\r\nEND:VCALENDAR\r\n")?;
    let mut event = ICalendarComponent::new(ICalendarComponentType::VEvent);
    event.add_uid(&uid);
    let clock = Clock::of(&calendar, &event, zone, span.0);
    fields.write(&mut event, &clock, Some(span))?;
    push(&mut calendar, event)?;
    Ok((uid, finish(calendar, span.0, zone)?))
}

/// The text with one occurrence or the whole series changed or, without `fields`, removed. `None` if nothing is left.
pub fn changed(
    text: &str,
    event: &CalendarEvent,
    is_whole: bool,
    fields: Option<&Fields>,
    zone: Tz,
) -> Result<Option<String>> {
    let mut calendar = parse(text)?;
    let has_guests =
        calendar.components.iter().any(|it| it.component_type.is_event() && it.has_property(&Property::Attendee));
    ensure!(
        !has_guests,
        "That event has attendees, whom the server would write to. The user must change it in their calendar app."
    );
    let is_range = |entry: &ICalendarEntry| entry.has_parameter(&ICalendarParameterName::Range);
    let is_split = calendar.components.iter().flat_map(|it| &it.entries).any(is_range);
    ensure!(
        !is_split,
        "That series changes from some date on, which I cannot edit. The user must change it in their calendar app."
    );
    let is_master = |it: &ICalendarComponent| it.component_type.is_event() && !it.is_recurrence_override();
    let master = calendar.components.iter().position(is_master).unwrap_or(event.component);
    let mut series = calendar.components.get(master).context("The event cannot be read.")?.clone();
    let clock = Clock::of(&calendar, &series, zone, event.start);
    let is_whole = is_whole || !series.is_recurrent();
    let span = fields.map(|fields| fields.span(Some(event))).transpose()?;
    let mut target = master;
    match (fields, is_whole) {
        (None, true) => return Ok(None),
        (None, false) => series.entries.push(clock.entry(Property::Exdate, event.original)),
        (Some(fields), true) if !series.is_recurrent() => fields.write(&mut series, &clock, span)?,
        (Some(fields), true) => {
            let moves = fields.start.is_some() || fields.end.is_some();
            let span = match span {
                Some(span) if moves => Some(span_of_series(&calendar, &series, event, span, zone)?),
                _ => None,
            };
            let written = |it: &ICalendarComponent| Some(date_of(it, &Property::Dtstart)?.0.to_date_time()?.date_time);
            let before = written(&series);
            fields.write(&mut series, &clock, span)?;
            if let (Some(before), Some(after), None) = (before, written(&series), &fields.rule) {
                shift_until(&mut series, after - before);
            }
            let texts = Fields { rule: None, ..fields.clone() };
            for moved in calendar.components.iter_mut().filter(|it| it.is_recurrence_override()) {
                texts.write(moved, &clock, None)?;
            }
        }
        (Some(fields), false) => {
            ensure!(fields.rule.is_none(), "repeat is for the whole series; add series: true.");
            series = calendar.components.get(event.component).context("The event cannot be read.")?.clone();
            series.entries.retain(|entry| !REPEATING.contains(&entry.name));
            target = if event.component == master { calendar.components.len() } else { event.component };
            set(&mut series, clock.entry(Property::RecurrenceId, event.original));
            fields.write(&mut series, &clock, span)?;
        }
    }
    match calendar.components.get_mut(target) {
        Some(place) => *place = series,
        // It shares the series' alarms, which are written once for each.
        None => push(&mut calendar, series)?,
    }
    if fields.is_none() && event.component != master {
        calendar.remove_component_ids(&[event.component.try_into()?]);
    }
    finish(calendar, event.start, zone).map(Some)
}

/// UNTIL is often the very start of the last occurrence, which a later hour would drop.
fn shift_until(series: &mut ICalendarComponent, by: TimeDelta) {
    for value in series.entries.iter_mut().flat_map(|entry| &mut entry.values) {
        let ICalendarValue::RecurrenceRule(rule) = value else { continue };
        let Some(until) = rule.until.as_mut().filter(|until| until.has_time()) else { continue };
        let Some(seconds) = until.to_date_time().map(|it| (it.date_time + by).and_utc().timestamp()) else { continue };
        *until = match until.has_zone() {
            true => PartialDateTime::from_utc_timestamp(seconds),
            false => PartialDateTime::from_naive_timestamp(seconds),
        };
    }
}

/// The first occurrence, at the time of day and with the length of `span`.
fn span_of_series(
    calendar: &ICalendar,
    series: &ICalendarComponent,
    event: &CalendarEvent,
    (start, end): (When, When),
    zone: Tz,
) -> Result<(When, When)> {
    let has_exceptions =
        series.has_property(&Property::Exdate) || calendar.components.iter().any(|it| it.is_recurrence_override());
    let advice = "Only the time of day of a series without exceptions can be moved. Else end this series, with series and a repeat that has UNTIL, and add a new one.";
    ensure!(!has_exceptions && start.day() == event.start.day(), advice);
    let written = date_of(series, &Property::Dtstart)
        .and_then(|(first, _)| first.to_date_time())
        .context(advice)?
        .date_time
        .date();
    let day = TimeDelta::days(1);
    let first =
        expand::events(calendar, written - day, written + day, zone, &[]).0.first().context(advice)?.start.day();
    let first = match start {
        When::Day(_) => When::Day(first),
        When::At(time) => When::At(timing::in_zone(first.and_time(time.time()), zone)?.with_timezone(&zone)),
    };
    Ok((first, first.plus(end.since(start))))
}
