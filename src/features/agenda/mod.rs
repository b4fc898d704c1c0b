//! What is on: events, reminders and checkboxes with a date, in one list. Checkboxes with a time ring.

mod authors;
mod buttons;
mod commands;
mod days;
mod hooks;
mod ringing;
mod settings;
#[cfg(test)]
mod tests;
mod tools;

use futures_util::FutureExt;

use crate::engine::{
    commands::{
        buttons::ButtonType,
        table::{Command, Section, Users},
    },
    config::feature_settings::SettingsType,
    feature::Feature,
    tools::tool_type::ToolType,
};

pub use self::days::{Item, make_agenda};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::AgendaSettings>()),
    tools: &[ToolType::of::<tools::Agenda>(), ToolType::of::<tools::TickTask>()],
    commands: &[Command::new(Section::Notes, "today", "Show today's events, reminders and due tasks", |call| {
        commands::today(call).boxed()
    })
    .used_by(Users::All)],
    buttons: Some(ButtonType::of::<buttons::CheckboxButton>()),
    hooks: Some(&hooks::AgendaHooks),
    ..Feature::EMPTY
};
