//! A line with a checkbox, in the syntax of Obsidian's Tasks, Reminder and Dataview plug-ins.

use std::{ops::Range, sync::LazyLock};

use anyhow::{Context, Result};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use regex::{Captures, Regex};

use super::{link, recurrence::Recurrence};
use crate::sys::pattern::regex;

const DATE: &str = r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}";
const TIME: &str = r"[0-9]{1,2}(?:(?:[:.][0-9]{2})? ?[AaPp](?:[Mm](?-u:\b)|\.[Mm]\.?)|[:.h][0-9]{2}(?::[0-9]{2})?)";
/// Between a date and its time, such as ", at ".
const JOINT: &str = r"(?:T|[ ,@–-]+(?:(?:at|um|à|om|kl\.?|alle|a las|às|в) +)?)";
/// When an alarm with only a date rings, as in the Reminder plug-in.
const USUAL_HOUR: u32 = 9;

static BOX: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\x{FEFF}?[ \t>]*(?:(?:[-*+]|[0-9]{1,9}[.)])[ \t]+)+\[(.)\](?:[ \t]+|$)"));
static BLOCK_ID: LazyLock<Regex> = LazyLock::new(|| regex(r"(?: \^[A-Za-z0-9-]+)?[ \t]*$"));
static DATE_AND_JOINT: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^(?:\[\[)?{DATE}(?:\]\])?{JOINT}?")));
static ANY_DATE: LazyLock<Regex> = LazyLock::new(|| regex(DATE));
/// Each choice has two groups: the sign or key, and the value.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"\x{FE0F}?[ \x{A0}]*";
    let choices = [
        format!(r"([⏰📅📆🗓⏳🛫✅➕❌]){gap}((?:\[\[{DATE}\]\]|{DATE})(?:{JOINT}(?:{TIME}|[0-9]+))?|{TIME})"),
        format!(r"\((@) ?((?:\[\[)?{DATE}[^()]*)\)"),
        r"[\[(]([A-Za-z]+):: *(\[\[[^\]]*\]\]|[^\])]*)[\])]".into(),
        format!(r"(🔁){gap}([A-Za-z0-9, ]*[A-Za-z0-9])"),
        format!(r"([🆔⛔]){gap}([A-Za-z0-9_,-]+)"),
    ];
    regex(&format!(" *(?:{})", choices.join("|")))
});

#[derive(Clone, Debug, PartialEq)]
pub struct Checkbox {
    /// The whole line, without its ending.
    pub line: String,
    pub is_open: bool,
    /// What is to be done, without its dates.
    pub text: String,
    pub due: Option<Date>,
    /// When it is planned for.
    pub scheduled: Option<Date>,
    /// When it rings, in local time.
    pub alarm: Option<NaiveDateTime>,
    /// It has a date or a time that makes no sense.
    pub is_unreadable: bool,
}

/// A day, perhaps with a local time. It does not ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Date {
    pub day: NaiveDate,
    pub time: Option<NaiveTime>,
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Alarm,
    Due,
    Scheduled,
    Start,
    Repeat,
    /// It is about this one occurrence, as its id is, or the day on which it was done.
    OneOff,
    /// Somebody's own, which is part of the text.
    Other,
}

struct Field<'a> {
    key: Key,
    value: &'a str,
    value_range: Range<usize>,
}

impl<'a> Field<'a> {
    fn of(found: &Captures<'a>) -> Option<Self> {
        let mut groups = found.iter().skip(1).flatten();
        let key = match groups.next()?.as_str().to_lowercase().as_str() {
            "⏰" | "@" => Key::Alarm,
            "📅" | "📆" | "🗓" | "due" => Key::Due,
            "⏳" | "scheduled" => Key::Scheduled,
            "🛫" | "start" => Key::Start,
            "🔁" | "repeat" => Key::Repeat,
            "✅" | "➕" | "❌" | "🆔" | "⛔" | "completion" | "created" | "cancelled" | "id" | "dependson" => {
                Key::OneOff
            }
            _ => Key::Other,
        };
        groups.next().map(|value| Self { key, value: value.as_str(), value_range: value.range() })
    }
}

fn field(line: &str, key: Key) -> Option<Field<'_>> {
    FIELD.captures_iter(line).filter_map(|found| Field::of(&found)).find(|field| field.key == key)
}

/// `2027-03-01`, also with slashes or dots, or `1.3.2027`. `1/3/2027` could be either of two days.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    let parts: Vec<_> = text.split(['-', '/', '.']).collect();
    let (year, month, day) = match parts.as_slice() {
        [year, month, day] if year.len() == 4 => (year, month, day),
        [day, month, year] if year.len() == 4 && text.contains('.') => (year, month, day),
        _ => return None,
    };
    NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)
}

/// A date that a person or the model has given.
pub fn parse_day(text: &str, today: NaiveDate) -> Result<NaiveDate> {
    let day = match text.trim().to_lowercase().as_str() {
        "today" => Some(today),
        "tomorrow" => today.succ_opt(),
        "yesterday" => today.pred_opt(),
        other => find_date(other),
    };
    day.with_context(|| format!("{text:?} is not a date. Write it as 2027-03-01."))
}

pub fn find_date(text: &str) -> Option<NaiveDate> {
    parse_date(ANY_DATE.find(text)?.as_str())
}

/// `9:00`, `09.00`, `9 pm` and the like.
pub fn parse_clock(text: &str) -> Option<NaiveTime> {
    let mut text =
        text.to_uppercase().replace(".M", "M").trim_end_matches('.').replace(['.', 'H'], ":").replace(' ', "");
    if !text.contains(':') {
        text = text.replace("AM", ":00AM").replace("PM", ":00PM");
    }
    ["%H:%M", "%H:%M:%S", "%I:%M%p"].iter().find_map(|format| NaiveTime::parse_from_str(&text, format).ok())
}

/// A time alone is on the day that the task is due, or else scheduled.
fn parse_alarm(value: &str, due: Option<NaiveDate>) -> Option<NaiveDateTime> {
    let day = if ANY_DATE.is_match(value) { find_date(value) } else { due };
    let time = match DATE_AND_JOINT.replace(value, "").trim() {
        "" => NaiveTime::from_hms_opt(USUAL_HOUR, 0, 0),
        time => parse_clock(time),
    };
    Some(day?.and_time(time?))
}

/// What takes the place of a line that is ticked.
pub struct Ticked {
    /// The next occurrence, if there is one, and then the ticked line.
    pub lines: Vec<String>,
    /// For whoever ticked it: when it comes next, or why it does not.
    pub remark: String,
}

struct Occurrence {
    day: NaiveDate,
    line: String,
}

impl Checkbox {
    pub fn parse(line: &str) -> Option<Self> {
        let found = BOX.captures(line)?;
        let rest = BLOCK_ID.replace(line.get(found.get(0)?.end()..)?, "");
        let keep_own = |found: &Captures| match Field::of(found) {
            Some(field) if field.key != Key::Other => String::new(),
            _ => found[0].to_owned(),
        };
        let dates = [Key::Due, Key::Scheduled]
            .map(|key| field(line, key).map(|it| it.value).filter(|it| !it.trim().is_empty()));
        let date =
            |value: &str| Some(Date { day: find_date(value)?, time: parse_clock(&DATE_AND_JOINT.replace(value, "")) });
        let [due, scheduled] = dates.map(|value| date(value?));
        let has_bad_date = dates.into_iter().flatten().any(|value| date(value).is_none());
        let alarm_field = field(line, Key::Alarm);
        let alarm = alarm_field.as_ref().and_then(|field| parse_alarm(field.value, due.or(scheduled).map(|it| it.day)));
        let wants_alarm = alarm_field.is_some() || line.contains('⏰');
        Some(Self {
            line: line.into(),
            is_open: !["x", "X", "-"].contains(&&found[1]),
            text: link::as_shown(FIELD.replace_all(&rest, keep_own).trim()),
            due,
            scheduled,
            alarm,
            is_unreadable: (wants_alarm && alarm.is_none()) || has_bad_date,
        })
    }

    pub fn is_dated(&self) -> bool {
        self.due.is_some() || self.scheduled.is_some() || self.alarm.is_some() || self.is_unreadable
    }

    /// The lines that take its place so that it rings at `time`. If it repeats, only this occurrence is moved: the
    /// next is written now, and keeps the rule and the usual time.
    pub fn snooze(&self, time: NaiveDateTime, today: NaiveDate) -> Vec<String> {
        let moved = self.with_alarm(time);
        let Some(next) = self.next_occurrence(today) else { return vec![moved] };
        let without_rule = |found: &Captures| match Field::of(found) {
            Some(Field { key: Key::Repeat, .. }) => String::new(),
            _ => found[0].to_owned(),
        };
        vec![next.line, FIELD.replace_all(moved.trim_start_matches('\u{feff}'), without_rule).into()]
    }

    fn with_alarm(&self, time: NaiveDateTime) -> String {
        let Some(alarm) = field(&self.line, Key::Alarm) else { return self.line.clone() };
        let format = if alarm.value.starts_with("[[") { "[[%Y-%m-%d]] %H:%M" } else { "%Y-%m-%d %H:%M" };
        let mut line = self.line.clone();
        line.replace_range(alarm.value_range, &time.format(format).to_string());
        line
    }

    /// As the Tasks plug-in does it. Only a line in its syntax gets the day on which it was done.
    pub fn tick(&self, today: NaiveDate) -> Ticked {
        let mut done = self.with_mark("x");
        let stamp = match &self.line {
            line if line.contains(['📅', '📆', '🗓', '⏳', '🛫', '🔁']) => format!(" ✅ {today}"),
            line if line.contains("due::") || line.contains("repeat::") => format!(" [completion:: {today}]"),
            _ => String::new(),
        };
        done.insert_str(BLOCK_ID.find(&done).map_or(done.len(), |id| id.start()), &stamp);
        let Some(rule) = field(&self.line, Key::Repeat) else {
            return Ticked { lines: vec![done], remark: String::new() };
        };

        let Some(next) = self.next_occurrence(today) else {
            let remark = format!(" I cannot work out \"{}\", so add the next one yourself.", rule.value);
            return Ticked { lines: vec![done], remark };
        };
        let is_missed = self.alarm.is_some() && next.day < today;
        let warning = if is_missed { " That has passed, so change its date if it should ring." } else { "" };
        let remark = format!(" The next is on {}.{warning}", next.day.format("%a %Y-%m-%d"));
        Ticked { lines: vec![next.line, done.trim_start_matches('\u{feff}').into()], remark }
    }

    fn next_occurrence(&self, today: NaiveDate) -> Option<Occurrence> {
        let rule = Recurrence::parse(field(&self.line, Key::Repeat)?.value)?;
        let keys = [Key::Due, Key::Scheduled, Key::Start, Key::Alarm];
        let own_day = keys.into_iter().find_map(|key| find_date(field(&self.line, key)?.value)).unwrap_or(today);
        let day = rule.next(own_day, today)?;
        Some(Occurrence { day, line: self.moved_by(day - own_day) })
    }

    /// Whether it was ticked on `day`, as far as its line says.
    pub fn was_done_on(&self, day: NaiveDate) -> bool {
        [format!("✅ {day}"), format!("completion:: {day}")].iter().any(|stamp| self.line.contains(stamp))
    }

    fn with_mark(&self, mark: &str) -> String {
        let mut line = self.line.clone();
        if let Some(old) = BOX.captures(&self.line).and_then(|found| found.get(1)) {
            line.replace_range(old.range(), mark);
        }
        line
    }

    /// An open copy, whose dates are all later by `days`.
    fn moved_by(&self, days: TimeDelta) -> String {
        let move_field = |found: &Captures| match Field::of(found) {
            Some(Field { key: Key::OneOff, .. }) => String::new(),
            Some(Field { key: Key::Alarm | Key::Due | Key::Scheduled | Key::Start, value, .. })
                if let Some(day) = find_date(value).and_then(|day| day.checked_add_signed(days)) =>
            {
                ANY_DATE.replace(&found[0], day.to_string()).into()
            }
            _ => found[0].to_owned(),
        };
        FIELD.replace_all(&BLOCK_ID.replace(&self.with_mark(" "), ""), move_field).into()
    }
}
