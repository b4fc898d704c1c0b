//! The Tasks plug-in's rules for repeating, such as "every 2 weeks on Monday" or "every month on the last Friday".

use chrono::{Datelike, Days, Month, Months, NaiveDate, Weekday};

/// A rule that finds no day in this many never will.
const MAX_DAYS: usize = 40 * 366;

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Day,
    Week,
    Month,
    Year,
}

pub struct Recurrence {
    interval: u32,
    unit: Unit,
    months: Vec<u32>,
    /// Each with its place in the month, if it has one. Here and in `days`, -1 is the last.
    weekdays: Vec<(Option<i32>, Weekday)>,
    days: Vec<i32>,
    /// It counts from the day on which the task was done.
    when_done: bool,
}

fn ordinal(word: &str) -> Option<i32> {
    let spelt = ["first", "second", "third", "fourth", "fifth"].iter().zip(1..).find(|(name, _)| **name == word);
    let number = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)?.parse().ok());
    spelt.map(|(_, place)| place).or(number).filter(|place| (1..=31).contains(place))
}

impl Recurrence {
    /// `None` if any word of it is unknown.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let mut words = text.strip_prefix("every ")?.split([' ', ',']).filter(|word| !word.is_empty());
        let mut rule =
            Self { interval: 1, unit: Unit::Day, months: vec![], weekdays: vec![], days: vec![], when_done: false };
        let mut unit = None;
        // It belongs to the weekday that follows it, or else is a day of the month.
        let mut place: Option<i32> = None;
        while let Some(word) = words.next() {
            if word == "last" {
                place = Some(-place.unwrap_or(1));
                continue;
            }
            let singular = word.strip_suffix('s').unwrap_or(word);
            if let Ok(weekday) = singular.parse() {
                rule.weekdays.push((place.take(), weekday));
                continue;
            }
            rule.days.extend(place.take());
            match singular {
                "on" | "the" | "and" | "in" | "of" => {}
                "when" if words.next() == Some("done") => rule.when_done = true,
                "other" => rule.interval = 2,
                "day" if !rule.days.is_empty() => {}
                "day" => unit = Some(Unit::Day),
                "week" => unit = Some(Unit::Week),
                "month" => unit = Some(Unit::Month),
                "year" => unit = Some(Unit::Year),
                "weekday" => rule.weekdays.extend((0..5).filter_map(|day| Some((None, Weekday::try_from(day).ok()?)))),
                _ if let Ok(month) = word.parse::<Month>() => rule.months.push(month.number_from_month()),
                _ if let Ok(interval @ 1..=1000) = word.parse()
                    && unit.is_none() =>
                {
                    rule.interval = interval
                }
                _ => place = Some(ordinal(word)?),
            }
        }
        rule.days.extend(place);
        rule.unit = match unit {
            Some(unit) => unit,
            None if !rule.months.is_empty() => Unit::Year,
            None if rule.weekdays.iter().any(|(place, _)| place.is_none()) => Unit::Week,
            None if !rule.days.is_empty() || !rule.weekdays.is_empty() => Unit::Month,
            None => return None,
        };
        Some(rule)
    }

    /// The day after `day` on which the task comes again.
    pub fn next(&self, day: NaiveDate, today: NaiveDate) -> Option<NaiveDate> {
        let from = if self.when_done { today } else { day };
        if !(self.months.is_empty() && self.weekdays.is_empty() && self.days.is_empty()) {
            return from.iter_days().skip(1).take(MAX_DAYS).find(|day| self.is_on(*day, from));
        }
        // A month that is too short gets its last day.
        match self.unit {
            Unit::Day => from.checked_add_days(Days::new(self.interval.into())),
            Unit::Week => from.checked_add_days(Days::new(7 * u64::from(self.interval))),
            Unit::Month => from.checked_add_months(Months::new(self.interval)),
            Unit::Year => from.checked_add_months(Months::new(12 * self.interval)),
        }
    }

    fn is_on(&self, day: NaiveDate, from: NaiveDate) -> bool {
        let period = |day: NaiveDate| match self.unit {
            Unit::Day => day.num_days_from_ce(),
            // The first day of the era was a Monday.
            Unit::Week => (day.num_days_from_ce() - 1).div_euclid(7),
            Unit::Month => day.year() * 12 + day.month() as i32,
            Unit::Year => day.year(),
        };
        let from_start = day.day() as i32;
        let from_end = i32::from(day.num_days_in_month()) - from_start + 1;
        let is_in_place = |place: i32| place == (from_start + 6) / 7 || -place == (from_end + 6) / 7;
        let is_weekday =
            |(place, weekday): &(Option<i32>, Weekday)| *weekday == day.weekday() && place.is_none_or(is_in_place);
        let is_its_day = match self.weekdays.is_empty() && self.days.is_empty() {
            true => day.day() == from.day(),
            false => {
                self.weekdays.iter().any(is_weekday) || self.days.iter().any(|it| [from_start, -from_end].contains(it))
            }
        };
        let is_its_month = self.months.is_empty() || self.months.contains(&day.month());
        is_its_day && is_its_month && (period(day) - period(from)) % self.interval as i32 == 0
    }
}
