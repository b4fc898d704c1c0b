//! The config of a running Evie, which a reload replaces.

use std::sync::Arc;

use tokio::sync::watch;

use super::Config;

#[derive(Clone)]
pub struct ConfigHandle(watch::Sender<Arc<Config>>);

impl ConfigHandle {
    pub fn new(config: Arc<Config>) -> Self {
        Self(watch::Sender::new(config))
    }

    /// The current config. Work that has begun keeps the one that it began with.
    pub fn get(&self) -> Arc<Config> {
        self.0.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Config>> {
        self.0.subscribe()
    }

    pub fn replace(&self, config: Config) {
        self.0.send_replace(Arc::new(config));
    }
}
