//! A turn's recorded changes, put together by file.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use super::scan;
use crate::{
    store::{FileEdit, Version},
    sys::text,
};

/// What a turn did to one path: one step, or several if somebody else edited in between.
pub struct FileChange {
    pub steps: Vec<FileEdit>,
    pub workspace: String,
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

pub fn by_file(changes: Vec<FileEdit>) -> Vec<FileChange> {
    let mut grouped: BTreeMap<_, Vec<FileEdit>> = BTreeMap::new();
    for change in changes {
        let steps = grouped.entry((change.workspace.clone(), change.path.clone())).or_default();
        match steps.last_mut() {
            Some(last) if last.new == change.old => {
                last.new = change.new;
                last.shared = last.shared || change.shared;
            }
            _ => steps.push(change),
        }
    }
    let file = |mut steps: Vec<FileEdit>| {
        steps.retain(|step| step.old != step.new || step.old.is_some_and(|old| !is_kept(&step.path, old)));
        let FileEdit { workspace, path, old, .. } = steps.first()?.clone();
        Some(FileChange { workspace, path, old, new: steps.last()?.new, steps })
    };
    grouped.into_values().filter_map(file).collect()
}

/// Stands for whatever a call did whose result could not be looked at.
pub const UNKNOWN: &str = ".";

/// So that the turn has a receipt, and `/undo` does not reach past it to the turn before.
pub fn unknown_change(workspace: &str) -> FileEdit {
    let unkept = Some(Version { mode: libc::S_IFREG, size: 0, blob: None, identity: 0 });
    FileEdit {
        workspace: workspace.into(),
        path: UNKNOWN.into(),
        old: unkept,
        new: unkept,
        shared: false,
        undone_by: None,
    }
}

pub fn is_kept(path: &Path, version: Version) -> bool {
    version.blob.is_some() || (version.is_dir() && !scan::is_repository(path))
}

pub fn shown(path: &Path) -> String {
    text::one_line(&text::visible(&path.to_string_lossy()), 120)
}

/// Something that is not in the history, such as a film or a `.git`, has only changed places.
pub struct Move {
    pub workspace: String,
    pub from: PathBuf,
    pub to: PathBuf,
}

/// Takes such moves out of `files`. What one replaced is left in as deleted, and what took its place as new.
pub fn take_unkept_moves(files: &mut Vec<FileChange>) -> Vec<Move> {
    let unkept = |file: &FileChange, version: Option<Version>| {
        let version = version.filter(|version| !is_kept(&file.path, *version))?;
        (file.steps.len() == 1 && file.old != file.new).then(|| (file.workspace.clone(), version.identity))
    };
    let left: HashMap<_, _> = files.iter().filter_map(|file| Some((unkept(file, file.old)?, &file.path))).collect();
    let arrival = |file: &FileChange| {
        let from = *left.get(&unkept(file, file.new)?).filter(|from| ***from != file.path)?;
        Some(Move { workspace: file.workspace.clone(), from: from.clone(), to: file.path.clone() })
    };
    let moves: Vec<_> = files.iter().filter_map(arrival).collect();
    let sources: HashSet<_> = moves.iter().map(|it| (&it.workspace, &it.from)).collect();
    let targets: HashSet<_> = moves.iter().map(|it| (&it.workspace, &it.to)).collect();
    files.retain_mut(|file| {
        let [is_source, is_target] = [&sources, &targets].map(|ends| ends.contains(&(&file.workspace, &file.path)));
        let (true, [step]) = (is_source || is_target, file.steps.as_mut_slice()) else { return true };
        step.old.take_if(|_| is_source);
        step.new.take_if(|_| is_target);
        file.old = step.old;
        file.new = step.new;
        file.old.or(file.new).is_some()
    });
    moves
}
