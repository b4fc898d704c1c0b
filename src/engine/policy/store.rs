//! Approvals that were given for good.

use anyhow::Result;
use rusqlite::params;

use super::grant::Grant;
use crate::{
    engine::{
        ids::GrantId,
        store::{
            Db,
            sql::{Json, json, time},
        },
    },
    sys::timing::Time,
};

pub struct StoredGrant {
    pub id: GrantId,
    pub grant: Grant,
    pub created: Time,
}

impl Db<'_> {
    /// Oldest first.
    pub fn grants(&self) -> Result<Vec<StoredGrant>> {
        self.rows("SELECT * FROM grants ORDER BY id", [], |row| {
            Ok(StoredGrant { id: row.get("id")?, grant: json(row, "grant")?, created: time(row, "created")? })
        })
    }

    pub fn add_grant(&self, grant: &Grant) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO grants VALUES (NULL, ?, ?)", params![Json(grant), self.now_ms()]).map(drop)
    }

    pub fn revoke(&self, id: GrantId) -> Result<()> {
        self.execute("DELETE FROM grants WHERE id = ?", [id]).map(drop)
    }
}
