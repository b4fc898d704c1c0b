//! Compares the notes with what was last seen, and keeps the content of what differs.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    repository::Repository,
    scan::{self, DirEntry},
    store::{ScannedFile, Version},
};
use crate::{
    engine::files::{handle::Notes, workspace::Workspace},
    sys::safe_fs::real_path,
};

/// When a scan is made, which decides what a failure to keep content means.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// All that an undo would need must really be in the repository, or the change does not happen.
    BeforeChange,
    /// The change has happened, and is recorded with as much as can be kept.
    AfterChange,
}

pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<ScannedFile>,
    /// Else the file is untouched, and only its record is mended.
    pub is_change: bool,
}

impl Notes<'_> {
    /// Of the workspace, or of one file and the folders above it.
    pub fn differences(&self, workspace: &Workspace, only: Option<&Path>, moment: Moment) -> Result<Vec<Difference>> {
        let (entries, mut known) = self.survey(workspace, only)?;
        let is_before = moment == Moment::BeforeChange;
        let has_content = entries.iter().any(|entry| !entry.seen.version.is_dir());
        let repository = match has_content.then(|| self.repository()) {
            Some(Err(error)) if is_before => return Err(error),
            opened => opened.and_then(Result::ok),
        };
        let lost = match &repository {
            Some(repository) if is_before => {
                let blobs = known.values().filter_map(|seen| seen.version.blob);
                repository.find_lost(blobs, only.is_none().then_some(workspace.key.as_str()))?
            }
            _ => HashSet::new(),
        };
        let mut differences = Vec::new();
        let entries: Vec<_> = entries.into_iter().map(|entry| (known.remove(entry.path.as_os_str()), entry)).collect();
        // A move is recognised only if both its ends are in the history, or neither is. So a file that has moved
        // into or out of an excluded folder is treated as it was in its old place.
        let (gone_kept, gone_unkept): (Vec<_>, Vec<_>) =
            known.values().map(|seen| seen.version).partition(|it| it.blob.is_some());
        let gone_sizes: HashSet<_> = gone_kept.iter().map(|version| version.size).collect();
        let gone_identities: HashSet<_> = gone_unkept.iter().map(|version| version.identity).collect();
        let is_wanted = |entry: &DirEntry| match moment {
            Moment::AfterChange if gone_identities.contains(&entry.seen.version.identity) => false,
            Moment::AfterChange if gone_sizes.contains(&entry.seen.version.size) => true,
            _ => self.belongs_in_history(entry),
        };
        for (old, entry) in entries {
            let old_blob = old.and_then(|old| old.version.blob);
            let is_change = old.is_none_or(|old| old.stamp != entry.seen.stamp);
            let is_lost = old_blob.is_some_and(|blob| lost.contains(&blob));
            if !(is_change || is_lost || (is_before && old_blob.is_some() != is_wanted(&entry))) {
                continue;
            }
            let target = if is_wanted(&entry) { repository.as_ref() } else { None };
            let new = match target.map(|repository| self.keep(repository, &workspace.root, &entry)) {
                Some(Ok(new)) => new,
                Some(Err(error)) if is_before && (is_change || is_lost) => return Err(error),
                // The content cannot be kept. The receipt says so, and it does not hold up later turns.
                _ => entry.seen,
            };
            if is_change || old != Some(new) {
                differences.push(Difference {
                    path: entry.path,
                    old: old.map(|old| old.version),
                    new: Some(new),
                    is_change,
                });
            }
        }
        let gone = |(path, old): (OsString, ScannedFile)| Difference {
            path: path.into(),
            old: Some(old.version),
            new: None,
            is_change: true,
        };
        differences.extend(known.into_iter().map(gone));
        match repository.map(|repository| repository.sync()) {
            Some(Err(error)) if is_before => Err(error.context("cannot write the notes' history")),
            // The next scan finds out what did not reach the disk.
            _ => Ok(differences),
        }
    }

    /// What is there now, and what was last seen.
    fn survey(
        &self,
        workspace: &Workspace,
        only: Option<&Path>,
    ) -> Result<(Vec<DirEntry>, HashMap<OsString, ScannedFile>)> {
        let recall = |only| self.store.run_blocking(|db| db.seen(&workspace.key, only));
        if let Some(path) = only {
            let above: Vec<_> = path.ancestors().filter(|path| !path.as_os_str().is_empty()).collect();
            let inside_repository = above.iter().rposition(|path| scan::is_repository(path)).unwrap_or(0);
            let paths: Vec<_> = above.into_iter().skip(inside_repository).collect();
            let entries = paths.iter().filter_map(|path| scan::one(&workspace.root, path)).collect();
            return Ok((entries, recall(Some(&paths))?));
        }
        let skip = [real_path(&self.viewer.config.state_dir)?];
        // On many notes, reading the index takes as long as reading the disk.
        std::thread::scope(|scope| {
            let known = scope.spawn(|| recall(None));
            let entries = scan::all(&workspace.root, &skip);
            let known = known.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((entries.with_context(|| format!("cannot read {}", workspace.root.display()))?, known))
        })
    }

    pub fn belongs_in_history(&self, entry: &DirEntry) -> bool {
        let (version, notes) = (entry.seen.version, &self.viewer.notes);
        !version.is_dir() && version.size <= notes.max_file_bytes && !notes.excludes(&entry.path)
    }

    /// Stores an entry's content, unless it is too large or cannot be read.
    pub fn keep(&self, repository: &Repository, root: &Path, entry: &DirEntry) -> Result<ScannedFile> {
        let ScannedFile { version, stamp } = entry.seen;
        let Ok(content) = scan::content(&root.join(&entry.path), version, self.viewer.notes.max_file_bytes) else {
            return Ok(entry.seen);
        };
        let version = repository.keep(version.mode, &content)?;
        // A stamp of 0 has the file read again at the next scan.
        Ok(ScannedFile { version, stamp: if entry.is_fresh { 0 } else { stamp } })
    }
}
