//! The config of a running Evie, which a reload or a set-up replaces.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;

use crate::engine::config::Config;

#[derive(Clone)]
pub struct ConfigHandle {
    current: watch::Sender<Arc<Config>>,
    changing: Arc<Mutex<()>>,
}

impl ConfigHandle {
    pub fn new(config: Arc<Config>) -> Self {
        Self { current: watch::Sender::new(config), changing: Arc::default() }
    }

    /// The current config. Work that has begun keeps the one that it began with.
    pub fn get(&self) -> Arc<Config> {
        self.current.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Config>> {
        self.current.subscribe()
    }

    /// `make` gets the current config, which nobody replaces meanwhile. It blocks.
    pub fn replace(&self, make: impl FnOnce(&Config) -> Arc<Config>) {
        let _alone = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        self.current.send_replace(make(&self.get()));
    }
}
