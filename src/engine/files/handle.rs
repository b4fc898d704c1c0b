//! The way to the notes from async code. Everything done there blocks, so it runs on a thread of its own.

use std::sync::Arc;

use anyhow::Result;

use super::{daily_log, history::recording::History};
use crate::{
    engine::{
        hooks::Hooks,
        log::conversation::Conversation,
        people::{registry::Registry, viewer::Viewer},
        store::Store,
    },
    sys::blocking,
};

/// Everybody's notes. It opens none without a viewer.
#[derive(Clone)]
pub struct Workspaces {
    registry: Registry,
    store: Store,
    history: Arc<History>,
}

/// One viewer's notes.
#[derive(Clone)]
pub struct NotesHandle {
    all: Workspaces,
    viewer: Viewer,
}

/// One viewer's notes, for one piece of blocking work.
#[derive(Clone, Copy)]
pub struct Notes<'a> {
    pub viewer: &'a Viewer,
    pub store: &'a Store,
    owner: &'a Viewer,
    pub history: &'a History,
}

impl<'a> Notes<'a> {
    /// Somebody else's, for what Evie keeps in order for all. Nothing of them may reach whoever has these.
    pub fn of(self, viewer: &'a Viewer) -> Self {
        Self { viewer, ..self }
    }

    pub fn owners(&self) -> Self {
        self.of(self.owner)
    }

    /// That of the first feature that has one.
    pub fn first_answer<T>(&self, ask: impl Fn(&dyn Hooks) -> Result<Option<T>>) -> Result<Option<T>> {
        self.viewer.hooks().find_map(|hooks| ask(hooks).transpose()).transpose()
    }
}

impl Workspaces {
    pub fn new(registry: Registry, store: Store) -> Self {
        Self { registry, store, history: Arc::default() }
    }

    pub fn of(&self, viewer: &Viewer) -> NotesHandle {
        NotesHandle { all: self.clone(), viewer: viewer.clone() }
    }

    /// For the API, and for what the config file has Evie do.
    pub fn owners(&self) -> NotesHandle {
        self.of(&self.registry.owner())
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Adds a line to the daily log, about one conversation or about Evie as a whole.
    pub async fn log(&self, about: Option<&Conversation>, entry: String) {
        let about = about.cloned();
        if let Err(error) = self.owners().run(move |notes| daily_log::write(notes, about.as_ref(), &entry)).await {
            tracing::warn!("cannot write the daily log: {error:#}");
        }
    }
}

impl NotesHandle {
    pub fn workspaces(&self) -> &Workspaces {
        &self.all
    }

    pub fn store(&self) -> &Store {
        &self.all.store
    }

    pub fn viewer(&self) -> Viewer {
        self.viewer.reloaded(&self.all.registry.owner())
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce(Notes) -> Result<T> + Send + 'static) -> Result<T> {
        let (viewer, Workspaces { store, history, .. }) = (self.viewer(), self.all.clone());
        let owner = Viewer::owner(&viewer);
        let run = move || work(Notes { viewer: &viewer, store: &store, owner: &owner, history: &history });
        blocking::run(run).await?
    }

    pub async fn log(&self, about: Option<&Conversation>, entry: String) {
        self.all.log(about, entry).await;
    }

    /// Fails if a workspace is gone, and then wakes [`Self::found_missing`].
    pub async fn check_present(&self) -> Result<()> {
        self.run(|notes| notes.check_all_present()).await.inspect_err(|_| self.all.history.missed.notify_one())
    }

    /// Returns once somebody has found the notes gone.
    pub async fn found_missing(&self) {
        self.all.history.missed.notified().await;
    }
}
