//! The features. Each has a folder, a `mod` line and a place in [`ALL`].

pub mod accounts;
pub mod agenda;
pub mod automations;
pub mod backup;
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
pub mod oauth;
pub mod openclaw;
pub mod recall;
pub mod reminders;
pub mod repos;
pub mod shell;
pub mod sign_in;
pub mod speech;
pub mod sync;
#[cfg(test)]
mod tests;

use crate::engine::feature::Features;

/// What the daemon runs. A feature stands after those whose settings it reads while it checks its own.
pub const ALL: Features = Features(&[
    shell::FEATURE,
    notes::FEATURE,
    agenda::FEATURE,
    documents::FEATURE,
    reminders::FEATURE,
    recall::FEATURE,
    delegation::FEATURE,
    internet::FEATURE,
    oauth::FEATURE,
    mail::FEATURE,
    calendar::FEATURE,
    accounts::FEATURE,
    git::FEATURE,
    sync::FEATURE,
    repos::FEATURE,
    automations::FEATURE,
    help::FEATURE,
    grants::FEATURE,
    household::FEATURE,
    sign_in::FEATURE,
    speech::FEATURE,
]);
