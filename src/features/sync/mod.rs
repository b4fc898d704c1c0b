//! Keeps the notes in step with a git remote.

pub mod commands;
pub mod conflicts;
pub mod hooks;
pub mod message;
pub mod push;
pub mod run;
pub mod settings;
pub mod tools;
pub mod worker;

use futures_util::FutureExt;

use crate::engine::{
    commands::{
        buttons::ButtonType,
        table::{Command, Section, Users},
    },
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    tools::tool_type::ToolType,
};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::SyncSettings>()),
    tools: &[ToolType::of::<tools::SyncNotes>()],
    commands: &[Command::new(Section::Changes, "sync", "Pull and push the notes now", |call| {
        commands::sync(call).boxed()
    })
    .used_by(Users::NotMembers)],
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
