//! A move, with the notes whose links change with it. It ends whole or not at all: after an error it is taken back,
//! and after a kill it is finished.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    Editor, Intended, create_folders,
    present::{Present, Wanted},
    remove_folders,
    store::{FileEdit, How},
    until_unchanged,
};
use crate::{
    engine::{
        failure::Advice,
        files::history::{repository::Repository, store::Version},
    },
    sys::{
        markdown::{note, relink::Relinking},
        merge, replace,
    },
};

/// A note with its links mended.
pub struct Mend {
    /// Where it is after the move.
    pub real: PathBuf,
    pub mode: u32,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Editor<'_> {
    /// Replaces nothing. Without `mends`, its undo does not look at links either. `call` is for one of several
    /// requests that this editor serves.
    pub fn rename(&self, from: &Path, to: &Path, mends: Option<&[Mend]>, call: Option<&str>) -> Result<()> {
        let Some(place) = self.place(to)? else {
            ensure!(replace::rename(from, to)?, "{} exists already", to.display());
            return Ok(());
        };
        let (root, workspace) = (&place.workspace.root, &place.workspace.key);
        let how = if mends.is_some() { How::RenamedWithLinks } else { How::Renamed };
        let moved_from = Some(from.strip_prefix(root)?.to_owned());
        let moved = FileEdit { workspace: workspace.clone(), path: place.path, moved_from, how, ..FileEdit::default() };
        let repository = self.notes.repository()?;
        let mut edits = vec![moved.clone()];
        let mut touched = vec![from.to_owned(), to.to_owned()];
        for Mend { real, mode, old, new } in mends.unwrap_or_default() {
            edits.push(FileEdit {
                workspace: workspace.clone(),
                path: real.strip_prefix(root)?.into(),
                old: Some(repository.keep_sound(*mode, old)?),
                new: Some(repository.keep_sound(*mode, new)?),
                how: How::LinksMended,
                ..FileEdit::default()
            });
            touched.push(real.clone());
        }
        repository.sync()?;
        self.notes.observed(&self.lock, &touched, || {
            let folders = create_folders(to, &moved)?;
            let count = folders.len();
            let intended = self.intend(folders.into_iter().chain(edits).collect(), call.or(self.call.as_deref()))?;
            let steps = intended.get(count..).unwrap_or_default();
            let made = self.carry_out(root, &repository, steps)?;
            if made.is_err() {
                remove_folders(to, count);
            }
            self.settle(&intended, made.is_ok())?;
            made
        })
    }

    /// The inner error is that of a move that has been taken back. After the outer one, the next editor finishes it.
    fn carry_out(&self, root: &Path, repository: &Repository, steps: &[Intended]) -> Result<Result<()>> {
        for (done, (_, step)) in steps.iter().enumerate() {
            let Err(error) = self.take_step(root, repository, step) else { continue };
            for (_, earlier) in steps.iter().take(done).rev() {
                self.take_step(root, repository, &reversed(earlier))
                    .context("the move is half done, and is finished as soon as that works")?;
            }
            return Ok(Err(error));
        }
        Ok(Ok(()))
    }

    fn take_step(&self, root: &Path, repository: &Repository, step: &FileEdit) -> Result<()> {
        let (real, name) = (root.join(&step.path), step.path.display());
        if let Some(from) = &step.moved_from {
            ensure!(replace::rename(&root.join(from), &real)?, Advice(format!("{name} exists already.")));
            return Ok(());
        }
        match self.mend(&real, repository, step.old, step.new).with_context(|| format!("cannot write {name}"))? {
            true => Ok(()),
            false => Err(anyhow!(Advice(format!("{name} has just been changed by somebody else. Try again.")))),
        }
    }

    /// Takes a file from `old` to `new`, and keeps what others have done to it. False if it is gone, or that
    /// clashes.
    pub fn mend(
        &self,
        real: &Path,
        repository: &Repository,
        old: Option<Version>,
        new: Option<Version>,
    ) -> Result<bool> {
        let (old, new) = (repository.content(old)?, repository.content(new)?);
        until_unchanged(|| {
            let present = Present::read(real, self.max_bytes())?;
            let is_note = note::is_markdown(&real.to_string_lossy());
            let merged = present.bytes().and_then(|bytes| {
                merge::both(&old, bytes, &new).or_else(|| is_note.then(|| Relinking::between(&old, &new).apply(bytes)))
            });
            let Some(wanted) = merged.map(Wanted::bytes) else { return Ok(Some(false)) };
            Ok((present.is_already(&wanted) || present.replace(real, &wanted)?).then_some(true))
        })
    }
}

fn reversed(step: &FileEdit) -> FileEdit {
    let back = FileEdit { old: step.new, new: step.old, ..step.clone() };
    match &step.moved_from {
        Some(from) => FileEdit { path: from.clone(), moved_from: Some(step.path.clone()), ..back },
        None => back,
    }
}
