//! TODO

pub mod body;
pub mod change;
pub mod imap;
pub mod letter;
pub mod query;
pub mod search;
pub mod settings;
pub mod tools;
