//! The one way to change a note.
//!
//! An edit is a function from what a file holds to what it is to hold. An [`Editor`] keeps Evie's other writers out,
//! puts the edit in the journal, and applies it only if the file is still as it was read. If another program has
//! changed it, the function is called again.

pub mod moves;
pub mod present;
pub mod recovery;
pub mod store;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use rustix::fs::AtFlags;

use self::{
    present::{Present, Wanted, version_at},
    store::{FileEdit, How},
};
use super::{
    handle::Notes,
    history::{
        recording::Lock,
        store::{ScannedFile, Version},
    },
    workspace::Workspace,
};
use crate::{
    engine::{
        failure::Advice,
        ids::TurnId,
        journal::act::Act,
        store::{Db, Queue},
    },
    sys::{portable, replace, safe_fs},
};

/// A larger file can be replaced or removed, but not edited.
const MAX_EDITED_BYTES: u64 = 20_000_000;
/// Against a program that rewrites the file all the time.
const TRIES: u32 = 40;

pub struct Editor<'a> {
    pub notes: Notes<'a>,
    /// Whose changes these are. `None` is for what is not in the journal, such as the files of a new clone.
    turn: Option<TurnId>,
    call: Option<String>,
    /// What the journal says of a file whose content it replaces.
    how: How,
    lock: Lock<'a>,
}

/// A file that has a history.
struct TrackedPath {
    workspace: Workspace,
    path: PathBuf,
}

/// An entry that is in the journal, and has yet to be settled.
type Intended = (i64, FileEdit);

impl<'a> Notes<'a> {
    /// Waits for any other editor. Nothing that takes the history's lock may be called while it lives.
    pub fn editor(self, turn: Option<TurnId>) -> Result<Editor<'a>> {
        let editor = Editor { lock: self.lock(), notes: self, turn, call: None, how: How::Replaced };
        editor.settle_leftovers()?;
        Ok(editor)
    }

    /// Gives the changes that `work` makes a receipt of their own.
    pub fn act<T>(self, act: &Act, work: impl FnOnce(Editor) -> Result<T>) -> Result<T> {
        // The first entry takes this to the disk.
        let turn = self.store.unsynced().run_blocking(|db| db.add_act(act))?;
        let result = work(self.editor(Some(turn))?);
        if let Err(error) = self.close_act(turn) {
            tracing::warn!("turn {turn} is not closed: {error:#}");
        }
        result
    }

    fn close_act(&self, turn: TurnId) -> Result<()> {
        self.close_turn(turn)?;
        self.store.unsynced().run_blocking(|db| match db.undo_progress(turn)? {
            (_, 0) => db.withdraw_act(turn),
            // What nobody waits for is pushed with the next sync.
            _ if db.changing_turn(turn)?.is_some_and(|it| it.author.is_none()) => Ok(()),
            _ => {
                db.wake(Queue::CHANGES);
                Ok(())
            }
        })
    }

    /// Fails for a new name that not every device can hold. A repository has its own rules for names.
    pub fn check_name(&self, real: &Path) -> Result<()> {
        let fitted = self.fitted(real)?;
        let root = Workspace::holding(self.viewer, real)?.map(|(workspace, _)| workspace.root).unwrap_or_default();
        let [wanted, better] = [real, &fitted].map(|path| path.strip_prefix(&root).unwrap_or(path).display());
        let advice = match fitted.symlink_metadata() {
            Ok(_) => format!(
                "{better} exists, and some devices take {wanted} for the same name. Use that one, or another name."
            ),
            Err(_) => format!("Not every device can hold the name {wanted}. Use {better}, or another name."),
        };
        ensure!(fitted == real, Advice(advice));
        Ok(())
    }

    /// The nearest path that [`Self::check_name`] takes.
    pub fn fitted(&self, real: &Path) -> Result<PathBuf> {
        let holder = Workspace::holding(self.viewer, real)?;
        let is_note = holder.is_some_and(|(workspace, _)| !workspace.is_clone(self.viewer));
        Ok(if is_note { portable::path(real) } else { real.into() })
    }
}

impl Editor<'_> {
    /// `call` is the same for each try of one request, so that a later try can find what this one has done.
    pub fn for_call(self, call: Option<String>) -> Self {
        Self { call, ..self }
    }

    /// For edits that only make links follow another turn's move.
    pub fn mending_links(self) -> Self {
        Self { how: How::LinksMended, ..self }
    }

    pub fn is_repeat(&self) -> Result<bool> {
        self.call.as_ref().map_or(Ok(false), |call| self.notes.store.run_blocking(|db| db.is_call_done(call)))
    }

    pub fn turn(&self) -> Option<TurnId> {
        self.turn
    }

    /// For a text or the like, which `edit` gets unless there is no such file. Returns whether it has changed.
    pub fn edit(&self, real: &Path, mut edit: impl FnMut(Option<&[u8]>) -> Result<Wanted>) -> Result<bool> {
        self.write(real, |present| {
            ensure!(
                present.found.is_none() || present.bytes().is_some(),
                Advice(format!("It is over {} MB, and too large to edit.", self.max_bytes() / 1_000_000))
            );
            edit(present.bytes())
        })
    }

    /// For a file of any size. A read-only one stays, and a new one must have a name that fits.
    pub fn write(&self, real: &Path, mut write: impl FnMut(&Present) -> Result<Wanted>) -> Result<bool> {
        self.change(real, |present| {
            ensure!(present.found.is_none_or(|found| found.is_file()), "not a regular file");
            let wanted = write(present)?;
            if !present.is_already(&wanted) {
                self.notes.check_name(real)?;
                let name = real.file_name().unwrap_or_default().display();
                ensure!(
                    replace::is_writable(real),
                    Advice(format!("I may not write {name}: it is read-only. Change it with another editor."))
                );
            }
            Ok(wanted)
        })
    }

    /// For anything, under any name: for an undo or a pull, which only put back what has been there.
    pub fn change(&self, real: &Path, mut change: impl FnMut(&Present) -> Result<Wanted>) -> Result<bool> {
        let place = self.place(real)?;
        until_unchanged(|| {
            let present = Present::read(real, self.max_bytes())?;
            let wanted = change(&present)?.read_up_to(self.notes.viewer.notes.max_file_bytes)?;
            if present.is_already(&wanted) {
                return Ok(Some(false));
            }
            let edit = match (&place, self.turn) {
                (Some(place), Some(_)) => Some(self.describe(place, &present, &wanted)),
                _ => None,
            };
            let replace = || present.replace(real, &wanted).map_err(|error| with_advice(real, error));
            Ok(self.apply(real, edit.transpose()?, replace)?.then_some(true))
        })
    }

    /// Adds `lines` to a file that exists, without reading it. False if there is none.
    pub fn append(&self, real: &Path, lines: &str) -> Result<bool> {
        replace::wait_until_saved(real).map_err(|error| with_advice(real, error.into()))?;
        let Some(found) = version_at(real) else { return Ok(false) };
        let describe = |TrackedPath { workspace, path }| {
            let repository = self.notes.repository()?;
            let old = Version { size: found.size, ..repository.keep(found.mode, b"")? };
            let new =
                Version { size: found.size + lines.len() as u64, ..repository.keep(found.mode, lines.as_bytes())? };
            repository.sync()?;
            anyhow::Ok(FileEdit {
                workspace: workspace.key,
                path,
                old: Some(old),
                new: Some(new),
                how: How::Appended,
                ..FileEdit::default()
            })
        };
        let edit = self.place(real)?.map(describe).transpose()?;
        self.apply(real, edit, || Ok(replace::append(real, lines.as_bytes())?))
    }

    /// With all that is in it. It follows no link.
    pub fn remove_folder(&self, real: &Path) -> Result<()> {
        for entry in real.read_dir()? {
            let (path, is_folder) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())))?;
            if is_folder { self.remove_folder(&path) } else { self.change(&path, |_| Ok(Wanted::Gone)).map(drop) }?;
        }
        self.change(real, |_| Ok(Wanted::Gone)).map(drop)
    }

    /// As git does, it also removes the folders below `root` that this leaves empty.
    pub fn remove_with_folders(&self, root: &Path, real: &Path) -> Result<()> {
        self.change(real, |_| Ok(Wanted::Gone))?;
        self.remove_empty_folders(root, real)
    }

    pub fn remove_empty_folders(&self, root: &Path, real: &Path) -> Result<()> {
        let is_empty =
            |folder: &&Path| *folder != root && folder.read_dir().is_ok_and(|mut inside| inside.next().is_none());
        real.ancestors()
            .skip(1)
            .take_while(is_empty)
            .try_for_each(|folder| self.change(folder, |_| Ok(Wanted::Gone)).map(drop))
    }

    fn max_bytes(&self) -> u64 {
        MAX_EDITED_BYTES.max(self.notes.viewer.notes.max_file_bytes)
    }

    /// Fails if the notes are gone.
    fn place(&self, real: &Path) -> Result<Option<TrackedPath>> {
        let Some((workspace, path)) = Workspace::holding(self.notes.viewer, real)? else { return Ok(None) };
        self.notes.check_present(&workspace)?;
        Ok(Some(TrackedPath { workspace, path: path.into() }))
    }

    /// All that an undo would need is then in the history, or this fails.
    fn describe(
        &self,
        TrackedPath { workspace, path }: &TrackedPath,
        present: &Present,
        wanted: &Wanted,
    ) -> Result<FileEdit> {
        let (repository, notes) = (self.notes.repository()?, &self.notes.viewer.notes);
        let fits = |bytes: &&[u8]| bytes.len() as u64 <= notes.max_file_bytes && !notes.excludes(path);
        let old = match (present.found, present.bytes().filter(fits), present.file()) {
            (Some(found), Some(bytes), _) => Some(repository.keep_sound(found.mode, bytes)?),
            (Some(found), None, Some(file)) if !notes.excludes(path) => {
                repository.keep_large(found, file).map(|()| Some(found))?
            }
            (found, ..) => found,
        };
        // The rest of a new file's mode, and an identity, are known once it is there.
        let file_mode =
            |mode: &Option<u32>| mode.or(old.filter(Version::is_file).map(|old| old.mode)).unwrap_or(libc::S_IFREG);
        let keep = |mode, bytes: &[u8]| {
            Some(bytes)
                .filter(fits)
                .and_then(|bytes| repository.keep_sound(mode, bytes).ok())
                .unwrap_or(Version::unkept(mode))
        };
        let new = match wanted {
            Wanted::AsItIs | Wanted::Gone => None,
            Wanted::File { bytes, mode } => Some(keep(file_mode(mode), bytes)),
            Wanted::Link(target) => Some(keep(libc::S_IFLNK, target)),
            Wanted::Copy { mode, .. } => Some(Version::unkept(file_mode(mode))),
            Wanted::Folder { mode } => Some(Version::unkept(*mode)),
        };
        repository.sync()?;
        Ok(FileEdit {
            workspace: workspace.key.clone(),
            path: path.clone(),
            old,
            new,
            how: self.how,
            ..FileEdit::default()
        })
    }

    /// Runs `write`, which returns false if it has changed nothing, between the two states of an entry.
    fn apply(&self, real: &Path, edit: Option<FileEdit>, write: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let touched = [real.to_owned()];
        self.notes.observed(&self.lock, &touched, || {
            let Some(edit) = edit else { return write() };
            let folders = if edit.new.is_some() { create_folders(real, &edit)? } else { Vec::new() };
            let mut intended = self.intend(folders.iter().cloned().chain([edit]).collect(), self.call.as_deref())?;
            let written = write();
            let is_made = matches!(written, Ok(true));
            if is_made && let Some((_, edit)) = intended.last_mut() {
                edit.new = edit.new.map(|new| as_written(new, version_at(real)));
            } else {
                remove_folders(real, folders.len());
            }
            self.settle(&intended, is_made)?;
            written
        })
    }

    fn intend(&self, edits: Vec<FileEdit>, call: Option<&str>) -> Result<Vec<Intended>> {
        let Some(turn) = self.turn else { return Ok(Vec::from_iter(edits.into_iter().map(|edit| (0, edit)))) };
        self.notes.store.run_blocking(|db| {
            let intend = |edit: FileEdit| {
                let is_new_folder = edit.new.is_some_and(|new| new.is_dir());
                let call = if is_new_folder { None } else { call };
                let id = db.intend(turn, call, &edit)?;
                edit.moved_from.iter().try_for_each(|from| db.set_moved_from(id, from))?;
                Ok((id, edit))
            };
            edits.into_iter().map(intend).collect()
        })
    }

    /// If a power cut loses this, the files themselves tell what was made.
    fn settle(&self, intended: &[Intended], is_made: bool) -> Result<()> {
        let settle = |db: &Db, (id, edit): &Intended| {
            db.settle(*id, is_made.then_some(edit))?;
            // The history then keeps the present content for longer than the entry. The next scan reads the file.
            let kept = edit.new.filter(|new| is_made && new.blob.is_some() && edit.how != How::Appended);
            kept.map_or(Ok(()), |version| {
                db.set_seen(&edit.workspace, &edit.path, Some(ScannedFile { version, stamp: 0 }))
            })
        };
        self.notes.store.unsynced().run_retrying_blocking(|db| intended.iter().try_for_each(|it| settle(db, it)))
    }
}

/// `attempt` returns `None` where another program has changed the file under it.
fn until_unchanged<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    for failures in 0..TRIES {
        if let Some(outcome) = attempt()? {
            return Ok(outcome);
        }
        std::thread::sleep(Duration::from_millis(failures.into()));
    }
    bail!(Advice("Another program keeps changing that file, so I left it. Try again later.".into()))
}

fn with_advice(real: &Path, error: anyhow::Error) -> anyhow::Error {
    if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::ResourceBusy) {
        return error;
    }
    let name = real.file_name().unwrap_or_default().display();
    Advice(format!("I left {name} as it is, since another program keeps it open to write. Close it there.")).into()
}

fn as_written(planned: Version, found: Option<Version>) -> Version {
    match found {
        Some(found) if planned.blob.is_some() => Version { mode: found.mode, ..planned },
        found => found.unwrap_or(planned),
    }
}

/// Makes the folders that `real` needs, and returns an entry for each, from the outside in.
fn create_folders(real: &Path, edit: &FileEdit) -> Result<Vec<FileEdit>> {
    let above = real.ancestors().zip(edit.path.ancestors()).skip(1);
    let missing = Vec::from_iter(above.take_while(|(real, _)| real.symlink_metadata().is_err()));
    safe_fs::parent(real, true)?;
    let entry = |(real, path): (&Path, &Path)| FileEdit {
        workspace: edit.workspace.clone(),
        path: path.into(),
        new: version_at(real),
        ..FileEdit::default()
    };
    Ok(missing.into_iter().rev().map(entry).collect())
}

/// The `count` folders above `real`, as far as they are empty.
fn remove_folders(real: &Path, count: usize) {
    let remove = |folder: &Path| {
        let (dir, name) = safe_fs::parent(folder, false)?;
        anyhow::Ok(rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR)?)
    };
    let _ = real.ancestors().skip(1).take(count).try_for_each(remove);
}
