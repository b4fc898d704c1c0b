//! Puts files back as they were before a turn, and keeps what others have done since.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::{
    fs::{AtFlags, Mode, OFlags},
    io::Errno,
};

use super::{
    changes::{FileChange, Move, is_kept, shown, take_unkept_moves},
    merge,
    repository::Repository,
    scan,
};
use crate::{
    domain::ids::TurnId,
    notes::{handle::Notes, workspace::Workspace},
    store::{FileEdit, Version},
    sys::{safe_fs, text},
};

const GONE: &str = "it has been moved or deleted since";

/// One path's way back.
struct Revert<'a> {
    file: &'a FileChange,
    workspace: Workspace,
    from: Option<Version>,
    to: Option<Version>,
}

fn refusal(path: &Path, error: &anyhow::Error) -> String {
    format!("{}: {}", shown(path), text::one_line(&format!("{error:#}"), 200))
}

/// A move that is taken back may make room for another, which then follows it.
fn in_order(moves: Vec<Move>) -> Vec<Move> {
    let taken: HashSet<_> = moves.iter().map(|moved| moved.to.clone()).collect();
    let (mut ordered, blocked): (Vec<_>, Vec<_>) = moves.into_iter().partition(|moved| !taken.contains(&moved.from));
    let mut blocked: HashMap<_, _> = blocked.into_iter().map(|moved| (moved.from.clone(), moved)).collect();
    let mut done = 0;
    while let Some(moved) = ordered.get(done) {
        ordered.extend(blocked.remove(&moved.to));
        done += 1;
    }
    ordered.extend(blocked.into_values());
    ordered
}

impl Notes<'_> {
    /// Returns a line for each file that it left alone.
    pub(super) fn take_back(
        &self,
        mut files: Vec<FileChange>,
        turn: TurnId,
        undo: TurnId,
        progress: &dyn Fn(),
    ) -> Result<Vec<String>> {
        let repository = self.repository()?;
        let mut refusals = Vec::new();
        let mut moves = take_unkept_moves(&mut files);
        let mut replaced = HashSet::new();
        for lost in moves.extract_if(.., |moved| !self.is_still_there(moved)) {
            refusals.push(refusal(&lost.to, &anyhow!(GONE)));
            replaced.insert(lost.from);
        }
        // If a file cannot be moved back, the one that has taken its old place stays too.
        files.retain(|file| !replaced.contains(&file.path));
        let steps = self.plan_all(&repository, &files, &moves, &mut refusals);
        repository.sync()?;
        let mark =
            |path: &Path| self.store.run_blocking(|db| db.mark_undone(turn, path, undo)).inspect(|()| progress());
        let apply = |step: Revert, refusals: &mut Vec<String>| {
            let path = &step.file.path;
            match self.change_locked(undo, &step.workspace, path, || step.apply(&repository)) {
                Ok(()) => return mark(path),
                Err(error) => refusals.push(refusal(path, &error)),
            }
            Ok(())
        };

        // Files go and make room for the moves; emptied folders go from the inside out; the rest comes
        // back from the outside in.
        let (going, coming): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.to.is_none());
        let (folders, plain): (Vec<_>, Vec<_>) =
            going.into_iter().partition(|step| step.from.is_some_and(|from| from.is_dir()));
        plain.into_iter().try_for_each(|step| apply(step, &mut refusals))?;
        for moved in in_order(moves) {
            match self.move_back(&moved, undo) {
                Ok(()) => mark(&moved.from).and(mark(&moved.to))?,
                Err(error) => refusals.push(refusal(&moved.to, &error.context("it cannot be moved back"))),
            }
        }
        folders.into_iter().rev().chain(coming).try_for_each(|step| apply(step, &mut refusals))?;
        Ok(refusals)
    }

    /// The steps that can be taken, once `moves` are taken back.
    fn plan_all<'a>(
        &self,
        repository: &Repository,
        files: &'a [FileChange],
        moves: &[Move],
        refusals: &mut Vec<String>,
    ) -> Vec<Revert<'a>> {
        let vacated: HashSet<_> = moves.iter().map(|moved| &moved.to).collect();
        let mut steps = Vec::new();
        let mut stuck = HashSet::new();
        for file in files {
            match self.plan(repository, file, vacated.contains(&file.path)) {
                Ok(step) => steps.push(step),
                Err(error) => {
                    stuck.extend(file.old.and_then(|old| old.blob));
                    refusals.push(refusal(&file.path, &error));
                }
            }
        }
        // Half of a move must not be undone: the file would be in neither place.
        let is_moved = |step: &mut Revert| {
            step.to.is_none() && step.from.and_then(|from| from.blob).is_some_and(|blob| stuck.contains(&blob))
        };
        for step in steps.extract_if(.., is_moved) {
            refusals.push(refusal(&step.file.path, &anyhow!("it was moved here, and cannot go back")));
        }
        steps
    }

    fn is_still_there(&self, moved: &Move) -> bool {
        Workspace::by_key(self.config, &moved.workspace).is_ok_and(|it| scan::one(&it.root, &moved.to).is_some())
    }

    /// Replaces nothing, so nothing is lost even if it has been changed since.
    fn move_back(&self, moved: &Move, undo: TurnId) -> Result<()> {
        let workspace = Workspace::by_key(self.config, &moved.workspace)?;
        let [from, to] = [&moved.from, &moved.to].map(|path| workspace.root.join(path));
        let rename = || {
            let (now_in, now_named) = safe_fs::parent(&to, false)?;
            let (back_in, back_named) = safe_fs::parent(&from, true)?;
            // Checked here, because some file systems have no rename that refuses to overwrite.
            ensure!(from.symlink_metadata().is_err(), "{} exists again", shown(&moved.from));
            Ok(rustix::fs::renameat(now_in, now_named, back_in, back_named)?)
        };
        let recorded = || self.change_locked(undo, &workspace, &moved.from, rename);
        self.change_locked(undo, &workspace, &moved.to, recorded)
    }

    fn plan<'a>(&self, repository: &Repository, file: &'a FileChange, is_vacated: bool) -> Result<Revert<'a>> {
        let workspace = Workspace::by_key(self.config, &file.workspace)?;
        let entry = scan::one(&workspace.root, &file.path).filter(|_| !is_vacated);
        let was_kept = file.new.is_some_and(|new| new.blob.is_some());
        let keep = |entry: &scan::Entry| match was_kept || self.belongs_in_history(entry) {
            true => self.keep(repository, &workspace.root, entry),
            false => Ok(entry.seen),
        };
        let kept = entry.as_ref().map(keep).transpose()?;
        let from = kept.map(|seen| seen.version);
        let mut to = from;
        for step in file.steps.iter().rev() {
            // What there was no room for at the time is still there, untouched, and has been kept now.
            let is_untouched = entry.as_ref().is_some_and(|entry| step.new == Some(entry.seen.version));
            let step = FileEdit { new: if is_untouched { from } else { step.new }, ..step.clone() };
            // What is there now must be kept too, or the undo itself could not be undone.
            ensure!(
                [step.old, step.new, to].into_iter().flatten().all(|version| is_kept(&file.path, version)),
                "it is not in the history"
            );
            to = match (step.old, step.new, to) {
                (old, new, now) if now == new || now == old => old,
                (Some(old), Some(new), Some(now))
                    if [old, new, now].iter().all(|v| v.is_file() && v.blob.is_some()) =>
                {
                    let [before, after, current] = [old, new, now].map(|version| repository.content(Some(version)));
                    let before = before?;
                    let after = after?;
                    let current = current?;
                    let merged = if before == after { Some(current) } else { merge::revert(&before, &after, &current) };
                    let merged = merged.context("the same lines have been edited since, or it is too long to merge")?;
                    let mode = if now.mode == new.mode { old.mode } else { now.mode };
                    Some(repository.keep(mode, &merged)?)
                }
                (_, _, None) => bail!(GONE),
                _ => bail!("it has been changed since"),
            };
        }
        Ok(Revert { file, workspace, from, to })
    }
}

impl Revert<'_> {
    fn apply(&self, repository: &Repository) -> Result<()> {
        if self.from == self.to {
            return Ok(());
        }
        let real = self.workspace.root.join(&self.file.path);
        if self.from.is_none() && self.to.is_some_and(|to| !to.is_dir()) {
            ensure!(real.symlink_metadata().is_err(), "something else stands in its place");
        }
        let content = repository.content(self.to)?;
        let (dir, name) = safe_fs::parent(&real, self.to.is_some())?;
        let stays =
            |kind: fn(&Version) -> bool| self.from.zip(self.to).is_some_and(|(from, to)| kind(&from) && kind(&to));
        if let Some(from) = self.from.filter(|_| !stays(Version::is_file) && !stays(Version::is_dir)) {
            match rustix::fs::unlinkat(&dir, name, if from.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() }) {
                // A folder that somebody has put more into stays.
                Err(Errno::NOTEMPTY) if self.to.is_none() => {}
                result => result?,
            }
        }
        match self.to {
            None => {}
            Some(to) if to.is_link() => rustix::fs::symlinkat(OsStr::from_bytes(&content), &dir, name)?,
            Some(to) if to.is_file() => safe_fs::write(&real, &content, Some(to.mode))?,
            Some(to) => {
                safe_fs::parent(&real.join("file"), true)?;
                let folder = rustix::fs::openat(
                    &dir,
                    name,
                    OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    Mode::empty(),
                )?;
                let mode = Mode::from_bits_truncate(to.mode & 0o7777);
                if Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode) != mode {
                    rustix::fs::fchmod(folder, mode)?;
                }
            }
        }
        Ok(())
    }
}
