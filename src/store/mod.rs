//! SQLite. No SQL stands outside this module. Writers wake readers, so nothing polls.

mod conversations;
mod events;
mod facts;
mod folders;
mod history;
mod inbox;
mod open;
mod outbox;
mod schedules;
mod sql;
mod tasks;
mod transcript;
mod usage;

use std::{
    cell::Cell,
    fs::File,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
pub use conversations::{Aside, Settings};
pub use events::Run;
pub use facts::Fact;
pub use folders::{Stamp, Stamps};
pub use history::{Change, OpenCall, Seen, Version};
pub use inbox::Incoming;
pub use open::Locked;
pub use outbox::{Body, Cause, Outgoing};
use rusqlite::{Connection, TransactionBehavior};
pub use schedules::Progress;
pub use tasks::Ending;
use tokio::sync::watch;
pub use transcript::Said;

use crate::{
    ids::TaskId,
    task::Task,
    timing::{Backoff, Time},
};

/// What a reader can wait on.
#[derive(Clone, Copy)]
pub enum Queue {
    Inbox,
    Tasks,
    Outbox,
    Schedules,
    Events,
    Routes,
}

const QUEUES: usize = Queue::Routes as usize + 1;

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    is_synced: bool,
}

struct Shared {
    connection: Mutex<Link>,
    wakers: [watch::Sender<()>; QUEUES],
    _lock: Option<File>,
}

struct Link {
    sql: Connection,
    /// What `PRAGMA synchronous` was last set to.
    is_synced: bool,
}

impl Link {
    fn set_synced(&mut self, wanted: bool) -> Result<()> {
        if self.is_synced != wanted {
            self.sql.pragma_update(None, "synchronous", if wanted { "FULL" } else { "NORMAL" })?;
            self.is_synced = wanted;
        }
        Ok(())
    }
}

/// The database inside one transaction.
pub struct Db<'a> {
    sql: &'a Connection,
    pub now: Time,
    woken: [Cell<bool>; QUEUES],
}

impl Store {
    fn new(connection: Connection, lock: Option<File>) -> Result<Self> {
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY")?;
        connection.set_prepared_statement_cache_capacity(64);
        let wakers = std::array::from_fn(|_| watch::Sender::new(()));
        let shared =
            Arc::new(Shared { connection: Mutex::new(Link { sql: connection, is_synced: true }), wakers, _lock: lock });
        Ok(Self { shared, is_synced: true })
    }

    /// The same store, for a step that is simply done again if a power cut takes it back. Its commits
    /// survive a kill, and reach the disk with the next ordinary one.
    pub fn unsynced(&self) -> Self {
        Self { shared: self.shared.clone(), is_synced: false }
    }

    /// Runs `work` as one transaction, off the async threads.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || store.run_blocking(work)).await?
    }

    /// For a result that exists nowhere else: tries until it is stored, through a full disk.
    pub async fn insist<T: Send + 'static>(&self, work: impl Fn(&Db) -> Result<T> + Send + Sync + 'static) -> T {
        let work = Arc::new(work);
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        let mut reported = false;
        loop {
            let work = work.clone();
            match self.run(move |db| work(db)).await {
                Ok(value) => return value,
                Err(error) if !std::mem::replace(&mut reported, true) => {
                    tracing::error!("cannot write to the database; is the disk full? Trying until it works: {error:#}");
                }
                Err(_) => {}
            }
            backoff.pause().await;
        }
    }

    pub fn run_blocking<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let mut connection = self.shared.connection.lock().unwrap_or_else(PoisonError::into_inner);
        connection.set_synced(self.is_synced)?;
        let transaction = connection.sql.transaction_with_behavior(TransactionBehavior::Deferred)?;
        let db = Db { sql: &transaction, now: Utc::now(), woken: Default::default() };
        let value = work(&db)?;
        let woken = db.woken;
        transaction.commit()?;
        for (waker, _) in self.shared.wakers.iter().zip(woken).filter(|(_, is_woken)| is_woken.get()) {
            waker.send_replace(());
        }
        Ok(value)
    }

    /// Changes after each commit that touched `queue`.
    pub fn watch(&self, queue: Queue) -> watch::Receiver<()> {
        self.shared.wakers[queue as usize].subscribe()
    }

    /// Waits until `look` finds something, looking again whenever `queue` changes.
    pub async fn until<T: Send + 'static>(
        &self,
        queue: Queue,
        look: impl Fn(&Db) -> Result<Option<T>> + Clone + Send + 'static,
    ) -> Result<T> {
        let mut changed = self.watch(queue);
        loop {
            if let Some(found) = self.run(look.clone()).await? {
                return Ok(found);
            }
            changed.changed().await?;
        }
    }

    pub async fn finished(&self, id: TaskId) -> Result<Task> {
        self.until(Queue::Tasks, move |db| {
            Ok(Some(db.task(id)?.context("the task is gone")?).filter(|task| task.state.is_finished()))
        })
        .await
    }

    pub fn wake(&self, queue: Queue) {
        self.shared.wakers[queue as usize].send_replace(());
    }

    /// A consistent copy of the database, taken while others write.
    pub fn copy_to(&self, file: &Path) -> Result<()> {
        let connection = self.shared.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let done = rusqlite::backup::Backup::new(&connection.sql, &mut Connection::open(file)?)?.step(-1)?;
        ensure!(done == rusqlite::backup::StepResult::Done, "the database is busy; try again");
        Ok(())
    }
}

impl Db<'_> {
    /// Wakes the readers of `queue` once this transaction is committed.
    pub fn wake(&self, queue: Queue) {
        self.woken[queue as usize].set(true);
    }

    /// Hands SQLite's caches back.
    pub fn release_memory(&self) -> Result<()> {
        self.sql.flush_prepared_statement_cache();
        Ok(self.sql.execute_batch("PRAGMA shrink_memory")?)
    }
}

pub fn is_database_error(error: &anyhow::Error) -> bool {
    error.is::<rusqlite::Error>()
}
