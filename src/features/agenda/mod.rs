//! What is on: events, reminders and checkboxes with a date, in one list. Checkboxes with a time ring.

pub mod buttons;
pub mod commands;
pub mod days;
pub mod hooks;
pub mod ringing;
pub mod tools;

use futures_util::FutureExt;

use crate::engine::{
    commands::{
        buttons::ButtonType,
        table::{Command, Section, Users},
    },
    feature::Feature,
    tools::tool_type::ToolType,
};

pub const FEATURE: Feature = Feature {
    tools: &[ToolType::of::<tools::Agenda>(), ToolType::of::<tools::TickTask>()],
    commands: &[Command::new(Section::Notes, "today", "Show today's events, reminders and due tasks", |call| {
        commands::today(call).boxed()
    })
    .used_by(Users::All)],
    buttons: Some(ButtonType::of::<buttons::CheckboxButton>()),
    hooks: Some(&hooks::AgendaHooks),
    ..Feature::EMPTY
};
