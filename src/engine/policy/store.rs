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

    /// A schedule's grants outlive it for as long as its last turn, or an undo, may need them.
    pub fn prune_grants(&self) -> Result<()> {
        let sql =
            "DELETE FROM grants WHERE grant ->> '$.schedule.id' IS NOT NULL AND grant ->> '$.schedule.id' NOT IN (
            SELECT id FROM schedules UNION SELECT change ->> 'schedule' FROM journal WHERE kind = 'schedule'
            UNION SELECT details ->> '$.schedule.id' FROM tasks WHERE origin = 'schedule' AND finished IS NULL)";
        self.execute(sql, []).map(drop)
    }
}
