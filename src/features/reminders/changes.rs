//! Schedules on the receipt, and their undo.

use anyhow::Result;

use super::{
    list::ScheduleEntry,
    store::{
        ChatSchedule, SavedSchedule, ScheduleChange, ScheduleId, change_progress, put_chat_schedule, remove_follow_ups,
        stop_waiting_job,
    },
    visible::all_schedules,
};
use crate::{
    engine::{
        config::prompt::PromptSource,
        ids::TurnId,
        journal::stored::{CHANGED_SINCE, Stored},
        people::{self, names, viewer::Viewer},
        store::Db,
    },
    sys::{text, timing},
};

pub fn entry(db: &Db, viewer: &Viewer, id: ScheduleId) -> Result<Option<ScheduleEntry>> {
    Ok(all_schedules(db, viewer)?.into_iter().find(|entry| entry.id == Some(id)))
}

/// Call this once `turn` has added, changed or removed the schedule. Returns it as it is now.
pub fn record(
    db: &Db,
    viewer: &Viewer,
    turn: TurnId,
    id: ScheduleId,
    old: Option<&ScheduleEntry>,
) -> Result<Option<ScheduleEntry>> {
    record_as(db, viewer, turn, id, old, false)
}

/// Call this once the schedule's recipient has removed it in `turn`.
pub fn record_decline(db: &Db, viewer: &Viewer, turn: TurnId, id: ScheduleId, old: &ScheduleEntry) -> Result<()> {
    record_as(db, viewer, turn, id, Some(old), true).map(drop)
}

fn record_as(
    db: &Db,
    viewer: &Viewer,
    turn: TurnId,
    id: ScheduleId,
    old: Option<&ScheduleEntry>,
    is_declined: bool,
) -> Result<Option<ScheduleEntry>> {
    let new = entry(db, viewer, id)?;
    let Some(shown) = new.as_ref().or(old) else { return Ok(None) };
    let to = shown.recipient().map(|chat| names::name_of(db, &viewer.config, Some(chat))).transpose()?;
    let noun = if shown.schedule.is_prompt() { "job" } else { "reminder" };
    let what = format!("{noun}{}", to.as_ref().map(|name| format!(" for {name}")).unwrap_or_default());
    // A receipt hides nothing that goes to somebody else.
    let title = match shown.schedule.text() {
        Some(PromptSource::Literal(text)) if to.is_some() => text::one_line(&text::visible(text), 10 * text.len()),
        _ => text::visible(&shown.title()),
    };
    let mut when = shown.rhythm(db.now, viewer.zone);
    let next = shown.next_times(db.now).next();
    if let Some(next) = next
        && new.is_some()
        && !shown.schedule.timing.is_once()
    {
        when += &format!("; next on {}", timing::moment(next, db.now, viewer.zone));
    }
    let line = match (old, &new, to) {
        (None, Some(_), Some(name)) if next.is_none() => format!("✉️ Sent to {name}: {title}"),
        (None, ..) => format!("⏰ New {what}: {title} ({when})"),
        (Some(old), Some(_), _) => match old.rhythm(db.now, viewer.zone) {
            before if when.starts_with(&before) => format!("⏰ Changed {what}: {title} ({when})"),
            before => format!("⏰ Changed {what}: {title} ({when}); it was {before}"),
        },
        (Some(_), None, _) => format!("⏰ Removed {what}: {title} ({when})"),
    };
    let [old, saved] = [old, new.as_ref()].map(|entry| entry?.saved());
    db.record(turn, &ScheduleChange { schedule: id, old, new: saved, line, is_declined })?;
    Ok(new)
}

impl Stored for ScheduleChange {
    fn line(&self) -> String {
        self.line.clone()
    }

    fn is_visible(&self, db: &Db, viewer: &Viewer) -> Result<bool> {
        let Some(SavedSchedule { schedule, .. }) = self.new.as_ref().or(self.old.as_ref()) else { return Ok(false) };
        match schedule.recipient.clone() {
            Some(chat) if self.is_declined => {
                viewer.sees_work_of(db, &people::person_of(db, &viewer.config, &chat)?, &chat.into())
            }
            _ => viewer.sees_work_of(db, &schedule.person, &schedule.conversation),
        }
    }

    fn take_back(&self, first: &Self, db: &Db, viewer: &Viewer, undo: TurnId) -> Result<Option<&'static str>> {
        let (id, left) = (self.schedule, self.new.as_ref().map(|saved| &saved.schedule));
        let before = entry(db, viewer, id)?;
        let refusal = take_back(db, viewer, id, first.old.clone(), left)?;
        if refusal.is_none() {
            record_as(db, viewer, undo, id, before.as_ref(), self.is_declined)?;
        }
        Ok(refusal)
    }
}

/// Puts the schedule back as `old`, if it still is as the turn left it. Else it returns why not.
fn take_back(
    db: &Db,
    viewer: &Viewer,
    id: ScheduleId,
    old: Option<SavedSchedule>,
    left: Option<&ChatSchedule>,
) -> Result<Option<&'static str>> {
    let all = all_schedules(db, viewer)?;
    let now = all.iter().find(|entry| entry.id == Some(id));
    let essence = |schedule: &ChatSchedule| (schedule.setup.clone(), schedule.recipient.clone());
    if now.and_then(|entry| entry.from_chat.as_ref()).map(essence) != left.map(essence) {
        if now.is_some() {
            return Ok(Some(CHANGED_SINCE));
        }
        remove_follow_ups(db, id)?;
        stop_waiting_job(db, id)?;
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
    put_chat_schedule(db, Some(id), &schedule, &progress)?;
    // What fell into the meantime is not owed, unless it is all that there is.
    let restored = entry(db, viewer, id)?;
    let has_missed = |it: &ScheduleEntry| it.series().next_after(progress.cursor).is_some_and(|next| next < db.now);
    if restored.is_some_and(|it| has_missed(&it) && it.series().next_after(db.now).is_some()) {
        change_progress(db, id, |progress| progress.cursor = db.now)?;
    }
    Ok(None)
}
