//! Adds a schedule that the owner has had elsewhere.

use anyhow::{Result, ensure};

use super::{
    changes,
    schedule::ScheduleSetup,
    store::{ChatSchedule, Progress, put_chat_schedule},
    tools::add::check_times,
    visible::private_schedules,
};
use crate::engine::{
    config::check::Check,
    ids::TurnId,
    log::conversation::Conversation,
    people::{person::Person, viewer::Viewer},
    store::Db,
    trust::Trust,
};

/// Returns when it runs, in words, or `None` if the owner has it already. Without a turn it only checks.
pub fn add_for_owner(
    db: &Db,
    owner: &Viewer,
    turn: Option<TurnId>,
    conversation: &Conversation,
    setup: &ScheduleSetup,
    paused: bool,
) -> Result<Option<String>> {
    let schedule = Check::proposal(|check| setup.check(check, owner.zone, "job"))?;
    if let Some(same) = private_schedules(db, owner)?.iter().find(|entry| entry.is_named(&schedule.name)) {
        ensure!(same.schedule.text() == schedule.text(), "you have another schedule of that name");
        return Ok(None);
    }
    check_times(&schedule, db.now, db.now)?;
    if let Some(turn) = turn {
        let new = ChatSchedule {
            conversation: conversation.clone(),
            person: Person::Owner,
            trust: Trust::Own,
            setup: setup.clone(),
            recipient: None,
        };
        let id = put_chat_schedule(db, None, &new, &Progress { paused, ..Progress::starting(db, db.now) })?;
        changes::record(db, owner, turn, id, None)?;
    }
    Ok(Some(schedule.series(db.now).words(db.now, owner.zone)))
}
