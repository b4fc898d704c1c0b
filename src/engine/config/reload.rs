//! Applies a changed config.

use anyhow::{Context, Result, ensure};

use super::Config;
use crate::{
    engine::{
        files::presence::create_workspaces,
        people::registry::ConfigHandle,
        store::{Queue, Store},
    },
    sys::blocking,
};

/// If the file is broken, or changes what only a restart can, the old config stays.
pub async fn reload(config: &ConfigHandle, store: &Store) -> Result<()> {
    let old = config.get();
    let (handle, own_store) = (config.clone(), store.clone());
    let load = move || {
        let new = Config::load(&old.file)?;
        let fixed = new.needs_restart_from(&old).join(", ");
        ensure!(fixed.is_empty(), "a change to {fixed} needs a restart");
        create_workspaces(&new, &own_store)?;
        new.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        handle.replace(|current| new.with_setups(current.stored_setups()));
        Ok(())
    };
    let loaded = blocking::run(load).await?.context("the config was not reloaded, and the old one stays");
    loaded.inspect_err(|error| tracing::error!("{error:#}"))?;
    store.wake(Queue::Setups);
    store.wake(Queue::Turns);
    store.wake(Queue::Schedules);
    tracing::info!("reloaded the config");
    Ok(())
}
