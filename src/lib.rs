//! Evie, a personal assistant for a home server. `docs/architecture.md` is the map.

#![deny(clippy::undocumented_unsafe_blocks, clippy::multiple_unsafe_ops_per_block)]

mod backends;
mod daemon;
mod engine;
mod features;
mod frontends;
#[cfg(test)]
mod fuzz;
pub mod prompt_script;
mod sys;
#[cfg(test)]
mod testing;

/// The command line.
pub mod cli {
    pub use crate::frontends::cli::main;
}

// For the tests, which hold what is rendered to the stand-in's rules.
#[doc(hidden)]
pub use {
    engine::log::message::Block,
    frontends::telegram::{render::render, styled::Part},
};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7463);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

/// For fuzzing: up to `most` pieces. Two in three are of `words`, which `¦` separates, and the others are awkward.
#[cfg(test)]
fn text_of(words: &'static str, most: usize) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::{collection::vec, prelude::*, sample::select};
    const AWKWARD: &str = " ¦ ¦ ¦\n¦\r\n¦\0¦\"¦'¦\\¦é¦İ¦ß¦語¦😀¦\u{301}¦\u{a0}¦\u{feff}¦٣¦0¦1¦-1¦13¦99999¦2147483647¦4294967295¦\
        9223372036854775807¦18446744073709551616";
    let any_of = |pieces: &'static str| select(Vec::from_iter(pieces.split('¦')));
    vec(prop_oneof![2 => any_of(words), 1 => any_of(AWKWARD)], 0..=most).prop_map(|pieces| pieces.concat())
}
