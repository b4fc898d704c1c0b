//! The database's files, which can be deleted, replaced or damaged while Evie has them open.

use std::{
    fs::{self, File},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::PoisonError,
};

use anyhow::{Result, bail, ensure};
use rusqlite::{
    Connection, OpenFlags,
    backup::{Backup, StepResult},
};

use super::{
    Store,
    fault::{Damaged, with_remedy},
};

/// Of the database and its write-ahead log.
pub type Inodes = [Option<u64>; 2];

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn inodes(path: &Path) -> Inodes {
    ["", "-wal"].map(|suffix| beside(path, suffix).metadata().ok().map(|file| file.ino()))
}

/// For writing. It creates the file, for this user alone.
pub fn connect(path: &Path) -> Result<Connection> {
    File::options().create(true).append(true).mode(0o600).open(path)?;
    Ok(Connection::open(path)?)
}

pub fn copy(from: &Connection, file: &Path) -> Result<()> {
    let done = Backup::new(from, &mut connect(file)?)?.step(-1)?;
    ensure!(done == StepResult::Done, "the database is busy; try again");
    Ok(())
}

/// SQLite would go on writing to deleted files. They are still whole, so this gives their content a name again.
pub fn write_again(open: &Connection, path: &Path, opened: Inodes) -> Result<Connection> {
    let [database, log] = inodes(path);
    ensure!(path.parent().is_some_and(Path::is_dir), Damaged::new(path, "its directory is gone"));
    let remove_log = || ["-wal", "-shm"].iter().for_each(|suffix| _ = fs::remove_file(beside(path, suffix)));
    if database.is_some() && database != opened[0] {
        // The old database's log would damage the new one.
        if log == opened[1] {
            let _ = open.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            remove_log();
        }
        bail!(Damaged(format!(
            "{} was replaced while Evie ran. Start her again, and she uses the new one",
            path.display()
        )));
    }
    let draft = beside(path, ".new");
    let _ = fs::remove_file(&draft);
    copy(open, &draft)?;
    remove_log();
    fs::rename(draft, path)?;
    tracing::warn!(
        "{} was deleted while Evie ran, and is written again. To start afresh, stop her first",
        path.display()
    );
    connect(path)
}

/// Reads the whole database, and fails unless it is sound.
pub fn check(path: &Path) -> Result<()> {
    let check = || -> Result<String> {
        let reader = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        Ok(reader.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?)
    };
    let verdict = check().map_err(|error| with_remedy(error, path))?;
    ensure!(verdict == "ok", Damaged::new(path, verdict.lines().last().unwrap_or_default()));
    Ok(())
}

/// Copies a database that nobody has open, and moves its log there too, which would damage its successor.
pub fn set_aside(path: &Path, kept: &Path) -> Result<()> {
    fs::copy(path, kept)?;
    for suffix in ["-wal", "-shm"].into_iter().filter(|suffix| beside(path, suffix).exists()) {
        fs::rename(beside(path, suffix), beside(kept, suffix))?;
    }
    Ok(())
}

impl Store {
    /// Reads the whole database, beside the work on it, unless it is unchanged since it was last found sound.
    pub fn check(&self) -> Result<()> {
        let path = &self.shared.path;
        let mut sound_at = self.shared.sound_at.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = path.metadata().and_then(|file| file.modified()).ok();
        if changed.is_none() || changed == *sound_at {
            return Ok(());
        }
        check(path)?;
        *sound_at = changed;
        Ok(())
    }
}
