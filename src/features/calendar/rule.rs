//! Follows an RRULE in local time.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use calcard::{
    common::{PartialDateTime, timezone::Tz as NamedZone},
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarFrequency, ICalendarProperty as Property,
        ICalendarRecurrenceRule, ICalendarValue,
    },
};
use chrono::{NaiveDateTime, TimeDelta};

use super::zones::Zone;

/// Of one rule: a century of days.
const MAX_REPEATS: usize = 40_000;
const MAX_RULES: usize = 4;

/// A later start that gives the same occurrences from `first` on. So an hourly series need not be followed for years.
fn skip_ahead(rule: &ICalendarRecurrenceRule, start: NaiveDateTime, first: NaiveDateTime) -> NaiveDateTime {
    let unit = match rule.freq {
        _ if rule.count.is_some_and(|count| count > 0) => return start,
        ICalendarFrequency::Secondly => 1,
        ICalendarFrequency::Minutely => 60,
        ICalendarFrequency::Hourly => 3600,
        ICalendarFrequency::Daily => 86_400,
        _ => return start,
    };
    let period = unit * i64::from(rule.interval.unwrap_or(1).max(1));
    // The period in which it lands is cut short, so it lands one early.
    let skipped = ((first - start).num_seconds() / period - 1).max(0);
    start + TimeDelta::seconds(skipped * period)
}

/// The local times at which a component starts: at least those in `span`, and always its own start.
pub fn repeats(
    component: &ICalendarComponent,
    start: NaiveDateTime,
    span: RangeInclusive<NaiveDateTime>,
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
        let end = own_end.map_or(*span.end(), |end| end.min(*span.end()));
        let start = skip_ahead(&rule, start, *span.start());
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
