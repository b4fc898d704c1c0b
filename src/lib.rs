//! Evie, a personal assistant for a home server. `docs/architecture.md` is the map.

pub mod api;
pub mod app;
pub mod budget;
pub mod cli;
pub mod commands;
pub mod condition;
pub mod config;
pub mod daemon;
pub mod event;
pub mod events;
pub mod failure;
pub mod footprint;
pub mod guard;
pub mod housekeeping;
pub mod ids;
pub mod lanes;
pub mod layout;
pub mod live;
pub mod message;
pub mod notes;
pub mod people;
pub mod pi;
pub mod process;
pub mod prompt_script;
pub mod redact;
pub mod safe_fs;
pub mod schedule;
pub mod scheduler;
pub mod schema;
pub mod session;
pub mod store;
pub mod task;
pub mod telegram;
pub mod template;
pub mod text;
pub mod timing;
pub mod tools;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7463);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
