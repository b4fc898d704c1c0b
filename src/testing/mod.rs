//! For unit tests: an engine without front ends or a model, on a database in memory and notes in a temporary folder.

pub mod chat;
pub mod remote;
pub mod turn;

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use chrono_tz::Tz;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::{
    engine::{
        commands::Engine,
        config::Config,
        feature::Feature,
        files::{
            handle::{NotesHandle, Workspaces},
            presence::create_workspaces,
        },
        ids::TurnId,
        journal::Journal,
        layout,
        log::{Body, LogEntry, conversation::Conversation},
        people::{person::Person, registry::Registry, viewer::Viewer},
        queue::task::NewTask,
        store::{Db, Queue, Store},
    },
    features,
    sys::{clock::Clock, timing},
};

pub struct Fixture {
    pub registry: Registry,
    pub store: Store,
    pub notes: NotesHandle,
    pub engine: Engine,
    transcript: Mutex<chat::Transcript>,
    dir: TempDir,
}

/// Fails the test if `future` hangs.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it did not happen")
}

impl Fixture {
    /// `config` is lines of the config file. The time zone is UTC.
    pub fn new(config: &str) -> Self {
        Self::with_clock(Clock::system(), config)
    }

    /// Its clock starts at `time`, such as `2027-03-01 08:00`.
    pub fn at(time: &str, config: &str) -> Self {
        let clock = Clock::system();
        clock.set(timing::parse_time(time, Tz::UTC).unwrap());
        Self::with_clock(clock, config)
    }

    fn with_clock(clock: Clock, config: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let file = dir.path().join("config.toml");
        fs::write(&file, format!("notes_dir = 'notes'\nstate_dir = 'state'\ntimezone = 'UTC'\n{config}")).unwrap();
        let viewer = Viewer::new(Arc::new(Config::load(&file, features::ALL).unwrap()));
        for folder in [layout::CACHE, layout::HOMES, layout::OUTBOX] {
            fs::create_dir_all(viewer.config.state_dir.join(folder)).unwrap();
        }
        let store = Store::in_memory(clock, features::ALL);
        create_workspaces(&viewer, &store).unwrap();
        let registry = Registry::new(viewer.config);
        let workspaces = Workspaces::new(registry.clone(), store.clone());
        let engine = Engine {
            registry: registry.clone(),
            store: store.clone(),
            workspaces: workspaces.clone(),
            journal: Journal::new(workspaces.clone()),
            turns: Default::default(),
            health: Default::default(),
            bound: None,
            pairing_code: String::new(),
            started: store.now(),
            closing: Default::default(),
        };
        Self { notes: workspaces.owners(), registry, store, engine, transcript: Default::default(), dir }
    }

    pub fn set_clock(&self, time: &str) {
        self.store.clock().set(timing::parse_time(time, Tz::UTC).unwrap());
    }

    /// Runs the feature's workers until the result is dropped.
    #[must_use]
    pub fn start(&self, feature: &Feature) -> JoinSet<Result<()>> {
        feature.workers.iter().map(|worker| (worker.run)(self.engine.clone())).collect()
    }

    pub fn path(&self, note: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join("notes").join(note)
    }

    pub fn put(&self, note: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(note).parent().unwrap()).unwrap();
        fs::write(self.path(note), content).unwrap();
    }

    pub fn read(&self, note: &str) -> Option<String> {
        fs::read_to_string(self.path(note)).ok()
    }

    pub fn db<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> T {
        self.store.run_blocking(work).unwrap()
    }

    /// Queues a message of the owner's in the main terminal.
    pub fn write(&self, text: &str) -> TurnId {
        self.db(|db| db.enqueue(&NewTask::message(&Conversation::main_terminal(), &Person::Owner, text)))
    }

    /// Waits until Evie has said `text` in the main terminal.
    pub async fn sees(&self, text: &'static str) -> LogEntry {
        let has_text =
            move |entry: &LogEntry| matches!(&entry.body, Body::New(message) if message.text().contains(text));
        let look = move |db: &Db| Ok(db.log_after(&Conversation::main_terminal(), None)?.into_iter().find(has_text));
        soon(self.store.until(Queue::MESSAGES, look)).await.unwrap()
    }
}
