//! Tests of the real binary with the real pi. Only Telegram and the model are stand-ins.

mod access;
mod agents;
mod approvals;
mod chaos;
mod chat;
mod commands;
mod config;
mod crashes;
mod delivery;
mod docs;
mod groups;
mod input;
mod memory;
mod reminders;
mod render;
mod routes;
mod sandbox;
mod schedules;
mod scripts;
mod sources;
mod support;
mod terminal;
mod undo;
mod upgrade;
