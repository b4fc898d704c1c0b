//! Evie, a personal assistant for a home server. `docs/architecture.md` is the map.

#![deny(clippy::undocumented_unsafe_blocks, clippy::multiple_unsafe_ops_per_block)]

mod api;
mod backends;
pub mod cli;
mod commands;
mod config;
mod daemon;
mod domain;
mod events;
mod guard;
mod notes;
pub mod prompt_script;
mod scheduler;
mod services;
mod session;
mod store;
mod sys;
mod telegram;
mod tools;
mod tui;
mod web;

// For the tests, which hold what is rendered to the stand-in's rules.
#[doc(hidden)]
pub use {
    domain::message::Block,
    telegram::{Part, render},
};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7463);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
