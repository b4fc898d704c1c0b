//! The index of the notes' history: what was last seen, which calls are open, and who changed what.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Db, sql::time};
use crate::domain::{ids::TurnId, timing::Time};

/// A file, link or directory at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version {
    /// `st_mode`: the kind and the permissions.
    pub mode: u32,
    pub size: u64,
    /// The id of the content in the repository, where it is kept.
    pub blob: Option<[u8; 20]>,
    /// Where the content is not kept: a hash of its metadata that a move does not change. Else 0.
    pub identity: i64,
}

impl Version {
    pub fn is_file(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFREG
    }

    pub fn is_link(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFLNK
    }

    pub fn is_dir(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFDIR
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seen {
    pub version: Version,
    /// A hash of the file's metadata. While it stays the same, the file need not be read.
    pub stamp: i64,
}

#[derive(Clone, Debug)]
pub struct OpenCall {
    pub id: i64,
    pub turn: TurnId,
    pub workspace: String,
    /// The one file that it changes, where that is known.
    pub path: Option<PathBuf>,
    pub opened: Time,
}

#[derive(Clone, Debug)]
pub struct FileEdit {
    pub workspace: String,
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// Another turn, or an edit while Evie was down, may have made it.
    pub shared: bool,
    pub undone_by: Option<TurnId>,
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// Mode, size, blob and identity, from column `first` on.
fn version(row: &Row, first: usize) -> rusqlite::Result<Option<Version>> {
    let Some(mode) = row.get(first)? else { return Ok(None) };
    Ok(Some(Version { mode, size: row.get(first + 1)?, blob: row.get(first + 2)?, identity: row.get(first + 3)? }))
}

/// A place among the recorded changes. It takes both numbers, because that of a removed edit is used again.
#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct EditMark {
    edit: i64,
    turn: i64,
}

impl Db<'_> {
    /// The whole workspace, or the paths in `only`. A string hashes much faster than a path.
    pub fn seen(&self, workspace: &str, only: Option<&[&Path]>) -> Result<HashMap<OsString, Seen>> {
        let read = |row: &Row| {
            let version = Version { mode: row.get(1)?, size: row.get(2)?, blob: row.get(3)?, identity: row.get(4)? };
            Ok((OsString::from_vec(row.get(0)?), Seen { version, stamp: row.get(5)? }))
        };
        let all = "SELECT path, mode, size, blob, identity, stamp FROM note_files WHERE workspace = ?";
        let Some(only) = only else { return Ok(self.rows(all, [workspace], read)?.into_iter().collect()) };
        let one = format!("{all} AND path = ?");
        only.iter().filter_map(|path| self.row(&one, params![workspace, bytes(path)], read).transpose()).collect()
    }

    pub fn set_seen(&self, workspace: &str, path: &Path, seen: Option<Seen>) -> Result<()> {
        match seen {
            Some(Seen { version: Version { mode, size, blob, identity }, stamp }) => self.execute(
                "REPLACE INTO note_files VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![workspace, bytes(path), mode, size, blob, identity, stamp],
            ),
            None => {
                self.execute("DELETE FROM note_files WHERE workspace = ? AND path = ?", params![workspace, bytes(path)])
            }
        }
        .map(drop)
    }

    pub fn open_call(&self, turn: TurnId, workspace: &str, path: Option<&Path>) -> Result<OpenCall> {
        let id = self.insert(
            "INSERT INTO open_calls VALUES (NULL, ?, ?, ?, ?)",
            params![turn, workspace, path.map(bytes), self.now_ms()],
        )?;
        Ok(OpenCall { id, turn, workspace: workspace.into(), path: path.map(Into::into), opened: self.now })
    }

    pub fn open_calls(&self) -> Result<Vec<OpenCall>> {
        self.rows("SELECT id, turn, workspace, path, created FROM open_calls", [], |row| {
            let file = row.get::<_, Option<_>>(3)?.map(path);
            Ok(OpenCall {
                id: row.get(0)?,
                turn: row.get(1)?,
                workspace: row.get(2)?,
                path: file,
                opened: time(row, "created")?,
            })
        })
    }

    pub fn close_call(&self, call: &OpenCall) -> Result<()> {
        self.execute("DELETE FROM open_calls WHERE id = ?", [call.id]).map(drop)
    }

    pub fn add_file_edit(&self, turn: TurnId, change: &FileEdit) -> Result<()> {
        let FileEdit { workspace, path, old, new, shared, .. } = change;
        if !self.note_change(turn)? {
            return Ok(());
        }
        let sql = "INSERT INTO file_changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)";
        let row = params![
            turn,
            workspace,
            bytes(path),
            old.map(|old| old.mode),
            old.map(|old| old.size),
            old.and_then(|old| old.blob),
            old.map(|old| old.identity),
            new.map(|new| new.mode),
            new.map(|new| new.size),
            new.and_then(|new| new.blob),
            new.map(|new| new.identity),
            shared,
            self.now_ms()
        ];
        self.execute(sql, row).map(drop)
    }

    /// In the order in which they were made.
    pub fn file_edits(&self, turn: TurnId) -> Result<Vec<FileEdit>> {
        let sql = "SELECT old_mode, old_size, old_blob, old_identity, new_mode, new_size, new_blob, new_identity,
                   workspace, path, shared, undone_by FROM file_changes WHERE turn = ? ORDER BY id";
        self.rows(sql, [turn], |row| {
            Ok(FileEdit {
                workspace: row.get("workspace")?,
                path: path(row.get("path")?),
                old: version(row, 0)?,
                new: version(row, 4)?,
                shared: row.get("shared")?,
                undone_by: row.get("undone_by")?,
            })
        })
    }

    /// The turns that have changed files in `workspace` since `mark`, oldest first, and the mark for next time.
    pub fn turns_with_edits_after(&self, workspace: &str, mark: EditMark) -> Result<(Vec<TurnId>, EditMark)> {
        let sql = "SELECT DISTINCT turn FROM file_changes WHERE workspace = ? AND (id > ? OR turn > ?) ORDER BY turn";
        let turns = self.column(sql, params![workspace, mark.edit, mark.turn])?;
        let newest = "SELECT coalesce(max(id), 0), coalesce(max(turn), 0) FROM file_changes";
        let next = self.row(newest, [], |row| Ok(EditMark { edit: row.get(0)?, turn: row.get(1)? }))?;
        Ok((turns, next.unwrap_or_default()))
    }

    /// `undo` has taken back what `turn` did to one path. If `turn` was an undo, that one is void.
    pub fn mark_undone(&self, turn: TurnId, path: &Path, undo: TurnId) -> Result<()> {
        self.execute(
            "UPDATE file_changes SET undone_by = NULL WHERE undone_by = ? AND path = ?",
            params![turn, bytes(path)],
        )?;
        self.execute(
            "UPDATE file_changes SET undone_by = ? WHERE turn = ? AND path = ?",
            params![undo, turn, bytes(path)],
        )
        .map(drop)
    }

    /// Only tasks count: an undo just puts back what they wrote.
    pub fn was_written_by_marked_turn(&self, path: &Path, blob: [u8; 20]) -> Result<bool> {
        let sql = "SELECT count(*) FROM file_changes JOIN tasks ON tasks.id = turn WHERE path = ? AND new_blob = ?
                   AND trust != 'own'";
        Ok(self.count(sql, params![bytes(path), blob])? > 0)
    }

    /// How many of the turn's changes are undone, and how many it has.
    pub fn undo_progress(&self, turn: TurnId) -> Result<(usize, usize)> {
        let sql = "SELECT count(undone_by), count(*) FROM file_changes WHERE turn = ?";
        Ok(self.row(sql, [turn], |row| row.try_into())?.unwrap_or_default())
    }

    pub fn blobs_in_use(&self) -> Result<HashSet<[u8; 20]>> {
        let sql = "SELECT * FROM (SELECT blob FROM note_files UNION ALL SELECT old_blob FROM file_changes
                   UNION ALL SELECT new_blob FROM file_changes) WHERE blob IS NOT NULL";
        Ok(self.column(sql, [])?.into_iter().collect())
    }
}
