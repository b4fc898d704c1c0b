//! TODO

pub mod agenda;
pub mod automations;
pub mod calendar;
pub mod delegation;
pub mod documents;
pub mod git;
pub mod grants;
pub mod help;
pub mod household;
pub mod internet;
pub mod mail;
pub mod notes;
pub mod recall;
pub mod reminders;
pub mod repos;
pub mod shell;
pub mod sign_in;
pub mod speech;
pub mod sync;

use crate::engine::feature::Features;

pub const ALL: Features = Features(&[]);
