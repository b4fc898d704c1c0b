//! Calendars: CalDAV accounts and ICS feeds, their events, and changes to them.

mod change;
mod client;
mod discovery;
mod download;
mod edit;
mod events;
mod expand;
mod hooks;
mod rule;
mod saved;
mod settings;
mod standing;
#[cfg(test)]
mod tests;
mod tools;
mod zones;

use futures_util::FutureExt;

use crate::engine::{
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    journal::ChangeType,
    tools::tool_type::ToolType,
};

pub use self::{
    discovery::{collections, offered_collections},
    events::{Events, FoundEvent, events, events_of},
    expand::{CalendarEvent, When},
    settings::{CalendarSettings, TABLE},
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
    caches: &[saved::FOLDER],
    ..Feature::EMPTY
};
