//! Reminders and recurring jobs, from `[[schedule]]` and from chats.
//!
//! `due` says what is due, `worker` wakes for it, and `occurrence` claims and queues it in one transaction.

pub mod alarm;
pub mod buttons;
pub mod changes;
pub mod commands;
pub mod control;
pub mod due;
pub mod hooks;
pub mod jumps;
pub mod list;
pub mod occurrence;
pub mod presses;
pub mod runs;
pub mod schedule;
pub mod series;
pub mod settings;
pub mod snooze;
pub mod store;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod visible;
pub mod worker;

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
};
