//! Evie, a personal assistant for a home server. `docs/architecture.md` is the map.

pub mod config;
pub mod guard;
pub mod ids;
pub mod layout;
pub mod message;
pub mod notes;
pub mod process;
pub mod redact;
pub mod safe_fs;
pub mod schedule;
pub mod store;
pub mod task;
pub mod template;
pub mod text;
pub mod timing;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7463);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
