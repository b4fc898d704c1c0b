//! Schedules on the receipt, and their undo.

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    config::Config,
    domain::{
        conversation::Conversation,
        ids::{ScheduleId, TurnId},
        receipt::Receipt,
        series,
    },
    guard::{household, people},
    notes::{Notes, NotesHandle},
    store::{ChatSchedule, Db, SavedSchedule, ScheduleChange, ScheduleEntry},
    sys::text,
    tools::changes::ChangeKind,
};

fn entry(db: &Db, config: &Config, id: ScheduleId) -> Result<Option<ScheduleEntry>> {
    Ok(people::all_schedules(db, config)?.into_iter().find(|entry| entry.id == Some(id)))
}

/// Call this once `turn` has added, changed or removed the schedule. Returns it as it is now.
pub fn record(
    db: &Db,
    config: &Config,
    turn: TurnId,
    id: ScheduleId,
    old: Option<&ScheduleEntry>,
) -> Result<Option<ScheduleEntry>> {
    let new = entry(db, config, id)?;
    let Some(shown) = new.as_ref().or(old) else { return Ok(None) };
    let to = shown.recipient().map(|chat| household::name_of(db, config, Some(chat))).transpose()?;
    let noun = if shown.schedule.is_prompt() { "job" } else { "reminder" };
    let what = format!("{noun}{}", to.as_ref().map(|name| format!(" for {name}")).unwrap_or_default());
    let title = text::visible(&shown.title());
    let mut when = shown.rhythm(db.now, config.zone);
    let next = shown.next_times(db.now).next();
    if let Some(next) = next.filter(|_| new.is_some() && !shown.schedule.timing.is_once()) {
        when += &format!("; next on {}", series::moment(next, db.now, config.zone));
    }
    let line = match (old, &new, to) {
        (None, Some(_), Some(name)) if next.is_none() => format!("✉️ Sent to {name}: {title}"),
        (None, ..) => format!("⏰ New {what}: {title} ({when})"),
        (Some(old), Some(_), _) => match old.rhythm(db.now, config.zone) {
            before if when.starts_with(&before) => format!("⏰ Changed {what}: {title} ({when})"),
            before => format!("⏰ Changed {what}: {title} ({when}); it was {before}"),
        },
        (Some(_), None, _) => format!("⏰ Removed {what}: {title} ({when})"),
    };
    let [old, saved] = [old, new.as_ref()].map(|entry| entry?.saved());
    db.add_schedule_change(turn, &ScheduleChange { schedule: id, old, new: saved, line, undone_by: None })?;
    Ok(new)
}

fn visible_changes(db: &Db, config: &Config, turn: TurnId) -> Result<Vec<ScheduleChange>> {
    let mut visible = Vec::new();
    for change in db.schedule_changes(turn)? {
        let Some(SavedSchedule { schedule, .. }) = change.new.as_ref().or(change.old.as_ref()) else { continue };
        if people::may_see(db, config, &schedule.person, &schedule.conversation)? {
            visible.push(change);
        }
    }
    Ok(visible)
}

/// Puts the schedule back as `old`, if it still is as the turn left it. Else it returns why not.
fn take_back(
    db: &Db,
    config: &Config,
    id: ScheduleId,
    old: Option<SavedSchedule>,
    left: Option<&ChatSchedule>,
) -> Result<Option<&'static str>> {
    let all = people::all_schedules(db, config)?;
    let now = all.iter().find(|entry| entry.id == Some(id));
    let essence = |schedule: &ChatSchedule| (schedule.setup.clone(), schedule.recipient.clone());
    if now.and_then(|entry| entry.from_chat.as_ref()).map(essence) != left.map(essence) {
        if now.is_some() {
            return Ok(Some("it has been changed since"));
        }
        db.remove_follow_ups(id)?;
        db.stop_waiting_job(id)?;
        return Ok(Some("it has been sent or removed since, and will not come again"));
    }
    let Some(SavedSchedule { schedule, mut progress }) = old else {
        return now.map_or(Ok(None), |entry| entry.remove(db).map(|_| None));
    };
    let conversation = db.current(&schedule.conversation)?;
    let name = schedule.setup.name.clone().unwrap_or_default();
    let is_rival = |entry: &ScheduleEntry| {
        entry.id != Some(id)
            && !entry.in_config
            && entry.target.as_ref() == Some(&conversation)
            && entry.is_named(&name)
    };
    if all.iter().any(is_rival) {
        return Ok(Some("another schedule has its name now"));
    }
    progress.run_now = false;
    progress.paused = now.map_or(progress.paused, |entry| entry.progress.paused);
    db.put_chat_schedule(Some(id), &schedule, &progress)?;
    // What fell into the meantime is not owed, unless it is all that there is.
    let restored = entry(db, config, id)?;
    let has_missed = |it: &ScheduleEntry| it.series().next_after(progress.cursor).is_some_and(|next| next < db.now);
    if restored.is_some_and(|it| has_missed(&it) && it.series().next_after(db.now).is_some()) {
        db.change_progress(id, |progress| progress.cursor = db.now)?;
    }
    Ok(None)
}

fn undo(db: &Db, config: &Config, turn: TurnId, undo: TurnId) -> Result<Vec<String>> {
    let mut changes = visible_changes(db, config, turn)?;
    changes.retain(|change| change.undone_by.is_none());
    let mut refusals = Vec::new();
    // The last first, so that a name is free again by the time that an earlier schedule needs it.
    while let Some(last) = changes.pop() {
        let id = last.schedule;
        let earlier: Vec<_> = changes.extract_if(.., |change| change.schedule == id).collect();
        let old = earlier.first().unwrap_or(&last).old.clone();
        let before = entry(db, config, id)?;
        match take_back(db, config, id, old, last.new.as_ref().map(|saved| &saved.schedule))? {
            Some(why) => refusals.push(format!("{}: {why}", last.line)),
            None => {
                record(db, config, undo, id, before.as_ref())?;
                db.mark_schedule_undone(turn, id, undo)?;
            }
        }
    }
    Ok(refusals)
}

fn receipt(db: &Db, config: &Config, turn: TurnId) -> Result<Option<Receipt>> {
    let changes = visible_changes(db, config, turn)?;
    let undone = changes.iter().filter(|change| change.undone_by.is_some()).count();
    Ok(Receipt::of_lines(turn, changes.into_iter().map(|change| change.line).collect(), undone))
}

/// It has the handle for its config, which says whose schedules these are.
pub struct ScheduleEdits(pub NotesHandle);

#[async_trait]
impl ChangeKind for ScheduleEdits {
    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |Notes { store, config, .. }| store.run_blocking(|db| receipt(db, config, turn))).await
    }

    async fn undo(&self, turn: TurnId, by: TurnId, _: Option<Conversation>) -> Result<Vec<String>> {
        self.0.run(move |Notes { store, config, .. }| store.run_blocking(|db| undo(db, config, turn, by))).await
    }
}
