//! What holds in a running Evie: the config file as it was last loaded, and what has been added from chats.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use super::viewer::Viewer;
use crate::{
    engine::{
        config::{Config, stored::StoredSettings},
        failure::Advice,
        files::presence::create_workspaces,
        store::{Queue, Store},
    },
    sys::blocking,
};

#[derive(Clone)]
pub struct Registry {
    owner: watch::Sender<Viewer>,
    /// Held while the owner's viewer is made anew.
    changing: Arc<Mutex<()>>,
    /// Held from reading the config until it is in force, so that no change undoes another.
    loading: Arc<Mutex<()>>,
}

impl Registry {
    pub fn new(config: Arc<Config>) -> Self {
        Self { owner: watch::Sender::new(Viewer::new(config)), changing: Arc::default(), loading: Arc::default() }
    }

    /// Work that has begun keeps the viewer that it began with.
    pub fn owner(&self) -> Viewer {
        self.owner.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Viewer> {
        self.owner.subscribe()
    }

    /// The owner, with all that has been added from chats up to this moment.
    pub async fn refresh(&self, store: &Store) -> Result<Viewer> {
        let (registry, store) = (self.clone(), store.clone());
        blocking::run(move || registry.update(&store, None)).await?
    }

    /// Reads the config file again. If that is broken, or changes what only a restart can, the old one stays.
    pub async fn reload(&self, store: &Store) -> Result<()> {
        let loaded =
            self.load(store, |old| unless_restart_is_needed(Config::load(&old.file, old.features)?, old)).await;
        let loaded = loaded.context("the config was not reloaded, and the old one stays");
        loaded.inspect_err(|error| tracing::error!("{error:#}"))?;
        tracing::info!("reloaded the config");
        Ok(())
    }

    /// The owner as they would be after `change`, to try it out. Nothing is stored.
    pub async fn draft(&self, change: impl SettingsChange) -> Result<Viewer> {
        let old = self.owner().config;
        blocking::run(move || Ok(Viewer::new(Arc::new(old.with_settings(change)?)))).await?
    }

    /// Stores `change`, and puts it in force.
    pub async fn change_settings(&self, store: &Store, change: impl SettingsChange) -> Result<()> {
        let save = |old: &Config| {
            let new = unless_restart_is_needed(old.with_settings(change)?, old)?;
            new.stored.write(&new.state_dir).map(|()| new)
        };
        self.load(store, save).await
    }

    async fn load(&self, store: &Store, read: impl FnOnce(&Config) -> Result<Config> + Send + 'static) -> Result<()> {
        let (registry, store) = (self.clone(), store.clone());
        let load = move || {
            let _alone = registry.loading.lock().unwrap_or_else(PoisonError::into_inner);
            let new = Viewer::new(Arc::new(read(&registry.owner().config)?));
            create_workspaces(&new, &store)?;
            new.config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            registry.update(&store, Some(new))?;
            store.wake(Queue::ALL);
            Ok(())
        };
        blocking::run(load).await?
    }

    /// It blocks.
    fn update(&self, store: &Store, reloaded: Option<Viewer>) -> Result<Viewer> {
        let _alone = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut owner = reloaded.unwrap_or_else(|| self.owner());
        for hooks in owner.hooks() {
            owner = hooks.with_additions(store, owner)?;
        }
        if !owner.is_same_as(&self.owner()) {
            self.owner.send_replace(owner.clone());
        }
        Ok(owner)
    }
}

fn unless_restart_is_needed(new: Config, old: &Config) -> Result<Config> {
    let fixed = new.needs_restart_from(old).join(", ");
    ensure!(fixed.is_empty(), Advice(format!("a change to {fixed} needs a restart")));
    Ok(new)
}

pub trait SettingsChange: FnOnce(&mut StoredSettings) -> Result<()> + Send + 'static {}
impl<T: FnOnce(&mut StoredSettings) -> Result<()> + Send + 'static> SettingsChange for T {}
