//! The times at which a schedule fires, and how a person would say them.

use chrono::{Datelike, Days, Months, SubsecRound, TimeDelta};
use chrono_tz::Tz;

use crate::sys::{
    text,
    timing::{self, Period, Time, Timing, day_words, moment},
};

/// Where a repeating schedule begins and ends. Both times are included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub start: Option<Time>,
    pub until: Option<Time>,
    /// Counted from the first time, whether or not each was sent.
    pub count: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Series<'a> {
    timing: &'a Timing,
    zone: Tz,
    bounds: Bounds,
    /// When the schedule was made. Without a start, its first time is the one after this.
    since: Time,
    last: Option<Time>,
}

impl<'a> Series<'a> {
    pub fn new(timing: &'a Timing, zone: Tz, bounds: Bounds, since: Time) -> Self {
        let endless = Self { timing, zone, bounds, since, last: None };
        let counted = bounds.count.and_then(|count| endless.after(endless.before_first()).take(count as usize).last());
        Self { last: counted.into_iter().chain(bounds.until).min(), ..endless }
    }

    fn before_first(&self) -> Time {
        self.bounds.start.map_or(self.since, |start| start - TimeDelta::milliseconds(1))
    }

    /// The first time strictly after `time`.
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let Bounds { start, count, .. } = self.bounds;
        let time = if self.timing.is_once() { time } else { time.max(self.before_first()) };
        let anchor = start.unwrap_or(self.since);
        let next = match self.timing {
            Timing::At(at) => (*at > time).then_some(*at),
            Timing::Cron(cron) => cron.next_after(time, self.zone),
            Timing::Calendar(period) => self.next_in_calendar(*period, anchor, time),
            // A plain interval counts from its last run, or from the end of a pause.
            Timing::Every(period) if start.is_none() && count.is_none() => {
                time.checked_add_signed(TimeDelta::from_std(*period).ok()?)
            }
            Timing::Every(period) => {
                let period = TimeDelta::from_std(*period).ok()?.num_milliseconds().max(1);
                let steps = (time - anchor).num_milliseconds().div_euclid(period) + 1;
                anchor.checked_add_signed(TimeDelta::milliseconds(steps * period))
            }
        };
        next.filter(|next| self.last.is_none_or(|last| *next <= last))
    }

    /// Each is counted from the anchor, so that a short month or a clock change does not shift the later ones.
    fn next_in_calendar(&self, period: Period, anchor: Time, time: Time) -> Option<Time> {
        let first = anchor.trunc_subsecs(0).with_timezone(&self.zone).naive_local();
        let passed =
            u32::try_from((time - anchor).num_seconds().max(0) as u64 / period.average.as_secs().max(1)).ok()?;
        let nth = |n: u32| {
            let local = first.checked_add_months(Months::new(n.checked_mul(period.months)?))?;
            timing::in_zone(local.checked_add_days(Days::new(u64::from(n) * u64::from(period.days)))?, self.zone).ok()
        };
        (passed.saturating_sub(2)..).map_while(nth).find(|next| *next > time)
    }

    pub fn after(self, time: Time) -> impl Iterator<Item = Time> + 'a {
        std::iter::successors(self.next_after(time), move |time| self.next_after(*time))
    }

    /// Such as `every 2 weeks on Tuesday at 19:00, until Mon 1 Mar`. `reader` is the zone of whoever reads it.
    pub fn words(&self, now: Time, reader: Tz) -> String {
        let first = self.bounds.start.unwrap_or(self.since).with_timezone(&self.zone);
        let every = |count: u32, unit: &str| {
            format!("every {}", if count == 1 { unit.into() } else { text::count(count as usize, unit) })
        };
        let mut words = match self.timing {
            Timing::At(time) => return moment(*time, now, reader),
            Timing::Cron(cron) => cron_words(&cron.sentence()),
            Timing::Every(period) => match u32::try_from(period.as_secs()).unwrap_or(u32::MAX) {
                seconds if seconds % 3600 == 0 => every(seconds / 3600, "hour"),
                seconds if seconds % 60 == 0 => every(seconds / 60, "minute"),
                seconds => every(seconds, "second"),
            },
            Timing::Calendar(Period { months, days, .. }) => {
                let rhythm = match (months, days) {
                    (0, days) if days % 7 == 0 => format!("{} on {}", every(days / 7, "week"), first.format("%A")),
                    (0, days) => every(*days, "day"),
                    (months, 0) if months % 12 == 0 => {
                        format!("{} on {}", every(months / 12, "year"), first.format("%-d %B"))
                    }
                    (months, 0) => format!("{} on day {}", every(*months, "month"), first.day()),
                    (months, days) => format!("{} and {}", every(*months, "month"), text::count(*days as usize, "day")),
                };
                format!("{rhythm} at {}", first.format("%H:%M"))
            }
        };
        if self.zone != reader && !matches!(self.timing, Timing::Every(_)) {
            words += &format!(" ({})", self.zone);
        }
        words.extend(self.bounds.count.map(|count| format!(", {}", text::count(count as usize, "time"))));
        words.extend(self.last.map(|last| format!(", until {}", day_words(last, now, self.zone))));
        words
    }
}

/// Turns the commonest of croner's sentences around: `At 12:00, on Monday.`
fn cron_words(sentence: &str) -> String {
    let sentence =
        sentence.trim_end_matches('.').replace("Monday, Tuesday, Wednesday, Thursday, and Friday", "weekday");
    let fixed = sentence.strip_prefix("At ").filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    match fixed.map(|rest| rest.split_once(", on ").ok_or(rest)) {
        Some(Err(time)) if !time.contains(' ') => format!("every day at {time}"),
        Some(Ok((time, days))) if days.starts_with("day ") && !days.contains(", in ") => {
            format!("every month on {days} at {time}")
        }
        Some(Ok((time, days))) if days.starts_with("the ") || days.starts_with("day ") => {
            format!("on {days} at {time}")
        }
        Some(Ok((time, days))) => format!("every {days} at {time}"),
        _ => sentence.replacen("At every", "every", 1).replacen("At ", "at ", 1).replacen("Every", "every", 1),
    }
}

#[cfg(test)]
mod tests {
    use chrono::Timelike;
    use chrono_tz::Europe::Berlin;
    use proptest::prelude::*;

    use super::*;

    fn at(text: &str) -> Time {
        timing::parse_time(text, Berlin).unwrap()
    }

    fn timing_of(text: &str) -> Timing {
        Timing::every(text).or_else(|_| Timing::cron(text, at("2027-01-01 00:00"))).unwrap()
    }

    fn times(text: &str, bounds: Bounds) -> Vec<String> {
        let (timing, made) = (timing_of(text), at("2027-01-01 12:00"));
        let show = |time: Time| time.with_timezone(&Berlin).format("%m-%d %H:%M").to_string();
        Series::new(&timing, Berlin, bounds, made).after(made).take(4).map(show).collect()
    }

    fn from(start: &str) -> Bounds {
        Bounds { start: Some(at(start)), ..Bounds::default() }
    }

    #[test]
    fn the_calendar_keeps_the_time_of_day_and_comes_back_to_its_day() {
        assert_eq!(
            times("1 month", from("2027-01-31 09:00")),
            ["01-31 09:00", "02-28 09:00", "03-31 09:00", "04-30 09:00"]
        );
        assert_eq!(
            times("day", from("2027-03-27 02:30")),
            ["03-27 02:30", "03-28 03:00", "03-29 02:30", "03-30 02:30"]
        );
        assert_eq!(times("2w", from("2020-01-07 19:00")), ["01-12 19:00", "01-26 19:00", "02-09 19:00", "02-23 19:00"]);
        assert_eq!(times("24h", from("2027-03-27 09:00"))[..2], ["03-27 09:00", "03-28 10:00"]);
        assert_eq!(times("1 month", Bounds::default())[..2], ["02-01 12:00", "03-01 12:00"]);
    }

    #[test]
    fn a_series_ends_at_its_count_or_its_last_time() {
        let two = Bounds { count: Some(2), ..Bounds::default() };
        assert_eq!(times("8h", two), ["01-01 20:00", "01-02 04:00"]);
        assert_eq!(times("0 9 L * *", two), ["01-31 09:00", "02-28 09:00"]);
        let until = Bounds { until: Some(at("2027-03-09 19:00")), ..from("2027-02-09 19:00") };
        assert_eq!(times("0 19 * * TUE#2", until), ["02-09 19:00", "03-09 19:00"]);
        assert_eq!(times("1d", Bounds { count: Some(3), ..from("2026-12-31 13:00") }), ["01-01 13:00", "01-02 13:00"]);
    }

    #[test]
    fn a_series_is_said_in_plain_words() {
        let now = at("2027-01-01 12:00");
        for (text, words) in [
            ("0 19 * * TUE#2", "on the 2nd Tuesday of the month at 19:00"),
            ("0 9 L * *", "on the last day of the month at 09:00"),
            ("30 7 * * MON-FRI", "every weekday at 07:30"),
            ("0 9 * * *", "every day at 09:00"),
            ("0 9 15 * *", "every month on day 15 at 09:00"),
            ("*/15 * * * *", "every 15 minutes"),
            ("2 weeks", "every 2 weeks on Friday at 12:00"),
            ("1y", "every year on 1 January at 12:00"),
            ("1h30m", "every 90 minutes"),
        ] {
            assert_eq!(Series::new(&timing_of(text), Berlin, Bounds::default(), now).words(now, Berlin), words);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn asking_from_any_time_gives_the_same_series(
            text in prop::sample::select(vec!["1d", "10d", "3w", "1 month", "5 months", "1 month 3 days", "7h"]),
            day in 0..365_i64,
            minutes in 0..3_000_000_i64,
        ) {
            let (timing, start) = (timing_of(text), at("2027-01-01 09:00") + TimeDelta::days(day));
            let series = Series::new(&timing, Berlin, Bounds { start: Some(start), ..Bounds::default() }, start);
            let time = start + TimeDelta::minutes(minutes);
            let next = series.next_after(time).unwrap();
            prop_assert_eq!(Some(next), series.after(start).find(|next| *next > time));
            prop_assert!(text == "7h" || next.with_timezone(&Berlin).hour() == start.with_timezone(&Berlin).hour());
        }
    }
}
