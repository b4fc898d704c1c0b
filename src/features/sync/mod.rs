//! TODO

pub mod commands;
pub mod conflicts;
pub mod message;
pub mod pull;
pub mod push;
pub mod run;
pub mod settings;
pub mod tools;
pub mod worker;
