//! Puts files back as they were before a turn, and keeps what others have done since.

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::{
    fs::{AtFlags, Mode, OFlags},
    io::Errno,
};

use super::{
    Notes, Workspace,
    changes::{FileChange, Move, is_kept, shown, take_unkept_moves},
    merge,
    repository::Repository,
    scan,
};
use crate::{ids::TaskId, safe_fs, store::Version, text};

const GONE: &str = "it has been moved or deleted since";

/// One path's way back.
struct Step<'a> {
    file: &'a FileChange,
    workspace: Workspace,
    from: Option<Version>,
    to: Option<Version>,
}

fn refusal(path: &Path, error: &anyhow::Error) -> String {
    format!("{}: {}", shown(path), text::one_line(&format!("{error:#}"), 200))
}

impl Notes<'_> {
    /// Returns a line for each file that it left alone.
    pub(super) fn take_back(&self, mut files: Vec<FileChange>, task: TaskId, undo: TaskId) -> Result<Vec<String>> {
        let repository = self.repository()?;
        let mut refusals = Vec::new();
        let mut moves = take_unkept_moves(&mut files);
        for lost in moves.extract_if(.., |moved| !self.is_still_there(moved)) {
            refusals.push(refusal(&lost.to, &anyhow!(GONE)));
            // What has taken its place is then all that is left.
            files.retain(|file| file.path != lost.from);
        }
        let steps = self.plan_all(&repository, &files, &moves, &mut refusals);
        let mark = |path: &Path| self.store.run_blocking(|db| db.mark_undone(task, path, undo));
        let apply = |step: Step, refusals: &mut Vec<String>| {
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
        while !moves.is_empty() {
            // One may have to make room for another.
            let next = moves.iter().position(|moved| moves.iter().all(|other| other.to != moved.from));
            let moved = moves.swap_remove(next.unwrap_or(0));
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
    ) -> Vec<Step<'a>> {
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
        let is_moved = |step: &mut Step| {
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
    fn move_back(&self, moved: &Move, undo: TaskId) -> Result<()> {
        let workspace = Workspace::by_key(self.config, &moved.workspace)?;
        let [from, to] = [&moved.from, &moved.to].map(|path| workspace.root.join(path));
        let rename = || {
            let (now_in, now_named) = safe_fs::parent(&to, false)?;
            let (back_in, back_named) = safe_fs::parent(&from, true)?;
            // Not every file system can refuse by itself.
            ensure!(from.symlink_metadata().is_err(), "{} exists again", shown(&moved.from));
            Ok(rustix::fs::renameat(now_in, now_named, back_in, back_named)?)
        };
        let recorded = || self.change_locked(undo, &workspace, &moved.from, rename);
        self.change_locked(undo, &workspace, &moved.to, recorded)
    }

    fn plan<'a>(&self, repository: &Repository, file: &'a FileChange, is_vacated: bool) -> Result<Step<'a>> {
        let workspace = Workspace::by_key(self.config, &file.workspace)?;
        let entry = scan::one(&workspace.root, &file.path).filter(|_| !is_vacated);
        let from =
            entry.map(|entry| self.keep(repository, &workspace.root, entry)).transpose()?.map(|seen| seen.version);
        let mut to = from;
        for step in file.steps.iter().rev() {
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
                    let merged = merged.context("the same lines have been edited since")?;
                    let mode = if now.mode == new.mode { old.mode } else { now.mode };
                    Some(repository.keep(mode, &merged)?)
                }
                (_, _, None) => bail!(GONE),
                _ => bail!("it has been changed since"),
            };
        }
        Ok(Step { file, workspace, from, to })
    }
}

impl Step<'_> {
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
