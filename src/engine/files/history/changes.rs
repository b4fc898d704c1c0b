//! A turn's recorded changes, put together by file.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{scan, store::Version};
use crate::{
    engine::{
        files::edit::store::{FileEdit, How},
        journal::entries::Entry,
    },
    sys::text,
};

/// What a turn did to one path: one step, or several if somebody else edited in between.
pub struct FileChange {
    pub steps: Vec<FileEdit>,
    /// Those of its entries, in order.
    pub ids: Vec<i64>,
    pub is_undone: bool,
    pub workspace: String,
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl FileChange {
    /// For one of a single step.
    pub fn set(&mut self, old: Option<Version>, new: Option<Version>) {
        (self.old, self.new) = (old, new);
        self.steps.iter_mut().for_each(|step| (step.old, step.new) = (old, new));
    }

    pub fn is_folder(&self) -> bool {
        !scan::is_repository(&self.path) && [self.old, self.new].iter().flatten().all(Version::is_dir)
    }
}

/// It leaves renames out.
pub fn by_file(entries: &[Entry<FileEdit>]) -> Vec<FileChange> {
    let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| !entry.change.is_rename()) {
        grouped.entry((&entry.change.workspace, &entry.change.path)).or_default().push(entry);
    }
    grouped.into_values().filter_map(|entries| of_one_file(&entries)).collect()
}

/// `None` if it has ended as it began.
fn of_one_file(entries: &[&Entry<FileEdit>]) -> Option<FileChange> {
    let mut steps: Vec<FileEdit> = Vec::new();
    for Entry { change, .. } in entries {
        match steps.last_mut() {
            Some(last) if last.new == change.old => {
                last.new = change.new;
                last.shared |= change.shared;
                last.how = if last.how == change.how { last.how } else { How::Replaced };
            }
            _ => steps.push(change.clone()),
        }
    }
    steps.retain(|step| step.old != step.new || step.old.is_some_and(|old| !is_kept(&step.path, old)));
    let FileEdit { workspace, path, old, .. } = steps.first()?.clone();
    let ids = entries.iter().map(|entry| entry.id).collect();
    let is_undone = entries.iter().all(|entry| entry.is_undone);
    Some(FileChange { workspace, path, old, new: steps.last()?.new, steps, ids, is_undone })
}

/// Stands for whatever a call did whose result could not be looked at.
pub const UNKNOWN: &str = ".";

/// So that the turn has a receipt, and `/undo` does not reach past it to the turn before.
pub fn unknown_change(workspace: &str) -> FileEdit {
    let unkept = Some(Version::unkept(libc::S_IFREG));
    FileEdit { workspace: workspace.into(), path: UNKNOWN.into(), old: unkept, new: unkept, ..FileEdit::default() }
}

/// Whether the version alone is enough to make it again.
pub fn is_kept(path: &Path, version: Version) -> bool {
    version.blob.is_some() || (version.is_dir() && !scan::is_repository(path))
}

pub fn shown(path: &Path) -> String {
    text::one_line(&text::visible(&path.to_string_lossy()), 120)
}
