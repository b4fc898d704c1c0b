//! Opening the database: the lock, the format's version and the migrations.

use std::{
    fmt,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags};

use super::Store;
use crate::layout;

/// Append only: a released migration never changes. The count is the database's format version.
const MIGRATIONS: &[&str] = &[include_str!("migrations/001_core.sql"), include_str!("migrations/002_events.sql")];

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
