//! The way to the notes from async code. Everything done there blocks, so it runs on a thread of its own.

use std::sync::Arc;

use anyhow::Result;

use super::{daily_log, history::History};
use crate::{
    config::{Config, ConfigHandle},
    domain::conversation::Conversation,
    store::Store,
    sys::blocking,
};

#[derive(Clone)]
pub struct NotesHandle {
    config: ConfigHandle,
    store: Store,
    history: Arc<History>,
}

/// The notes, for one piece of blocking work.
#[derive(Clone, Copy)]
pub struct Notes<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub(super) history: &'a History,
}

impl Notes<'_> {
    /// The owner's, whoever has these.
    pub(super) fn owners(&self) -> Self {
        Self { config: self.config.owners(), ..*self }
    }
}

impl NotesHandle {
    pub fn new(config: ConfigHandle, store: Store) -> Self {
        Self { config, store, history: Arc::default() }
    }

    /// The notes of the member whose config this is. For any other config, these same notes.
    pub fn within(&self, config: &Arc<Config>) -> Self {
        match config.view {
            Some(_) => Self { config: ConfigHandle::new(config.clone()), ..self.clone() },
            None => self.clone(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce(Notes) -> Result<T> + Send + 'static) -> Result<T> {
        let Self { config, store, history } = self.clone();
        let config = config.get();
        blocking::run(move || work(Notes { config: &config, store: &store, history: &history })).await?
    }

    /// Adds a line to the daily log, about one conversation or about Evie as a whole.
    pub async fn log(&self, about: Option<&Conversation>, entry: String) {
        let (config, about) = (self.config(), about.cloned());
        if let Err(error) = self.run(move |notes| daily_log::write(&notes, &config, about.as_ref(), &entry)).await {
            tracing::warn!("cannot write the daily log: {error:#}");
        }
    }

    /// Fails if a workspace is gone, and then wakes [`Self::found_missing`].
    pub async fn check_present(&self) -> Result<()> {
        self.run(|notes| notes.check_all_present()).await.inspect_err(|_| self.history.missed.notify_one())
    }

    /// Returns once somebody has found the notes gone.
    pub async fn found_missing(&self) {
        self.history.missed.notified().await;
    }
}
