//! SQLite. No SQL stands outside this module. Writers wake readers, so nothing polls.

mod conversations;
mod events;
mod facts;
mod folders;
mod history;
mod inbox;
mod outbox;
mod schedules;
mod sql;
mod tasks;
mod transcript;
mod usage;

use std::{
    cell::Cell,
    fmt,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
pub use conversations::{Aside, Settings};
pub use events::Run;
pub use facts::Fact;
pub use folders::{Stamp, Stamps};
pub use history::{Change, OpenCall, Seen, Version};
pub use inbox::Incoming;
pub use outbox::{Body, Cause, Outgoing};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
pub use schedules::Progress;
pub use tasks::Ending;
use tokio::sync::watch;
pub use transcript::Said;

use crate::{
    ids::TaskId,
    layout,
    task::Task,
    timing::{Backoff, Time},
};

/// Append only: a released migration never changes. The count is the database's format version.
const MIGRATIONS: &[&str] = &[include_str!("migrations/001_core.sql"), include_str!("migrations/002_events.sql")];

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
pub struct Store(Arc<Shared>);

struct Shared {
    connection: Mutex<Connection>,
    wakers: [watch::Sender<()>; QUEUES],
    _lock: Option<File>,
}

/// The database inside one transaction.
pub struct Db<'a> {
    sql: &'a Connection,
    pub now: Time,
    woken: [Cell<bool>; QUEUES],
}

/// Another process has this state directory.
#[derive(Debug)]
pub struct Locked(PathBuf);

impl fmt::Display for Locked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "another Evie is already running on {}; stop it, or use another state_dir", self.0.display())
    }
}

impl Store {
    /// Opens the state for the one process that may change it.
    pub fn open(state_dir: &Path) -> Result<Self> {
        let private = |name| File::options().create(true).append(true).mode(0o600).open(state_dir.join(name));
        let lock = private(layout::LOCK).with_context(|| format!("cannot write in {}", state_dir.display()))?;
        // A process that was just killed may hold it a moment longer.
        let locked =
            (0..20).any(|_| lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(50))).is_ok());
        ensure!(locked, Locked(state_dir.into()));
        private(layout::DATABASE)?;
        let path = state_dir.join(layout::DATABASE);
        let prepare = || -> Result<Connection> {
            let mut connection = Connection::open(&path)?;
            version(&connection)?;
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 4000000")?;
            migrate(&mut connection)?;
            Ok(connection)
        };
        Self::new(prepare().with_context(|| format!("cannot open {}", path.display()))?, Some(lock))
    }

    /// Opens the state for reading, whether or not Evie runs. Where there is none yet, it reads as empty.
    pub fn inspect(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(layout::DATABASE);
        let mut memory = Connection::open_in_memory()?;
        if path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            if version(&connection).with_context(|| format!("cannot read {}", path.display()))? == MIGRATIONS.len() {
                return Self::new(connection, None);
            }
            rusqlite::backup::Backup::new(&connection, &mut memory)?.step(-1)?;
        }
        migrate(&mut memory)?;
        Self::new(memory, None)
    }

    fn new(connection: Connection, lock: Option<File>) -> Result<Self> {
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY")?;
        connection.set_prepared_statement_cache_capacity(64);
        let wakers = std::array::from_fn(|_| watch::Sender::new(()));
        Ok(Self(Arc::new(Shared { connection: connection.into(), wakers, _lock: lock })))
    }

    /// Runs `work` as one durable transaction, off the async threads.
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
        let mut connection = self.0.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Deferred)?;
        let db = Db { sql: &transaction, now: Utc::now(), woken: Default::default() };
        let value = work(&db)?;
        let woken = db.woken;
        transaction.commit()?;
        for (waker, _) in self.0.wakers.iter().zip(woken).filter(|(_, is_woken)| is_woken.get()) {
            waker.send_replace(());
        }
        Ok(value)
    }

    /// Changes after each commit that touched `queue`.
    pub fn watch(&self, queue: Queue) -> watch::Receiver<()> {
        self.0.wakers[queue as usize].subscribe()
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
        self.0.wakers[queue as usize].send_replace(());
    }

    /// A consistent copy of the database, taken while others write.
    pub fn copy_to(&self, file: &Path) -> Result<()> {
        let connection = self.0.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let done = rusqlite::backup::Backup::new(&connection, &mut Connection::open(file)?)?.step(-1)?;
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

fn version(connection: &Connection) -> Result<usize> {
    match connection.query_row("PRAGMA user_version", [], |row| row.get(0))? {
        version if version <= MIGRATIONS.len() => Ok(version),
        version => bail!(
            "it was written by a newer Evie (format {version}; this one reads up to {}) and is left untouched; \
             upgrade Evie",
            MIGRATIONS.len()
        ),
    }
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let from = version(connection)?;
    if from < MIGRATIONS.len() {
        let transaction = connection.transaction()?;
        MIGRATIONS.iter().skip(from).try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        transaction.commit()?;
    }
    Ok(())
}
