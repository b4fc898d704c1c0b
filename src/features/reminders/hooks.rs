//! Keeps each schedule's record of its runs, and its rows in order.

use anyhow::Result;

use super::{
    runs::RunHistory,
    schedule::{Kind, Schedule},
    settings::ReminderSettings,
    store::{self, ScheduleId},
};
use crate::engine::{
    files::handle::Notes, hooks::Hooks, log::conversation::Chat, people::viewer::Viewer, queue::task::Task, store::Db,
};

pub struct RemindersHooks;

impl Hooks for RemindersHooks {
    fn weaknesses(&self, owner: &Viewer) -> Vec<String> {
        let has_network = |schedule: &&Schedule| matches!(schedule.kind, Kind::Prompt { grants, .. } if grants.network);
        let networked = owner.settings::<ReminderSettings>().schedules.iter().filter(has_network);
        networked.map(|schedule| format!("schedule {} has an open network", schedule.name)).collect()
    }

    fn job_succeeded(&self, db: &Db, task: &Task, result: &str) -> Result<()> {
        run_history(task).map_or(Ok(()), |history| history.add_success(db, result))
    }

    /// A schedule that keeps failing is reported at first, and at the third time.
    fn job_failed(&self, db: &Db, task: &Task, explanation: &str) -> Result<bool> {
        run_history(task).map_or(Ok(true), |history| history.add_failed_turn(db, explanation))
    }

    fn prune(&self, notes: Notes) -> Result<()> {
        notes.store.run_blocking(store::prune_grants)
    }

    fn chat_moved(&self, db: &Db, from: &Chat, to: &Chat) -> Result<()> {
        store::move_schedules(db, from, to)
    }
}

fn run_history(task: &Task) -> Option<RunHistory<'_>> {
    Some(RunHistory { id: ScheduleId::of_task(task)?, name: task.origin.source()?, chat: &task.conversation })
}
