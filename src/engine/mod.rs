//! What every message goes through. It names no feature: `feature` says what one can add.

pub mod backend;
pub mod commands;
pub mod config;
pub mod events;
pub mod failure;
pub mod feature;
pub mod fetch;
pub mod files;
pub mod hooks;
pub mod ids;
pub mod journal;
pub mod layout;
pub mod live;
pub mod log;
pub mod people;
pub mod policy;
pub mod queue;
pub mod store;
pub mod tools;
pub mod trust;
pub mod turn;
