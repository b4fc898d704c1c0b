//! What a turn changed, told from the files and not from the agent's account.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use git2::{DiffOptions, Patch};

use super::{
    Notes,
    changes::{FileChange, by_file, is_kept, shown, take_unkept_moves},
    memory::{self, Pending},
    repository::Repository,
    scan,
};
use crate::{
    ids::TaskId,
    message::{Action, Button, Message},
    store::Version,
    text,
};

const MAX_LINES: usize = 12;
const MAX_DIFF_CHARS: usize = 12_000;
/// Programs run code from these folders.
const CODE_FOLDERS: [&str; 3] = [".git", ".pi", ".obsidian/plugins"];
const RUNS_CODE: &str = "programs run code from here";

pub struct Receipt {
    task: TaskId,
    pub lines: Vec<String>,
    shared: bool,
    held: Option<Pending>,
}

fn holds_code(path: &Path) -> bool {
    let path = format!("/{}/", path.to_string_lossy().to_lowercase());
    CODE_FOLDERS.iter().any(|folder| path.contains(&format!("/{folder}/")))
}

fn move_line(from: &Path, to: &Path) -> String {
    let line = format!("{} → {}", shown(from), shown(to));
    if holds_code(to) { format!("⚠️ {line}: {RUNS_CODE}") } else { line }
}

impl FileChange {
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

    fn line(&self, repository: &Repository) -> Result<String> {
        let versions = || [self.old, self.new].into_iter().flatten();
        let mut added = 0;
        let mut removed = 0;
        let mut is_text = versions().all(|version| version.blob.is_some() && version.is_file());
        for step in &self.steps {
            let old = repository.content(step.old)?;
            let new = repository.content(step.new)?;
            is_text &= !old.contains(&0) && !new.contains(&0);
            let (_, more, fewer) = Patch::from_buffers(&old, None, &new, None, None)?.line_stats()?;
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
        Ok(match self.warnings().join("; ") {
            warnings if warnings.is_empty() => format!("{name}{slash}{what}{new}"),
            warnings => format!("⚠️ {name}{slash}{what}{new}: {warnings}"),
        })
    }
}

impl Notes<'_> {
    pub(super) fn file_changes(&self, task: TaskId) -> Result<Vec<FileChange>> {
        self.store.run_blocking(|db| db.changes(task)).map(by_file)
    }

    /// `None` if the turn changed nothing.
    pub fn receipt(&self, task: TaskId) -> Result<Option<Receipt>> {
        let mut files = self.file_changes(task)?;
        let steps: Vec<_> = files.iter().flat_map(|file| &file.steps).collect();
        let Some(first) = steps.first() else { return Ok(None) };
        let shared = steps.iter().any(|step| step.shared);
        let held = memory::pending_in(self, &first.workspace)?;
        if !files.iter().all(FileChange::is_folder) {
            files.retain(|file| !file.is_folder());
        }
        let mut moves: Vec<_> = take_unkept_moves(&mut files).into_iter().map(|it| (it.from, it.to)).collect();
        moves.extend(take_moves(&mut files));
        // The worst news first, so that the limit never hides it.
        files.sort_by_cached_key(|file| std::cmp::Reverse(file.warnings().len()));
        let repository = self.repository()?;
        let total = files.len() + moves.len();
        let (flagged_files, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| !file.warnings().is_empty());
        let (flagged_moves, moves): (Vec<_>, Vec<_>) = moves.into_iter().partition(|(_, to)| holds_code(to));
        let lines = [(&flagged_files, &flagged_moves), (&files, &moves)].into_iter().flat_map(|(files, moves)| {
            let moves = moves.iter().map(|(from, to)| Ok(move_line(from, to)));
            files.iter().map(|file| file.line(&repository)).chain(moves)
        });
        let mut lines = lines.take(MAX_LINES).collect::<Result<Vec<_>>>()?;
        if total > MAX_LINES {
            let flagged = (flagged_files.len() + flagged_moves.len()).saturating_sub(MAX_LINES);
            let flagged = if flagged > 0 { format!(", {flagged} with a ⚠️") } else { String::new() };
            lines.push(format!("… and {} more{flagged}", total - MAX_LINES));
        }
        Ok(Some(Receipt { task, lines, shared, held }))
    }

    /// The receipt of a turn that has just ended. Also gives the turn a commit, for people who use git.
    pub fn close_turn(&self, task: TaskId) -> Result<Option<Receipt>> {
        self.end_open_calls(Some(task))?;
        let files = self.file_changes(task)?;
        if files.is_empty() {
            // What was made and removed again must not stand in the way of /undo.
            return self.store.run_blocking(|db| db.forget_changes(task)).map(|()| None);
        }
        let plain = files.iter().filter(|file| !scan::is_repository(&file.path));
        let versions: Vec<_> = plain.map(|file| (file.path.as_path(), [file.old, file.new])).collect();
        if !versions.is_empty() {
            let _lock = self.lock();
            if let Err(error) = self.repository()?.commit_turn(task, &versions) {
                tracing::warn!("task {task} has no commit in the history; Undo does not need one: {error:#}");
            }
        }
        self.receipt(task)
    }

    /// A unified diff of the turn, cut to a length that a chat can take.
    pub fn diff(&self, task: TaskId) -> Result<String> {
        let repository = self.repository()?;
        let mut files = self.file_changes(task)?;
        let moves = take_unkept_moves(&mut files);
        let mut diff: String =
            moves.iter().take(MAX_LINES).map(|moved| format!("=== {}\n", move_line(&moved.from, &moved.to))).collect();
        for file in files.iter().filter(|file| !file.is_folder()) {
            diff.push_str(&format!("=== {}\n", file.line(&repository)?));
            for step in file.steps.iter().filter(|step| [step.old, step.new].iter().flatten().all(|v| v.blob.is_some()))
            {
                diff.push_str(&hunks(&repository.content(step.old)?, &repository.content(step.new)?)?);
            }
            if diff.chars().count() > MAX_DIFF_CHARS {
                return Ok(format!(
                    "{}\nFor the rest, run git show turns/{task} in the history.",
                    text::clip(&diff, MAX_DIFF_CHARS)
                ));
            }
        }
        Ok(diff)
    }
}

fn hunks(old: &[u8], new: &[u8]) -> Result<String> {
    let patch = Patch::from_buffers(old, None, new, None, Some(DiffOptions::new().context_lines(2)))?.to_buf()?;
    let patch = String::from_utf8_lossy(&patch);
    Ok(patch.lines().skip_while(|line| !line.starts_with("@@")).flat_map(|line| [line, "\n"]).collect())
}

/// Takes out each file that went from one place and appeared, the same, in another.
fn take_moves(files: &mut Vec<FileChange>) -> BTreeMap<PathBuf, PathBuf> {
    let arrived = files.iter().filter(|file| file.old.is_none() && file.warnings().is_empty());
    let mut arrived: HashMap<_, _> = arrived.filter_map(|file| Some((file.new?.blob?, file.path.clone()))).collect();
    let gone = files.iter().filter(|file| file.new.is_none());
    let moves: BTreeMap<_, _> =
        gone.filter_map(|file| Some((file.path.clone(), arrived.remove(&file.old?.blob?)?))).collect();
    let ends: HashSet<_> = moves.iter().flat_map(|(from, to)| [from, to]).collect();
    files.retain(|file| !ends.contains(&file.path));
    moves
}

impl Receipt {
    pub fn message(&self) -> Message {
        let mut text = self.lines.join("\n");
        if self.shared {
            text.push_str("\n⚠️ This overlapped with other work on the notes, so some changes may not be this turn's.");
        }
        if let Some(held) = &self.held {
            text.push_str(&format!("\n{}", held.warning()));
        }
        let undo = Button::new("Undo", Action::Undo { task: self.task, confirmed: false });
        Message::plain(text)
            .and_buttons([Button::command("Diff", format!("/diff {}", self.task)), undo])
            .and_buttons(self.held.as_ref().map(Pending::button))
    }
}
