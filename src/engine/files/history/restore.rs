//! Puts files back as they were before a turn, and keeps what others have done since.

use std::{
    collections::{HashMap, HashSet},
    fmt, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    changes::{FileChange, UNKNOWN, by_file, is_kept, shown},
    later::Later,
    moves::{Move, Trail, take_moves},
    own_lines::EditedText,
    repository::Repository,
    scan,
    store::Version,
};
use crate::{
    engine::{
        files::{
            by_name::FilesByName,
            edit::{
                Editor,
                moves::Mend,
                present::{Present, Wanted},
                store::{FileEdit, How},
            },
            scope::Scope,
            workspace::Workspace,
        },
        ids::TurnId,
        journal::entries::Entry,
    },
    sys::{markdown::note, merge, safe_fs, text},
};

const EDITED: &str = "the same lines have been edited since";
const TOO_LONG: &str = "the same lines have been edited since, or it is too long to merge";
/// In bytes. A larger file may have more lines than a diff takes.
const MERGES_SURELY: u64 = 100_000;
const NOT_KEPT: &str = "it is not in the history";
/// Another program may move a file between its being found and its being written.
const SEARCHES: usize = 5;

#[derive(Debug)]
struct Gone;

impl fmt::Display for Gone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("it has been moved or deleted since")
    }
}

/// The file is not where it was found, or its folder is not.
fn has_gone(error: &anyhow::Error) -> bool {
    error.is::<Gone>() || error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// One undo, for the files.
pub struct Restorer<'a> {
    editor: &'a Editor<'a>,
    undo: TurnId,
    repository: Repository,
    trail: Trail,
    by_name: FilesByName<'a>,
    /// The entries to take back, if not all.
    only: Option<HashSet<i64>>,
    progress: &'a dyn Fn(),
    /// A line for each file that it has left alone.
    pub refusals: Vec<String>,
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

/// Whether `next` is taken back together with the entry before it. A rename has only its mended links with it.
fn belong_together(last: &Entry<FileEdit>, next: &Entry<FileEdit>) -> bool {
    let is_plain = |entry: &Entry<FileEdit>| matches!(entry.change.how, How::Replaced | How::Appended);
    next.change.how == How::LinksMended || (is_plain(last) && is_plain(next))
}

impl<'a> Restorer<'a> {
    pub fn new(
        editor: &'a Editor<'a>,
        trail: Trail,
        only: Option<HashSet<i64>>,
        progress: &'a dyn Fn(),
    ) -> Result<Self> {
        let undo = editor.turn().context("an undo needs a turn")?;
        Ok(Self {
            editor,
            undo,
            repository: editor.notes.repository()?,
            trail,
            by_name: FilesByName::new(editor.notes),
            only,
            progress,
            refusals: Vec::new(),
        })
    }

    /// The last first, since a path may mean another file after a move.
    pub fn take_back(&mut self, entries: &[Entry<FileEdit>]) -> Result<()> {
        // After a kill, what it has taken back already still tells which deletion and new file were a move.
        let own =
            HashSet::<i64>::from_iter(self.editor.notes.store.run_blocking(|db| db.entries_undone_by(self.undo))?);
        let is_in_plan = |entry: &&Entry<FileEdit>| !entry.is_undone || own.contains(&entry.id);
        for part in entries.chunk_by(belong_together).rev() {
            match part.split_first().and_then(|(first, mends)| Some((Move::of(first)?, first.change.how, mends))) {
                Some((moved, ..)) if moved.is_undone || !self.is_wanted(&moved.ids) => {}
                Some((mut moved, how, mends)) => {
                    moved.ids.extend(mends.iter().map(|mend| mend.id));
                    self.move_back(&moved, (how == How::RenamedWithLinks).then_some(mends))?;
                }
                None => self.take_back_files(&Vec::from_iter(part.iter().filter(is_in_plan).cloned()))?,
            }
        }
        Ok(())
    }

    fn is_wanted(&self, ids: &[i64]) -> bool {
        self.only.as_ref().is_none_or(|only| ids.iter().any(|id| only.contains(id)))
    }

    fn take_back_files(&mut self, entries: &[Entry<FileEdit>]) -> Result<()> {
        let mut files = by_file(entries);
        let changing: HashSet<_> = files.iter().flat_map(|file| file.ids.clone()).collect();
        let idle = entries.iter().map(|entry| entry.id).filter(|id| !changing.contains(id) && self.is_wanted(&[*id]));
        self.mark(&Vec::from_iter(idle))?;
        let mut moves = take_moves(&mut files, &self.repository);
        moves.retain(|moved| self.is_wanted(&[moved.arrival]));
        files.retain(|file| self.is_wanted(&file.ids) && !file.is_undone);
        // If a file cannot be moved back, the one that has taken its old place stays too.
        let is_lost = |moved: &mut Move| self.find(moved).is_err() && !self.is_back(moved).unwrap_or(false);
        let lost = Vec::from_iter(moves.extract_if(.., is_lost));
        files.retain(|file| lost.iter().all(|moved| moved.from != file.path));
        lost.iter().for_each(|moved| self.refusals.push(format!("{}: {Gone}", shown(&moved.to))));
        // Files change or go, and make room for the moves; emptied folders go from the inside out; the rest comes
        // back from the outside in.
        let is_folder = |version: Option<Version>| version.is_some_and(|version| version.is_dir());
        let is_first = |file: &FileChange| file.new.is_some() && !is_folder(file.new) && !is_folder(file.old);
        let (first, rest): (Vec<_>, Vec<_>) = files.into_iter().partition(is_first);
        let (going, coming): (Vec<_>, Vec<_>) = rest.into_iter().partition(|file| file.old.is_none());
        first.iter().try_for_each(|file| self.revert(file))?;
        in_order(moves).iter().try_for_each(|moved| self.move_back(moved, None))?;
        going.iter().rev().chain(&coming).try_for_each(|file| self.revert(file))
    }

    fn mark(&self, ids: &[i64]) -> Result<()> {
        // If a power cut loses this, the step is tried again, and finds nothing left to do.
        let store = self.editor.notes.store.unsynced();
        store.run_blocking(|db| ids.iter().try_for_each(|id| db.mark_undone(*id, self.undo)))
    }

    fn report(&mut self, path: &Path, ids: &[i64], outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => self.mark(ids)?,
            Err(error) => {
                self.refusals.push(format!("{}: {}", shown(path), text::one_line(&format!("{error:#}"), 200)))
            }
        }
        (self.progress)();
        Ok(())
    }

    /// The real paths of both its ends, if it is still where it was moved to.
    fn find(&self, moved: &Move) -> Result<[PathBuf; 2]> {
        let root = Workspace::by_key(self.editor.notes.viewer, &moved.workspace)?.root;
        let [from, to] = [&moved.from, &moved.to].map(|path| root.join(path));
        ensure!(self.trail.follow(to.clone(), moved.arrival) == to && scan::one(&root, &moved.to).is_some(), Gone);
        Ok([from, to])
    }

    /// It replaces nothing, and takes later edits along. With `mends`, later links follow it too.
    fn move_back(&mut self, moved: &Move, mends: Option<&[Entry<FileEdit>]>) -> Result<()> {
        let outcome = self.try_move_back(moved, mends);
        self.report(&moved.to, &moved.ids, outcome)
    }

    fn call_of(&self, moved: &Move) -> String {
        format!("undo/{}/{}", self.undo, moved.arrival)
    }

    /// A kill may have come between the move back and its mark.
    fn is_back(&self, moved: &Move) -> Result<bool> {
        self.editor.notes.store.run_blocking(|db| db.is_call_done(&self.call_of(moved)))
    }

    fn try_move_back(&mut self, moved: &Move, mends: Option<&[Entry<FileEdit>]>) -> Result<()> {
        let notes = self.editor.notes;
        if self.is_back(moved)? {
            return Ok(());
        }
        let [from, to] = self.find(moved)?;
        ensure!(
            from.symlink_metadata().is_err(),
            "it was moved here, and cannot go back: {} exists again",
            shown(&moved.from)
        );
        let links = mends.map(|mends| self.mends_back(moved, [&from, &to], mends)).transpose()?;
        let entry = notes.store.run_blocking(|db| db.newest_entry())? + 1;
        self.editor.rename(&to, &from, links.as_deref(), Some(&self.call_of(moved)))?;
        self.trail.add(entry, to, from);
        self.by_name = FilesByName::new(notes);
        Ok(())
    }

    /// A note that is still as the move has left it gets its exact bytes back.
    fn mends_back(&self, moved: &Move, [from, to]: [&PathBuf; 2], recorded: &[Entry<FileEdit>]) -> Result<Vec<Mend>> {
        let notes = self.editor.notes;
        let scope = Scope::of(notes.viewer, notes.viewer.agent(&moved.workspace)?)?;
        let mut earlier = HashMap::new();
        for Entry { id, change, .. } in recorded {
            let real = self.trail.follow(scope.workspace.root.join(&change.path), *id);
            earlier.insert(real, [self.repository.content(change.old)?, self.repository.content(change.new)?]);
        }
        let mut mends = Vec::new();
        for hooks in notes.viewer.hooks() {
            mends.extend(hooks.mend_links(notes, &scope, to, from, &earlier)?);
        }
        Ok(mends)
    }

    fn revert(&mut self, file: &FileChange) -> Result<()> {
        let mut outcome = self.try_revert(file);
        for _ in 1..SEARCHES {
            if !outcome.as_ref().is_err_and(has_gone) {
                break;
            }
            self.by_name.look_again();
            outcome = self.try_revert(file);
        }
        self.report(&file.path, &file.ids, outcome)
    }

    fn try_revert(&mut self, file: &FileChange) -> Result<()> {
        ensure!(file.path != Path::new(UNKNOWN) && !scan::is_repository(&file.path), NOT_KEPT);
        ensure!(!file.only_follows_a_move(), "its links only follow a note that was moved; undo that move instead");
        let real = self.whereabouts(file)?;
        // It may have left the shared folder for another person's own notes.
        ensure!(Workspace::holding(self.editor.notes.viewer, &real)?.is_some(), Gone);
        let has_changed = self.editor.change(&real, |present| self.wanted(file, &real, present))?;
        // A new file that has just been moved looks like one that is gone already.
        ensure!(has_changed || self.whereabouts(file)? == real, Gone);
        Ok(())
    }

    /// It follows the moves in the journal. After one by hand, it takes the only file with that name and that text.
    fn whereabouts(&mut self, file: &FileChange) -> Result<PathBuf> {
        let root = Workspace::by_key(self.editor.notes.viewer, &file.workspace)?.root;
        let (was_at, entry) = (root.join(&file.path), file.ids.last().copied().unwrap_or(0));
        let Some(left) = file.new else { return Ok(was_at) };
        let real = self.trail.follow(was_at.clone(), entry);
        let then = self.repository.content(Some(left)).unwrap_or_default();
        let max_bytes = self.editor.notes.viewer.notes.max_file_bytes;
        let is_like = |real: &Path| {
            safe_fs::read(real, max_bytes).is_ok_and(|now| now == then || merge::has_most_of(&now, &then))
        };
        if !left.is_file() || then.is_empty() || is_like(&real) {
            return Ok(real);
        }

        let names = self.trail.later_names(&was_at, entry);
        let mut alike = names.iter().flat_map(|name| self.by_name.named(&root, name)).filter(|path| is_like(path));
        let (Some(found), None) = (alike.next(), alike.next()) else { return Ok(real) };
        // A file like one that the turn has made may be anybody's copy of it.
        ensure!(file.steps.iter().all(|step| step.old.is_some()), Gone);
        Ok(found)
    }

    /// Mends what a merge has made of the undo of `steps`.
    fn with_own_lines_only(
        &self,
        later: &Later,
        steps: &[FileEdit],
        real: &Path,
        [now, merged]: [&[u8]; 2],
    ) -> Result<Vec<u8>> {
        if now.contains(&0) {
            return Ok(merged.into());
        }
        let texts = |step: &FileEdit| Ok([self.repository.content(step.old)?, self.repository.content(step.new)?]);
        let edited = EditedText { steps: &steps.iter().map(texts).collect::<Result<Vec<_>>>()?, now };
        let undone =
            edited.without_own_lines(merged, |lines| later.removals(lines, now, self.undo))?.context(EDITED)?;
        match note::is_markdown(&real.to_string_lossy()) {
            true => edited.with_headings_in_use(&undone).context("more has been put under one of its lines since"),
            false => Ok(undone),
        }
    }

    fn wanted(&self, file: &FileChange, real: &Path, present: &Present) -> Result<Wanted> {
        let is_untouched = file.new == present.found;
        let now = if is_untouched { present.found } else { present.version()? };
        // What is there now must be kept too, or the undo itself could not be undone.
        let is_left_out = self.editor.notes.viewer.notes.excludes(&file.path);
        ensure!(!is_left_out || file.new.is_none_or(|new| is_kept(&file.path, new)), NOT_KEPT);
        let content = |version: Option<Version>| match present.bytes() {
            Some(bytes) if version == now => Ok(bytes.to_vec()),
            _ => self.repository.content(version),
        };
        let later = Later::of(self.editor.notes, &self.repository, &self.trail, file, real)?;
        let (steps, mut to) = (later.steps()?, now);
        for step in steps.iter().rev() {
            to = match (step.old, step.new, to) {
                (old, new, now) if now == new || now == old => old,
                (old, None, Some(now)) if now.is_dir() && old.is_some_and(|old| old.is_dir()) => old,
                (old, Some(new), Some(now)) if old.iter().chain([&new, &now]).all(Version::has_content) => {
                    let merged = merge::revert(&content(old)?, &content(Some(new))?, &content(Some(now))?);
                    let merged = merged.context(if now.size > MERGES_SURELY { TOO_LONG } else { EDITED })?;
                    let mode = match old {
                        Some(old) if now.mode == new.mode => old.mode,
                        _ => now.mode,
                    };
                    Some(self.repository.keep(mode, &merged)?)
                }
                (_, _, None) => bail!(Gone),
                _ => bail!("it has been changed since"),
            };
        }
        let versions = steps.iter().flat_map(|step| [step.old, step.new]).chain([to]);
        if (now != file.new || later.is_changed_by_others())
            && let Some(now) = now
            && versions.flatten().chain([now]).all(|version| version.has_content())
        {
            let merged = content(to)?;
            let mended = self.with_own_lines_only(&later, &steps, real, [&content(Some(now))?, &merged])?;
            if mended != merged {
                to = Some(self.repository.keep(to.unwrap_or(now).mode, &mended)?);
            }
        }
        let is_in_use =
            now.is_some_and(|now| now.is_dir()) && real.read_dir().is_ok_and(|mut inside| inside.next().is_some());
        Ok(match to {
            _ if to == now => Wanted::AsItIs,
            // A folder that somebody has put more into stays.
            None if is_in_use => Wanted::AsItIs,
            None => Wanted::Gone,
            Some(to) if to.is_dir() => Wanted::Folder { mode: to.mode },
            Some(to) if to.blob.is_none() => {
                Wanted::Copy { of: self.repository.large(to).context(NOT_KEPT)?, mode: Some(to.mode) }
            }
            Some(to) if to.is_link() => Wanted::Link(content(Some(to))?),
            Some(to) => Wanted::File { bytes: content(Some(to))?, mode: Some(to.mode) },
        })
    }
}
