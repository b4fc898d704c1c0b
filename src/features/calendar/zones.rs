//! What a calendar's time zones mean: IANA's and Windows' names, and zones that only the file defines.

use std::collections::HashMap;

use calcard::{
    common::{PartialDateTime, timezone::Tz as NamedZone},
    icalendar::{ICalendar, ICalendarComponent, ICalendarProperty as Property},
};
use chrono::{NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use super::{
    expand::{self, date_of},
    rule,
};
use crate::sys::timing::Time;

pub enum Zone {
    Named(Tz),
    /// Each offset with the local time from which it holds, in order.
    Offsets(Vec<(NaiveDateTime, TimeDelta)>),
}

impl Zone {
    /// As RFC 5545 has it, a time that the clocks skip has the offset from before.
    pub fn to_utc(&self, local: NaiveDateTime) -> Time {
        let offset = match self {
            Self::Named(zone) => {
                let at = |local| zone.offset_from_local_datetime(&local).earliest();
                let offset = at(local).or_else(|| at(local - TimeDelta::days(1)));
                TimeDelta::seconds(offset.map_or(0, |offset| offset.fix().local_minus_utc()).into())
            }
            Self::Offsets(offsets) => {
                let holding = offsets.partition_point(|(from, _)| *from <= local).saturating_sub(1);
                offsets.get(holding).map(|(_, offset)| *offset).unwrap_or_default()
            }
        };
        (local - offset).and_utc()
    }

    fn fixed(seconds: i32) -> Self {
        Self::Offsets(vec![(NaiveDateTime::MIN, TimeDelta::seconds(seconds.into()))])
    }

    /// Near a clock change, it may be an hour off for a zone that only the file defines.
    pub fn to_local(&self, time: Time) -> NaiveDateTime {
        match self {
            Self::Named(zone) => time.with_timezone(zone).naive_local(),
            Self::Offsets(_) => time.naive_utc() + (time - self.to_utc(time.naive_utc())),
        }
    }
}

/// By TZID, every zone that the calendar uses and that can be made sense of.
pub struct Zones {
    by_id: HashMap<String, Zone>,
    utc: Zone,
    /// For dates, and times without a zone.
    local: Zone,
}

impl Zones {
    /// They hold up to `until`.
    pub fn of(calendar: &ICalendar, local: Tz, until: NaiveDateTime) -> Self {
        let names = calendar.build_tz_resolver();
        let mut by_id = HashMap::new();
        for id in calendar.components.iter().flat_map(|it| &it.entries).filter_map(|entry| entry.tz_id()) {
            if by_id.contains_key(id) {
                continue;
            }
            let is_it = |zone: &&ICalendarComponent| expand::text_of(zone, &Property::Tzid) == id;
            let defined = || defined(calendar, calendar.timezones().find(is_it)?, until);
            let zone = match names.resolve(id) {
                // A name such as "(UTC+01:00) Amsterdam" is only guessed at, so there the file knows better.
                Some(NamedZone::Tz(zone)) if id.starts_with('(') => defined().or(Some(Zone::Named(zone))),
                Some(NamedZone::Tz(zone)) => Some(Zone::Named(zone)),
                Some(NamedZone::Fixed(offset)) => defined().or(Some(Zone::fixed(offset.local_minus_utc()))),
                _ => defined(),
            };
            by_id.extend(zone.map(|zone| (id.to_owned(), zone)));
        }
        Self { by_id, utc: Zone::fixed(0), local: Zone::Named(local) }
    }

    /// The zone of a value whose property has this TZID. One that is unknown is taken for the user's.
    pub fn get(&self, value: &PartialDateTime, id: Option<&str>) -> &Zone {
        match id.and_then(|id| self.by_id.get(id)) {
            _ if !value.has_time() => &self.local,
            _ if value.has_zone() => &self.utc,
            zone => zone.unwrap_or(&self.local),
        }
    }

    pub fn knows(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }
}

fn defined(calendar: &ICalendar, zone: &ICalendarComponent, until: NaiveDateTime) -> Option<Zone> {
    let mut offsets = Vec::new();
    for part in zone.component_ids.iter().filter_map(|id| calendar.component_by_id(*id)) {
        let to = part.property(&Property::Tzoffsetto)?.values.first()?.as_partial_date_time()?;
        let minutes = i64::from(to.tz_hour?) * 60 + i64::from(to.tz_minute.unwrap_or(0));
        let offset = TimeDelta::minutes(if to.tz_minus { -minutes } else { minutes });
        let start = date_of(part, &Property::Dtstart)?.0.to_date_time()?.date_time;
        let mut starts = rule::repeats(part, start, start..=until, &Zone::fixed(0)).ok()?;
        let more = part.properties(&Property::Rdate).flat_map(|entry| &entry.values);
        starts.extend(more.filter_map(|value| Some(value.as_partial_date_time()?.to_date_time()?.date_time)));
        offsets.extend(starts.into_iter().map(|start| (start, offset)));
    }
    offsets.sort();
    (!offsets.is_empty()).then_some(Zone::Offsets(offsets))
}
