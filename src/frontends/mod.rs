//! The ways in: each turns what a person does into an `Input` for the engine, and shows its log.

pub mod api;
pub mod cli;
pub mod conversations;
pub mod doctor;
pub mod telegram;
pub mod tui;
pub mod web;
