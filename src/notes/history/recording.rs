//! Who changed what. The notes are scanned before and after a tool call. What differs is put down to the calls
//! that are open. With none open, somebody else made the change, and it is only remembered.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use chrono::TimeDelta;
use tokio::sync::Notify;

use super::{
    changes::unknown_change,
    repository::Repository,
    snapshot::{
        Difference,
        Moment::{self, AfterChange, BeforeChange},
    },
};
use crate::{
    domain::{ids::TurnId, layout},
    notes::{handle::Notes, workspace::Workspace},
    store::{Db, FileEdit, OpenCall},
    sys::disk,
};

/// After a longer outage, what a crashed call seems to have changed may well be the user's own work.
const BRIEF_OUTAGE: TimeDelta = TimeDelta::minutes(2);

/// During a longer scan, somebody may have edited a file that it had passed already.
const QUICK_SCAN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct History {
    /// Held while the notes are compared with what was last seen.
    scanning: Mutex<()>,
    /// The daemon has written without a scan. Held while a call opens, and during such a write.
    written_unseen: Mutex<bool>,
    /// The repository's size, while nothing has opened it since.
    bytes: Mutex<Option<u64>>,
    /// Somebody has found the notes gone.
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

impl Notes<'_> {
    pub(super) fn lock(&self) -> MutexGuard<'_, ()> {
        self.history.scanning.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn repository(&self) -> Result<Repository> {
        self.history.bytes.lock().unwrap_or_else(PoisonError::into_inner).take();
        Repository::open(&self.config.state_dir)
    }

    /// What the history takes on the disk. The health check asks often, so an idle Evie measures only once.
    pub fn history_bytes(&self) -> u64 {
        let is_idle = || self.history.scanning.try_lock().is_ok();
        let mut known = self.history.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = known.unwrap_or_else(|| disk::bytes(&self.config.state_dir.join(layout::HISTORY)));
        *known = is_idle().then_some(bytes);
        bytes
    }

    /// Before a call that may change anything.
    pub fn begin(&self, turn: TurnId, workspace: &Workspace) -> Result<OpenCall> {
        self.check_present(workspace)?;
        let _lock = self.lock();
        let written = || self.history.written_unseen.lock().unwrap_or_else(PoisonError::into_inner);
        *written() = false;
        let began = Instant::now();
        self.record_differences(workspace, None, BeforeChange, Attribution::OpenCalls)?;
        let written = written();
        if *written || began.elapsed() > QUICK_SCAN {
            self.record_differences(workspace, None, BeforeChange, Attribution::OpenCalls)?;
        }
        self.store.run_blocking(|db| db.open_call(turn, &workspace.key, None))
    }

    pub fn end(&self, call: &OpenCall) -> Result<()> {
        self.end_as(call, Attribution::OpenCalls)
    }

    /// The call ends whatever happens, or it would be credited with what others do later.
    fn end_as(&self, call: &OpenCall, attribution: Attribution) -> Result<()> {
        let _lock = self.lock();
        let look = |workspace| {
            self.check_present(&workspace)?;
            self.record_differences(&workspace, call.path.as_deref(), AfterChange, attribution)
        };
        let failure = Workspace::by_key(self.config, &call.workspace).and_then(look).err();
        if let Some(error) = &failure {
            tracing::error!("turn {}: cannot tell what changed: {error:#}", call.turn);
        }
        self.store.run_retrying_blocking(|db| {
            if failure.is_some() {
                db.add_file_edit(call.turn, &unknown_change(&call.workspace))?;
            }
            db.close_call(call)
        })
    }

    /// Ends the calls that a crash left open: those of `turn`, or all.
    pub fn end_open_calls(&self, turn: Option<TurnId>) -> Result<()> {
        let (calls, now) = self.store.run_blocking(|db| Ok((db.open_calls()?, db.now)))?;
        let overlapped = calls.iter().map(|call| call.turn).collect::<BTreeSet<_>>().len() > 1;
        for call in calls.iter().filter(|call| turn.is_none_or(|turn| turn == call.turn)) {
            let attribution = match now - call.opened {
                _ if overlapped => Attribution::OpenCalls,
                outage if outage > BRIEF_OUTAGE => Attribution::Perhaps(call.turn),
                _ => Attribution::Surely(call.turn),
            };
            self.end_as(call, attribution)?;
        }
        Ok(())
    }

    /// Runs `write`, which changes the one file `real`, and credits exactly that to `turn`.
    pub fn change_file<T>(&self, turn: TurnId, real: &Path, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some((workspace, path)) = &Workspace::holding(self.config, real)? else { return write() };
        self.while_present(workspace, || {
            let _lock = self.lock();
            self.change_locked(turn, workspace, path, write)
        })
    }

    fn while_present<T>(&self, workspace: &Workspace, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_present(workspace)?;
        // The second check remembers a folder that has just got its first note.
        write().inspect(|_| _ = self.check_present(workspace))
    }

    pub(super) fn change_locked<T>(
        &self,
        turn: TurnId,
        workspace: &Workspace,
        path: &Path,
        write: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.record_differences(workspace, Some(path), BeforeChange, Attribution::OpenCalls)?;
        let call = self.store.run_blocking(|db| db.open_call(turn, &workspace.key, Some(path)))?;
        let written = write();
        let looked = self.record_differences(workspace, Some(path), AfterChange, Attribution::Surely(turn));
        self.store.run_retrying_blocking(|db| db.close_call(&call))?;
        looked.and(written)
    }

    /// Runs a write of the daemon's own, so that no turn is credited with it and no Undo removes it.
    pub fn change_unseen<T>(&self, real: &Path, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.change_unseen_together(&[real], write)
    }

    /// Like [`Self::change_unseen`], for several files of one workspace.
    pub fn change_unseen_together<T>(&self, files: &[&Path], write: impl FnOnce() -> Result<T>) -> Result<T> {
        let holder = files.first().map(|real| Workspace::holding(self.config, real)).transpose()?.flatten();
        let Some((workspace, _)) = &holder else { return write() };
        let record = |attribution| {
            let mut paths = files.iter().filter_map(|real| real.strip_prefix(&workspace.root).ok());
            paths.try_for_each(|path| self.record_differences(workspace, Some(path), AfterChange, attribution))
        };
        self.while_present(workspace, || {
            // With no call open, it need not wait for a scan, which the first time takes seconds.
            let mut written = self.history.written_unseen.lock().unwrap_or_else(PoisonError::into_inner);
            if self.store.run_blocking(|db| db.open_calls())?.is_empty() {
                *written = true;
                return write();
            }
            drop(written);
            let _lock = self.lock();
            record(Attribution::OpenCalls)?;
            let written = write()?;
            record(Attribution::Nobody)?;
            Ok(written)
        })
    }

    /// Records how the workspace, or one file and the folders above it, differs from what was last seen.
    fn record_differences(
        &self,
        workspace: &Workspace,
        only: Option<&Path>,
        moment: Moment,
        attribution: Attribution,
    ) -> Result<()> {
        let differences = self.differences(workspace, only, moment)?;
        let record = |db: &Db| {
            let calls = db.open_calls()?;
            for &Difference { ref path, old, new, is_change } in &differences {
                db.set_seen(&workspace.key, path, new)?;
                let new = new.map(|seen| seen.version);
                if !is_change || (old == new && new.is_some_and(|version| version.blob.is_some())) {
                    continue;
                }
                let covers = |call: &&OpenCall| {
                    call.workspace == workspace.key && call.path.as_ref().is_none_or(|file| file.starts_with(path))
                };
                let turns: BTreeSet<_> = match attribution {
                    Attribution::OpenCalls => calls.iter().filter(covers).map(|call| call.turn).collect(),
                    Attribution::Surely(turn) | Attribution::Perhaps(turn) => [turn].into(),
                    Attribution::Nobody => continue,
                };
                let shared = matches!(attribution, Attribution::Perhaps(_)) || turns.len() > 1;
                let (workspace, path) = (workspace.key.clone(), path.clone());
                let change = FileEdit { workspace, path, old, new, shared, undone_by: None };
                turns.into_iter().try_for_each(|turn| db.add_file_edit(turn, &change))?;
            }
            Ok(())
        };
        match moment {
            _ if differences.is_empty() => Ok(()),
            BeforeChange => self.store.run_blocking(record),
            // A later scan would also find what others have done meanwhile.
            AfterChange => self.store.run_retrying_blocking(record),
        }
    }

    /// Drops the commits of the turns in `old`, and all content that nothing needs any more.
    pub fn prune_history(&self, old: &[TurnId]) -> Result<()> {
        if !self.config.state_dir.join(layout::HISTORY).exists() {
            return Ok(());
        }
        let _lock = self.lock();
        let in_use = self.store.run_blocking(|db| db.blobs_in_use())?;
        self.repository()?.prune(old, in_use)
    }
}
