//! Who changed what. Each look at the notes credits the differences to the calls that are open;
//! with none open, they are somebody else's and are only remembered.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use chrono::TimeDelta;

use super::{
    Workspace,
    repository::Repository,
    scan::{self, Entry},
};
use crate::{
    config::Config,
    ids::TaskId,
    layout,
    safe_fs::real_path,
    store::{Change, OpenCall, Seen, Store, Version},
};

/// After a longer outage, what a crashed call seems to have changed may well be the user's own work.
const BRIEF_OUTAGE: TimeDelta = TimeDelta::minutes(2);

/// A look that took longer may have been overtaken by somebody's edit.
const QUICK_LOOK: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct History {
    /// Held while the notes are compared with what was last seen.
    looking: Mutex<()>,
    /// The daemon has written without looking. Held while a call opens, and during such a write.
    written_unseen: Mutex<bool>,
}

/// What every operation on the notes needs.
#[derive(Clone, Copy)]
pub struct Notes<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub history: &'a History,
}

/// Who gets the differences that a look finds.
#[derive(Clone, Copy)]
enum Credit {
    OpenCalls,
    Surely(TaskId),
    /// Or the user, while Evie was down.
    Perhaps(TaskId),
    Nobody,
}

struct Difference {
    path: PathBuf,
    old: Option<Version>,
    new: Option<Seen>,
}

impl Notes<'_> {
    pub(super) fn lock(&self) -> MutexGuard<'_, ()> {
        self.history.looking.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn repository(&self) -> Result<Repository> {
        Repository::open(&self.config.state_dir)
    }

    /// Before a call that may change anything.
    pub fn begin(&self, task: TaskId, workspace: &Workspace) -> Result<OpenCall> {
        let _lock = self.lock();
        let written = || self.history.written_unseen.lock().unwrap_or_else(PoisonError::into_inner);
        *written() = false;
        let began = Instant::now();
        self.look(workspace, None, Credit::OpenCalls)?;
        let written = written();
        if *written || began.elapsed() > QUICK_LOOK {
            self.look(workspace, None, Credit::OpenCalls)?;
        }
        self.store.run_blocking(|db| db.open_call(task, &workspace.key, None))
    }

    pub fn end(&self, call: &OpenCall) -> Result<()> {
        let _lock = self.lock();
        self.look(&Workspace::by_key(self.config, &call.workspace)?, call.path.as_deref(), Credit::OpenCalls)?;
        self.store.run_blocking(|db| db.close_call(call))
    }

    /// Ends the calls that a crash left open: those of `task`, or all.
    pub fn end_open_calls(&self, task: Option<TaskId>) -> Result<()> {
        let (calls, now) = self.store.run_blocking(|db| Ok((db.open_calls()?, db.now)))?;
        let overlapped = calls.iter().map(|call| call.task).collect::<BTreeSet<_>>().len() > 1;
        for call in calls.iter().filter(|call| task.is_none_or(|task| task == call.task)) {
            let _lock = self.lock();
            if let Ok(workspace) = Workspace::by_key(self.config, &call.workspace) {
                let credit = match now - call.opened {
                    _ if overlapped => Credit::OpenCalls,
                    outage if outage > BRIEF_OUTAGE => Credit::Perhaps(call.task),
                    _ => Credit::Surely(call.task),
                };
                self.look(&workspace, call.path.as_deref(), credit)?;
            }
            self.store.run_blocking(|db| db.close_call(call))?;
        }
        Ok(())
    }

    /// Runs `write`, which changes the one file `real`, and credits exactly that to `task`.
    pub fn change_file<T>(&self, task: TaskId, real: &Path, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some((workspace, path)) = &Workspace::holding(self.config, real)? else { return write() };
        let _lock = self.lock();
        self.change_locked(task, workspace, path, write)
    }

    pub(super) fn change_locked<T>(
        &self,
        task: TaskId,
        workspace: &Workspace,
        path: &Path,
        write: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.look(workspace, Some(path), Credit::OpenCalls)?;
        let call = self.store.run_blocking(|db| db.open_call(task, &workspace.key, Some(path)))?;
        let written = write();
        self.look(workspace, Some(path), Credit::Surely(task))?;
        self.store.run_blocking(|db| db.close_call(&call))?;
        written
    }

    /// Runs a write of the daemon's own, so that no turn is credited with it and no Undo removes it.
    pub fn change_unseen<T>(&self, real: &Path, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some((workspace, path)) = &Workspace::holding(self.config, real)? else { return write() };
        // With no call open, it need not wait for a look, which the first time takes seconds.
        let mut written = self.history.written_unseen.lock().unwrap_or_else(PoisonError::into_inner);
        if self.store.run_blocking(|db| db.open_calls())?.is_empty() {
            *written = true;
            return write();
        }
        drop(written);
        let _lock = self.lock();
        self.look(workspace, Some(path), Credit::OpenCalls)?;
        let written = write()?;
        self.look(workspace, Some(path), Credit::Nobody)?;
        Ok(written)
    }

    /// Compares the workspace, or one file and the folders above it, with what was last seen.
    fn look(&self, workspace: &Workspace, only: Option<&Path>, credit: Credit) -> Result<()> {
        let differences = self.differences(workspace, only)?;
        if differences.is_empty() {
            return Ok(());
        }
        self.store.run_blocking(|db| {
            let calls = db.open_calls()?;
            for Difference { path, old, new } in differences {
                db.set_seen(&workspace.key, &path, new)?;
                let new = new.map(|seen| seen.version);
                if old == new && new.is_some_and(|version| version.blob.is_some()) {
                    continue;
                }
                let covers = |call: &&OpenCall| {
                    call.workspace == workspace.key && call.path.as_ref().is_none_or(|file| file.starts_with(&path))
                };
                let tasks: BTreeSet<_> = match credit {
                    Credit::OpenCalls => calls.iter().filter(covers).map(|call| call.task).collect(),
                    Credit::Surely(task) | Credit::Perhaps(task) => [task].into(),
                    Credit::Nobody => continue,
                };
                let shared = matches!(credit, Credit::Perhaps(_)) || tasks.len() > 1;
                let change = Change { workspace: workspace.key.clone(), path, old, new, shared, undone_by: None };
                tasks.into_iter().try_for_each(|task| db.add_change(task, &change))?;
            }
            Ok(())
        })
    }

    /// The paths whose stamps have changed. Their content is in the repository when this returns.
    fn differences(&self, workspace: &Workspace, only: Option<&Path>) -> Result<Vec<Difference>> {
        let (entries, mut known) = self.survey(workspace, only)?;
        let changed: Vec<_> = entries
            .into_iter()
            .map(|entry| (known.remove(entry.path.as_os_str()), entry))
            .filter(|(old, entry)| old.is_none_or(|old| old.stamp != entry.seen.stamp))
            .collect();
        let gone = |(path, old): (OsString, Seen)| Difference { path: path.into(), old: Some(old.version), new: None };
        let mut differences: Vec<_> = known.into_iter().map(gone).collect();
        if changed.is_empty() {
            return Ok(differences);
        }
        let repository = self.repository()?;
        let mut kept = Vec::new();
        for (old, entry) in changed {
            let path = entry.path.clone();
            let old = old.map(|seen| seen.version);
            let new = self.keep(&repository, &workspace.root, entry)?;
            kept.extend(new.version.blob.filter(|blob| old.is_none_or(|old| old.blob != Some(*blob))));
            differences.push(Difference { path, old, new: Some(new) });
        }
        repository.sync(&kept).context("cannot write the notes' history")?;
        Ok(differences)
    }

    /// What is there now, and what was last seen.
    fn survey(&self, workspace: &Workspace, only: Option<&Path>) -> Result<(Vec<Entry>, HashMap<OsString, Seen>)> {
        let recall = |only| self.store.run_blocking(|db| db.seen(&workspace.key, only));
        if let Some(path) = only {
            let above: Vec<_> = path.ancestors().filter(|path| !path.as_os_str().is_empty()).collect();
            let inside_repository = above.iter().rposition(|path| scan::is_repository(path)).unwrap_or(0);
            let paths: Vec<_> = above.into_iter().skip(inside_repository).collect();
            let entries = paths.iter().filter_map(|path| scan::one(&workspace.root, path)).collect();
            return Ok((entries, recall(Some(&paths))?));
        }
        let skip = [real_path(&self.config.state_dir)?];
        // On many notes, reading the index takes as long as reading the disk.
        std::thread::scope(|scope| {
            let known = scope.spawn(|| recall(None));
            let entries = scan::all(&workspace.root, &skip);
            let known = known.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((entries.with_context(|| format!("cannot read {}", workspace.root.display()))?, known))
        })
    }

    /// Stores an entry's content, unless it is too large or cannot be read.
    pub(super) fn keep(&self, repository: &Repository, root: &Path, entry: Entry) -> Result<Seen> {
        let Seen { version, stamp } = entry.seen;
        let Ok(content) = scan::content(&root.join(&entry.path), version, self.config.notes.max_file_bytes) else {
            return Ok(entry.seen);
        };
        let version = repository.keep(version.mode, &content)?;
        // A stamp of 0 has the file read again at the next look.
        Ok(Seen { version, stamp: if entry.is_fresh { 0 } else { stamp } })
    }

    pub fn prune_history(&self) -> Result<()> {
        if !self.config.state_dir.join(layout::HISTORY).exists() {
            return Ok(());
        }
        let _lock = self.lock();
        let age = self.config.notes.history_retention;
        let (old, in_use) = self.store.run_blocking(|db| Ok((db.prune_changes(age)?, db.blobs_in_use()?)))?;
        self.repository()?.prune(&old, in_use)
    }
}
