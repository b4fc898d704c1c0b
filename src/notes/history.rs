//! Who changed what. Each look at the notes credits the differences to the calls that are open;
//! with none open, they are somebody else's and are only remembered.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use chrono::TimeDelta;

use super::{repository::Repository, scan};
use crate::{
    config::{Agent, Config, Mode},
    ids::TaskId,
    layout,
    safe_fs::real_path,
    store::{Change, OpenCall, Seen, Store},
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

/// A directory with a history: the notes, or an agent's workspace outside them.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub key: String,
    pub root: PathBuf,
}

impl Workspace {
    pub fn of(config: &Config, agent: &Agent) -> Result<Self> {
        let sharer = config.all_agents().find(|other| agent.workspace.starts_with(&other.workspace)).unwrap_or(agent);
        Ok(Self { key: sharer.name.clone().unwrap_or_default(), root: real_path(&sharer.workspace)? })
    }

    fn all(config: &Config) -> Result<Vec<Self>> {
        let mut all = config.all_agents().map(|agent| Self::of(config, agent)).collect::<Result<Vec<_>>>()?;
        let mut seen = BTreeSet::new();
        all.retain(|workspace| seen.insert(workspace.key.clone()));
        Ok(all)
    }

    /// The agent's own, and every other that its sandbox lets it write in.
    pub fn writable_by(config: &Config, agent: &Agent) -> Result<Vec<Self>> {
        let roots = agent.writable_paths().map(|path| real_path(path)).collect::<Result<Vec<_>, _>>()?;
        let (own, mut all) = (Self::of(config, agent)?.key, Self::all(config)?);
        all.retain(|it| {
            it.key == own
                || agent.mode == Mode::Bypass
                || roots.iter().any(|root| root.starts_with(&it.root) || it.root.starts_with(root))
        });
        Ok(all)
    }

    /// The workspace that `real` is in, and its path there. The state has no history, wherever it is.
    fn holding<'a>(config: &Config, real: &'a Path) -> Result<Option<(Self, &'a Path)>> {
        let state = real_path(&config.state_dir)?;
        let holds = |workspace: &Self| !real.starts_with(&state) || workspace.root.starts_with(&state);
        Ok(Self::all(config)?
            .into_iter()
            .filter(holds)
            .find_map(|workspace| real.strip_prefix(&workspace.root).ok().map(|path| (workspace, path))))
    }

    pub fn by_key(config: &Config, key: &str) -> Result<Self> {
        Self::of(config, config.agent(Some(key).filter(|key| !key.is_empty()))?)
    }
}

/// Who gets the differences that a look finds.
enum Credit<'a> {
    OpenCalls,
    Only(&'a OpenCall, bool),
    Nobody,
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
                let credit =
                    if overlapped { Credit::OpenCalls } else { Credit::Only(call, now - call.opened > BRIEF_OUTAGE) };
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
        self.look(workspace, Some(path), Credit::Only(&call, false))?;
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
        let only: Option<Vec<&Path>> = only.map(|path| {
            let above: Vec<_> = path.ancestors().filter(|path| !path.as_os_str().is_empty()).collect();
            let inside_repository = above.iter().rposition(|path| scan::is_repository(path)).unwrap_or(0);
            above.into_iter().skip(inside_repository).collect()
        });
        let recall = || self.store.run_blocking(|db| db.seen(&workspace.key, only.as_deref()));
        let (entries, known) = match &only {
            Some(paths) => (paths.iter().filter_map(|path| scan::one(&workspace.root, path)).collect(), recall()),
            None => {
                let skip = [real_path(&self.config.state_dir)?];
                // On many notes, reading the index takes as long as reading the disk.
                let (entries, known) = std::thread::scope(|scope| {
                    let known = scope.spawn(recall);
                    (
                        scan::all(&workspace.root, &skip),
                        known.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                    )
                });
                (entries.with_context(|| format!("cannot read {}", workspace.root.display()))?, known)
            }
        };
        let mut known = known?;
        let changed = entries.into_iter().map(|entry| (known.remove(entry.path.as_os_str()), entry));
        let changed: Vec<_> =
            changed.filter(|(old, entry)| old.is_none_or(|old| old.stamp != entry.seen.stamp)).collect();
        if changed.is_empty() && known.is_empty() {
            return Ok(());
        }
        let repository = self.repository()?;
        let mut differences: Vec<_> =
            known.into_iter().map(|(path, old)| (PathBuf::from(path), Some(old), None)).collect();
        for (old, entry) in changed {
            differences.push((entry.path.clone(), old, Some(self.keep(&repository, &workspace.root, entry)?)));
        }
        self.store.run_blocking(|db| {
            let calls = db.open_calls()?;
            for (path, old, new) in differences {
                db.set_seen(&workspace.key, &path, new)?;
                let (old, new) = (old.map(|seen| seen.version), new.map(|seen| seen.version));
                if old == new && new.is_some_and(|version| version.blob.is_some()) {
                    continue;
                }
                let covers = |call: &&OpenCall| {
                    call.workspace == workspace.key && call.path.as_ref().is_none_or(|file| file.starts_with(&path))
                };
                let (tasks, doubtful): (BTreeSet<_>, _) = match credit {
                    Credit::OpenCalls => (calls.iter().filter(covers).map(|call| call.task).collect(), false),
                    Credit::Only(call, doubtful) => ([call.task].into(), doubtful),
                    Credit::Nobody => continue,
                };
                let shared = doubtful || tasks.len() > 1;
                let change = Change { workspace: workspace.key.clone(), path, old, new, shared, undone_by: None };
                tasks.into_iter().try_for_each(|task| db.add_change(task, &change))?;
            }
            Ok(())
        })
    }

    /// Stores an entry's content, unless it is too large or cannot be read.
    pub(super) fn keep(&self, repository: &Repository, root: &Path, entry: scan::Entry) -> Result<Seen> {
        let Seen { mut version, stamp } = entry.seen;
        let Ok(content) = scan::content(&root.join(&entry.path), version, self.config.notes.max_file_bytes) else {
            return Ok(entry.seen);
        };
        (version.blob, version.size) = (Some(repository.keep(&content)?), content.len() as u64);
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
