//! Times, durations and recurrences, as people type them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use serde_json::{Value, json};

pub type Time = DateTime<Utc>;

const MAX_DURATION: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub enum Timing {
    Cron(Box<Cron>),
    /// Time that passes, whatever the clocks do.
    Every(Duration),
    /// Days and months of the calendar, which keep the local time of day.
    Calendar(Period),
    At(Time),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub months: u32,
    pub days: u32,
    /// With months and years of average length.
    pub average: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cron {
    text: String,
    parsed: croner::Cron,
}

impl Cron {
    pub fn next_after(&self, time: Time, zone: Tz) -> Option<Time> {
        let local = time.trunc_subsecs(0).with_timezone(&zone);
        self.parsed.find_next_occurrence(&local, false).ok().map(|next| next.to_utc())
    }

    /// Such as `At 12:00, on Monday.`
    pub fn sentence(&self) -> String {
        self.parsed.describe()
    }
}

impl TryFrom<String> for Cron {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        // As in crontab, `30 2,14 * * *` runs once on the night that the clocks change.
        let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).sloppy_ranges(true);
        let pattern = if text.eq_ignore_ascii_case("@midnight") { "@daily" } else { &text };
        // Also as in crontab, the two day fields are alternatives unless one starts with `*`.
        let mut days = pattern.split(' ').rev().step_by(2).take(2);
        let parser = parser.dom_and_dow(days.any(|field| field.starts_with('*')));
        let parsed = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern).map_err(|error| {
            anyhow!("{text:?} is not a cron expression ({error}); write five fields, such as \"30 7 * * MON-FRI\"")
        })?;
        Ok(Self { text, parsed })
    }
}

impl Timing {
    pub fn cron(text: &str, now: Time) -> Result<Self> {
        let cron = Cron::try_from(text.to_owned())?;
        ensure!(cron.next_after(now, Tz::UTC).is_some(), "the cron expression {text:?} never fires");
        Ok(Self::Cron(Box::new(cron)))
    }

    /// Whole days, weeks, months and years are those of the calendar. `week` alone is one.
    pub fn every(text: &str) -> Result<Self> {
        check_unit_is_clear(text)?;
        let mut plain = text.trim().to_lowercase().replace(" and ", " ").replace(", ", " ");
        if ["minute", "hour", "day", "week", "month", "year"].contains(&plain.as_str()) {
            plain.insert(0, '1');
        }
        let average = parse_duration(&plain)?;
        let numbers = plain.split(|c: char| c.is_alphabetic()).map(str::trim).filter(|number| !number.is_empty());
        let units = plain.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty());
        let mut period = Period { months: 0, days: 0, average };
        for (number, unit) in numbers.zip(units) {
            match (number.parse::<u32>(), unit.chars().next()) {
                (Ok(days), Some('d')) => period.days += days,
                (Ok(weeks), Some('w')) => period.days += 7 * weeks,
                (Ok(months), _) if unit.starts_with("month") => period.months += months,
                (Ok(years), Some('y')) => period.months += 12 * years,
                _ => return Ok(Self::Every(average)),
            }
        }
        Ok(Self::Calendar(period))
    }

    /// It is stored, to tell whether the timing has changed. So it must stay as it is.
    pub fn key(&self) -> Value {
        match self {
            Self::Cron(cron) => json!({ "cron": cron.text }),
            Self::Every(average) | Self::Calendar(Period { average, .. }) => json!({ "every": average }),
            Self::At(time) => json!({ "at": time }),
        }
    }

    pub fn is_once(&self) -> bool {
        matches!(self, Self::At(_))
    }

    /// As the API has it.
    pub fn describe(&self) -> String {
        match self {
            Self::Cron(cron) => format!("cron {}", cron.text),
            Self::Every(period) | Self::Calendar(Period { average: period, .. }) => {
                format!("every {}", humantime::format_duration(*period))
            }
            Self::At(_) => "once".into(),
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    check_unit_is_clear(text)?;
    let plain = text.trim().to_lowercase().replace(" and ", " ").replace(", ", " ");
    let duration = humantime::parse_duration(&plain).map_err(|_| {
        anyhow!("{text:?} is not a duration; write it with a unit, such as \"90s\", \"1h30m\" or \"2 hours\"")
    })?;
    ensure!(!duration.is_zero(), "the duration must be more than zero");
    ensure!(duration <= MAX_DURATION, "the duration must be under 100 years");
    Ok(duration)
}

/// Units are read in any letter case, but many programs take `M` for months.
fn check_unit_is_clear(text: &str) -> Result<()> {
    let is_unclear = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M");
    ensure!(!is_unclear, "in {text:?}, M could be minutes or months; write \"min\" or \"months\"");
    Ok(())
}

pub fn parse_zone(text: &str) -> Result<Tz> {
    Tz::from_str_insensitive(text.trim()).map_err(|_| {
        let city = |zone: &Tz| zone.name().rsplit('/').next().unwrap_or_default().to_lowercase();
        let typed = text.rsplit('/').next().unwrap_or_default().to_lowercase();
        let distance = |zone: &&Tz| strsim::levenshtein(&typed, &city(zone));
        let cities = chrono_tz::TZ_VARIANTS.iter().filter(|zone| !zone.name().contains("GMT"));
        let like = cities.min_by_key(distance).filter(|zone| distance(zone) <= 2);
        anyhow!("{text:?} is not a time zone; use a name such as \"{}\"", like.unwrap_or(&Tz::Europe__London))
    })
}

/// Far from the ends of chrono's range, where its arithmetic panics.
pub fn is_usual_day(day: &NaiveDate) -> bool {
    (0..=9999).contains(&day.year())
}

/// A date and time, in `zone` unless it carries an offset.
pub fn parse_time(text: &str, zone: Tz) -> Result<Time> {
    let plain = text.trim().to_uppercase().replace(" UTC", "Z").replace('T', " ");
    let formats = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d %I:%M %p"];
    for format in formats {
        if let Ok(time) = DateTime::parse_from_str(&plain, &format!("{format} %#z"))
            && is_usual_day(&time.naive_utc().date())
        {
            return Ok(time.to_utc());
        }
        if let Ok(local) = NaiveDateTime::parse_from_str(&plain, format)
            && is_usual_day(&local.date())
        {
            return in_zone(local, zone);
        }
    }
    bail!("{text:?} is not a date and time; write it as \"2027-03-01 17:00\"")
}

/// A time as people type it. A date alone is that day at `time_of_day`.
pub fn parse_time_or_day(text: &str, time_of_day: NaiveTime, zone: Tz) -> Result<Time> {
    match text.trim().parse().ok().filter(is_usual_day) {
        Some(day) => in_zone(day.and_time(time_of_day), zone),
        None => parse_time(text, zone),
    }
}

/// A time that happens twice is the first of the two; one that the clocks skip is the end of the gap.
pub fn in_zone(local: NaiveDateTime, zone: Tz) -> Result<Time> {
    let mut tries = (0..=24 * 60).filter_map(|minutes| local.checked_add_signed(TimeDelta::minutes(minutes)));
    let found = tries.find_map(|local| zone.from_local_datetime(&local).earliest());
    found.map(|time| time.to_utc()).with_context(|| format!("{local} does not exist in {zone}"))
}

pub fn day(time: Time, zone: Tz) -> NaiveDate {
    time.with_timezone(&zone).date_naive()
}

pub fn next_midnight(now: Time, zone: Tz) -> Option<Time> {
    in_zone(day(now, zone).succ_opt()?.and_time(NaiveTime::MIN), zone).ok()
}

/// `Mon 2027-03-01 17:00`.
pub fn local(time: Time, zone: Tz) -> String {
    time.with_timezone(&zone).format("%a %Y-%m-%d %H:%M").to_string()
}

/// `time`, or for an interval the last time up to it that is a whole number of periods from `anchor`.
pub fn in_rhythm(timing: &Timing, anchor: Time, time: Time) -> Time {
    let Timing::Every(period) = timing else { return time };
    let (passed, period) = ((time - anchor).num_milliseconds(), (period.as_millis() as i64).max(1));
    anchor + TimeDelta::milliseconds(passed - passed.rem_euclid(period))
}

/// `Mon 1 Mar`, with its year unless that is this one.
pub fn day_words(time: Time, now: Time, zone: Tz) -> String {
    let then = day(time, zone);
    then.format(if then.year() == day(now, zone).year() { "%a %-d %b" } else { "%a %-d %b %Y" }).to_string()
}

/// `Mon 1 Mar at 17:00`. It holds on whichever day it is read.
pub fn moment(time: Time, now: Time, zone: Tz) -> String {
    format!("{} at {}", day_words(time, now, zone), time.with_timezone(&zone).format("%H:%M"))
}

/// A time in words, which say "today" or "tomorrow" where that applies.
pub fn near_moment(time: Time, now: Time, zone: Tz) -> String {
    let clock = time.with_timezone(&zone).format("%H:%M");
    match (day(time, zone) - day(now, zone)).num_days() {
        0 => format!("today at {clock}"),
        1 => format!("tomorrow at {clock}"),
        _ => moment(time, now, zone),
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::Europe::Berlin;

    use super::*;

    #[test]
    fn times_and_durations_are_read_as_typed() {
        let five = parse_time("2027-03-01T16:00:00Z", Berlin).unwrap();
        for text in [
            "2027-03-01 17:00",
            "2027-03-01t17:00",
            "2027-03-01 18:00+02:00",
            "2027-3-1 5:00 pm",
            "2027-03-01 16:00 UTC",
        ] {
            assert_eq!(parse_time(text, Berlin).unwrap(), five, "{text}");
        }
        for (text, seconds) in [
            ("90s", 90),
            ("1h30m", 5400),
            ("2 hours", 7200),
            ("15MIN", 900),
            ("1 Hour and 5 min", 3900),
            ("1.5h", 5400),
        ] {
            assert_eq!(parse_duration(text).unwrap().as_secs(), seconds, "{text}");
        }
        assert!(parse_duration("6M").is_err() && Timing::every("1y 6 M").is_err());
        assert!(parse_duration("15").is_err() && parse_time("01/03/2027 17:00", Berlin).is_err());
        assert!(Timing::cron("0 0 30 2 *", five).unwrap_err().to_string().contains("never fires"));
    }
}
