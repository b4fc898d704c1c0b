//! Takes a turn's file changes back.

use std::{
    cell::Cell,
    collections::{BTreeSet, HashSet},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::changes::{FileChange, UNKNOWN};
use crate::{
    domain::{conversation::Conversation, ids::TurnId, message::Message, setup::agent::DEFAULT_AGENT},
    notes::{handle::Notes, memory, workspace::Workspace},
};

const MANY_FILES: usize = 1000;
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

impl Notes<'_> {
    /// Whether it would put back an instruction file as a marked turn had left it.
    fn restores_outside_instructions(&self, files: &[FileChange]) -> Result<bool> {
        let real: HashSet<_> = self.config.all_agents().flat_map(memory::real_paths).map(|(_, path)| path).collect();
        let may_be_one = |file: &&FileChange| {
            memory::FILES.iter().any(|name| file.path.ends_with(name))
                || real.iter().any(|real| real.ends_with(&file.path))
        };
        for file in files.iter().filter(may_be_one) {
            let Some(blob) = file.old.and_then(|old| old.blob) else { continue };
            if self.store.run_blocking(|db| db.was_written_by_marked_turn(&file.path, blob))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Records what it does as the changes of `undo`. Returns a line for each file that it left alone.
    /// If it takes long, it tells `watcher` how far it has come.
    pub fn undo(&self, turn: TurnId, undo: TurnId, watcher: Option<&Conversation>) -> Result<Vec<String>> {
        let lock = self.lock();
        let mut files = self.file_changes(turn)?;
        files.retain(|file| !file.is_undone());
        let workspaces: BTreeSet<_> = files.iter().map(|file| file.workspace.as_str()).collect();
        for key in workspaces {
            self.check_present(&Workspace::by_key(self.config, key)?)?;
        }

        let mut call = None;
        if self.restores_outside_instructions(&files)? {
            // While a call is open, nothing releases the hold.
            call = Some(self.store.run_blocking(|db| db.open_call(undo, DEFAULT_AGENT, Some(Path::new(UNKNOWN))))?);
            self.hold_memory()?;
        }
        let total = files.len();
        let done = Cell::new(0);
        let last_told = Cell::new(Instant::now());
        let progress = || {
            done.set(done.get() + 1);
            let is_due = (done.get() == 1 && total >= MANY_FILES) || last_told.get().elapsed() > PROGRESS_EVERY;
            if let Some(to) = watcher.filter(|_| is_due) {
                last_told.set(Instant::now());
                let text = format!("Undoing turn {turn}: {} of {total} files so far.", done.get());
                let _ = self.store.run_blocking(|db| db.send(to, Message::plain(text)));
            }
        };
        // The files are synced one by one. Their records reach the disk with the reply.
        let refusals = Notes { store: &self.store.unsynced(), ..*self }.take_back(files, turn, undo, &progress);
        if let Some(call) = call {
            self.store.run_retrying_blocking(|db| db.close_call(&call))?;
        }
        let refusals = refusals?;
        drop(lock);
        self.release_memory()?;
        Ok(refusals)
    }
}
