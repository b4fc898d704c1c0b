//! TODO

pub mod alarm;
pub mod buttons;
pub mod changes;
pub mod commands;
pub mod control;
pub mod due;
pub mod jumps;
pub mod list;
pub mod occurrence;
pub mod presses;
pub mod runs;
pub mod schedule;
pub mod series;
pub mod settings;
pub mod snooze;
pub mod store;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod visible;
pub mod worker;
