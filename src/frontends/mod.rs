//! TODO

pub mod api;
pub mod cli;
pub mod conversations;
pub mod telegram;
pub mod tui;
pub mod web;
