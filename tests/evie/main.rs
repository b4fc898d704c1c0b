//! Tests of the real binary with the real pi. Only Telegram and the model are stand-ins.

mod access;
mod chat;
mod config;
mod reminders;
mod schedules;
mod scripts;
mod support;
mod terminal;
