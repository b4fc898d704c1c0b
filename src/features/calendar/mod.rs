//! Calendars: CalDAV accounts and ICS feeds, their events, and changes to them.

pub mod change;
pub mod client;
pub mod discovery;
pub mod download;
pub mod edit;
pub mod events;
pub mod expand;
pub mod hooks;
pub mod rule;
pub mod saved;
pub mod settings;
pub mod standing;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod zones;

use futures_util::FutureExt;

use crate::engine::{
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    journal::ChangeType,
    tools::tool_type::ToolType,
};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::CalendarSettings>()),
    tools: &[ToolType::of::<tools::ChangeEvent>()],
    changes: &[ChangeType::on_server::<change::EventChange>()],
    workers: &[Worker {
        runs: Runs::InDaemon,
        finishes: false,
        run: |engine| saved::keep_fresh(engine.registry).boxed(),
    }],
    hooks: Some(&hooks::CalendarHooks),
    ..Feature::EMPTY
};
