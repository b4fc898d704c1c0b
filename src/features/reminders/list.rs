//! The config's schedules and those from chats, as one list.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use chrono_tz::Tz;

use super::{
    control::ScheduleAction,
    schedule::Schedule,
    series::{Bounds, Series},
    store::{
        ChatSchedule, FaultySchedule, Progress, SavedSchedule, ScheduleId, StoredSchedule, add_config_schedule,
        change_progress, remove_follow_ups, remove_schedule, stop_waiting_job, stored_schedules,
    },
};
use crate::{
    engine::{
        config::{check::Check, prompt::PromptSource},
        log::conversation::{Chat, Conversation},
        people::person::Person,
        store::Db,
        trust::Trust,
    },
    sys::{
        hash::sha256,
        text,
        timing::{self, Time},
    },
};

#[derive(Clone)]
pub struct ScheduleEntry {
    /// `None` for a schedule of the config that has no row yet.
    pub id: Option<ScheduleId>,
    /// The name of its row.
    key: String,
    pub schedule: Schedule,
    pub progress: Progress,
    pub in_config: bool,
    pub person: Person,
    /// That of its text.
    pub trust: Trust,
    /// `None` while nobody has paired.
    pub target: Option<Conversation>,
    /// As it is stored, unless it is in the config.
    pub from_chat: Option<ChatSchedule>,
}

#[derive(Default)]
pub struct ScheduleList {
    pub entries: Vec<ScheduleEntry>,
    /// Those from chats that have had their last time. They stay for as long as the clock may have been wrong.
    pub ended: Vec<ScheduleEntry>,
    pub faulty: Vec<FaultySchedule>,
}

/// It changes when the schedule's times do.
fn fingerprint(schedule: &Schedule) -> String {
    let mut parts = vec![schedule.timing.key(), schedule.zone.name().into()];
    let Bounds { start, count, .. } = schedule.bounds;
    parts.extend((start.is_some() || count.is_some()).then(|| serde_json::json!([start, count])));
    serde_json::json!(parts).to_string()
}

/// A schedule without a name goes by its timing, so that it keeps its progress when another is put above it.
fn row_name(schedule: &Schedule, timings_seen: &mut HashMap<String, usize>) -> String {
    if schedule.is_named {
        return schedule.name.clone();
    }
    let timing = schedule.timing.key().to_string();
    let count = timings_seen.entry(timing.clone()).or_default();
    *count += 1;
    format!("{timing}#{count}")
}

/// `owner` and `zone` are for the schedules that name no chat and no time zone.
pub fn merge_schedules(
    db: &Db,
    configured: &[Schedule],
    owner: Option<&Conversation>,
    zone: Tz,
) -> Result<ScheduleList> {
    let mut config_rows = HashMap::new();
    let mut from_chats = Vec::new();
    let mut faulty = Vec::new();
    for row in stored_schedules(db)? {
        let row = match row {
            Ok(row) => row,
            Err(fault) => {
                faulty.push(fault);
                continue;
            }
        };
        let StoredSchedule { id, name, from_chat: Some(from_chat), progress } = row else {
            config_rows.insert(row.name.to_lowercase(), row);
            continue;
        };
        let ChatSchedule { conversation, person, trust, setup, .. } = from_chat.clone();
        let member = if let Person::Member(chat) = &person { db.member(chat)? } else { None };
        let zone = member.and_then(|member| member.zone).unwrap_or(zone);
        let target = Some(conversation);
        let schedule = match Check::proposal(|check| setup.check(check, zone, &name)) {
            Ok(schedule) => schedule,
            Err(error) => {
                faulty.push(FaultySchedule { id, name, conversation: target, problem: format!("{error:#}") });
                continue;
            }
        };
        from_chats.push(ScheduleEntry {
            id: Some(id),
            key: name,
            schedule,
            progress,
            in_config: false,
            person,
            trust,
            target,
            from_chat: Some(from_chat),
        });
    }

    let mut entries = Vec::new();
    let mut timings_seen = HashMap::new();
    for schedule in configured {
        let key = row_name(schedule, &mut timings_seen);
        let row = config_rows.remove(&key.to_lowercase());
        let id = row.as_ref().map(|row| row.id);
        let mut progress = row.map(|row| row.progress).unwrap_or_default();
        if progress.timing != fingerprint(schedule) {
            progress.cursor = db.now;
            progress.since = None;
        }
        let target = schedule.target.as_ref().or(owner).map(|target| db.current(target)).transpose()?;
        entries.push(ScheduleEntry {
            id,
            key,
            schedule: schedule.clone(),
            progress,
            in_config: true,
            person: Person::Owner,
            trust: Trust::Own,
            target,
            from_chat: None,
        });
    }
    let (alive, ended): (Vec<_>, _) =
        from_chats.into_iter().partition(|entry| entry.is_alive() || entry.progress.run_now);
    entries.extend(alive);
    Ok(ScheduleList { entries, ended, faulty })
}

impl ScheduleEntry {
    /// The id of its row. A schedule of the config gets one here, and a new or changed timing counts from now.
    /// Call it in the transaction that listed the entry.
    pub fn ensure_row(&self, db: &Db) -> Result<ScheduleId> {
        let progress = Progress { timing: fingerprint(&self.schedule), ..self.progress.clone() };
        let Some(id) = self.id else { return add_config_schedule(db, &self.key, &progress) };
        if self.in_config && progress != self.progress {
            change_progress(db, id, |stored| *stored = progress)?;
        }
        Ok(id)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.schedule.name.to_lowercase() == name.to_lowercase()
    }

    pub fn check_removable(&self) -> Result<()> {
        ensure!(!self.in_config, "\"{}\" is in the config file; remove it there, or pause it", self.schedule.name);
        Ok(())
    }

    /// What a button for `action` is offered for. Once this has changed, that button does nothing.
    pub fn state_for(&self, action: ScheduleAction) -> String {
        let runs = (action == ScheduleAction::Run).then_some(self.progress.runs_by_hand);
        let setup = self.from_chat.as_ref().map(|it| (&it.setup, &it.recipient));
        format!("{:.12}", sha256(serde_json::json!([setup, runs]).to_string()))
    }

    /// Returns what to tell the user.
    pub fn remove(&self, db: &Db) -> Result<String> {
        self.check_removable()?;
        let id = self.ensure_row(db)?;
        remove_schedule(db, id)?;
        self.drop_waiting_run(db, id, "Removed")
    }

    /// Returns what to tell the user.
    pub fn pause(&self, db: &Db) -> Result<String> {
        let id = self.ensure_row(db)?;
        change_progress(db, id, |progress| progress.paused = true)?;
        self.drop_waiting_run(db, id, "Paused")
    }

    /// Returns what to tell the user.
    pub fn resume(&self, db: &Db) -> Result<String> {
        let id = self.ensure_row(db)?;
        change_progress(db, id, |progress| {
            // What fell into the pause is not owed, unless it is the only time there is.
            if progress.paused && !self.schedule.timing.is_once() {
                progress.cursor = progress.cursor.max(db.now);
            }
            progress.paused = false;
        })?;
        let has_ended = !self.schedule.timing.is_once() && self.series().next_after(db.now).is_none();
        if has_ended && !self.in_config {
            remove_schedule(db, id)?;
            return Ok(format!("The last time of \"{}\" passed during the pause, so it is gone.", self.schedule.name));
        }
        Ok(format!("Resumed \"{}\".", self.schedule.name))
    }

    fn drop_waiting_run(&self, db: &Db, id: ScheduleId, done: &str) -> Result<String> {
        remove_follow_ups(db, id)?;
        let dropped = if stop_waiting_job(db, id)? { ", and dropped its run that waited" } else { "" };
        Ok(format!("{done} \"{}\"{dropped}.", self.schedule.name))
    }

    /// False for one that has had its last time.
    pub fn is_alive(&self) -> bool {
        self.series().next_after(self.progress.cursor).is_some()
    }

    pub fn series(&self) -> Series<'_> {
        self.schedule.series(self.progress.since())
    }

    pub fn recipient(&self) -> Option<&Chat> {
        self.from_chat.as_ref()?.recipient.as_ref()
    }

    pub fn saved(&self) -> Option<SavedSchedule> {
        Some(SavedSchedule { schedule: self.from_chat.clone()?, progress: self.progress.clone() })
    }

    /// In the schedule's zone.
    pub fn rfc3339(&self, time: Time) -> String {
        time.with_timezone(&self.schedule.zone).to_rfc3339_opts(chrono::SecondsFormat::Secs, false)
    }

    /// As if it had been made then.
    pub fn times_after(&self, after: Time) -> impl Iterator<Item = Time> {
        self.schedule.series(after).after(after)
    }

    /// The next times from `now`. An `every` keeps its rhythm.
    pub fn next_times(&self, now: Time) -> impl Iterator<Item = Time> {
        let (series, cursor) = (self.series(), self.progress.cursor);
        let is_in_rhythm = series.next_after(cursor).is_some_and(|next| next > now);
        series.after(if is_in_rhythm { cursor } else { now.max(cursor) })
    }

    /// What a person knows it by: the name that they gave it in the config, else its text.
    pub fn title(&self) -> String {
        match self.schedule.text() {
            Some(PromptSource::Literal(text)) if !(self.in_config && self.schedule.is_named) => {
                text::one_line(text, 80)
            }
            _ => self.schedule.name.clone(),
        }
    }

    /// When it fires, in plain words.
    pub fn rhythm(&self, now: Time, reader: Tz) -> String {
        let words = self.series().words(now, reader);
        match self.schedule.until_done.map(humantime::format_duration) {
            Some(pause) => format!("{words}, and then every {pause} until it is done"),
            None if self.progress.follows.is_some() => format!("{words} until it is done"),
            None => words,
        }
    }

    /// One line for the terminal or the agent, who know it by its name.
    pub fn describe(&self, now: Time, zone: Tz) -> String {
        let next = match self.next_times(now).next() {
            _ if self.progress.paused => "paused".into(),
            Some(time) => format!("next {}", timing::local(time, zone)),
            None => "due now".into(),
        };
        let last = self.progress.last_result.as_ref().map_or("not run yet".into(), |result| format!("last: {result}"));
        let rhythm = if self.schedule.timing.is_once() && self.schedule.until_done.is_none() {
            "once".into()
        } else {
            self.rhythm(now, zone)
        };
        format!("{} ({rhythm}): {next}; {last}", self.schedule.name)
    }
}
