//! Lets a search skip the look at every file, while the daemon knows that none has changed.
//!
//! The daemon says so with a lock on a file that holds the index's total stamp. A lock is seen by `evie search` too,
//! and ends with the daemon.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;

use super::indexing::{Refreshed, index_dir};
use crate::engine::people::viewer::Viewer;

/// ext4, Btrfs, XFS, ZFS, F2FS, tmpfs and overlayfs. A network share does not report what other machines change.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x9123_683e, 0x5846_5342, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

#[derive(Default)]
pub struct Unchanged(Mutex<State>);

#[derive(Default)]
struct State {
    has_changed: bool,
    lock: Option<File>,
}

fn file(viewer: &Viewer) -> PathBuf {
    index_dir(viewer).join("unchanged")
}

impl Unchanged {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A file has changed.
    pub fn withdraw(&self) {
        self.reset(true);
    }

    /// Before the files are looked at.
    pub fn begin(&self) {
        self.reset(false);
    }

    fn reset(&self, has_changed: bool) {
        let mut state = self.state();
        state.has_changed = has_changed;
        // A child that is being started shares the descriptor, so closing it may not be enough.
        state.lock.take().inspect(|lock| _ = lock.unlock());
    }

    /// After that look, if `roots` were watched throughout.
    pub fn declare(&self, viewer: &Viewer, roots: &[PathBuf], refreshed: &Refreshed) -> Result<()> {
        let is_local =
            |root: &PathBuf| rustix::fs::statfs(root).is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32)));
        let mut state = self.state();
        if !state.has_changed && roots.iter().all(is_local) {
            let mut lock = File::create(file(viewer))?;
            lock.write_all(&refreshed.total_stamp.to_le_bytes())?;
            state.lock = lock.try_lock().ok().map(|()| lock);
        }
        Ok(())
    }
}

/// The total stamp of the files as they are, if a daemon knows it.
pub fn known_total(viewer: &Viewer) -> Option<i64> {
    File::open(file(viewer)).ok()?.try_lock_shared().err()?;
    Some(i64::from_le_bytes(fs::read(file(viewer)).ok()?.try_into().ok()?))
}
