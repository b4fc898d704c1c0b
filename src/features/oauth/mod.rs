//! Signing in at Google and Microsoft, with a client that the user has registered. It serves mail and calendars.

mod attempt;
mod login;
mod providers;

use anyhow::Result;

use crate::engine::{feature::Feature, files::handle::Notes, hooks::Hooks};

pub use self::{
    attempt::{Attempt, Granted},
    login::{Client, Login},
    providers::{GOOGLE, MICROSOFT, Provider},
};

pub const FEATURE: Feature = Feature { hooks: Some(&OAuthHooks), ..Feature::EMPTY };

struct OAuthHooks;

impl Hooks for OAuthHooks {
    fn prune(&self, notes: Notes) -> Result<()> {
        login::remove_unused(&notes.viewer.config, notes.store.now());
        Ok(())
    }
}
