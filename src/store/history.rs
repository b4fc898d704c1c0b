//! The index of the notes' history: what was last seen, which calls are open, and who changed what.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Db, sql::time};
use crate::{
    ids::{Conversation, TaskId},
    timing::Time,
};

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
    pub task: TaskId,
    pub workspace: String,
    /// The one file that it changes, where that is known.
    pub path: Option<PathBuf>,
    pub opened: Time,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub workspace: String,
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// Another turn, or an edit while Evie was down, may have made it.
    pub shared: bool,
    pub undone_by: Option<TaskId>,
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

    pub fn open_call(&self, task: TaskId, workspace: &str, path: Option<&Path>) -> Result<OpenCall> {
        let id = self.insert(
            "INSERT INTO open_calls VALUES (NULL, ?, ?, ?, ?)",
            params![task, workspace, path.map(bytes), self.now_ms()],
        )?;
        Ok(OpenCall { id, task, workspace: workspace.into(), path: path.map(Into::into), opened: self.now })
    }

    pub fn open_calls(&self) -> Result<Vec<OpenCall>> {
        self.rows("SELECT id, task, workspace, path, created FROM open_calls", [], |row| {
            let file = row.get::<_, Option<_>>(3)?.map(path);
            Ok(OpenCall {
                id: row.get(0)?,
                task: row.get(1)?,
                workspace: row.get(2)?,
                path: file,
                opened: time(row, "created")?,
            })
        })
    }

    pub fn close_call(&self, call: &OpenCall) -> Result<()> {
        self.execute("DELETE FROM open_calls WHERE id = ?", [call.id]).map(drop)
    }

    pub fn add_change(&self, task: TaskId, change: &Change) -> Result<()> {
        let Change { workspace, path, old, new, shared, .. } = change;
        let sql = "INSERT INTO changes SELECT NULL, id, conversation, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?
                   FROM tasks WHERE id = ?";
        let row = params![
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
            self.now_ms(),
            task
        ];
        self.execute(sql, row).map(drop)
    }

    /// In the order in which they were made.
    pub fn changes(&self, task: TaskId) -> Result<Vec<Change>> {
        let sql = "SELECT old_mode, old_size, old_blob, old_identity, new_mode, new_size, new_blob, new_identity,
                   workspace, path, shared, undone_by FROM changes WHERE task = ? ORDER BY id";
        self.rows(sql, [task], |row| {
            Ok(Change {
                workspace: row.get("workspace")?,
                path: path(row.get("path")?),
                old: version(row, 0)?,
                new: version(row, 4)?,
                shared: row.get("shared")?,
                undone_by: row.get("undone_by")?,
            })
        })
    }

    /// `undo` has taken back what `task` did to one path. If `task` was an undo, that one is void.
    pub fn mark_undone(&self, task: TaskId, path: &Path, undo: TaskId) -> Result<()> {
        self.execute(
            "UPDATE changes SET undone_by = NULL WHERE undone_by = ? AND path = ?",
            params![task, bytes(path)],
        )?;
        self.execute("UPDATE changes SET undone_by = ? WHERE task = ? AND path = ?", params![undo, task, bytes(path)])
            .map(drop)
    }

    /// The latest turns that changed notes, in one conversation or in all, newest first.
    pub fn changing_turns(&self, conversation: Option<&Conversation>, limit: usize) -> Result<Vec<(TaskId, Time)>> {
        let sql = "SELECT task, max(created) AS created FROM changes WHERE coalesce(conversation = ?, 1)
                   GROUP BY task ORDER BY max(id) DESC LIMIT ?";
        self.rows(sql, params![conversation, limit], |row| Ok((row.get("task")?, time(row, "created")?)))
    }

    pub fn conversation_of_changes(&self, task: TaskId) -> Result<Option<Conversation>> {
        Ok(self.column("SELECT conversation FROM changes WHERE task = ? LIMIT 1", [task])?.pop())
    }

    pub fn forget_changes(&self, task: TaskId) -> Result<()> {
        self.execute("DELETE FROM changes WHERE task = ?", [task]).map(drop)
    }

    /// Forgets old turns whole, and returns them.
    pub fn prune_changes(&self, age: Duration) -> Result<Vec<TaskId>> {
        let old = self.column("SELECT task FROM changes GROUP BY task HAVING max(created) < ?", [self.ago_ms(age)])?;
        old.iter().try_for_each(|task| self.forget_changes(*task))?;
        Ok(old)
    }

    pub fn blobs_in_use(&self) -> Result<HashSet<[u8; 20]>> {
        let sql = "SELECT * FROM (SELECT blob FROM note_files UNION ALL SELECT old_blob FROM changes
                   UNION ALL SELECT new_blob FROM changes) WHERE blob IS NOT NULL";
        Ok(self.column(sql, [])?.into_iter().collect())
    }
}
