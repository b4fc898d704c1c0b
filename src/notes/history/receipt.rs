//! What a turn changed, told from the files and not from the agent's account.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{
    changes::{FileChange, UNKNOWN, by_file, is_kept, shown, take_unkept_moves},
    diff,
    repository::Repository,
    scan,
};
use crate::{
    config::SHARED_AGENT,
    domain::{
        ids::TurnId,
        receipt::{Receipt, Undone},
        vault::note::{self, Note},
    },
    notes::{handle::Notes, held_memory::Pending},
    store::Version,
    sys::text,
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

fn move_line(from: &Path, to: &Path) -> String {
    let line = format!("{} → {}", shown(from), shown(to));
    if holds_code(to) { format!("⚠️ {line}: {RUNS_CODE}") } else { line }
}

impl FileChange {
    pub(super) fn is_undone(&self) -> bool {
        self.steps.iter().any(|step| step.undone_by.is_some())
    }

    fn is_folder(&self) -> bool {
        !scan::is_repository(&self.path) && [self.old, self.new].iter().flatten().all(Version::is_dir)
    }

    fn warnings(&self) -> Vec<&'static str> {
        let shrank = self.old.zip(self.new).is_some_and(|(old, new)| old.size >= 500 && new.size < old.size / 2);
        let signs = [
            (self.new.is_none(), "deleted"),
            (shrank, "lost more than half of its content"),
            (self.new.is_some() && holds_code(&self.path), RUNS_CODE),
            (
                [self.old, self.new].into_iter().flatten().any(|version| !is_kept(&self.path, version)),
                "not in the history, cannot be undone",
            ),
        ];
        signs.into_iter().filter(|(holds, _)| *holds).map(|(_, warning)| warning).collect()
    }

    fn line(&self, repository: &Repository) -> String {
        if self.path == Path::new(UNKNOWN) {
            return "⚠️ I could not look at the notes after a command, so what it changed is unknown, and cannot be undone".into();
        }
        let mut warnings = self.warnings();
        let mut added = 0;
        let mut removed = 0;
        let mut is_text =
            [self.old, self.new].iter().flatten().all(|version| version.blob.is_some() && version.is_file());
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
    pub(super) fn file_changes(&self, turn: TurnId) -> Result<Vec<FileChange>> {
        let mut edits = self.store.run_blocking(|db| db.file_edits(turn))?;
        edits.retain(|edit| self.config.sees_workspace(&edit.workspace));
        Ok(by_file(edits))
    }

    /// Gives the shared folder's files the paths by which a member knows them.
    fn name_shared_files(&self, files: &mut [FileChange]) {
        for file in files.iter_mut().filter(|file| file.workspace == SHARED_AGENT && file.path != Path::new(UNKNOWN)) {
            file.path = self.config.shared_link().join(&file.path);
        }
    }

    /// `None` if the turn changed nothing.
    pub fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.receipt_with(turn, |files, repository| {
            self.broken_links(turn, files, repository).unwrap_or_else(|error| {
                tracing::warn!("turn {turn}: cannot look for broken links: {error:#}");
                vec!["I could not check whether this broke any link.".into()]
            })
        })
    }

    /// It names no broken links, since the notes have moved on.
    pub fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.receipt_with(turn, |_, _| Vec::new())
    }

    fn receipt_with(
        &self,
        turn: TurnId,
        warn: impl Fn(&[FileChange], &Repository) -> Vec<String>,
    ) -> Result<Option<Receipt>> {
        let mut files = self.file_changes(turn)?;
        let steps: Vec<_> = files.iter().flat_map(|file| &file.steps).collect();
        if steps.is_empty() {
            return Ok(None);
        }
        let is_uncertain = steps.iter().any(|step| step.shared);
        let undone = Undone::of(files.iter().filter(|file| file.is_undone()).count(), files.len());
        let mut approvals = Vec::new();
        for workspace in steps.iter().map(|step| &step.workspace).collect::<BTreeSet<_>>() {
            approvals.extend(self.pending_in(workspace)?.as_ref().map(Pending::approval));
        }
        let repository = self.repository()?;
        let warnings = warn(&files, &repository);
        self.name_shared_files(&mut files);
        // A folder goes without saying only where something inside it is listed.
        let parents: HashSet<PathBuf> = files.iter().filter_map(|file| file.path.parent().map(Into::into)).collect();
        files.retain(|file| !file.is_folder() || !parents.contains(&file.path));
        let mut moves: Vec<_> = take_unkept_moves(&mut files).into_iter().map(|it| (it.from, it.to)).collect();
        moves.extend(take_moves(&mut files, &repository));
        // The worst news first, so that the limit never hides it.
        files.sort_by_cached_key(|file| std::cmp::Reverse(file.warnings().len()));
        let total = files.len() + moves.len();
        let (flagged_files, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| !file.warnings().is_empty());
        let (flagged_moves, moves): (Vec<_>, Vec<_>) = moves.into_iter().partition(|(_, to)| holds_code(to));
        let file_line = |file: &FileChange| file.line(&repository);
        let moved_line = |(from, to): &(PathBuf, PathBuf)| move_line(from, to);
        let flagged = flagged_files.iter().map(file_line).chain(flagged_moves.iter().map(moved_line));
        let others = files.iter().map(file_line).chain(moves.iter().map(moved_line));
        let mut lines: Vec<_> = flagged.chain(others).take(MAX_LINES).collect();
        if total > MAX_LINES {
            let flagged = (flagged_files.len() + flagged_moves.len()).saturating_sub(MAX_LINES);
            let flagged = if flagged > 0 { format!(", {flagged} with a ⚠️") } else { String::new() };
            lines.push(format!("… and {} more{flagged}", total - MAX_LINES));
        }
        lines.extend(warnings);
        Ok(Some(Receipt { turn, lines, is_uncertain, undone, has_diff: true, approvals }))
    }

    /// Finishes the record of a turn that has just ended. It also gets a commit, for people who use git.
    pub fn close_turn(&self, turn: TurnId) -> Result<()> {
        self.end_open_calls(Some(turn))?;
        let files = self.file_changes(turn)?;
        let plain: Vec<_> = files.iter().filter(|file| !scan::is_repository(&file.path)).collect();
        if !plain.is_empty() {
            let _lock = self.lock();
            if let Err(error) = self.repository().and_then(|repository| repository.commit_turn(turn, &plain)) {
                tracing::warn!("turn {turn} has no commit in the history; Undo does not need one: {error:#}");
            }
        }
        Ok(())
    }

    /// A unified diff of the turn, cut to a length that a chat can take.
    pub fn diff(&self, turn: TurnId) -> Result<String> {
        self.diff_of(turn, None)
    }

    /// With `only`, of that one path in its workspace.
    pub fn diff_of(&self, turn: TurnId, only: Option<&Path>) -> Result<String> {
        let repository = self.repository()?;
        let mut files = self.file_changes(turn)?;
        files.retain(|file| only.is_none_or(|only| file.path == only));
        self.name_shared_files(&mut files);
        let moves = take_unkept_moves(&mut files);
        let mut diff: String =
            moves.iter().take(MAX_LINES).map(|moved| format!("=== {}\n", move_line(&moved.from, &moved.to))).collect();
        for file in files.iter().filter(|file| !file.is_folder()) {
            diff.push_str(&format!("=== {}\n", file.line(&repository)));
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

/// What a file has in common with itself after a move, which may have mended its links.
fn likeness(path: &Path, version: Option<Version>, repository: &Repository) -> Option<Vec<u8>> {
    let blob = version?.blob?;
    if !note::is_markdown(&path.to_string_lossy()) {
        return Some(blob.into());
    }
    let mut content = repository.content(version).ok()?;
    for link in Note::parse(&text::decode_in_place(&content)).links {
        content.get_mut(link.range)?.fill(0);
    }
    content.retain(|byte| *byte != 0);
    Some(Sha256::digest(content).to_vec())
}

/// Takes out each file that went from one place and appeared, the same, in another.
fn take_moves(files: &mut Vec<FileChange>, repository: &Repository) -> BTreeMap<PathBuf, PathBuf> {
    let mut moves = take_pairs(files, |_, version| version?.blob.map(Into::into));
    moves.extend(take_pairs(files, |path, version| likeness(path, version, repository)));
    moves
}

fn take_pairs(
    files: &mut Vec<FileChange>,
    key: impl Fn(&Path, Option<Version>) -> Option<Vec<u8>>,
) -> BTreeMap<PathBuf, PathBuf> {
    if files.iter().all(|file| file.new.is_some()) || files.iter().all(|file| file.old.is_some()) {
        return BTreeMap::new();
    }
    let mut arrived = HashMap::<_, Vec<_>>::new();
    for file in files.iter().rev().filter(|file| file.old.is_none() && file.warnings().is_empty()) {
        arrived.entry(key(&file.path, file.new)).or_default().push(file.path.clone());
    }
    arrived.remove(&None);
    let gone = files.iter().filter(|file| file.new.is_none());
    let moves: BTreeMap<_, _> = gone
        .filter_map(|file| Some((file.path.clone(), arrived.get_mut(&key(&file.path, file.old))?.pop()?)))
        .collect();
    let ends: HashSet<_> = moves.iter().flat_map(|(from, to)| [from, to]).collect();
    files.retain(|file| !ends.contains(&file.path));
    moves
}
