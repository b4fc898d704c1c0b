//! What has happened to a file since a turn changed it, as far as its undo must know.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    path::Path,
};

use anyhow::Result;

use super::{
    changes::{FileChange, is_text},
    moves::Trail,
    repository::Repository,
};
use crate::{
    domain::vault::relink::Relinking,
    notes::{Notes, Workspace},
    store::{Entry, FileEdit, How, Version},
    sys::text,
};

pub(super) struct Later<'a> {
    repository: &'a Repository,
    file: &'a FileChange,
    /// From the turn's first entry on, oldest first, wherever the file was at the time.
    entries: Vec<Entry<FileEdit>>,
}

/// What the file held at some time.
struct Sighting {
    version: Option<Version>,
    /// Whether the step to it is somebody else's edit, and still stands.
    is_by_another: bool,
}

fn line_counts(text: &str) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).for_each(|it| *counts.entry(it).or_default() += 1);
    counts
}

impl<'a> Later<'a> {
    /// `real` is where the file is now.
    pub fn of(
        notes: Notes,
        repository: &'a Repository,
        trail: &Trail,
        file: &'a FileChange,
        real: &Path,
    ) -> Result<Self> {
        let was_at = Workspace::by_key(notes.config, &file.workspace)?.root.join(&file.path);
        let [first, last] = [file.ids.first(), file.ids.last()].map(|id| id.copied().unwrap_or(0));
        let mut stops = vec![(first, was_at.clone())];
        stops.extend(trail.moves_of(was_at, last));
        let ends = stops.iter().skip(1).map(|(id, _)| *id).chain([i64::MAX]);
        let mut entries: Vec<Entry<FileEdit>> = Vec::new();
        for ((since, stop), until) in stops.iter().zip(ends) {
            for entry in edits_at(notes, stop, *since..until)? {
                // A command's move is recorded as one file that went and another that came.
                if entry.change.moved_from.is_some() {
                    entries.pop_if(|gone| gone.turn == entry.turn && gone.id > last);
                }
                entries.push(entry);
            }
        }
        // After a move by hand, another file may have been begun in its place.
        if stops.last().is_some_and(|(_, stop)| stop != real) {
            let is_begun =
                |it: &Entry<FileEdit>| it.id > last && it.change.old.is_none() && it.change.moved_from.is_none();
            entries.truncate(entries.iter().position(is_begun).unwrap_or(entries.len()));
            entries.extend(edits_at(notes, real, entries.last().map_or(last, |it| it.id) + 1..i64::MAX)?);
        }
        Ok(Self { repository, file, entries })
    }

    pub fn is_changed_by_others(&self) -> bool {
        self.entries.len() > self.file.ids.len()
    }

    /// The turn's steps, with their links as moves have mended them since.
    pub fn steps(&self) -> Result<Vec<FileEdit>> {
        let mut steps = self.file.steps.clone();
        for Entry { change, .. } in self.entries.iter().filter(|it| it.change.how == How::LinksMended) {
            let (Ok(old), Ok(new)) = (self.repository.content(change.old), self.repository.content(change.new)) else {
                continue;
            };
            let relinking = Relinking::between(&old, &new);
            let versions = steps.iter_mut().flat_map(|step| [&mut step.old, &mut step.new]).flatten();
            for version in versions.filter(|version| is_text(version) && !relinking.is_empty()) {
                let content = self.repository.content(Some(*version))?;
                let relinked = relinking.apply(&content);
                if relinked != content {
                    *version = self.repository.keep(version.mode, &relinked)?;
                }
            }
        }
        Ok(steps)
    }

    /// Whether the way from `now` to `wanted` takes a line that only reads like the turn's own: somebody has removed
    /// or changed that one, and this one has come later.
    pub fn takes_anothers_line(&self, now: &[u8], wanted: &[u8]) -> bool {
        let [now, wanted] = [now, wanted].map(text::decode_file);
        let (mut taken, staying) = (line_counts(&now), line_counts(&wanted));
        taken.retain(|line, count| staying.get(line).is_none_or(|left| left < count));
        let mut seen = Vec::from_iter(self.sightings().filter(|_| !taken.is_empty()));
        seen.dedup_by_key(|sighting| sighting.version);
        let mut before = HashSet::new();
        for Sighting { version, is_by_another } in seen {
            let Ok(content) = self.repository.content(version) else { continue };
            let content = text::decode_file(&content);
            let after = HashSet::from_iter(content.lines().filter_map(|line| taken.get_key_value(line.trim_end())));
            if is_by_another && !before.is_subset(&after) {
                return true;
            }
            before = after;
        }
        false
    }

    fn sightings(&self) -> impl Iterator<Item = Sighting> {
        self.entries
            .iter()
            .flat_map(|Entry { id, change, is_undone, .. }| {
                let (is_own, is_whole) = (self.file.ids.binary_search(id).is_ok(), change.how != How::Appended);
                // What another program did shows between two entries.
                let old = Sighting { version: change.old, is_by_another: true };
                let new = Sighting {
                    version: change.new,
                    is_by_another: !is_own && !is_undone && change.how == How::Replaced,
                };
                [(is_whole && change.moved_from.is_none()).then_some(old), (is_whole || is_own).then_some(new)]
            })
            .flatten()
    }
}

/// Oldest first, and without renames.
fn edits_at(notes: Notes, real: &Path, ids: Range<i64>) -> Result<Vec<Entry<FileEdit>>> {
    let Some((workspace, path)) = Workspace::holding(notes.config, real)? else { return Ok(Vec::new()) };
    let edits = notes.store.run_blocking(|db| db.edits_of(&workspace.key, path))?;
    Ok(edits.into_iter().rev().filter(|it| ids.contains(&it.id) && !it.change.is_rename()).collect())
}
