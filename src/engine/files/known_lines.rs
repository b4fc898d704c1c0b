//! Keeps an agent's `write` from taking back changes that it has never seen.

use std::{collections::HashMap, os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;
use chrono::{DateTime, TimeDelta};

use super::{edit::present::Present, handle::Notes, workspace::Workspace};
use crate::{
    engine::ids::TurnId,
    sys::{hash, text},
};

/// One session of an agent, during one turn.
#[derive(Clone)]
pub struct Reader {
    pub session: String,
    pub turn: TurnId,
}

/// What a `write` would take back, of all that has been done to the file since the reader looked.
#[derive(Debug, Default, PartialEq)]
pub struct Unseen {
    /// Lines that have come, and that it lacks.
    pub added: Vec<String>,
    /// Lines that have gone, and that it has.
    pub removed: Vec<String>,
    pub is_reordered: bool,
}

fn hash(line: &str) -> u64 {
    hash::short(line.trim_end()).cast_unsigned()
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

impl Unseen {
    fn between(known: &[u64], now: &[u8], new: &[u8]) -> Self {
        let (now_hashes, new_hashes) = (hashes(now), hashes(new));
        let [in_known, in_now, in_new] = [known, &now_hashes, &new_hashes].map(counts);
        let count = |counts: &HashMap<u64, usize>, hash: u64| counts.get(&hash).copied().unwrap_or(0);
        // Each line of a text beyond the first `allowed` that read the same.
        let beyond = |content: &[u8], allowed: &dyn Fn(u64) -> usize| {
            let mut met = HashMap::<_, usize>::new();
            let is_beyond = |line: &&str| {
                let met = met.entry(hash(line)).or_default();
                *met += 1;
                *met > allowed(hash(line))
            };
            Vec::from_iter(lines(&text::decode_file(content)).filter(is_beyond).map(String::from))
        };
        let unless_gone = |it| if count(&in_now, it) < count(&in_known, it) { count(&in_now, it) } else { usize::MAX };
        let is_in_each_once = |it: &&u64| [&in_known, &in_now, &in_new].iter().all(|counts| count(counts, **it) == 1);
        let is_in_present_order =
            |all: &[u64]| all.iter().filter(is_in_each_once).eq(now_hashes.iter().filter(is_in_each_once));
        Self {
            added: beyond(now, &|it| count(&in_known, it).max(count(&in_new, it))),
            removed: beyond(new, &unless_gone),
            is_reordered: !is_in_present_order(known) && !is_in_present_order(&new_hashes),
        }
    }
}

impl Notes<'_> {
    /// The reader knows the file as this text.
    pub fn remember_lines(&self, reader: &Reader, real: &Path, content: &[u8]) -> Result<()> {
        let Some((workspace, path)) = Workspace::holding(self.viewer, real)? else { return Ok(()) };
        let known = hashes(content);
        self.store.unsynced().run_blocking(|db| db.set_known_lines(&reader.session, &workspace.key, path, &known))
    }

    /// It has read a part of the file, so it knows no more than before.
    pub fn remember_a_glimpse(&self, reader: &Reader, real: &Path) -> Result<()> {
        let Some((workspace, path)) = Workspace::holding(self.viewer, real)? else { return Ok(()) };
        self.store.unsynced().run_blocking(|db| {
            let known = db.known_lines(&reader.session, &workspace.key, path)?.unwrap_or_default();
            db.set_known_lines(&reader.session, &workspace.key, path, &known)
        })
    }

    /// For a file that is not there: whether the reader knows lines of it, and somebody else has moved it.
    pub fn has_moved_under(&self, reader: &Reader, real: &Path) -> Result<bool> {
        let Some((workspace, path)) = Workspace::holding(self.viewer, real)? else { return Ok(false) };
        let known = self.store.run_blocking(|db| db.known_lines(&reader.session, &workspace.key, path))?;
        Ok(known.is_some_and(|known| !known.is_empty()) && self.moved_away(real, Some(reader.turn))?.is_some())
    }

    /// What writing `new` would take back unawares.
    pub fn unseen(&self, reader: &Reader, real: &Path, present: &Present, new: &[u8]) -> Result<Unseen> {
        let holder = Workspace::holding(self.viewer, real)?;
        let now = if present.found.is_none() { Some(b"".as_slice()) } else { present.bytes() };
        let Some(((workspace, path), now)) = holder.zip(now.filter(|bytes| !bytes.contains(&0))) else {
            return Ok(Unseen::default());
        };
        let known = match self.store.run_blocking(|db| db.known_lines(&reader.session, &workspace.key, path))? {
            Some(known) => known,
            // It may have looked with the shell.
            None if present.found.is_some() && self.has_changed_under(reader, real, present)? => Vec::new(),
            None => return Ok(Unseen::default()),
        };
        let unseen = Unseen::between(&known, now, new);
        // A new list under an old name may well have the old one's heading.
        let is_begun_anew = present.found.is_none() && 2 * unseen.removed.len() <= known.len();
        Ok(if is_begun_anew { Unseen::default() } else { unseen })
    }

    /// Whether somebody else has changed the file since the reader could first have seen it.
    fn has_changed_under(&self, reader: &Reader, real: &Path, present: &Present) -> Result<bool> {
        let found = real.symlink_metadata()?;
        let changed = DateTime::from_timestamp(found.mtime(), found.mtime_nsec() as u32).unwrap_or_default();
        let since = self.store.run_blocking(|db| db.first_tool_use(&reader.session))?;
        // It is stored in whole milliseconds.
        let since = since.map(|since| since + TimeDelta::milliseconds(1));
        let is_later = since.is_some_and(|since| (since..self.store.now() + TimeDelta::seconds(1)).contains(&changed));
        if !is_later {
            return Ok(false);
        }
        let Some((workspace, path)) = Workspace::holding(self.viewer, real)? else {
            return Ok(false);
        };
        let edits = self.store.run_blocking(|db| db.edits_of(&workspace.key, path))?;
        let own = edits.first().filter(|edit| edit.turn == reader.turn);
        Ok(!own.map_or(Ok(false), |edit| present.is(edit.change.new))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_others_did_and_the_new_text_takes_back_is_unseen() {
        let spread = |letters: &str| String::from_iter(letters.chars().flat_map(|letter| [letter, '\n'])).into_bytes();
        for (known, now, new, added, removed, is_reordered) in [
            ("abc", "abc", "cx", "", "", false),
            ("ab", "abc", "abx", "c", "", false),
            ("ab", "aba", "abx", "a", "", false),
            ("ab", "b", "abx", "", "a", false),
            ("aba", "ab", "abax", "", "a", false),
            ("ab", "Ab", "abx", "A", "a", false),
            ("ab", "bc", "bcx", "", "", false),
            ("abc", "cab", "abcx", "", "", true),
            ("abc", "cab", "cabx", "", "", false),
            ("abc", "cab", "ab", "", "", false),
        ] {
            let unseen = Unseen::between(&hashes(&spread(known)), &spread(now), &spread(new));
            let found = (unseen.added.concat(), unseen.removed.concat(), unseen.is_reordered);
            assert_eq!(found, (added.into(), removed.into(), is_reordered), "{known} {now} {new}");
        }
    }
}
