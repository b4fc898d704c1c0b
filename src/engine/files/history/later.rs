//! What has happened to a file since a turn changed it, as far as its undo must know.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    path::Path,
};

use anyhow::Result;

use super::{changes::FileChange, moves::Trail, repository::Repository, store::Version};
use crate::{
    engine::{
        files::{
            edit::store::{FileEdit, How},
            handle::Notes,
            workspace::Workspace,
        },
        ids::TurnId,
        journal::entries::Entry,
    },
    sys::{markdown::relink::Relinking, text},
};

pub struct Later<'a> {
    notes: Notes<'a>,
    repository: &'a Repository,
    file: &'a FileChange,
    /// From the turn's first entry on, oldest first, wherever the file was at the time.
    entries: Vec<Entry<FileEdit>>,
}

/// What the file held at some time, and who had made it so.
struct Sighting {
    version: Option<Version>,
    author: Author,
}

#[derive(Clone, Copy)]
enum Author {
    /// Its edits show between two entries.
    OtherProgram,
    Turn(TurnId),
    /// For the turn's own change, one that is undone, and a mended link.
    Nobody,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Some,
    /// At some time, no line read like this one.
    All,
}

impl<'a> Later<'a> {
    /// `real` is where the file is now.
    pub fn of(
        notes: Notes<'a>,
        repository: &'a Repository,
        trail: &Trail,
        file: &'a FileChange,
        real: &Path,
    ) -> Result<Self> {
        let was_at = Workspace::by_key(notes.viewer, &file.workspace)?.root.join(&file.path);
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
        Ok(Self { notes, repository, file, entries })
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
            for version in versions.filter(|version| version.has_content() && !relinking.is_empty()) {
                let content = self.repository.content(Some(*version))?;
                let relinked = relinking.apply(&content);
                if relinked != content {
                    *version = self.repository.keep(version.mode, &relinked)?;
                }
            }
        }
        Ok(steps)
    }

    /// Those of `lines` of which others have since removed or changed a copy.
    pub fn removals<'l>(
        &self,
        lines: &HashSet<&'l str>,
        now: &[u8],
        undo: TurnId,
    ) -> Result<HashMap<&'l str, Removal>> {
        let mut seen = Vec::new();
        if !lines.is_empty() {
            seen.extend(self.entries.iter().flat_map(|it| self.sightings(it)));
        }
        seen.dedup_by_key(|sighting| sighting.version);
        let contents = seen.into_iter().filter_map(|it| Some((self.repository.content(it.version).ok()?, it.author)));
        let is_undo = |turn| self.notes.store.run_blocking(|db| db.is_undo(turn));
        let (mut removals, mut before) = (HashMap::new(), HashMap::<&str, usize>::new());
        for (content, author) in contents.chain([(now.into(), Author::OtherProgram)]) {
            let mut after = HashMap::new();
            for line in text::decode_file(&content).lines().filter_map(|line| lines.get(line.trim_end())) {
                *after.entry(*line).or_default() += 1;
            }
            for (line, count) in before {
                let removal = match (after.get(line), author) {
                    (_, Author::Nobody) => continue,
                    (None, _) => Removal::All,
                    (Some(left), _) if *left >= count => continue,
                    // Another turn's undo has taken that turn's copy.
                    (_, Author::Turn(turn)) if turn != undo && is_undo(turn)? => continue,
                    _ => Removal::Some,
                };
                removals.entry(line).and_modify(|most| *most = removal.max(*most)).or_insert(removal);
            }
            before = after;
        }
        Ok(removals)
    }

    fn sightings(&self, Entry { id, turn, change, is_undone, .. }: &Entry<FileEdit>) -> Vec<Sighting> {
        let (is_own, is_whole) = (self.file.ids.binary_search(id).is_ok(), change.how != How::Appended);
        let stands = !is_own && !is_undone && change.how == How::Replaced;
        let old = Sighting { version: change.old, author: Author::OtherProgram };
        let new = Sighting { version: change.new, author: if stands { Author::Turn(*turn) } else { Author::Nobody } };
        let old = (is_whole && change.moved_from.is_none()).then_some(old);
        old.into_iter().chain((is_whole || is_own).then_some(new)).collect()
    }
}

/// Oldest first, and without renames.
fn edits_at(notes: Notes, real: &Path, ids: Range<i64>) -> Result<Vec<Entry<FileEdit>>> {
    let Some((workspace, path)) = Workspace::holding(notes.viewer, real)? else { return Ok(Vec::new()) };
    let edits = notes.store.run_blocking(|db| db.edits_of(&workspace.key, path))?;
    Ok(edits.into_iter().rev().filter(|it| ids.contains(&it.id) && !it.change.is_rename()).collect())
}
