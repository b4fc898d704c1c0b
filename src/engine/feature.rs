//! What a feature is: plain lists of what it adds to the engine.

use anyhow::Result;
use futures_util::future::BoxFuture;

use crate::engine::{
    commands::{Engine, buttons::ButtonType, table::Command},
    config::feature_settings::SettingsType,
    hooks::Hooks,
    journal::ChangeType,
    tools::tool_type::ToolType,
};

/// A feature names what it has, and ends with `..Feature::EMPTY`.
pub struct Feature {
    /// Its part of the config file.
    pub settings: Option<SettingsType>,
    /// What the model can call.
    pub tools: &'static [ToolType],
    /// What people can type after a `/`.
    pub commands: &'static [Command],
    /// What the buttons under its messages do.
    pub buttons: Option<ButtonType>,
    /// The kinds of change that it puts on receipts, and can undo.
    pub changes: &'static [ChangeType],
    /// What it does by itself.
    pub workers: &'static [Worker],
    /// Its folders in the state directory that it can make again, and that a backup leaves out.
    pub caches: &'static [&'static str],
    /// Its part in the engine's own work.
    pub hooks: Option<&'static dyn Hooks>,
}

impl Feature {
    pub const EMPTY: Self = Self {
        settings: None,
        tools: &[],
        commands: &[],
        buttons: None,
        changes: &[],
        workers: &[],
        caches: &[],
        hooks: None,
    };
}

/// Work that goes on for as long as Evie runs. If it ends before she does, so does she, with an error.
pub struct Worker {
    pub runs: Runs,
    /// It ends by itself once `Engine::closing` is cancelled, and a shutdown waits for that. Any other is dropped.
    pub finishes: bool,
    pub run: fn(Engine) -> BoxFuture<'static, Result<()>>,
}

/// In which processes a worker runs.
#[derive(Clone, Copy)]
pub enum Runs {
    /// Also in a command that starts Evie only for itself.
    Always,
    /// In the daemon and, where there is no bot and so no daemon, in `evie chat`.
    InBackground,
    InDaemon,
}

/// All the features of this program.
#[derive(Clone, Copy)]
pub struct Features(pub &'static [Feature]);

impl Features {
    pub fn settings(self) -> impl Iterator<Item = SettingsType> {
        self.0.iter().filter_map(|feature| feature.settings)
    }

    pub fn tools(self) -> impl Iterator<Item = &'static ToolType> {
        self.0.iter().flat_map(|feature| feature.tools)
    }

    pub fn commands(self) -> impl Iterator<Item = &'static Command> {
        self.0.iter().flat_map(|feature| feature.commands)
    }

    pub fn buttons(self) -> impl Iterator<Item = ButtonType> {
        self.0.iter().filter_map(|feature| feature.buttons)
    }

    pub fn changes(self) -> impl Iterator<Item = &'static ChangeType> {
        self.0.iter().flat_map(|feature| feature.changes)
    }

    pub fn workers(self) -> impl Iterator<Item = &'static Worker> {
        self.0.iter().flat_map(|feature| feature.workers)
    }

    pub fn caches(self) -> impl Iterator<Item = &'static str> {
        self.0.iter().flat_map(|feature| feature.caches).copied()
    }

    pub fn hooks(self) -> impl Iterator<Item = &'static dyn Hooks> {
        self.0.iter().filter_map(|feature| feature.hooks)
    }
}
