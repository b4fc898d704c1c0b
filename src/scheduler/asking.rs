//! Schedules that are made, and changed, from a conversation.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::TimeDelta;
use chrono_tz::Tz;
use serde::Deserialize;

use super::Entry;
use crate::{
    budget,
    config::Config,
    ids::Conversation,
    message::ScheduleAction,
    schedule::{Asked, Kind, Schedule},
    store::{Db, Progress},
    timing::{self, Time, Timing},
};

const MAX_TEXT_CHARS: usize = 4000;
const MAX_NAME_CHARS: usize = 64;
const MAX_PER_CONVERSATION: usize = 1000;
const MIN_PERIOD: Duration = Duration::from_secs(60);

/// The arguments of `add_schedule`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wish {
    pub name: String,
    cron: Option<String>,
    every: Option<String>,
    at: Option<String>,
    r#in: Option<String>,
    timezone: Option<String>,
    prompt: Option<String>,
    message: Option<String>,
}

impl Wish {
    /// The error is the reason for the refusal.
    pub fn validate(&self, now: Time, zone: Tz) -> Result<Asked> {
        // Some models fill every field, with an empty string.
        fn given(field: &Option<String>) -> Option<&str> {
            field.as_deref().filter(|text| !text.trim().is_empty())
        }
        let is_plain = !self.name.contains(|c: char| c.is_control() || "/+#".contains(c));
        let is_short = (1..=MAX_NAME_CHARS).contains(&self.name.trim().chars().count());
        ensure!(is_plain && is_short, "the name must have 1 to {MAX_NAME_CHARS} characters, and no /, + or #");
        let own_zone = given(&self.timezone).map(timing::parse_zone).transpose()?;
        let zone = own_zone.unwrap_or(zone);
        let timing = match [&self.cron, &self.every, &self.at, &self.r#in].map(given) {
            [Some(cron), None, None, None] => Timing::cron(cron, now)?,
            [None, Some(every), None, None] => Timing::Every(timing::parse_duration(every)?),
            [None, None, Some(at), None] => Timing::At(timing::parse_time(at, zone)?),
            [None, None, None, Some(wait)] => Timing::At(now + timing::parse_duration(wait)?),
            _ => bail!("give exactly one of cron, every, at and in"),
        };
        let times: Vec<_> = timing.upcoming(now, zone).take(4).collect();
        ensure!(!times.is_empty(), "that time is in the past; it is now {} in {zone}", timing::local(now, zone));
        let is_rare = times.iter().zip(times.iter().skip(1)).all(|(first, second)| *first + MIN_PERIOD <= *second);
        ensure!(is_rare, "a schedule cannot repeat more often than once a minute");
        let (kind, text) = match [&self.prompt, &self.message].map(given) {
            [Some(prompt), None] => (Kind::Prompt, prompt),
            [None, Some(message)] => (Kind::Message, message),
            _ => bail!("give exactly one of prompt and message"),
        };
        ensure!(text.chars().count() <= MAX_TEXT_CHARS, "the text is over the limit of 4,000 characters");
        Ok(Asked { timing, zone: own_zone, kind, text: text.into(), outside: false })
    }
}

/// Returns the first time at which it fires.
pub fn add(db: &Db, config: &Config, conversation: &Conversation, name: &str, asked: &Asked) -> Result<Time> {
    let name = name.trim();
    let conversation = db.current(conversation)?;
    let mut neighbours = super::entries(db, config)?;
    neighbours.retain(|entry| entry.in_config || entry.target.as_ref() == Some(&conversation));
    ensure!(
        neighbours.iter().all(|entry| entry.schedule.name.to_lowercase() != name.to_lowercase()),
        "the name {name:?} is in use"
    );
    let own = neighbours.iter().filter(|entry| !entry.in_config).count();
    ensure!(own < MAX_PER_CONVERSATION, "this conversation has {MAX_PER_CONVERSATION} schedules already; remove some");
    // A one-off whose time came while it waited for approval is owed at once.
    let cursor = if let Timing::At(time) = asked.timing { db.now.min(time - TimeDelta::seconds(1)) } else { db.now };
    let first = asked.timing.next_after(cursor, asked.zone.unwrap_or(config.zone)).context("it never fires")?;
    db.add_schedule(name, Some((&conversation, asked)), &Progress { cursor, ..Progress::default() })?;
    Ok(first)
}

/// Returns what to tell the user.
pub fn act(db: &Db, config: &Config, entry: &Entry, action: ScheduleAction) -> Result<String> {
    // Right after a start or a reload, the scheduler may not have got to it yet.
    let id = entry.adopt(db)?;
    let Schedule { name, timing, kind, .. } = &entry.schedule;
    let drop_waiting = || anyhow::Ok(if db.stop_waiting_job(id)? { ", and dropped its run that waited" } else { "" });
    Ok(match action {
        ScheduleAction::Run if db.is_fire_pending(id)? => {
            format!("The last run of \"{name}\" is still pending, so I started no other.")
        }
        ScheduleAction::Run => {
            db.change_progress(id, |progress| progress.run_now = true)?;
            match *kind == Kind::Prompt && budget::is_spent(db, config)? {
                true => {
                    format!("Today's budget is spent, so \"{name}\" runs at midnight, or once the limit is raised.")
                }
                false => format!("Running \"{name}\" now."),
            }
        }
        ScheduleAction::Pause => {
            db.change_progress(id, |progress| progress.paused = true)?;
            format!("Paused \"{name}\"{}.", drop_waiting()?)
        }
        ScheduleAction::Resume => {
            db.change_progress(id, |progress| {
                // What fell into the pause is not owed, unless it is the only time there is.
                if std::mem::take(&mut progress.paused) && !timing.is_once() {
                    progress.cursor = progress.cursor.max(db.now);
                }
            })?;
            format!("Resumed \"{name}\".")
        }
        ScheduleAction::Remove => {
            entry.check_removable()?;
            db.remove_schedule(id)?;
            format!("Removed \"{name}\"{}.", drop_waiting()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_wish_is_refused_with_its_reason() {
        let now = timing::parse_time("2027-03-01 12:00", Tz::UTC).unwrap();
        let cases = [
            (json!({ "at": "2027-03-01 11:55", "message": "x" }), "in the past"),
            (json!({ "every": "59s", "message": "x" }), "once a minute"),
            (json!({ "cron": "0,30 0 9 * * *", "message": "x" }), "once a minute"),
            (json!({ "cron": "0 0 31 2 *", "message": "x" }), "never fires"),
            (json!({ "in": "5m", "prompt": "x".repeat(4001) }), "4,000"),
            (json!({ "in": "5m", "every": "1h", "prompt": "x" }), "exactly one of cron"),
            (json!({ "in": "5m", "prompt": "" }), "exactly one of prompt"),
        ];
        for (wish, reason) in cases {
            let wish = Wish { name: "a".into(), ..serde_json::from_value(wish).unwrap() };
            let refusal = wish.validate(now, Tz::UTC).unwrap_err().to_string();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }
}
