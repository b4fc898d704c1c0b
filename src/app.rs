//! What every part of the running daemon shares.

use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::Utc;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    layout,
    live::{Health, Turns},
    notes::{History, Notes, daily_log},
    safe_fs,
    store::{Queue, Store},
    timing::Time,
};

pub struct App {
    config: watch::Sender<Arc<Config>>,
    history: History,
    pub store: Store,
    pub turns: Turns,
    pub health: Health,
    pub started: Time,
    /// Take nothing new.
    pub closing: CancellationToken,
    /// The time for running turns is up.
    pub halt: CancellationToken,
}

impl App {
    /// Takes the state directory's lock.
    pub fn open(config: Arc<Config>) -> Result<Arc<Self>> {
        let state = &config.state_dir;
        safe_fs::private_dir(state).with_context(|| format!("cannot use {} as state_dir", state.display()))?;
        let store = Store::open(state)?;
        for dir in [layout::PI, layout::SESSIONS, layout::OUTBOX, layout::HOMES, layout::CACHE] {
            safe_fs::private_dir(&state.join(dir))?;
        }
        create_workspaces(&config)?;
        Ok(Arc::new(Self {
            config: watch::Sender::new(config),
            history: History::default(),
            store,
            turns: Turns::default(),
            health: Health::default(),
            started: Utc::now(),
            closing: CancellationToken::new(),
            halt: CancellationToken::new(),
        }))
    }

    /// Today's config. Work that has begun keeps the one that it began with.
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn watch_config(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    /// Reads the config again. If it is broken, or changes what only a restart can, the old one stays.
    pub async fn reload(&self) -> Result<()> {
        let old = self.config();
        let load = move || {
            let new = Config::load(&old.file)?;
            let fixed = new.needs_restart_from(&old).join(", ");
            anyhow::ensure!(fixed.is_empty(), "a change to {fixed} needs a restart");
            create_workspaces(&new).map(|()| new)
        };
        let loaded =
            tokio::task::spawn_blocking(load).await?.context("the config was not reloaded, and the old one stays");
        let new = loaded.inspect_err(|error| tracing::error!("{error:#}"))?;
        new.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.config.send_replace(Arc::new(new));
        self.store.wake(Queue::Tasks);
        self.store.wake(Queue::Schedules);
        tracing::info!("reloaded the config");
        Ok(())
    }

    /// Runs `work` on the notes, off the async threads.
    pub async fn notes<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Notes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let app = self.clone();
        let config = self.config();
        tokio::task::spawn_blocking(move || work(Notes { config: &config, store: &app.store, history: &app.history }))
            .await?
    }

    /// Adds a line to the daily log.
    pub async fn log(self: &Arc<Self>, entry: String) {
        if let Err(error) = self.notes(move |notes| daily_log::write(&notes, &entry)).await {
            tracing::warn!("cannot write the daily log: {error:#}");
        }
    }
}

fn create_workspaces(config: &Config) -> Result<()> {
    for dir in config.all_agents().map(|agent| &agent.workspace) {
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        if let Some(problem) = safe_fs::why_not_writable(dir) {
            tracing::error!("{problem}");
        }
    }
    Ok(())
}
