//! Takes a turn back, and keeps what others have done since.

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::{
    fs::{AtFlags, Mode, OFlags},
    io::Errno,
};

use super::{
    Notes, Workspace, merge,
    receipt::{FileChange, is_kept, shown},
    repository::Repository,
    scan,
};
use crate::{
    ids::TaskId,
    message::{Action, Button, Message},
    safe_fs,
    store::{Ending, Version},
    task::{Control, NewTask},
    text,
};

const MAX_REFUSALS_SHOWN: usize = 20;

pub struct Undone {
    /// Every file is as it was, later edits aside.
    pub complete: bool,
    /// Nothing was done, because the turn overlapped with other work.
    pub needs_confirming: bool,
    pub message: Message,
}

impl Undone {
    fn nothing(why: String) -> Self {
        Self { complete: false, needs_confirming: false, message: Message::plain(why) }
    }
}

/// One path's way back.
struct Step<'a> {
    file: &'a FileChange,
    workspace: Workspace,
    from: Option<Version>,
    to: Option<Version>,
}

impl Notes<'_> {
    /// The undo is a turn of its own, so it can be undone. `confirmed` goes ahead where calls overlapped.
    pub fn undo(&self, task: TaskId, confirmed: bool) -> Result<Undone> {
        let lock = self.lock();
        let (conversation, turn) =
            self.store.run_blocking(|db| Ok((db.conversation_of_changes(task)?, db.task(task)?)))?;
        let mut files = self.file_changes(task)?;
        let Some(conversation) = conversation.filter(|_| !files.is_empty()) else {
            return Ok(Undone::nothing(format!(
                "Turn {task} changed no notes, or is older than the history. /changes lists the turns."
            )));
        };
        if turn.is_some_and(|turn| !turn.state.is_finished()) {
            return Ok(Undone::nothing(format!("Turn {task} is still running. Wait for it, or send /stop.")));
        }
        files.retain(|file| file.steps.iter().all(|step| step.undone_by.is_none()));
        if files.is_empty() {
            return Ok(Undone::nothing(format!("Turn {task} is undone already. /changes lists the turns.")));
        }
        if !confirmed && files.iter().flat_map(|file| &file.steps).any(|step| step.shared) {
            let question = format!(
                "Turn {task} overlapped with other work on the notes, so undoing it may take that back too. Undo it \
                 anyway?"
            );
            let message = Message::plain(question)
                .and_buttons([Button::new("Undo anyway", Action::Undo { task, confirmed: true })]);
            return Ok(Undone { complete: false, needs_confirming: true, message });
        }

        let undo = self.store.run_blocking(|db| {
            let id = db.enqueue(&NewTask::control(&conversation, format!("/undo {task}"), Control::Undo))?;
            db.end_task(id, &Ending::Done(String::new())).map(|_| id)
        })?;
        let refusals = self.take_back(&files, task, undo)?;
        drop(lock);

        let receipt = self.close_turn(undo)?;
        let heading = match (&receipt, refusals.is_empty()) {
            (_, true) => format!("Undid turn {task}."),
            (Some(_), false) => format!("Undid part of turn {task}. Left as they are:"),
            (None, false) => format!("Could not undo turn {task}. Left as they are:"),
        };
        let more = refusals
            .len()
            .checked_sub(MAX_REFUSALS_SHOWN)
            .filter(|more| *more > 0)
            .map(|more| format!("… and {more} more"));
        let report = [heading].into_iter().chain(refusals.iter().take(MAX_REFUSALS_SHOWN).cloned()).chain(more);
        let mut message = Message::plain(report.collect::<Vec<_>>().join("\n"));
        if let Some(receipt) = receipt {
            let aside = format!(
                "The user undid the changes of an earlier turn. Read these again before you edit them:\n{}",
                receipt.lines.join("\n")
            );
            self.store.run_blocking(|db| db.add_aside(&conversation, &aside, false))?;
            let listed = receipt.message();
            message = Message { buttons: listed.buttons.clone(), ..message.and_plain(listed.text()) };
        }
        Ok(Undone { complete: refusals.is_empty(), needs_confirming: false, message })
    }

    /// Returns a line for each file that it left alone.
    fn take_back(&self, files: &[FileChange], task: TaskId, undo: TaskId) -> Result<Vec<String>> {
        let repository = self.repository()?;
        let mut refusals = Vec::new();
        let mut steps = Vec::new();
        let mut stuck = HashSet::new();
        let mut refuse = |path: &Path, error: anyhow::Error| {
            refusals.push(format!("{}: {}", shown(path), text::one_line(&format!("{error:#}"), 200)))
        };
        for file in files {
            match self.plan(&repository, file) {
                Ok(step) => steps.push(step),
                Err(error) => {
                    stuck.extend(file.old.and_then(|old| old.blob));
                    refuse(&file.path, error);
                }
            }
        }
        // Half of a move must not be undone: the file would be in neither place.
        let is_moved = |step: &mut Step| {
            step.to.is_none() && step.from.and_then(|from| from.blob).is_some_and(|blob| stuck.contains(&blob))
        };
        for step in steps.extract_if(.., is_moved) {
            refuse(&step.file.path, anyhow!("it was moved here, and cannot go back"));
        }
        // What must go goes first, from the inside out; then the rest comes back from the outside in.
        let (going, coming): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.to.is_none());
        for step in going.into_iter().rev().chain(coming) {
            let path = &step.file.path;
            match self.change_locked(undo, &step.workspace, path, || step.apply(&repository)) {
                Ok(()) => self.store.run_blocking(|db| db.mark_undone(task, path, undo))?,
                Err(error) => refuse(path, error),
            }
        }
        Ok(refusals)
    }

    fn plan<'a>(&self, repository: &Repository, file: &'a FileChange) -> Result<Step<'a>> {
        let key = file.steps.first().map_or("", |step| &step.workspace);
        let workspace = Workspace::by_key(self.config, key)?;
        let entry = scan::one(&workspace.root, &file.path);
        let from =
            entry.map(|entry| self.keep(repository, &workspace.root, entry)).transpose()?.map(|seen| seen.version);
        let mut to = from;
        for step in file.steps.iter().rev() {
            ensure!(
                step.old.or(step.new).is_none_or(|version| is_kept(&file.path, version)),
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
                    Some(Version { mode, size: merged.len() as u64, blob: Some(repository.keep(&merged)?) })
                }
                (_, _, None) => bail!("it has been moved or deleted since"),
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
