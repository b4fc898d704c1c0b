//! Settles the edits that a kill has left intended: each has been made, is finished now, or never happened.

use std::{
    collections::HashMap,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::Result;
use rustix::fs::OFlags;

use super::{
    Editor, as_written,
    present::{Present, version_at},
    store::{FileEdit, How},
};
use crate::{
    engine::{
        files::{
            by_name::FilesByName,
            history::{repository::Repository, store::Version},
        },
        journal::entries::Entry,
    },
    sys::{merge, replace, safe_fs},
};

impl Editor<'_> {
    pub fn settle_leftovers(&self) -> Result<()> {
        let leftovers = self.notes.store.run_blocking(|db| db.intended_file_edits())?;
        // Of notes that are gone, nothing can be told.
        if leftovers.is_empty() || self.notes.owners().check_all_present().is_err() {
            return Ok(());
        }
        let repository = self.notes.repository()?;
        let (mut settled, mut touched) = (Vec::new(), Vec::new());
        let mut has_moved = true;
        let mut drafts = HashMap::<_, Vec<_>>::new();
        let mut by_name = FilesByName::new(self.notes.owners());
        for Entry { id, change: mut edit, .. } in leftovers {
            let Some(root) = self.notes.viewer.workspace_root(&edit.workspace) else {
                settled.push((id, None));
                continue;
            };
            let was_at = root.join(&edit.path);
            let must_exist = match &edit.moved_from {
                Some(from) => root.join(from).symlink_metadata().is_err(),
                None => edit.old.and(edit.new).is_some(),
            };
            // Another program may have moved it while Evie was down.
            let mut real = was_at.clone();
            if must_exist && let Some(moved) = by_name.moved_by_hand(&root, &was_at) {
                real = moved;
            }

            let made = match edit.how {
                How::Renamed | How::RenamedWithLinks => {
                    has_moved = real.symlink_metadata().is_ok();
                    Ok(has_moved)
                }
                How::LinksMended if has_moved => self.mend(&real, &repository, edit.old, edit.new),
                How::LinksMended => Ok(false),
                How::Appended => was_appended(&real, &repository, &edit),
                How::Replaced => self.was_replaced(&real, &repository, &edit),
            };
            let beside =
                drafts.entry(was_at.with_file_name("")).or_insert_with(|| safe_fs::leftovers_beside(&was_at).collect());
            if let Some(replaced) = edit.old.filter(|old| old.blob.is_some() && matches!(made, Ok(true)))
                && let Err(error) = self.save_lines_from(beside, &real, &repository, replaced)
            {
                tracing::warn!("the drafts beside {} stay, since I cannot read them: {error:#}", real.display());
                beside.clear();
            }
            edit.new = edit.new.map(|new| as_written(new, version_at(&real)));
            match made {
                Ok(false) => settled.push((id, None)),
                Ok(true) => {
                    touched.extend(edit.moved_from.iter().map(|from| root.join(from)).chain([real]));
                    settled.push((id, Some(edit)));
                }
                Err(error) => {
                    tracing::warn!("cannot settle the change to {}, which is tried again: {error:#}", real.display())
                }
            }
        }
        drafts.values().flatten().for_each(|draft| _ = safe_fs::remove_file(draft));
        self.notes.look_after(&self.lock, &touched)?;
        self.notes.store.run_blocking(|db| settled.iter().try_for_each(|(id, made)| db.settle(*id, made.as_ref())))
    }

    /// A draft that has changed places with its note holds the `replaced` content, and perhaps another program's
    /// lines that had yet to be carried over.
    fn save_lines_from(
        &self,
        drafts: &[PathBuf],
        real: &Path,
        repository: &Repository,
        replaced: Version,
    ) -> Result<()> {
        let read = |path: &Path| safe_fs::read(path, self.max_bytes());
        for (content, now) in drafts.iter().filter_map(|draft| read(draft).ok().zip(read(real).ok())) {
            let added = content.strip_prefix(repository.content(Some(replaced))?.as_slice()).unwrap_or_default();
            let missing =
                added.split_inclusive(|byte| *byte == b'\n').filter(|line| merge::without_lines(&now, line).is_none());
            replace::append(real, &Vec::from_iter(missing).concat())?;
        }
        Ok(())
    }

    /// In doubt it was not, since a request that is tried again must not be skipped.
    fn was_replaced(&self, real: &Path, repository: &Repository, edit: &FileEdit) -> Result<bool> {
        let present = Present::read(real, self.max_bytes())?;
        let (Some(new), Some(found)) = (edit.new, present.version()?) else {
            return Ok(edit.new.is_none() && present.found.is_none());
        };
        if present.is(edit.old)? {
            return Ok(false);
        }
        if new.blob.is_none() || new.blob == found.blob {
            return Ok(true);
        }
        // Somebody has edited it since. If the edit is in it, taking that out makes a difference.
        let (old, new) = (repository.content(edit.old)?, repository.content(edit.new)?);
        Ok(present.bytes().is_some_and(|now| merge::revert(&old, &new, now).is_some_and(|without| without != now)))
    }
}

fn was_appended(real: &Path, repository: &Repository, edit: &FileEdit) -> Result<bool> {
    let Ok(mut file) = safe_fs::open(real, OFlags::RDONLY) else { return Ok(false) };
    let mut added = Vec::new();
    file.seek(SeekFrom::Start(edit.old.map_or(0, |old| old.size)))?;
    file.read_to_end(&mut added)?;
    Ok(merge::without_lines(&added, &repository.content(edit.new)?).is_some())
}
