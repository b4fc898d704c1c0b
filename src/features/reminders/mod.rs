//! Reminders and recurring jobs, from `[[schedule]]` and from chats.
//!
//! `due` says what is due, `worker` wakes for it, and `occurrence` claims and queues it in one transaction.

mod alarm;
mod brief;
mod buttons;
mod changes;
mod commands;
mod control;
mod due;
mod hooks;
mod import;
mod jumps;
mod list;
mod occurrence;
mod presses;
mod runs;
mod schedule;
mod series;
mod settings;
mod snooze;
mod store;
#[cfg(test)]
mod tests;
mod tools;
mod visible;
mod worker;

use futures_util::FutureExt;

use crate::engine::{
    commands::{
        buttons::ButtonType,
        table::{Command, Section, Users},
    },
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    journal::ChangeType,
    tools::tool_type::ToolType,
};

pub use self::{
    brief::{find_brief, set_brief},
    buttons::{ReminderButton, cause_of_press, close_reminder, snoozed},
    control::{ScheduleAction, act_on_schedule, outdated},
    import::add_for_owner,
    jumps::SMALL_STEP,
    list::ScheduleEntry,
    schedule::{Kind, ScheduleSetup, SessionChoice},
    settings::ReminderSettings,
    snooze::{Snooze, with_buttons},
    store::{Progress, ScheduleId, change_progress, put_chat_schedule},
    visible::{all_schedules, private_schedules, visible_schedules},
    worker::{HEALTH, prompt_context},
};

#[cfg(test)]
pub use self::{series::Bounds, series::Series};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::ReminderSettings>()),
    tools: &[
        ToolType::of::<tools::add::AddSchedule>(),
        ToolType::of::<tools::ListSchedules>(),
        ToolType::of::<tools::RemoveSchedule>(),
    ],
    commands: &[Command::new(Section::Lists, "schedules", "List reminders and jobs", |call| {
        commands::list(call).boxed()
    })
    .used_by(Users::All)],
    buttons: Some(ButtonType::of::<buttons::ReminderButton>()),
    changes: &[
        ChangeType::stored::<presses::Answered>(),
        ChangeType::stored::<store::ScheduleChange>(),
        ChangeType::stored::<presses::Pause>(),
    ],
    workers: &[Worker {
        runs: Runs::InBackground,
        finishes: true,
        run: |engine| worker::Scheduler::new(engine).run().boxed(),
    }],
    hooks: Some(&hooks::RemindersHooks),
    ..Feature::EMPTY
};
