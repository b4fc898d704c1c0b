//! Takes a turn's file changes back: all of them, or those of one file.

use std::{
    cell::Cell,
    collections::{BTreeSet, HashSet},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{moves::Trail, restore::Restorer};
use crate::engine::{
    files::{edit::store::FileEdit, handle::Notes, memory, workspace::Workspace},
    ids::TurnId,
    journal::entries::Entry,
    log::{conversation::Conversation, message::Message},
};

const MANY_FILES: usize = 1000;
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

impl Notes<'_> {
    /// Whether it would move a file back onto an instruction file, or link one to it. Anybody may have written in that
    /// file meanwhile.
    fn restores_instructions(&self, entries: &[Entry<FileEdit>]) -> bool {
        let real: HashSet<_> = self.viewer.all_agents().flat_map(memory::real_paths).map(|(_, path)| path).collect();
        let may_be_one = |path: &Path| {
            memory::FILES.iter().any(|name| path.ends_with(name)) || real.iter().any(|real| real.ends_with(path))
        };
        let is_one = |edit: &FileEdit| {
            edit.moved_from.as_deref().is_some_and(may_be_one)
                || (edit.old.is_some_and(|old| old.is_link()) && may_be_one(&edit.path))
        };
        entries.iter().any(|entry| !entry.is_undone && is_one(&entry.change))
    }

    /// The entries of the file or the move that the receipt calls `name`, with those of the folders that only it needs.
    fn entries_named(&self, turn: TurnId, name: &str) -> Result<HashSet<i64>> {
        let listing = self.listing(turn)?;
        let is_it = |path: &Path| path.to_string_lossy() == name;
        let moves = Vec::from_iter(listing.moves.iter().filter(|moved| is_it(&moved.to)));
        let is_chosen = |path: &Path| is_it(path) || moves.iter().any(|moved| moved.from == path);
        let open = || listing.files.iter().filter(|file| !file.is_undone);
        let is_needed_by_others = |folder: &Path| {
            let files = open().filter(|file| !file.is_folder()).map(|file| &file.path);
            let moved = listing.moves.iter().filter(|moved| !moved.is_undone).map(|moved| &moved.to);
            files.chain(moved).any(|path| path.starts_with(folder) && !is_chosen(path))
        };
        let is_its_folder = |path: &Path| Path::new(name).starts_with(path) && !is_needed_by_others(path);
        let files = open().filter(|file| is_chosen(&file.path) || (file.is_folder() && is_its_folder(&file.path)));
        Ok(files.flat_map(|file| file.ids.clone()).chain(moves.iter().map(|moved| moved.arrival)).collect())
    }

    /// Records what it does as the changes of `undo`. Returns a line for each file that it left alone.
    /// If it takes long, it tells `watcher` how far it has come.
    pub fn undo(
        &self,
        turn: TurnId,
        undo: TurnId,
        only: Option<&str>,
        watcher: Option<&Conversation>,
    ) -> Result<Vec<String>> {
        let editor = self.editor(Some(undo))?;
        let entries = self.visible_edits(turn)?;
        let Some(first) = entries.first() else { return Ok(Vec::new()) };
        for key in BTreeSet::from_iter(entries.iter().map(|entry| entry.change.workspace.as_str())) {
            self.check_present(&Workspace::by_key(self.viewer, key)?)?;
        }
        if self.restores_instructions(&entries) {
            self.watch_memory(undo)?;
        }
        let only = only.map(|name| self.entries_named(turn, name)).transpose()?;
        let total = only.as_ref().map_or(entries.iter().filter(|entry| !entry.is_undone).count(), HashSet::len);
        let done = Cell::new(0);
        let last_told = Cell::new(Instant::now());
        let progress = || {
            done.set(done.get() + 1);
            let is_due = (done.get() == 1 && total >= MANY_FILES) || last_told.get().elapsed() > PROGRESS_EVERY;
            if let Some(to) = watcher
                && is_due
            {
                last_told.set(Instant::now());
                let text = format!("Undoing turn {turn}: {} of {total} files so far.", done.get());
                let _ = self.store.run_blocking(|db| db.send(to, Message::plain(text)));
            }
        };
        let trail = self.store.run_blocking(|db| Trail::after(db, self.viewer, first.id, Some(turn)))?;
        let mut restorer = Restorer::new(&editor, trail, only, &progress)?;
        restorer.take_back(&entries)?;
        let refusals = restorer.refusals;
        drop(editor);
        self.end_memory_watch(undo)?;
        Ok(refusals)
    }
}
