//! What people do to a schedule: run, pause, resume and remove it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{changes, list::ScheduleEntry, occurrence::is_run_pending, presses, store::change_progress};
use crate::engine::{
    journal::act::Act,
    log::message::{Action, Button, Message},
    people::{budget, viewer::Viewer},
    store::Db,
};

/// Why a button that was `offered` for an earlier state of the schedule does nothing.
pub fn outdated(entry: &ScheduleEntry, action: ScheduleAction, offered: Option<&str>) -> Option<String> {
    let what = if action == ScheduleAction::Run { "run or changed" } else { "changed" };
    let is_outdated = offered.is_some_and(|offered| offered != entry.state_for(action));
    is_outdated.then(|| {
        format!("\"{}\" has been {what} since that button was offered, so I did nothing more.", entry.schedule.name)
    })
}

/// Returns what to tell the user. `by` gets its cause here.
pub fn act_on_schedule(
    db: &Db,
    viewer: &Viewer,
    entry: &ScheduleEntry,
    action: ScheduleAction,
    by: &Act,
) -> Result<Message> {
    let begin = |cause| db.add_act(&by.saying(cause).with_trust(entry.trust));
    let said = match action {
        ScheduleAction::Run => run_now(db, viewer, entry)?,
        ScheduleAction::Pause if entry.progress.paused => entry.pause(db)?,
        ScheduleAction::Resume if !entry.progress.paused => entry.resume(db)?,
        ScheduleAction::Pause => presses::set_paused(db, viewer, begin("Paused a schedule")?, entry, true)?,
        ScheduleAction::Resume => presses::set_paused(db, viewer, begin("Resumed a schedule")?, entry, false)?,
        ScheduleAction::Remove => {
            let (id, said, turn) = (entry.ensure_row(db)?, entry.remove(db)?, begin("Removed a schedule")?);
            changes::record(db, viewer, turn, id, Some(entry))?;
            return Ok(Message::plain(said).and_buttons([Button::new("Undo", Action::undo(turn))]));
        }
    };
    Ok(Message::plain(said))
}

fn run_now(db: &Db, viewer: &Viewer, entry: &ScheduleEntry) -> Result<String> {
    let id = entry.ensure_row(db)?;
    let name = &entry.schedule.name;
    if is_run_pending(db, id, entry)? {
        return Ok(format!("The last run of \"{name}\" is still pending, so I started no other."));
    }
    change_progress(db, id, |progress| {
        progress.run_now = true;
        progress.runs_by_hand = progress.runs_by_hand.wrapping_add(1);
    })?;
    if entry.schedule.is_prompt() && budget::is_spent(db, viewer)? {
        return Ok(format!("Today's budget is spent, so \"{name}\" runs at midnight, or once the limit is raised."));
    }
    Ok(format!("Running \"{name}\" now."))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleAction {
    Run,
    Pause,
    Resume,
    Remove,
}
