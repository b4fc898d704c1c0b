//! The journal's entries for files.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        files::history::store::{Version, bytes, path},
        ids::TurnId,
        journal::entries::{self, Change, Entry},
        store::Db,
    },
    sys::timing::Time,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileEdit {
    pub workspace: String,
    /// A path need not be text, so each has a column of its own.
    #[serde(skip)]
    pub path: PathBuf,
    /// Where the file or folder was before. For a move by a command, this is worked out when the turn ends.
    #[serde(skip)]
    pub moved_from: Option<PathBuf>,
    pub old: Option<Version>,
    pub new: Option<Version>,
    #[serde(default)]
    pub how: How,
    /// Another turn, or an edit while Evie was down, may have made it.
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    #[default]
    Replaced,
    /// The versions hold no more than what was added, so that a long log does not fill the history.
    Appended,
    /// It has no versions: whatever is at `moved_from` changes places.
    Renamed,
    /// A move together with its links. The entries that follow it and are `LinksMended` belong to it.
    RenamedWithLinks,
    /// Without a rename before it, it follows a move in another turn.
    LinksMended,
}

impl Change for FileEdit {
    const KIND: &str = "file";

    fn subject(&self) -> Vec<u8> {
        bytes(&self.path).into()
    }
}

impl FileEdit {
    pub fn is_rename(&self) -> bool {
        matches!(self.how, How::Renamed | How::RenamedWithLinks)
    }
}

/// A place among the recorded changes.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct EditMark {
    edit: i64,
}

fn file_entry(row: &Row) -> rusqlite::Result<Entry<FileEdit>> {
    let mut entry = entries::entry::<FileEdit>(row)?;
    entry.change.path = path(row.get("subject")?);
    entry.change.moved_from = row.get::<_, Option<_>>("moved_from")?.map(path);
    Ok(entry)
}

impl Db<'_> {
    pub fn set_moved_from(&self, entry: i64, from: &Path) -> Result<()> {
        self.execute("UPDATE journal SET moved_from = ? WHERE id = ?", params![bytes(from), entry]).map(drop)
    }

    /// Those that are done, in the order in which they were made.
    pub fn file_edits(&self, turn: TurnId) -> Result<Vec<Entry<FileEdit>>> {
        self.rows("SELECT * FROM journal WHERE turn = ? AND kind = 'file' AND is_done ORDER BY id", [turn], file_entry)
    }

    pub fn intended_file_edits(&self) -> Result<Vec<Entry<FileEdit>>> {
        self.rows("SELECT * FROM journal WHERE NOT is_done AND kind = 'file' ORDER BY id", [], file_entry)
    }

    /// Oldest first.
    pub fn moves_after(&self, entry: i64) -> Result<Vec<Entry<FileEdit>>> {
        let sql = "SELECT * FROM journal WHERE moved_from IS NOT NULL AND id > ? AND is_done ORDER BY id";
        self.rows(sql, [entry], file_entry)
    }

    /// Newest first.
    pub fn edits_of(&self, workspace: &str, file: &Path) -> Result<Vec<Entry<FileEdit>>> {
        let sql = "SELECT * FROM journal WHERE subject = ? AND kind = 'file' AND change ->> 'workspace' = ? AND is_done
                   ORDER BY id DESC";
        self.rows(sql, params![bytes(file), workspace], file_entry)
    }

    /// How many events led to the last change of this file, if Evie made one since `time`.
    pub fn hops_of_edit(&self, workspace: &str, file: &Path, time: Time) -> Result<u32> {
        let sql = "SELECT hops FROM journal JOIN receipts USING (turn)
                   WHERE subject = ? AND kind = 'file' AND change ->> 'workspace' = ? AND changed >= ?
                   ORDER BY journal.id DESC LIMIT 1";
        Ok(self.column(sql, params![bytes(file), workspace, time.timestamp_millis()])?.pop().unwrap_or(0))
    }

    /// The turns that have changed files in `workspace` since `mark`, oldest first, and the mark for next time.
    pub fn turns_with_edits_after(&self, workspace: &str, mark: EditMark) -> Result<(Vec<TurnId>, EditMark)> {
        let sql = "SELECT DISTINCT turn FROM journal WHERE id > ? AND kind = 'file' AND change ->> 'workspace' = ? ORDER BY turn";
        Ok((self.column(sql, params![mark.edit, workspace])?, EditMark { edit: self.newest_entry()? }))
    }

    /// Oldest first, and also those that are only intended.
    pub fn file_edits_after(&self, entry: i64) -> Result<Vec<Entry<FileEdit>>> {
        self.rows("SELECT * FROM journal WHERE id > ? AND kind = 'file' ORDER BY id", [entry], file_entry)
    }

    pub fn blobs_in_use(&self) -> Result<HashSet<[u8; 20]>> {
        let sql = "SELECT * FROM (SELECT blob FROM note_files
                   UNION ALL SELECT unhex(change ->> '$.old.blob') FROM journal WHERE kind = 'file'
                   UNION ALL SELECT unhex(change ->> '$.new.blob') FROM journal WHERE kind = 'file')
                   WHERE blob IS NOT NULL";
        Ok(self.column(sql, [])?.into_iter().collect())
    }

    /// Those of the files without a blob that some change has replaced.
    pub fn identities_in_use(&self) -> Result<HashSet<i64>> {
        let sql = "SELECT change ->> '$.old.identity' AS identity FROM journal WHERE kind = 'file' AND identity != 0";
        Ok(self.column(sql, [])?.into_iter().collect())
    }
}
