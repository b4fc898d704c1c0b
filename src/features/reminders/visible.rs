//! Everybody's schedules, and which of them a person sees.

use anyhow::Result;

use super::{
    list::{ScheduleEntry, ScheduleList, merge_schedules},
    settings::ReminderSettings,
};
use crate::engine::{
    people::{self, person::Person, viewer::Viewer},
    store::Db,
};

/// With those that have ended, or cannot be used.
pub fn schedule_list(db: &Db, viewer: &Viewer) -> Result<ScheduleList> {
    let owners = viewer.owners();
    let configured = &owners.settings::<ReminderSettings>().schedules;
    merge_schedules(db, configured, people::owner(db, &viewer.config)?.as_ref(), owners.zone)
}

/// Everybody's. To show any, use [`visible_schedules`].
pub fn all_schedules(db: &Db, viewer: &Viewer) -> Result<Vec<ScheduleEntry>> {
    Ok(schedule_list(db, viewer)?.entries)
}

/// Those that they may see in some conversation. Which of them are shown in this one is for the caller to pick.
pub fn visible_schedules(db: &Db, viewer: &Viewer) -> Result<Vec<ScheduleEntry>> {
    let removed = people::removed(db)?;
    let mut visible = Vec::new();
    for entry in all_schedules(db, viewer)?.into_iter().filter(|entry| !removed.contains(&entry.person)) {
        let is_visible = match &entry.target {
            Some(target) if !entry.in_config => viewer.sees_work_of(db, &entry.person, target)?,
            _ => !viewer.is_member(),
        };
        visible.extend(is_visible.then_some(entry));
    }
    Ok(visible)
}

/// Those that they may see in private: the owner all, and anybody else those of their own chat.
pub fn private_schedules(db: &Db, viewer: &Viewer) -> Result<Vec<ScheduleEntry>> {
    let mut visible = visible_schedules(db, viewer)?;
    visible.retain(|entry| match viewer.person() {
        Person::Owner => true,
        Person::User(own) | Person::Member(own) => entry.target.as_ref().is_some_and(|target| target.chat == *own),
        Person::Guest => false,
    });
    Ok(visible)
}
