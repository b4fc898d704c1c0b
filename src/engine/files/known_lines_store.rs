//! Which lines of a file an agent knows of.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rusqlite::params;

use super::history::store::bytes;
use crate::{
    engine::store::{Db, sql::time},
    sys::timing::Time,
};

impl Db<'_> {
    /// A hash for each line, in order. `None` if this reader has neither read nor written the file.
    pub fn known_lines(&self, reader: &str, workspace: &str, path: &Path) -> Result<Option<Vec<u64>>> {
        let sql = "SELECT hashes FROM known_lines WHERE reader = ? AND workspace = ? AND path = ?";
        let stored: Option<Vec<u8>> = self.column(sql, params![reader, workspace, bytes(path)])?.pop();
        Ok(stored.map(|stored| stored.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()))
    }

    pub fn set_known_lines(&self, reader: &str, workspace: &str, path: &Path, hashes: &[u64]) -> Result<()> {
        let hashes = Vec::from_iter(hashes.iter().flat_map(|hash| hash.to_le_bytes()));
        let row = params![reader, workspace, bytes(path), hashes, self.now_ms()];
        self.execute("REPLACE INTO known_lines VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    /// From now on, the reader may have seen any file by a search or with the shell. A row without a path says so.
    pub fn note_tool_use(&self, reader: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO known_lines VALUES (?, '', x'', x'', ?)", params![reader, self.now_ms()])
            .map(drop)
    }

    pub fn first_tool_use(&self, reader: &str) -> Result<Option<Time>> {
        self.row("SELECT seen FROM known_lines WHERE reader = ? AND path = x''", [reader], |row| time(row, "seen"))
    }

    pub fn prune_known_lines(&self, age: Duration) -> Result<()> {
        self.execute("DELETE FROM known_lines WHERE seen < ?", [self.ago_ms(age)]).map(drop)
    }
}
