//! Tests of the real binary with the real pi. Only Telegram and the model are stand-ins.

mod access;
mod chat;
mod support;
mod terminal;
