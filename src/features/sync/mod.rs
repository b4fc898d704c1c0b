//! Keeps the notes in step with a git remote.

mod commands;
mod conflicts;
mod hooks;
mod message;
mod push;
mod run;
mod settings;
#[cfg(test)]
mod tests;
mod tools;
mod worker;

use futures_util::FutureExt;

use crate::engine::{
    commands::{
        buttons::ButtonType,
        table::{Command, Section},
    },
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    tools::tool_type::ToolType,
};

pub use self::{
    run::{Asker, explain, sync_now},
    settings::{NotesSync, SyncSettings},
    worker::HEALTH,
};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::SyncSettings>()),
    tools: &[ToolType::of::<tools::SyncNotes>()],
    commands: &[Command::new(Section::Changes, "sync", "Pull and push the notes now", |call| {
        commands::sync(call).boxed()
    })],
    buttons: Some(ButtonType::of::<commands::ConflictButton>()),
    workers: &[Worker {
        runs: Runs::InBackground,
        finishes: false,
        run: |engine| {
            worker::run(engine.registry, engine.store, engine.workspaces.owners(), engine.turns, engine.health).boxed()
        },
    }],
    hooks: Some(&hooks::SyncHooks),
    ..Feature::EMPTY
};
