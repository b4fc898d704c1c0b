//! The config's schedules and the stored ones, as one list.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::{
    config::Config,
    ids::{Conversation, ScheduleId},
    people,
    prompt_script::{PromptContext, Trigger},
    schedule::Schedule,
    store::{Db, Progress},
    timing::{self, Time},
};

#[derive(Clone)]
pub struct Entry {
    /// 0 for a schedule of the config that is not adopted yet.
    pub id: ScheduleId,
    /// The name of its row.
    key: String,
    pub schedule: Schedule,
    pub progress: Progress,
    pub in_config: bool,
    /// `None` while nobody has paired.
    pub target: Option<Conversation>,
}

/// A schedule as the terminal and the API show it.
#[derive(Serialize)]
pub struct Listing {
    pub name: String,
    /// RFC 3339, in the schedule's zone.
    pub next: Vec<String>,
    pub id: ScheduleId,
    pub timing: String,
    pub conversation: Option<Conversation>,
    pub paused: bool,
    pub last_result: Option<String>,
}

fn fingerprint(schedule: &Schedule) -> String {
    serde_json::json!([schedule.timing, schedule.zone.name()]).to_string()
}

pub fn entries(db: &Db, config: &Config) -> Result<Vec<Entry>> {
    let (asked, of_config): (Vec<_>, Vec<_>) = db.schedules()?.into_iter().partition(|stored| stored.asked.is_some());
    let mut known: HashMap<_, _> = of_config.into_iter().map(|stored| (stored.name.to_lowercase(), stored)).collect();
    let owner = people::owner(db, config)?;
    let mut entries = Vec::new();
    let mut unnamed = HashMap::new();
    for schedule in &config.schedules {
        // One without a name goes by its timing, so that it keeps its progress when another is put above it.
        let key = if schedule.is_named {
            schedule.name.clone()
        } else {
            let timing = serde_json::json!(schedule.timing).to_string();
            format!("{timing}#{}", unnamed.entry(timing.clone()).and_modify(|count| *count += 1).or_insert(1))
        };
        let (id, mut progress) =
            known.remove(&key.to_lowercase()).map(|stored| (stored.id, stored.progress)).unwrap_or_default();
        if progress.timing != fingerprint(schedule) {
            progress.cursor = db.now;
        }
        let target = schedule.target.as_ref().or(owner.as_ref()).map(|target| db.current(target)).transpose()?;
        entries.push(Entry { id, key, schedule: schedule.clone(), progress, in_config: true, target });
    }
    for stored in asked {
        let Some((owner, asked)) = stored.asked else { continue };
        let schedule = asked.into_schedule(stored.name.clone(), owner.clone(), config.zone);
        entries.push(Entry {
            id: stored.id,
            key: stored.name,
            schedule,
            progress: stored.progress,
            in_config: false,
            target: Some(owner),
        });
    }
    Ok(entries)
}

/// The entries, each with its row. The rows of schedules that have left the config are dropped.
pub(super) fn adopted(db: &Db, config: &Config) -> Result<Vec<Entry>> {
    let mut entries = entries(db, config)?;
    for entry in &mut entries {
        entry.id = entry.adopt(db)?;
    }
    db.keep_only_schedules(&entries.iter().map(|entry| entry.id).collect::<Vec<_>>())?;
    Ok(entries)
}

/// What a conversation may see and control: its own. The owner's and the terminal's see all.
pub fn visible_to(db: &Db, config: &Config, conversation: &Conversation) -> Result<Vec<Entry>> {
    let sees_all = conversation.is_terminal() || people::owner(db, config)?.as_ref() == Some(conversation);
    let mut entries = entries(db, config)?;
    entries.retain(|entry| entry.is_alive() && (sees_all || entry.target.as_ref() == Some(conversation)));
    Ok(entries)
}

impl Entry {
    /// The id of its row. A schedule of the config gets one here, and a new or changed timing counts from now.
    /// Call it in the transaction that listed the entry.
    pub fn adopt(&self, db: &Db) -> Result<ScheduleId> {
        let timing = fingerprint(&self.schedule);
        if !self.in_config || self.progress.timing == timing {
            return Ok(self.id);
        }
        let progress = Progress { timing, ..self.progress.clone() };
        match db.change_progress(self.id, |stored| *stored = progress.clone())? {
            Some(_) => Ok(self.id),
            None => db.add_schedule(&self.key, None, &progress),
        }
    }

    pub fn check_removable(&self) -> Result<()> {
        ensure!(!self.in_config, "\"{}\" is in the config file; remove it there, or pause it", self.schedule.name);
        Ok(())
    }

    /// False for a one-off of the config that has had its time.
    pub fn is_alive(&self) -> bool {
        !self.schedule.timing.is_once() || self.upcoming(self.progress.cursor).next().is_some()
    }

    /// What its scripts run with.
    pub fn prompt_context(&self, config: &Config) -> PromptContext {
        let mut context = config.prompt_context(Trigger::Schedule, self.target.as_ref());
        let last = self.progress.last_success.map(|time| self.rfc3339(time)).unwrap_or_default();
        context
            .env
            .extend([("EVIE_SCHEDULE_NAME".into(), self.schedule.name.clone()), ("EVIE_LAST_SUCCESS".into(), last)]);
        context
    }

    fn rfc3339(&self, time: Time) -> String {
        time.with_timezone(&self.schedule.zone).to_rfc3339_opts(chrono::SecondsFormat::Secs, false)
    }

    fn upcoming(&self, after: Time) -> impl Iterator<Item = Time> {
        self.schedule.timing.upcoming(after, self.schedule.zone)
    }

    /// The next times from `now`. An `every` keeps its rhythm.
    pub fn next_times(&self, now: Time) -> impl Iterator<Item = Time> {
        let in_rhythm = self.upcoming(self.progress.cursor).next().is_some_and(|next| next > now);
        self.upcoming(if in_rhythm { self.progress.cursor } else { now.max(self.progress.cursor) })
    }

    /// With `from`, the times are worked out from there alone, as if nothing had ever fired.
    pub fn listing(&self, now: Time, from: Option<Time>, count: usize) -> Listing {
        let times: Vec<_> = from.map_or_else(
            || self.next_times(now).take(count).collect(),
            |from| self.upcoming(from).take(count).collect(),
        );

        Listing {
            name: self.schedule.name.clone(),
            next: times.into_iter().map(|time| self.rfc3339(time)).collect(),
            id: self.id,
            timing: self.schedule.timing.describe(),
            conversation: self.target.clone(),
            paused: self.progress.paused,
            last_result: self.progress.last_result.clone(),
        }
    }

    /// One line for a person or the agent.
    pub fn describe(&self, now: Time, zone: chrono_tz::Tz) -> String {
        let next = match self.next_times(now).next() {
            _ if self.progress.paused => "paused".into(),
            Some(time) => format!("next {}", timing::local(time, zone)),
            None => "due now".into(),
        };
        let last = self.progress.last_result.as_ref().map_or("not run yet".into(), |result| format!("last: {result}"));
        format!("{} ({}): {next}; {last}", self.schedule.name, self.schedule.timing.describe())
    }
}
