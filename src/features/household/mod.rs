//! TODO

pub mod commands;
