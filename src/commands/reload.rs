//! Applies a changed config.

use anyhow::{Context, Result, ensure};

use crate::{
    config::{Config, ConfigHandle},
    notes::create_workspaces,
    store::{Queue, Store},
};

/// If the file is broken, or changes what only a restart can, the old config stays.
pub async fn reload(config: &ConfigHandle, store: &Store) -> Result<()> {
    let old = config.get();
    let own_store = store.clone();
    let load = move || {
        let new = Config::load(&old.file)?;
        let fixed = new.needs_restart_from(&old).join(", ");
        ensure!(fixed.is_empty(), "a change to {fixed} needs a restart");
        create_workspaces(&new, &own_store).map(|()| new)
    };
    let loaded = tokio::task::spawn_blocking(load).await?.context("the config was not reloaded, and the old one stays");
    let new = loaded.inspect_err(|error| tracing::error!("{error:#}"))?;
    new.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    config.replace(new);
    store.wake(Queue::Turns);
    store.wake(Queue::Schedules);
    tracing::info!("reloaded the config");
    Ok(())
}
