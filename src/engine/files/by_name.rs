//! Finds files by their name, as after a move by hand, of which the journal knows nothing.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::handle::Notes;

/// Listing is slow, and a file that was deleted is missing from each listing.
const SECOND_LOOKS: usize = 8;

/// It lists a workspace when first asked, and again if a file that it would name has left its place since.
pub struct FilesByName<'a> {
    notes: Notes<'a>,
    /// By the workspace's root.
    listed: HashMap<PathBuf, HashMap<OsString, Vec<PathBuf>>>,
    second_looks: usize,
}

impl<'a> FilesByName<'a> {
    pub fn new(notes: Notes<'a>) -> Self {
        Self { notes, listed: HashMap::new(), second_looks: 0 }
    }

    /// A file that is being moved while the workspace is listed can be in neither place.
    pub fn look_again(&mut self) {
        if self.second_looks < SECOND_LOOKS {
            self.second_looks += 1;
            self.listed.clear();
        }
    }

    /// The real paths below `root`, as far as a feature knows them.
    pub fn named(&mut self, root: &Path, name: &OsStr) -> Vec<PathBuf> {
        let has_left = |real: &PathBuf| real.symlink_metadata().is_err();
        if self.listed.get(root).and_then(|files| files.get(name)).is_some_and(|paths| paths.iter().any(has_left)) {
            self.listed.remove(root);
        }
        let list = || self.notes.viewer.hooks().flat_map(|hooks| hooks.files_by_name(self.notes, root)).collect();
        self.listed.entry(root.into()).or_insert_with(list).get(name).cloned().unwrap_or_default()
    }

    /// If there is nothing at `real`: the only file of its name below `root`, as after a move to another folder.
    pub fn moved_by_hand(&mut self, root: &Path, real: &Path) -> Option<PathBuf> {
        if real.symlink_metadata().is_ok() {
            return None;
        }
        let [only] = self.named(root, real.file_name()?).try_into().ok()?;
        Some(only)
    }
}
