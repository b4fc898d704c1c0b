//! Forgets old logins.

use anyhow::Result;

use super::store;
use crate::engine::{files::handle::Notes, hooks::Hooks};

pub struct SignInHooks;

impl Hooks for SignInHooks {
    fn prune(&self, notes: Notes) -> Result<()> {
        notes.store.run_blocking(store::prune_logins)
    }
}
