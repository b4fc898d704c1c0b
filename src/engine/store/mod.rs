//! SQLite. Each table's SQL stands with its owner. Writers wake readers, so nothing polls.

pub mod facts;
pub mod fault;
pub mod file;
pub mod lanes;
pub mod open;
pub mod rate_limit;
pub mod sql;
#[cfg(test)]
mod tests;
pub mod time;
pub mod tries;

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use backon::{BlockingRetryable, Retryable};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::watch;

use self::{
    fault::{Damaged, is_passing},
    time::timeline_fact,
};
use crate::{
    engine::{feature::Features, ids::TurnId, queue::turn::TurnSummary},
    sys::{
        blocking,
        clock::{Clock, Correction, Skew},
        retry,
        timing::Time,
    },
};

/// What a reader can wait on. A feature names its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Queue(pub &'static str);

impl Queue {
    pub const INBOX: Self = Self("inbox");
    pub const TURNS: Self = Self("turns");
    pub const MESSAGES: Self = Self("messages");
    pub const EVENTS: Self = Self("events");
    /// Somebody waits for changes that have just been made.
    pub const CHANGES: Self = Self("changes");
    /// The config, the people, a chat's address or the clock has changed. That wakes every other queue too.
    pub const ALL: Self = Self("all");
}

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

type Work<'a> = Box<dyn FnOnce(&Db) -> Result<()> + 'a>;

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    is_synced: bool,
}

struct Shared {
    connection: Mutex<OpenDatabase>,
    clock: Clock,
    /// Only used by whoever holds the connection.
    timekeeper: Mutex<time::Timekeeper>,
    wakers: Mutex<HashMap<Queue, watch::Sender<()>>>,
    features: Features,
    path: PathBuf,
    damage: watch::Sender<Option<Damaged>>,
    /// When the file had last been changed, as of the last check that found it sound.
    sound_at: Mutex<Option<SystemTime>>,
    /// Only the process that may change the state has it.
    lock: Option<File>,
    is_read_only: bool,
}

struct OpenDatabase {
    sql: Connection,
    /// What `PRAGMA synchronous` was last set to.
    is_synced: bool,
    opened: file::Inodes,
}

impl OpenDatabase {
    fn new(sql: Connection, path: &Path) -> Result<Self> {
        sql.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 4000000",
        )?;
        sql.set_prepared_statement_cache_capacity(64);
        // The first read creates the log.
        open::version(&sql)?;
        Ok(Self { sql, is_synced: true, opened: file::inodes(path) })
    }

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
    pub sql: &'a Connection,
    pub now: Time,
    /// What is thrown away for its age goes by this. It leaves out time that the clock may only claim has passed.
    pub settled: Time,
    pub correction: Option<Correction>,
    pub skew: Skew,
    pub features: Features,
    woken: RefCell<HashSet<Queue>>,
    must_store_time: Cell<bool>,
}

impl Store {
    fn new(
        connection: Connection,
        path: PathBuf,
        lock: Option<File>,
        clock: Clock,
        features: Features,
    ) -> Result<Self> {
        let unset = time::Timekeeper::new(Default::default()).read(clock.now());
        let timeline = Db::new(&connection, unset, features).fact(&timeline_fact())?.unwrap_or_default();
        let shared = Shared {
            is_read_only: connection.is_readonly(rusqlite::MAIN_DB)?,
            clock,
            timekeeper: Mutex::new(time::Timekeeper::new(timeline)),
            connection: Mutex::new(OpenDatabase::new(connection, &path)?),
            wakers: Mutex::default(),
            features,
            path,
            damage: watch::Sender::new(None),
            sound_at: Mutex::new(None),
            lock,
        };
        Ok(Self { shared: Arc::new(shared), is_synced: true })
    }

    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    pub fn now(&self) -> Time {
        self.shared.clock.now()
    }

    /// The same store, but its commits do not wait for the disk. They survive a kill, but not always a power cut.
    /// So use it only for a step that may be done twice.
    pub fn unsynced(&self) -> Self {
        Self { shared: self.shared.clone(), is_synced: false }
    }

    /// Runs `work` as one transaction, off the async threads.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let store = self.clone();
        blocking::run(move || store.run_blocking(work)).await?
    }

    /// Runs a transaction that stores a result that exists nowhere else. It tries again until a passing error, such as a
    /// full disk, is over.
    pub async fn run_retrying<T: Send + 'static>(
        &self,
        work: impl Fn(&Db) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let work = Arc::new(work);
        let attempt = || {
            let work = work.clone();
            self.run(move |db| work(db))
        };
        attempt.retry(retry::backoff(LONGEST_PAUSE)).when(is_passing).notify(log_first_failure()).await
    }

    /// [`Self::run_retrying`], for a caller that is off the async threads already.
    pub fn run_retrying_blocking<T>(&self, work: impl Fn(&Db) -> Result<T>) -> Result<T> {
        let attempt = || self.run_blocking(&work);
        attempt.retry(retry::backoff(LONGEST_PAUSE)).when(is_passing).notify(log_first_failure()).call()
    }

    pub fn run_blocking<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let mut value = None;
        // Boxed, so that `transact` is compiled once and not for each of the hundreds of callers.
        self.transact(Box::new(|db| work(db).map(|it| value = Some(it)))).map_err(|error| self.explain(error))?;
        value.context("the transaction gave no value")
    }

    /// Adds the remedy to an error, and announces any damage.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let error = fault::with_remedy(error, &self.shared.path);
        if let Some(damage) = error.downcast_ref::<Damaged>() {
            self.shared.damage.send_replace(Some(damage.clone()));
        }
        error
    }

    /// Returns once a transaction has met damage.
    pub async fn damage(&self) -> Option<Damaged> {
        self.shared.damage.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    fn transact(&self, work: Work) -> Result<()> {
        let Shared { path, lock, .. } = &*self.shared;
        let mut connection = self.shared.connection.lock().unwrap_or_else(PoisonError::into_inner);
        if lock.is_some() && file::inodes(path) != connection.opened {
            *connection = OpenDatabase::new(file::write_again(&connection.sql, path, connection.opened)?, path)?;
        }
        connection.set_synced(self.is_synced)?;
        let mut timekeeper = self.shared.timekeeper.lock().unwrap_or_else(PoisonError::into_inner);
        let reading = timekeeper.read(self.now());
        if let Some(jump) = reading.jump
            && !self.shared.is_read_only
        {
            let follow = Box::new(|db: &Db| timekeeper.follow_jump(db, jump));
            if let Err(error) = self.commit(&mut connection.sql, reading, follow) {
                tracing::warn!("cannot record that the clock has jumped: {error:#}");
            }
        }
        let work = Box::new(|db: &Db| {
            let before = db.sql.total_changes();
            work(db)?;
            if self.shared.is_read_only { Ok(()) } else { timekeeper.save_if_due(db, db.sql.total_changes() > before) }
        });
        self.commit(&mut connection.sql, reading, work)
    }

    fn commit(&self, sql: &mut Connection, reading: time::Reading, work: Work) -> Result<()> {
        let transaction = sql.transaction_with_behavior(TransactionBehavior::Deferred)?;
        let db = Db::new(&transaction, reading, self.shared.features);
        work(&db)?;
        let woken = db.woken.take();
        transaction.commit()?;
        woken.into_iter().for_each(|queue| self.wake(queue));
        Ok(())
    }

    /// Changes after each commit that touched `queue`.
    pub fn watch(&self, queue: Queue) -> watch::Receiver<()> {
        self.shared.wakers.lock().unwrap_or_else(PoisonError::into_inner).entry(queue).or_default().subscribe()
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

    /// Waits for the end of a turn.
    pub async fn finished(&self, id: TurnId) -> Result<TurnSummary> {
        let if_finished = move |db: &Db| {
            let turn = db.turn(id)?.context("the task is gone")?;
            Ok(turn.state.is_finished().then_some(turn))
        };
        self.until(Queue::TURNS, if_finished).await
    }

    pub fn wake(&self, queue: Queue) {
        for (watched, waker) in &*self.shared.wakers.lock().unwrap_or_else(PoisonError::into_inner) {
            if queue == *watched || queue == Queue::ALL {
                waker.send_replace(());
            }
        }
    }

    /// A consistent copy of the database, taken while others write.
    pub fn copy_to(&self, file: &Path) -> Result<()> {
        let connection = self.shared.connection.lock().unwrap_or_else(PoisonError::into_inner);
        file::copy(&connection.sql, file)
    }
}

impl<'a> Db<'a> {
    fn new(
        sql: &'a Connection,
        time::Reading { now, settled, correction, skew, .. }: time::Reading,
        features: Features,
    ) -> Self {
        Self {
            sql,
            now,
            settled,
            correction,
            skew,
            features,
            woken: RefCell::default(),
            must_store_time: Cell::new(false),
        }
    }

    /// Stores the clock's reading with this transaction. Whoever stores how far they have got in time needs this, or
    /// after a restart that could look like a clock that has gone back.
    pub fn store_time(&self) {
        self.must_store_time.set(true);
    }

    /// Wakes the readers of `queue` once this transaction is committed.
    pub fn wake(&self, queue: Queue) {
        self.woken.borrow_mut().insert(queue);
    }
}

fn log_first_failure() -> impl FnMut(&anyhow::Error, Duration) {
    let mut is_first = true;
    move |error, _| {
        if std::mem::take(&mut is_first) {
            tracing::error!("cannot write to the database; is the disk full? Trying until it works: {error:#}");
        }
    }
}
