//! What a turn changed, told from the files and not from the agent's account.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    changes::{FileChange, UNKNOWN, by_file, is_kept, shown},
    moves::{Move, take_moves},
    repository::Repository,
    scan,
    store::Version,
};
use crate::{
    engine::{
        files::{
            edit::store::{FileEdit, How},
            handle::Notes,
            memory,
        },
        ids::TurnId,
        journal::{
            entries::Entry,
            receipt::{Approval, Receipt, Undone},
        },
        people::profile::SHARED_AGENT,
    },
    sys::{diff, text},
};

const MAX_LINES: usize = 12;
const MAX_DIFF_CHARS: usize = 12_000;
/// Programs run code from these folders.
const CODE_FOLDERS: [&str; 3] = [".git", ".pi", ".obsidian/plugins"];
const RUNS_CODE: &str = "programs run code from here";

fn holds_code(path: &Path) -> bool {
    let path = format!("/{}/", path.to_string_lossy().to_lowercase());
    CODE_FOLDERS.iter().any(|folder| path.contains(&format!("/{folder}/")))
}

/// A turn's changes to files, under the names by which the reader knows them.
pub struct Listing {
    pub files: Vec<FileChange>,
    pub moves: Vec<Move>,
}

fn move_line(Move { from, to, .. }: &Move) -> String {
    let line = format!("{} → {}", shown(from), shown(to));
    if holds_code(to) { format!("⚠️ {line}: {RUNS_CODE}") } else { line }
}

/// A rename that mends no links breaks as many as a deletion and a new file would.
fn with_renames_spelt_out(entries: &[Entry<FileEdit>]) -> Vec<Entry<FileEdit>> {
    let file = Some(Version::unkept(libc::S_IFREG));
    let spell_out = |entry: &Entry<FileEdit>| {
        let FileEdit { workspace, path, moved_from: Some(from), how: How::Renamed, .. } = entry.change.clone() else {
            return vec![entry.clone()];
        };
        let part = |path, old, new| {
            let change = FileEdit { workspace: workspace.clone(), path, old, new, ..FileEdit::default() };
            Entry { change, ..entry.clone() }
        };
        vec![part(from, file, None), part(path, None, file)]
    };
    entries.iter().flat_map(spell_out).collect()
}

impl FileChange {
    pub fn only_follows_a_move(&self) -> bool {
        self.steps.iter().all(|step| step.how == How::LinksMended)
    }

    /// A large file can be put back from its copy, and removed once a copy of it is made.
    fn can_be_undone(&self, notes: &Notes, repository: &Repository) -> bool {
        let may_be_copied = !scan::is_repository(&self.path) && !notes.viewer.notes.excludes(&self.path);
        self.old.is_none_or(|old| is_kept(&self.path, old) || repository.large(old).is_some())
            && self.new.is_none_or(|new| is_kept(&self.path, new) || may_be_copied)
    }

    fn warnings(&self, notes: &Notes, repository: &Repository) -> Vec<&'static str> {
        let shrank = self.old.zip(self.new).is_some_and(|(old, new)| old.size >= 500 && new.size < old.size / 2);
        let signs = [
            (self.new.is_none(), "deleted"),
            (shrank, "lost more than half of its content"),
            (self.new.is_some() && holds_code(&self.path), RUNS_CODE),
            (!self.can_be_undone(notes, repository), "not in the history, cannot be undone"),
        ];
        signs.into_iter().filter(|(holds, _)| *holds).map(|(_, warning)| warning).collect()
    }

    fn line(&self, notes: &Notes, repository: &Repository) -> String {
        if self.path == Path::new(UNKNOWN) {
            return "⚠️ I could not look at the notes after a command, so what it changed is unknown, and cannot be undone".into();
        }
        let mut warnings = self.warnings(notes, repository);
        let mut added = 0;
        let mut removed = 0;
        let mut is_text = [self.old, self.new].iter().flatten().all(Version::has_content);
        for step in &self.steps {
            let (Ok(old), Ok(new)) = (repository.content(step.old), repository.content(step.new)) else {
                warnings.push("lost from the history");
                is_text = false;
                break;
            };
            let counts = diff::between(&old, &new, 0).and_then(|patch| patch.line_stats().ok());
            let (_, more, fewer) = counts.unwrap_or_default();
            is_text &= counts.is_some();
            added += more;
            removed += fewer;
        }
        let what = match (self.old, self.new) {
            (Some(old), Some(new)) if old.blob.is_some() && old.blob == new.blob && old.mode != new.mode => {
                " permissions".into()
            }
            _ if is_text => format!(" +{added} −{removed}"),
            (Some(_), Some(_)) => " changed".into(),
            _ => String::new(),
        };
        let name = shown(&self.path);
        let slash = if self.is_folder() { "/" } else { "" };
        let new = if self.old.is_none() { " (new)" } else { "" };
        match warnings.join("; ") {
            warnings if warnings.is_empty() => format!("{name}{slash}{what}{new}"),
            warnings => format!("⚠️ {name}{slash}{what}{new}: {warnings}"),
        }
    }
}

impl Notes<'_> {
    pub fn visible_edits(&self, turn: TurnId) -> Result<Vec<Entry<FileEdit>>> {
        let mut entries = self.store.run_blocking(|db| db.file_edits(turn))?;
        entries.retain(|entry| self.viewer.sees_workspace(&entry.change.workspace));
        Ok(entries)
    }

    pub fn listing(&self, turn: TurnId) -> Result<Listing> {
        self.list(self.visible_edits(turn)?, &self.repository()?)
    }

    fn list(&self, mut entries: Vec<Entry<FileEdit>>, repository: &Repository) -> Result<Listing> {
        let is_shared = |edit: &&mut FileEdit| edit.workspace == SHARED_AGENT && edit.path != Path::new(UNKNOWN);
        for edit in entries.iter_mut().map(|entry| &mut entry.change).filter(is_shared) {
            edit.path = self.viewer.shared_link().join(&edit.path);
            edit.moved_from = edit.moved_from.as_ref().map(|from| self.viewer.shared_link().join(from));
        }
        let mut files = by_file(&entries);
        let mut moves = take_moves(&mut files, repository);
        moves.extend(entries.iter().filter_map(Move::of));
        Ok(Listing { files, moves })
    }

    /// `None` if the turn changed nothing.
    pub fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.receipt_with(turn, |entries, repository| {
            let files = by_file(&with_renames_spelt_out(entries));
            self.viewer.hooks().flat_map(|hooks| hooks.warnings(*self, turn, &files, repository)).collect()
        })
    }

    /// It has no warnings from features, since the notes have moved on.
    pub fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.receipt_with(turn, |_, _| Vec::new())
    }

    fn receipt_with(
        &self,
        turn: TurnId,
        warn: impl Fn(&[Entry<FileEdit>], &Repository) -> Vec<String>,
    ) -> Result<Option<Receipt>> {
        let entries = self.visible_edits(turn)?;
        let files = by_file(&entries);
        if files.is_empty() && !entries.iter().any(|entry| entry.change.is_rename()) {
            return Ok(None);
        }
        let is_uncertain = files.iter().flat_map(|file| &file.steps).any(|step| step.shared);
        let repository = self.repository()?;
        let approvals = self.held_memory_after(turn, &files)?;
        let warnings = warn(&entries, &repository);
        let Listing { mut files, moves } = self.list(entries, &repository)?;
        let states = files.iter().map(|file| file.is_undone).chain(moves.iter().map(|moved| moved.is_undone));
        let undone = Undone::of(states.filter(|is_undone| *is_undone).count(), files.len() + moves.len());
        // A folder goes without saying only where something inside it is listed.
        let paths = files.iter().map(|file| &file.path).chain(moves.iter().flat_map(|moved| [&moved.from, &moved.to]));
        let parents: HashSet<PathBuf> = paths.filter_map(|path| path.parent().map(Into::into)).collect();
        files.retain(|file| !file.is_folder() || !parents.contains(&file.path));
        let single_files = single_files(&files, &moves);
        // The worst news first, so that the limit never hides it.
        let worry = |file: &FileChange| file.warnings(self, &repository).len();
        files.sort_by_cached_key(|file| std::cmp::Reverse(worry(file)));
        let total = files.len() + moves.len();
        let (flagged_files, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| worry(file) > 0);
        let (flagged_moves, moves): (Vec<_>, Vec<_>) = moves.into_iter().partition(|moved| holds_code(&moved.to));
        let (mended, files): (Vec<_>, Vec<_>) = files.into_iter().partition(FileChange::only_follows_a_move);
        let file_line = |file: &FileChange| file.line(self, &repository);
        let flagged = flagged_files.iter().map(file_line).chain(flagged_moves.iter().map(move_line));
        let others = files.iter().map(file_line).chain(moves.iter().map(move_line)).chain(mended.iter().map(file_line));
        let mut lines: Vec<_> = flagged.chain(others).take(MAX_LINES).collect();
        if total > MAX_LINES {
            let flagged = (flagged_files.len() + flagged_moves.len()).saturating_sub(MAX_LINES);
            let flagged = if flagged > 0 { format!(", {flagged} with a ⚠️") } else { String::new() };
            lines.push(format!("… and {} more{flagged}", total - MAX_LINES));
        }
        lines.extend(warnings);
        Ok(Some(Receipt {
            turn,
            lines,
            is_uncertain,
            undone,
            has_diff: true,
            single_files,
            has_other_kinds: false,
            approvals,
        }))
    }

    /// An undo holds nothing itself, but can bring back what an earlier turn had held.
    fn held_memory_after(&self, turn: TurnId, files: &[FileChange]) -> Result<Vec<Approval>> {
        let is_memory = |file: &FileChange| memory::FILES.iter().any(|name| file.path.ends_with(name));
        let is_undo = || self.store.run_blocking(|db| db.is_undo(turn));
        self.held_memory(if files.iter().any(is_memory) && is_undo()? { None } else { Some(turn) })
    }

    /// Finishes the record of a turn that has just ended. It also gets a commit, for people who use git.
    pub fn close_turn(&self, turn: TurnId) -> Result<()> {
        self.end_open_calls(Some(turn))?;
        self.end_memory_watches(turn)?;
        let entries = self.visible_edits(turn)?;
        if !entries.is_empty()
            && let Err(error) = self.commit(turn, &entries)
        {
            tracing::warn!("turn {turn} has no commit in the history; Undo does not need one: {error:#}");
        }
        let tell_features = |()| self.viewer.hooks().try_for_each(|hooks| hooks.turn_closed(*self, turn));
        if let Err(error) = self.record_authors().and_then(tell_features) {
            tracing::warn!("turn {turn}: {error:#}");
        }
        Ok(())
    }

    fn commit(&self, turn: TurnId, entries: &[Entry<FileEdit>]) -> Result<()> {
        let (_lock, repository) = (self.lock(), self.repository()?);
        // By these, a note's past and a later undo follow it.
        let found = take_moves(&mut by_file(entries), &repository);
        self.store
            .unsynced()
            .run_blocking(|db| found.iter().try_for_each(|moved| db.set_moved_from(moved.arrival, &moved.from)))?;
        let files = by_file(entries);
        let plain = Vec::from_iter(files.iter().filter(|file| !scan::is_repository(&file.path)));
        let renames = Vec::from_iter(entries.iter().filter_map(Move::of).map(|moved| move_line(&moved)));
        repository.commit_turn(turn, &plain, &renames.join("\n"))
    }

    /// A unified diff of the turn, cut to a length that a chat can take.
    pub fn diff(&self, turn: TurnId) -> Result<String> {
        self.diff_of(turn, None)
    }

    /// With `only`, of that one path in its workspace.
    pub fn diff_of(&self, turn: TurnId, only: Option<&Path>) -> Result<String> {
        let repository = self.repository()?;
        let mut entries = self.visible_edits(turn)?;
        // Both ends of a move are needed to see it as one.
        let sources: HashSet<_> = entries
            .iter()
            .filter(|entry| Some(&*entry.change.path) == only)
            .filter_map(|entry| entry.change.moved_from.clone())
            .collect();
        entries.retain(|Entry { change, .. }| {
            only.is_none_or(|only| {
                only == change.path
                    || sources.contains(&change.path)
                    || (change.is_rename() && only.starts_with(&change.path))
            })
        });
        let Listing { files, moves } = self.list(entries, &repository)?;
        let mut diff: String =
            moves.iter().take(MAX_LINES).map(|moved| format!("=== {}\n", move_line(moved))).collect();
        for file in files.iter().filter(|file| !file.is_folder()) {
            diff.push_str(&format!("=== {}\n", file.line(self, &repository)));
            for step in file.steps.iter().filter(|step| [step.old, step.new].iter().flatten().all(|v| v.blob.is_some()))
            {
                if let (Ok(old), Ok(new)) = (repository.content(step.old), repository.content(step.new)) {
                    diff.push_str(&diff::hunks(&old, &new)?);
                }
            }
            if diff.chars().count() > MAX_DIFF_CHARS {
                return Ok(format!(
                    "{}\nFor the rest, run git show turns/{turn} in the history.",
                    text::clip(&diff, MAX_DIFF_CHARS)
                ));
            }
        }
        Ok(diff)
    }
}

/// The names of what can still be undone alone.
fn single_files(files: &[FileChange], moves: &[Move]) -> Vec<String> {
    let is_alone =
        |file: &&FileChange| !file.is_undone && !file.only_follows_a_move() && file.path != Path::new(UNKNOWN);
    let moved = moves.iter().filter(|moved| !moved.is_undone).map(|moved| &moved.to);
    let paths: BTreeSet<_> = files.iter().filter(is_alone).map(|file| &file.path).chain(moved).collect();
    paths.into_iter().map(|path| path.to_string_lossy().into()).collect()
}
