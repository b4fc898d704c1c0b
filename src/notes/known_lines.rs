//! Keeps an agent's `write` from erasing lines that it has never seen.

use std::{collections::HashMap, os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;
use chrono::{DateTime, TimeDelta};

use super::{Notes, Workspace, edit::Present};
use crate::{domain::ids::TurnId, sys::text};

/// One session of an agent, during one turn.
#[derive(Clone)]
pub struct Reader {
    pub session: String,
    pub turn: TurnId,
}

fn hash(line: &str) -> u64 {
    crate::sys::hash::short(line.trim()).cast_unsigned()
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim().is_empty())
}

fn hashes(content: &[u8]) -> Vec<u64> {
    lines(&text::decode_file(content)).map(hash).collect()
}

fn counts(hashes: &[u64]) -> HashMap<u64, usize> {
    let mut counts = HashMap::new();
    hashes.iter().for_each(|hash| *counts.entry(*hash).or_default() += 1);
    counts
}

/// Each as often as the list that has it more often.
fn union(one: &[u64], other: &[u64]) -> HashMap<u64, usize> {
    let mut all = counts(one);
    for (hash, count) in counts(other) {
        all.entry(hash).and_modify(|most| *most = count.max(*most)).or_insert(count);
    }
    all
}

impl Notes<'_> {
    /// The reader knows of the lines of these texts, and of no others in that file.
    pub fn remember_lines(&self, reader: &Reader, real: &Path, texts: [&[u8]; 2]) -> Result<()> {
        let Some((workspace, path)) = Workspace::holding(self.config, real)? else { return Ok(()) };
        let [one, other] = texts.map(hashes);
        let known =
            Vec::from_iter(union(&one, &other).into_iter().flat_map(|(hash, count)| std::iter::repeat_n(hash, count)));
        self.store.unsynced().run_blocking(|db| db.set_known_lines(&reader.session, &workspace.key, path, &known))
    }

    /// It has read a part of the file, so it knows no more than before.
    pub fn remember_a_glimpse(&self, reader: &Reader, real: &Path) -> Result<()> {
        let Some((workspace, path)) = Workspace::holding(self.config, real)? else { return Ok(()) };
        self.store.unsynced().run_blocking(|db| {
            let known = db.known_lines(&reader.session, &workspace.key, path)?.unwrap_or_default();
            db.set_known_lines(&reader.session, &workspace.key, path, &known)
        })
    }

    /// For a file that is not there: whether the reader knows lines of it, and somebody else has moved it.
    pub fn has_moved_under(&self, reader: &Reader, real: &Path) -> Result<bool> {
        let Some((workspace, path)) = Workspace::holding(self.config, real)? else { return Ok(false) };
        let known = self.store.run_blocking(|db| db.known_lines(&reader.session, &workspace.key, path))?;
        Ok(known.is_some_and(|known| !known.is_empty()) && self.moved_away(real, Some(reader.turn))?.is_some())
    }

    /// The lines that are there now, that `new` lacks, and that have come since the reader looked.
    pub fn lines_at_risk(&self, reader: &Reader, real: &Path, present: &Present, new: &[u8]) -> Result<Vec<String>> {
        let holder = Workspace::holding(self.config, real)?;
        let Some(((workspace, path), now)) = holder.zip(present.bytes().filter(|bytes| !bytes.contains(&0))) else {
            return Ok(Vec::new());
        };
        let known = match self.store.run_blocking(|db| db.known_lines(&reader.session, &workspace.key, path))? {
            Some(known) => known,
            // It may have looked with the shell.
            None if self.has_changed_under(reader, real, present)? => Vec::new(),
            None => return Ok(Vec::new()),
        };
        let mut safe = union(&known, &hashes(new));
        let is_at_risk = |line: &&str| match safe.get_mut(&hash(line)) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => true,
        };
        Ok(lines(&text::decode_file(now)).filter(is_at_risk).map(Into::into).collect())
    }

    /// Whether somebody else has changed the file since the reader could first have seen it.
    fn has_changed_under(&self, reader: &Reader, real: &Path, present: &Present) -> Result<bool> {
        let found = real.symlink_metadata()?;
        let changed = DateTime::from_timestamp(found.mtime(), found.mtime_nsec() as u32).unwrap_or_default();
        let since = self.store.run_blocking(|db| db.first_tool_use(&reader.session))?;
        // It is stored in whole milliseconds.
        let since = since.map(|since| since + TimeDelta::milliseconds(1));
        let is_later = since.is_some_and(|since| (since..self.store.now() + TimeDelta::seconds(1)).contains(&changed));
        let Some((workspace, path)) = Workspace::holding(self.config, real)?.filter(|_| is_later) else {
            return Ok(false);
        };
        let edits = self.store.run_blocking(|db| db.edits_of(&workspace.key, path))?;
        let own = edits.first().filter(|edit| edit.turn == reader.turn);
        Ok(!own.map_or(Ok(false), |edit| present.is(edit.change.new))?)
    }
}
