//! What is on: events, reminders, and checkboxes with a date.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use chrono::{NaiveDate, NaiveTime, TimeDelta};
use chrono_tz::Tz;

use crate::{
    engine::{
        config::{agent::Agent, prompt::PromptSource},
        files::{authors::outside::OutsideFiles, handle::Notes, scope::Scope},
        trust::Trust,
    },
    features::{
        calendar::{CalendarEvent, CalendarSettings, Events, FoundEvent, When},
        notes::{FoundCheckbox, dated_checkboxes, is_index_current, refresh_index},
        reminders::{Kind, ScheduleEntry},
    },
    sys::{
        markdown::checkbox::Date,
        text,
        timing::{self, Time},
    },
};

/// Of one reminder that repeats.
const MAX_TIMES: usize = 1000;
/// An interval is followed this far into the future.
const MAX_STEPS: usize = 1_000_000;
/// A reminder that comes more often in a day is shown once.
const MAX_REPEATS_SHOWN: usize = 3;
const MAX_LINES: usize = 60;
const MAX_OVERDUE_LINES: usize = 5;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Agenda {
    /// Both are included.
    pub first: NaiveDate,
    pub last: NaiveDate,
    /// In the order of time.
    pub items: Vec<Item>,
    /// Open tasks from before both the first day and today, the latest first.
    pub overdue: Vec<Item>,
    /// Calendars that are missing, checkboxes whose date cannot be read, and the like.
    pub problems: Vec<String>,
    /// Something that is due may be missing from it.
    is_incomplete: bool,
    pub trust: Trust,
    zone: Tz,
    today: NaiveDate,
    /// Whether the person has a calendar, read or not.
    has_calendar: bool,
}

#[derive(Clone)]
pub struct Item {
    pub day: NaiveDate,
    pub time: Option<Time>,
    pub title: String,
    /// The note with the checkbox. A reminder has none.
    pub note: Option<String>,
    pub checkbox: Option<FoundCheckbox>,
    pub event: Option<FoundEvent>,
}

impl Item {
    fn line(&self, zone: Tz, for_agent: bool) -> String {
        if let Some(found) = &self.event {
            return event_line(found, self.day, for_agent);
        }
        let time = self.time.map(|time| time.with_timezone(&zone).format("%H:%M ").to_string()).unwrap_or_default();
        let title = text::one_line(&self.title, 200);
        match &self.note {
            Some(note) => format!("☐ {time}{title} ({note})"),
            None => format!("🔔 {time}{title}"),
        }
    }
}

/// `day` is the one that it is listed under.
fn event_line(found: &FoundEvent, day: NaiveDate, for_agent: bool) -> String {
    let CalendarEvent { title, start, end, location, description, is_repeating, is_task, standing, .. } = &found.event;
    let written = |when: &When| {
        let date = (when.day() != day).then(|| when.day().format("%a %-d %b").to_string());
        Vec::from_iter(date.into_iter().chain(when.time().map(|_| when.local().format("%H:%M").to_string()))).join(" ")
    };
    let span = match (written(start), written(end)) {
        (start, end) if start == end => start,
        (start, end) if start.is_empty() => format!("until {end}:"),
        (start, end) if end.is_empty() => format!("since {start}:"),
        (start, end) => format!("{start}–{end}"),
    };
    let mut details = vec![found.calendar.clone()];
    details.extend(standing.clone());
    details.extend((!location.is_empty()).then(|| format!("at {location}")));
    if for_agent {
        details.extend(is_repeating.then(|| "repeats".into()));
        details.extend(found.id().map(|id| format!("id {id}")));
        details.extend((!description.is_empty()).then(|| text::one_line(description, 150)));
    }
    format!("{} {} ({})", if *is_task { "☐" } else { "📅" }, format!("{span} {title}").trim(), details.join("; "))
}

impl Agenda {
    pub fn add_events(&mut self, Events { found, problems, .. }: Events) {
        if found.iter().any(|found| found.trust() < Trust::Own) || !problems.is_empty() {
            self.trust = self.trust.min(Trust::Outside);
        }
        for found in found {
            let CalendarEvent { start, title, is_task, .. } = found.event.clone();
            // An event that has begun earlier is listed on the first day.
            let day = if is_task { start.day() } else { start.day().max(self.first) };
            let item = Item { day, time: start.time(), title, note: None, checkbox: None, event: Some(found) };
            if day >= self.first {
                self.items.push(item);
            } else if day < self.today {
                self.overdue.push(item);
            }
        }
        self.overdue.sort_by_key(|item| std::cmp::Reverse(item.day));
        self.items.sort_by_key(|item| (item.day, item.time));
        self.is_incomplete |= !problems.is_empty();
        self.problems.splice(..0, problems);
    }

    /// With a frequent reminder once a day, so that it does not crowd out the rest of the week.
    pub fn shown_items(&self) -> Vec<Item> {
        let key =
            |item: &Item| (item.checkbox.is_none() && item.event.is_none()).then(|| (item.day, item.title.clone()));
        let mut counts = HashMap::new();
        self.items.iter().filter_map(key).for_each(|key| *counts.entry(key).or_insert(0) += 1);
        let mut shown = HashSet::new();
        let mut items = self.items.clone();
        items.retain_mut(|item| {
            let Some(key) = key(item).filter(|key| counts.get(key) > Some(&MAX_REPEATS_SHOWN)) else { return true };
            item.title = format!("{} (repeats through the day)", text::one_line(&item.title, 150));
            shown.insert(key)
        });
        items
    }

    pub fn text(&self) -> String {
        self.text_for(false)
    }

    /// With the events' ids and descriptions.
    pub fn text_for_agent(&self) -> String {
        self.text_for(true)
    }

    fn text_for(&self, for_agent: bool) -> String {
        let all = self.shown_items();
        let date = |day: NaiveDate| day.format("%a %Y-%m-%d").to_string();
        let mut lines = Vec::new();
        for items in all.get(..MAX_LINES).unwrap_or(&all).chunk_by(|a, b| a.day == b.day) {
            lines.extend(items.first().map(|item| format!("\n{}", date(item.day))));
            lines.extend(items.iter().map(|item| item.line(self.zone, for_agent)));
        }
        match all.len() {
            0 if self.is_incomplete => {
                lines.push("I see nothing due, but I cannot see everything.".into());
            }
            0 if self.first == self.last => lines.push(format!("Nothing is due on {}.", date(self.first))),
            0 => lines.push(format!("Nothing is due from {} to {}.", date(self.first), date(self.last))),
            count if count > MAX_LINES => lines.push(format!("… and {} more", count - MAX_LINES)),
            _ => {}
        }
        if !self.overdue.is_empty() {
            lines.push(format!("\nOverdue: {}", self.overdue.len()));
            let line = |item: &Item| format!("{}, since {}", item.line(self.zone, for_agent), item.day);
            lines.extend(self.overdue.iter().take(MAX_OVERDUE_LINES).map(line));
        }
        if for_agent && !self.has_calendar {
            lines.push("\nThis person has no calendar here, so you cannot see any appointments.".into());
        }
        lines.extend(self.problems.iter().take(MAX_OVERDUE_LINES).map(|problem| format!("\n⚠️ {problem}")));
        lines.join("\n").trim_start().into()
    }

    fn add_reminder(&mut self, entry: &ScheduleEntry, now: Time) -> Result<()> {
        let Kind::Message(source) = &entry.schedule.kind else { return Ok(()) };
        let title = if let PromptSource::Literal(text) = source { text } else { &entry.schedule.name };
        let start = timing::in_zone(self.first.and_time(NaiveTime::MIN), self.zone)?;
        let times: Box<dyn Iterator<Item = Time>> = match entry.schedule.timing {
            // An interval counts from its last run.
            timing::Timing::Every(_) => {
                Box::new(entry.next_times(now).take(MAX_STEPS).skip_while(|time| *time < start))
            }
            _ => Box::new(entry.series().after(now.max(start - TimeDelta::seconds(1)))),
        };
        for time in times.take(MAX_TIMES).take_while(|time| timing::day(*time, self.zone) <= self.last) {
            self.items.push(Item {
                day: timing::day(time, self.zone),
                time: Some(time),
                title: title.clone(),
                note: None,
                checkbox: None,
                event: None,
            });
            self.trust = self.trust.min(entry.trust);
        }
        Ok(())
    }

    fn add_checkbox(&mut self, found: FoundCheckbox, scope: &Scope, outside: &OutsideFiles) -> Result<()> {
        let FoundCheckbox { path, line, checkbox } = &found;
        let note = scope.shown(path);
        let before = (self.items.len(), self.overdue.len());
        if checkbox.is_unreadable {
            let advice = "Write it as ⏰ 2027-03-01 09:00, or 📅 2027-03-01.";
            self.problems.push(format!("I cannot read the date in {note}, line {}. {advice}", line + 1));
        }
        let item = |day, time| Item {
            day,
            time,
            title: checkbox.text.clone(),
            note: Some(note.clone()),
            checkbox: Some(found.clone()),
            event: None,
        };
        let mut items = Vec::new();
        if let Some(alarm) = checkbox.alarm {
            items.push(item(alarm.date(), Some(timing::in_zone(alarm, self.zone)?)));
        }
        // On a day that has two of them, the alarm counts, and then the due date.
        for Date { day, time } in [checkbox.due, checkbox.scheduled].into_iter().flatten() {
            if items.iter().all(|item| item.day != day) {
                items.push(item(day, time.map(|time| timing::in_zone(day.and_time(time), self.zone)).transpose()?));
            }
        }
        items.sort_by_key(|item| item.day);
        if items.iter().all(|item| item.day < self.first.min(self.today)) {
            self.overdue.extend(items.pop());
        }
        self.items.extend(items.into_iter().filter(|item| (self.first..=self.last).contains(&item.day)));
        if before != (self.items.len(), self.overdue.len()) {
            self.trust = self.trust.min(outside.trust_of_line(path, &checkbox.line));
        }
        Ok(())
    }
}

/// With the checkboxes that `agent` may read, and the reminders among `schedules` that have yet to come.
pub fn make_agenda(
    notes: Notes,
    agent: &Agent,
    schedules: &[ScheduleEntry],
    first: NaiveDate,
    last: NaiveDate,
    now: Time,
) -> Result<Agenda> {
    ensure!(first <= last, "The last day, {last}, is before the first, {first}.");
    let zone = notes.viewer.zone;
    let mut agenda = Agenda {
        first,
        last,
        items: vec![],
        overdue: vec![],
        problems: vec![],
        is_incomplete: false,
        trust: Trust::Own,
        zone,
        today: timing::day(now, zone),
        has_calendar: !notes.viewer.settings::<CalendarSettings>().calendars.is_empty(),
    };
    let scope = Scope::of(notes.viewer, agent)?;
    if notes.check_present(&scope.workspace).is_err() {
        agenda.problems.push("The notes are gone, so these are their tasks as I last saw them.".into());
    }
    if !is_index_current(notes)? && !refresh_index(notes, Some(PATIENCE))?.is_complete {
        agenda
            .problems
            .push("The notes are still being indexed, so tasks may be missing. Try again in a minute.".into());
    }
    agenda.is_incomplete = !agenda.problems.is_empty();
    let outside = notes.outside_files()?;
    for found in dated_checkboxes(notes)?.into_iter().filter(|found| scope.includes(&found.path)) {
        agenda.add_checkbox(found, &scope, &outside)?;
    }
    for entry in schedules.iter().filter(|entry| !entry.progress.paused && entry.progress.follows.is_none()) {
        agenda.add_reminder(entry, now)?;
    }
    agenda.items.sort_by_key(|item| (item.day, item.time));
    agenda.overdue.sort_by_key(|item| std::cmp::Reverse(item.day));
    Ok(agenda)
}
