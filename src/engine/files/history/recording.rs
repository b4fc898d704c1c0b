//! What a command has changed. The notes are scanned before and after it, and what differs is put down to the calls
//! that are open. With none open, somebody else made the change, and it is only remembered.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use chrono::TimeDelta;
use tokio::sync::Notify;

use super::{
    changes::unknown_change,
    large_files::LargeFiles,
    repository::Repository,
    snapshot::{
        Difference,
        Moment::{self, AfterChange, BeforeChange},
    },
    store::OpenCall,
};
use crate::{
    engine::{
        files::{edit::store::FileEdit, handle::Notes, workspace::Workspace},
        ids::TurnId,
        layout,
        store::Db,
    },
    sys::disk,
};

/// After a longer outage, what a crashed call seems to have changed may well be the user's own work.
const BRIEF_OUTAGE: TimeDelta = TimeDelta::minutes(2);

/// During a longer scan, somebody may have edited a file that it had passed already.
const QUICK_SCAN: Duration = Duration::from_millis(250);

/// For more files than this, one scan of the workspace is quicker than looking each up.
const MAX_LOOKED_UP: usize = 20;

/// Held while the notes are changed, or compared with what was last seen. It counts how often it has been taken.
pub type Lock<'a> = MutexGuard<'a, u64>;

#[derive(Default)]
pub struct History {
    lock: Mutex<u64>,
    /// By open call.
    large_files: Mutex<HashMap<i64, LargeFiles>>,
    /// The repository's size, while nothing has opened it since.
    bytes: Mutex<Option<u64>>,
    /// Somebody has found the notes gone, or could not write in them.
    pub missed: Notify,
}

/// Whose changes the differences are.
#[derive(Clone, Copy)]
enum Attribution {
    OpenCalls,
    Surely(TurnId),
    /// This turn's, or the user's while Evie was down.
    Perhaps(TurnId),
    Nobody,
}

impl<'a> Notes<'a> {
    pub fn lock(&self) -> Lock<'a> {
        let mut lock = self.history.lock.lock().unwrap_or_else(PoisonError::into_inner);
        *lock += 1;
        lock
    }

    pub fn repository(&self) -> Result<Repository> {
        self.history.bytes.lock().unwrap_or_else(PoisonError::into_inner).take();
        Repository::open(&self.viewer.config.state_dir)
    }

    /// What the history takes on the disk. The health check asks often, so an idle Evie measures only once.
    pub fn history_bytes(&self) -> u64 {
        let is_idle = || self.history.lock.try_lock().is_ok();
        let mut known = self.history.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = known.unwrap_or_else(|| disk::bytes(&self.viewer.config.state_dir.join(layout::HISTORY)));
        *known = is_idle().then_some(bytes);
        bytes
    }

    fn large_files(&self) -> MutexGuard<'a, HashMap<i64, LargeFiles>> {
        self.history.large_files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Before a call that may change anything.
    pub fn begin(&self, turn: TurnId, workspace: &Workspace) -> Result<OpenCall> {
        self.check_present(workspace)?;
        // The first scan ever can take minutes, and no edit should wait for that.
        let (taken, began) = (*self.lock(), Instant::now());
        let early = self.differences(workspace, None, BeforeChange)?;
        let lock = self.lock();
        let is_alone = self.store.run_blocking(|db| db.open_calls())?.is_empty();
        if is_alone {
            self.record(workspace, &early, BeforeChange, Attribution::Nobody)?;
        }
        if !is_alone || *lock != taken + 1 || began.elapsed() > QUICK_SCAN {
            self.scan(workspace, BeforeChange, Attribution::OpenCalls)?;
        }
        let (call, mut unkept) = self
            .store
            .run_blocking(|db| Ok((db.open_call(turn, &workspace.key)?, db.unkept_files(&workspace.key)?)))?;
        unkept.retain(|path| !self.viewer.notes.excludes(path));
        if !unkept.is_empty() {
            self.large_files()
                .insert(call.id, LargeFiles::hold(&self.viewer.config.state_dir, &workspace.root, &unkept));
        }
        Ok(call)
    }

    pub fn end(&self, call: &OpenCall) -> Result<()> {
        self.end_as(call, Attribution::OpenCalls)
    }

    /// The call ends whatever happens, or it would be credited with what others do later.
    fn end_as(&self, call: &OpenCall, attribution: Attribution) -> Result<()> {
        let held = self.large_files().remove(&call.id);
        held.into_iter().for_each(LargeFiles::keep_the_removed);
        let _lock = self.lock();
        let look = |workspace: Workspace| {
            self.check_present(&workspace)?;
            self.scan(&workspace, AfterChange, attribution)?;
            // A call that knows the same files under another name must learn now that it was not alone.
            let overlaps =
                |other: &&Workspace| other.root.starts_with(&workspace.root) || workspace.root.starts_with(&other.root);
            let watched = self.watched()?;
            let mut others = watched.iter().filter(|other| other.key != workspace.key).filter(overlaps);
            others.try_for_each(|other| self.as_seen_in(other).scan(other, AfterChange, Attribution::OpenCalls))
        };
        let failure = Workspace::by_key(self.viewer, &call.workspace).and_then(look).err();
        if let Some(error) = &failure {
            tracing::error!("turn {}: cannot tell what changed: {error:#}", call.turn);
        }
        self.store.run_retrying_blocking(|db| {
            if failure.is_some() {
                db.record(call.turn, &unknown_change(&call.workspace))?;
            }
            db.close_call(call)
        })
    }

    /// Ends the calls that a crash left open: those of `turn`, or all.
    pub fn end_open_calls(&self, turn: Option<TurnId>) -> Result<()> {
        let (calls, now) = self.store.run_blocking(|db| Ok((db.open_calls()?, db.now)))?;
        let overlapped = calls.iter().map(|call| call.turn).collect::<BTreeSet<_>>().len() > 1;
        for call in calls.iter().filter(|call| turn.is_none_or(|turn| turn == call.turn)) {
            let attribution = match (now - call.opened).abs() {
                _ if overlapped => Attribution::OpenCalls,
                outage if outage > BRIEF_OUTAGE => Attribution::Perhaps(call.turn),
                _ => Attribution::Surely(call.turn),
            };
            self.end_as(call, attribution)?;
        }
        Ok(())
    }

    /// Runs a write that is no change to the notes, such as of the daily log, so that no turn is credited with it.
    pub fn unrecorded<T>(&self, real: &Path, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some((workspace, _)) = Workspace::holding(self.viewer, real)? else { return write() };
        self.check_present(&workspace)?;
        self.observed(&self.lock(), &[real.to_owned()], write)
    }

    /// Runs `write`, whose author is known. What it does to `touched`, and below, is no open call's.
    pub fn observed<T>(&self, lock: &Lock, touched: &[PathBuf], write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.look_at(touched, Attribution::OpenCalls)?;
        let written = write();
        if let Err(error) = self.look_after(lock, touched) {
            tracing::error!("cannot keep an edit apart from a command's changes: {error:#}");
        }
        // This remembers a folder that has just got its first note.
        if let Some((workspace, _)) = touched.first().and_then(|real| Workspace::holding(self.viewer, real).ok()?) {
            let _ = self.check_present(&workspace);
        }
        written
    }

    pub fn look_after(&self, _: &Lock, touched: &[PathBuf]) -> Result<()> {
        self.look_at(touched, Attribution::Nobody)
    }

    /// Records what differs at `touched`, above and below, in each workspace that has a call open. A member and the
    /// owner know the shared folder as two workspaces.
    fn look_at(&self, touched: &[PathBuf], attribution: Attribution) -> Result<()> {
        for workspace in self.watched()? {
            let paths: HashSet<_> =
                touched.iter().filter_map(|real| workspace.path_of(&self.viewer.config, real)).collect();
            let is_any_folder = touched.len() > 1 && touched.iter().any(|real| real.is_dir());
            let places = match is_any_folder || paths.len() > MAX_LOOKED_UP {
                true => Vec::from_iter((!paths.is_empty()).then_some(None)),
                false => Vec::from_iter(paths.iter().copied().map(Some)),
            };
            let above: HashSet<_> = paths.iter().flat_map(|path| path.ancestors()).collect();
            let is_touched = |path: &Path| above.contains(path) || path.ancestors().any(|it| paths.contains(it));
            let notes = self.as_seen_in(&workspace);
            for only in places {
                let mut differences = notes.differences(&workspace, only, AfterChange)?;
                differences.retain(|difference| is_touched(&difference.path));
                notes.record(&workspace, &differences, AfterChange, attribution)?;
            }
        }
        Ok(())
    }

    /// The workspaces that have a call open.
    fn watched(&self) -> Result<Vec<Workspace>> {
        let keys: BTreeSet<_> =
            self.store.run_blocking(|db| db.open_calls())?.into_iter().map(|call| call.workspace).collect();
        Ok(keys
            .into_iter()
            .filter_map(|key| Some(Workspace { root: self.viewer.workspace_root(&key)?, key }))
            .collect())
    }

    /// What the history leaves out of a workspace is its owner's choice.
    fn as_seen_in(&self, workspace: &Workspace) -> Self {
        if self.viewer.sees_workspace(&workspace.key) { *self } else { self.owners() }
    }

    fn scan(&self, workspace: &Workspace, moment: Moment, attribution: Attribution) -> Result<()> {
        self.record(workspace, &self.differences(workspace, None, moment)?, moment, attribution)
    }

    fn record(
        &self,
        workspace: &Workspace,
        differences: &[Difference],
        moment: Moment,
        attribution: Attribution,
    ) -> Result<()> {
        if differences.is_empty() {
            return Ok(());
        }
        let record = |db: &Db| {
            let calls = db.open_calls()?;
            let roots = Vec::from_iter(
                calls.iter().filter_map(|call| Some((call.turn, self.viewer.workspace_root(&call.workspace)?))),
            );
            let turns: BTreeSet<_> = match attribution {
                Attribution::OpenCalls => {
                    calls.iter().filter(|call| call.workspace == workspace.key).map(|call| call.turn).collect()
                }
                Attribution::Surely(turn) | Attribution::Perhaps(turn) => [turn].into(),
                Attribution::Nobody => BTreeSet::new(),
            };
            for &Difference { ref path, old, new, is_change } in differences {
                db.set_seen(&workspace.key, path, new)?;
                let new = new.map(|seen| seen.version);
                if !is_change || (old == new && new.is_some_and(|version| version.blob.is_some())) {
                    continue;
                }
                for turn in &turns {
                    let could_be = |(other, root): &(TurnId, PathBuf)| {
                        other != turn && workspace.root.join(path).starts_with(root)
                    };
                    let shared =
                        turns.len() > 1 || matches!(attribution, Attribution::Perhaps(_)) || roots.iter().any(could_be);
                    let (workspace, path) = (workspace.key.clone(), path.clone());
                    db.record(*turn, &FileEdit { workspace, path, old, new, shared, ..FileEdit::default() })?;
                }
            }
            Ok(())
        };
        match moment {
            BeforeChange => self.store.run_blocking(record),
            // A later scan would also find what others have done meanwhile.
            AfterChange => self.store.run_retrying_blocking(record),
        }
    }

    /// Drops the commits of the turns in `old`, and all content that nothing needs any more.
    pub fn prune_history(&self, old: &[TurnId]) -> Result<()> {
        if !self.viewer.config.state_dir.join(layout::HISTORY).exists() {
            return Ok(());
        }
        let _lock = self.lock();
        let repository = self.repository()?;
        repository.prune(old, self.store.run_blocking(|db| db.blobs_in_use())?)?;
        // The copies that an open call has made are in no entry yet.
        if self.watched()?.is_empty() {
            repository.prune_large(&self.store.run_blocking(|db| db.identities_in_use())?)?;
        }
        Ok(())
    }
}
