//! What has happened to a file since a turn changed it, as far as its undo must know.

use std::{
    collections::{HashMap, HashSet},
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

fn line_counts(text: &str) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).for_each(|it| *counts.entry(it).or_default() += 1);
    counts
}

impl<'a> Later<'a> {
    pub fn of(notes: Notes, repository: &'a Repository, trail: &Trail, file: &'a FileChange) -> Result<Self> {
        let was_at = Workspace::by_key(notes.config, &file.workspace)?.root.join(&file.path);
        let [first, last] = [file.ids.first(), file.ids.last()].map(|id| id.copied().unwrap_or(0));
        let mut stops = vec![(first, was_at.clone())];
        stops.extend(trail.moves_of(was_at, last));
        let ends = stops.iter().skip(1).map(|(id, _)| *id).chain([i64::MAX]);
        let mut entries = Vec::new();
        for ((since, real), until) in stops.iter().zip(ends) {
            let is_meanwhile = |it: &Entry<FileEdit>| (*since..until).contains(&it.id) && !it.change.is_rename();
            for entry in edits_at(notes, real)?.into_iter().rev().filter(is_meanwhile) {
                // A command's move is recorded as one file that went and another that came.
                if entry.change.moved_from.is_some() {
                    entries.pop_if(|gone: &mut Entry<FileEdit>| gone.turn == entry.turn && gone.id > last);
                }
                entries.push(entry);
            }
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
        let taken_lines_in = |version: Option<Version>| {
            let content = text::decode_file(&self.repository.content(version).ok()?);
            Some(HashSet::<_>::from_iter(content.lines().filter_map(|line| taken.get_key_value(line.trim_end()))))
        };
        let mut last: Option<Version> = None;
        let mut there = HashSet::new();
        for Entry { id, change, is_undone, .. } in self.entries.iter().filter(|_| !taken.is_empty()) {
            let is_own = self.file.ids.binary_search(id).is_ok();
            if change.how == How::Appended && !is_own {
                continue;
            }
            // What another program did shows between two entries.
            let before = change.moved_from.is_none().then_some((change.old, change.how != How::Appended));
            let after = (change.new, !is_own && !is_undone && change.how == How::Replaced);
            for (version, counts) in before.into_iter().chain([after]) {
                let Some(lines) = (version != last).then(|| taken_lines_in(version)).flatten() else { continue };
                if counts && !there.is_subset(&lines) {
                    return true;
                }
                (last, there) = (version, lines);
            }
        }
        false
    }
}

fn edits_at(notes: Notes, real: &Path) -> Result<Vec<Entry<FileEdit>>> {
    let Some((workspace, path)) = Workspace::holding(notes.config, real)? else { return Ok(Vec::new()) };
    notes.store.run_blocking(|db| db.edits_of(&workspace.key, path))
}
