//! Lets a command that removes or overwrites a large file be undone, without a copy of every such file.
//!
//! Each is held open while the command runs, so that its content outlasts its name. A lease makes a writer wait
//! until it has been copied.

use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError},
    thread::JoinHandle,
    time::Duration,
};

use rustix::{
    fs::OFlags,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use super::{repository::Repository, scan, store::Version};
use crate::sys::{replace, safe_fs};

const MAX_HELD: usize = 20_000;
/// How long a writer waits before the copying begins.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct LargeFiles {
    /// Dropping it ends the watch.
    running: mpsc::Sender<()>,
    watch: JoinHandle<()>,
}

/// How many files a call may hold open. Most of the limit is left to other calls, and to all else.
fn room_for(wanted: usize) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (8 * wanted.min(MAX_HELD) as u64).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < needed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), maximum });
    }
    MAX_HELD.min((getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8) as usize)
}

fn keep(state_dir: &Path, version: Version, file: &File) {
    let is_whole = file.metadata().is_ok_and(|now| now.len() == version.size);
    if is_whole && let Err(error) = Repository::open(state_dir).and_then(|history| history.keep_large(version, file)) {
        tracing::warn!("a large file is not kept for Undo: {error:#}");
    }
}

impl LargeFiles {
    pub fn hold(state_dir: &Path, root: &Path, paths: &[PathBuf]) -> Self {
        let open = |path: &PathBuf| {
            let version = scan::one(root, path)?.seen.version;
            let file = safe_fs::open(&root.join(path), OFlags::RDONLY).ok()?;
            let has_lease = replace::lease(&file).is_ok();
            Some((version, file, has_lease))
        };
        let mut held = Vec::from_iter(paths.iter().take(room_for(paths.len())).filter_map(open));
        let (running, ended) = mpsc::channel();
        let state_dir = state_dir.to_owned();
        let watch = std::thread::spawn(move || {
            while ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                for (version, file, _) in
                    held.extract_if(.., |(_, file, has_lease)| *has_lease && replace::has_waiting_writer(file))
                {
                    keep(&state_dir, version, &file);
                    replace::release(&file);
                }
            }
            for (version, file, _) in held {
                if file.metadata().is_ok_and(|now| now.nlink() == 0) {
                    keep(&state_dir, version, &file);
                }
                replace::release(&file);
            }
        });
        Self { running, watch }
    }

    /// After the command.
    pub fn keep_the_removed(self) {
        drop(self.running);
        let _ = self.watch.join();
    }
}
