//! Conflict copies: telling the owner of each once, and keeping one side.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::commands::ConflictButton;
use crate::{
    engine::{
        failure::Advice,
        files::{
            edit::present::{Present, Wanted},
            handle::Notes,
        },
        journal::act::Act,
        log::message::{Button, Message},
        people,
        store::facts::Fact,
    },
    features::git::{original, shown},
    sys::{diff::hunks, hash::sha256, safe_fs, text},
};

const MAX_TOLD: usize = 10;
const MAX_BYTES: u64 = 100_000_000;
const MAX_DIFF_CHARS: usize = 1500;

fn question(root: &Path, copy: &Path) -> Option<Message> {
    let note = original(copy)?;
    let read = |path: &Path| safe_fs::read(&root.join(path), MAX_BYTES).ok();
    let message = Message::plain(format!(
        "{} was changed both here and on another device, in ways that I cannot merge. Nothing is lost: it now has \
         the other device's version, and the one from here is in {}.",
        shown(&note),
        shown(copy)
    ));
    // One of them may be a folder or a link.
    let Some((theirs, ours)) = read(&note).zip(read(copy)) else {
        return Some(message.and_plain("Remove the one that you do not want."));
    };
    let conflict = Conflict { note, copy: copy.into(), note_digest: sha256(&theirs), copy_digest: sha256(&ours) };
    let button =
        |label: &str, resolution| Button::new(label, ConflictButton::Conflict(Box::new(conflict.clone()), resolution));
    let keep =
        [button("Keep the other device's", Resolution::Theirs), button("Keep the one from here", Resolution::Ours)];
    Some(match hunks(&theirs, &ours).unwrap_or_default() {
        diff if diff.is_empty() => message.and_buttons(keep),
        diff => message
            .and_plain("Lines with - are the other device's, and lines with + are from here.")
            .and_code("diff", text::clip(&text::visible(&diff), MAX_DIFF_CHARS))
            .and_buttons(keep)
            .and_buttons([button("Merge them", Resolution::Merge)]),
    })
}

/// `copies` are all that the notes have now. Going by the files, and not by the merge, a kill hides none.
pub fn tell_of_conflicts(notes: Notes, copies: BTreeSet<PathBuf>) -> Result<()> {
    let copies: BTreeSet<_> = copies.into_iter().filter(|copy| copy.to_str().is_some()).collect();
    let told: BTreeSet<PathBuf> = notes.store.run_blocking(|db| db.fact(&told_conflicts()))?.unwrap_or_default();
    if told == copies {
        return Ok(());
    }
    let root = safe_fs::real_path(&notes.viewer.notes_dir)?;
    let new: Vec<_> = copies.difference(&told).collect();
    let mut messages: Vec<_> = new.iter().take(MAX_TOLD).filter_map(|copy| question(&root, copy)).collect();
    if new.len() > MAX_TOLD {
        let more = text::count(new.len() - MAX_TOLD, "more file");
        messages.push(Message::plain(format!("The same goes for {more}. Look for \"(conflict\" in their names.")));
    }
    notes.store.run_blocking(|db| {
        let Some(owner) = people::owner(db, &notes.viewer.config)? else { return Ok(()) };
        messages.into_iter().try_for_each(|message| db.send(&owner, message).map(drop))?;
        db.set_fact(&told_conflicts(), &copies)
    })
}

/// Keeps one side, if the other is still what the owner was shown.
pub fn keep_side(notes: Notes, act: &Act, conflict: &Conflict, keeps_copy: bool) -> Result<()> {
    let root = safe_fs::real_path(&notes.viewer.notes_dir)?;
    let (note, copy) = (root.join(&conflict.note), root.join(&conflict.copy));
    notes.act(act, |editor| {
        let gone = |path: &Path| Advice(format!("{} is gone, so there is nothing left to choose.", shown(path)));
        let edited = |path: &Path| {
            Advice(format!("{} has been edited since. Have me merge the two, or do it by hand.", shown(path)))
        };
        let ours = safe_fs::read(&copy, MAX_BYTES).map_err(|_| gone(&conflict.copy))?;
        let theirs = safe_fs::read(&note, MAX_BYTES).map_err(|_| gone(&conflict.note))?;
        // A file that is too large to be at hand has been read just now.
        let check = |present: &Present, read: &[u8], path: &Path| match present.bytes().is_none_or(|now| now == read) {
            true => Ok(()),
            false => Err(edited(path)),
        };
        let (dropped, is_as_shown) = match keeps_copy {
            true => (&conflict.note, sha256(&theirs) == conflict.note_digest),
            false => (&conflict.copy, sha256(&ours) == conflict.copy_digest),
        };
        ensure!(is_as_shown || ours == theirs, edited(dropped));
        if keeps_copy {
            editor.change(&note, |present| {
                Ok(check(present, &theirs, &conflict.note).map(|()| Wanted::bytes(&*ours))?)
            })?;
        }
        editor.change(&copy, |present| Ok(check(present, &ours, &conflict.copy).map(|()| Wanted::Gone)?))?;
        editor.remove_empty_folders(&root, &copy)
    })
}

/// The conflict copies in the notes that the owner has been told of.
fn told_conflicts() -> Fact<BTreeSet<PathBuf>> {
    Fact::new("sync/conflicts")
}

/// A note that a sync could not merge, and its copy. Both paths are in the notes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub note: PathBuf,
    pub copy: PathBuf,
    /// So that a press drops only what its message showed.
    pub note_digest: String,
    pub copy_digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Theirs,
    Ours,
    Merge,
}
