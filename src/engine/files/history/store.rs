//! The index of the notes' history: what was last seen, and which calls are open.

use std::{
    collections::HashMap,
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        ids::TurnId,
        store::{Db, sql::time},
    },
    sys::timing::Time,
};

/// A file, link or directory at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// `st_mode`: the kind and the permissions.
    pub mode: u32,
    pub size: u64,
    /// The id of the content in the repository, where it is kept.
    #[serde(with = "as_hex")]
    pub blob: Option<[u8; 20]>,
    /// Where the content is not kept: a hash of its metadata that a move does not change. Else 0.
    pub identity: i64,
}

mod as_hex {
    use hex::FromHex;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(blob: &Option<[u8; 20]>, out: S) -> Result<S::Ok, S::Error> {
        blob.map(hex::encode).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<[u8; 20]>, D::Error> {
        Option::<String>::deserialize(from)?.map(FromHex::from_hex).transpose().map_err(D::Error::custom)
    }
}

impl Version {
    /// One of which only the mode is known.
    pub fn unkept(mode: u32) -> Self {
        Self { mode, size: 0, blob: None, identity: 0 }
    }

    /// Whether it is a file whose content is in the history, to be compared and merged.
    pub fn has_content(&self) -> bool {
        self.is_file() && self.blob.is_some()
    }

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
pub struct ScannedFile {
    pub version: Version,
    /// A hash of the file's metadata. While it stays the same, the file need not be read.
    pub stamp: i64,
}

/// A command, or another call that may change any file of a workspace.
#[derive(Clone, Debug)]
pub struct OpenCall {
    pub id: i64,
    pub turn: TurnId,
    pub workspace: String,
    pub opened: Time,
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

impl Db<'_> {
    /// The whole workspace, or the paths in `only`. A string hashes much faster than a path.
    pub fn seen(&self, workspace: &str, only: Option<&[&Path]>) -> Result<HashMap<OsString, ScannedFile>> {
        let read = |row: &Row| {
            let version = Version { mode: row.get(1)?, size: row.get(2)?, blob: row.get(3)?, identity: row.get(4)? };
            Ok((OsString::from_vec(row.get(0)?), ScannedFile { version, stamp: row.get(5)? }))
        };
        let all = "SELECT path, mode, size, blob, identity, stamp FROM note_files WHERE workspace = ?";
        let Some(only) = only else { return Ok(self.rows(all, [workspace], read)?.into_iter().collect()) };
        let one = format!("{all} AND path = ?");
        only.iter().filter_map(|path| self.row(&one, params![workspace, bytes(path)], read).transpose()).collect()
    }

    pub fn set_seen(&self, workspace: &str, path: &Path, seen: Option<ScannedFile>) -> Result<()> {
        match seen {
            Some(ScannedFile { version: Version { mode, size, blob, identity }, stamp }) => self.execute(
                "REPLACE INTO note_files VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![workspace, bytes(path), mode, size, blob, identity, stamp],
            ),
            None => {
                self.execute("DELETE FROM note_files WHERE workspace = ? AND path = ?", params![workspace, bytes(path)])
            }
        }
        .map(drop)
    }

    /// The regular files whose content is not kept, the largest first.
    pub fn unkept_files(&self, workspace: &str) -> Result<Vec<PathBuf>> {
        let sql =
            "SELECT path FROM note_files WHERE workspace = ? AND blob IS NULL AND mode & ? = ? ORDER BY size DESC";
        Ok(self.column(sql, params![workspace, libc::S_IFMT, libc::S_IFREG])?.into_iter().map(path).collect())
    }

    pub fn open_call(&self, turn: TurnId, workspace: &str) -> Result<OpenCall> {
        let id =
            self.insert("INSERT INTO open_calls VALUES (NULL, ?, ?, ?)", params![turn, workspace, self.now_ms()])?;
        Ok(OpenCall { id, turn, workspace: workspace.into(), opened: self.now })
    }

    pub fn open_calls(&self) -> Result<Vec<OpenCall>> {
        self.rows("SELECT id, turn, workspace, created FROM open_calls", [], |row| {
            Ok(OpenCall { id: row.get(0)?, turn: row.get(1)?, workspace: row.get(2)?, opened: time(row, "created")? })
        })
    }

    pub fn close_call(&self, call: &OpenCall) -> Result<()> {
        self.execute("DELETE FROM open_calls WHERE id = ?", [call.id]).map(drop)
    }
}
