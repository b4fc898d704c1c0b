//! What people do to a schedule: run, pause, resume and remove it.

use anyhow::Result;

use crate::{
    config::Config,
    domain::message::ScheduleAction,
    guard::budget,
    store::{Db, ScheduleEntry},
};

/// Returns what to tell the user.
pub fn act(db: &Db, config: &Config, entry: &ScheduleEntry, action: ScheduleAction) -> Result<String> {
    match action {
        ScheduleAction::Run => run_now(db, config, entry),
        ScheduleAction::Pause => entry.pause(db),
        ScheduleAction::Resume => resume(db, entry),
        ScheduleAction::Remove => entry.remove(db),
    }
}

fn run_now(db: &Db, config: &Config, entry: &ScheduleEntry) -> Result<String> {
    let id = entry.ensure_row(db)?;
    let name = &entry.schedule.name;
    if db.is_run_pending(id)? {
        return Ok(format!("The last run of \"{name}\" is still pending, so I started no other."));
    }
    db.change_progress(id, |progress| progress.run_now = true)?;
    if entry.schedule.is_prompt() && budget::is_spent(db, config)? {
        return Ok(format!("Today's budget is spent, so \"{name}\" runs at midnight, or once the limit is raised."));
    }
    Ok(format!("Running \"{name}\" now."))
}

fn resume(db: &Db, entry: &ScheduleEntry) -> Result<String> {
    db.change_progress(entry.ensure_row(db)?, |progress| {
        // What fell into the pause is not owed, unless it is the only time there is.
        if progress.paused && !entry.schedule.timing.is_once() {
            progress.cursor = progress.cursor.max(db.now);
        }
        progress.paused = false;
    })?;
    let has_ended = !entry.schedule.timing.is_once() && entry.series().next_after(db.now).is_none();
    if has_ended && !entry.in_config {
        db.remove_schedule(entry.ensure_row(db)?)?;
        return Ok(format!("The last time of \"{}\" passed during the pause, so it is gone.", entry.schedule.name));
    }
    Ok(format!("Resumed \"{}\".", entry.schedule.name))
}
