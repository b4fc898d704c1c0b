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

use super::{Store, fault::with_remedy, file};
use crate::{
    engine::{feature::Features, layout},
    sys::clock::Clock,
};

/// Append only: a released migration never changes. The count is the database's format version.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_core.sql"),
    include_str!("migrations/002_events.sql"),
    include_str!("migrations/003_conversations.sql"),
    include_str!("migrations/004_turns.sql"),
    include_str!("migrations/005_household.sql"),
    include_str!("migrations/006_services.sql"),
    include_str!("migrations/007_web.sql"),
    include_str!("migrations/008_setups.sql"),
    include_str!("migrations/009_journal.sql"),
    include_str!("migrations/010_provenance.sql"),
    include_str!("migrations/011_features.sql"),
];

/// Another process has this state directory.
#[derive(Debug)]
pub struct Locked(PathBuf);

impl fmt::Display for Locked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "another Evie is already running on {}; stop it, or use another state_dir", self.0.display())
    }
}

/// Only one process at a time changes the state. It is this one for as long as it has the file open.
pub fn lock(state_dir: &Path) -> Result<File> {
    let lock = File::options().create(true).append(true).mode(0o600).open(state_dir.join(layout::LOCK));
    let lock = lock.with_context(|| format!("cannot write in {}", state_dir.display()))?;
    // A process that was just killed may hold it a moment longer.
    let locked =
        (0..20).any(|_| lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(50))).is_ok());
    ensure!(locked, Locked(state_dir.into()));
    Ok(lock)
}

impl Store {
    /// Opens the state for the one process that may change it.
    pub fn open(state_dir: &Path, clock: Clock, features: Features) -> Result<Self> {
        let lock = lock(state_dir)?;
        let path = state_dir.join(layout::DATABASE);
        let open = || {
            let mut connection = file::connect(&path)?;
            version(&connection)?;
            connection.execute_batch("PRAGMA journal_mode = WAL")?;
            migrate(&mut connection)?;
            Self::new(connection, path.clone(), Some(lock), clock, features)
        };
        open().map_err(|error| with_remedy(error, &path)).with_context(|| format!("cannot open {}", path.display()))
    }

    /// Opens the state for reading, whether or not Evie runs. Where there is none yet, it reads as empty.
    pub fn inspect(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(layout::DATABASE);
        let open = || {
            let mut memory = Connection::open_in_memory()?;
            if path.try_exists()? {
                let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
                if version(&connection)? == MIGRATIONS.len() {
                    return Self::new(connection, path.clone(), None, Clock::system(), Features(&[]));
                }
                rusqlite::backup::Backup::new(&connection, &mut memory)?.step(-1)?;
            }
            migrate(&mut memory)?;
            Self::new(memory, path.clone(), None, Clock::system(), Features(&[]))
        };
        open().map_err(|error| with_remedy(error, &path)).with_context(|| format!("cannot read {}", path.display()))
    }
}

pub fn version(connection: &Connection) -> Result<usize> {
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

#[cfg(test)]
impl Store {
    pub fn in_memory(clock: Clock, features: Features) -> Self {
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection).unwrap();
        Self::new(connection, PathBuf::new(), None, clock, features).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_10_learns_what_a_routes_task_asks_and_which_member_made_a_change() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(&MIGRATIONS[..10].concat()).unwrap();
        db.execute_batch(
            r#"INSERT INTO tasks (conversation, lane, person, origin, source, details, prompt, trust, created)
               VALUES ('main', '', '"owner"', 'event', 'door', '{"event":{}}', '<event>{}</event>
Who rang?', 'untrusted', 0);
               INSERT INTO receipts (turn, conversation, changed) VALUES (7, '-100', 0);
               INSERT INTO journal (turn, kind, subject, change, is_done)
               VALUES (7, 'schedule', '1', '{"old":null,"new":{"schedule":{"person":{"member":"71"}}}}', 1);"#,
        )
        .unwrap();
        db.execute_batch(MIGRATIONS[10]).unwrap();
        let text = |sql| db.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
        assert_eq!(text("SELECT details ->> '$.job.quote' FROM tasks"), "Who rang?");
        assert_eq!(text("SELECT author FROM receipts"), r#"{"member":"71"}"#);
    }
}
