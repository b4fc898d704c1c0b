//! Evie, a personal assistant for a home server. `docs/architecture.md` is the map.

mod api;
mod app;
mod budget;
pub mod cli;
mod commands;
mod condition;
mod config;
mod daemon;
mod event;
mod events;
mod failure;
mod footprint;
mod guard;
mod housekeeping;
mod ids;
mod lanes;
mod layout;
mod live;
mod message;
mod notes;
mod people;
mod pi;
mod process;
pub mod prompt_script;
mod redact;
mod safe_fs;
mod schedule;
mod scheduler;
mod schema;
mod session;
mod store;
mod task;
mod telegram;
mod template;
mod text;
mod timing;
mod tools;
mod web;

// For the tests, which hold what is rendered to the stand-in's rules.
#[doc(hidden)]
pub use {
    message::Block,
    telegram::{Part, render},
};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7463);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
