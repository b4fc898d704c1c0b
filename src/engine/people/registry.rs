//! What holds in a running Evie: the config file as it was last loaded, and what has been added from chats.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use super::viewer::Viewer;
use crate::{
    engine::{
        config::Config,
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
}

impl Registry {
    pub fn new(config: Arc<Config>) -> Self {
        Self { owner: watch::Sender::new(Viewer::new(config)), changing: Arc::default() }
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
        let (registry, own_store) = (self.clone(), store.clone());
        let load = move || {
            let old = registry.owner().config;
            let new = Config::load(&old.file, old.features)?;
            let fixed = new.needs_restart_from(&old).join(", ");
            ensure!(fixed.is_empty(), "a change to {fixed} needs a restart");
            let new = Viewer::new(Arc::new(new));
            create_workspaces(&new, &own_store)?;
            new.config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            registry.update(&own_store, Some(new))
        };
        let loaded = blocking::run(load).await?.context("the config was not reloaded, and the old one stays");
        loaded.inspect_err(|error| tracing::error!("{error:#}"))?;
        store.wake(Queue::ALL);
        tracing::info!("reloaded the config");
        Ok(())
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
