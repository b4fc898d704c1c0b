//! The journal of changes to calendars and mailboxes. What a change is, only its user knows.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Db,
    sql::{Json, json},
};
use crate::domain::ids::TurnId;

pub struct JournalEntry<T> {
    pub id: i64,
    pub change: T,
    /// Else it is not known whether the server has made it.
    pub is_confirmed: bool,
    pub undone_by: Option<TurnId>,
}

fn entry<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<JournalEntry<T>> {
    Ok(JournalEntry {
        id: row.get("id")?,
        change: json(row, "change")?,
        is_confirmed: row.get("is_confirmed")?,
        undone_by: row.get("undone_by")?,
    })
}

impl Db<'_> {
    pub fn begin_service_change(&self, turn: TurnId, call: &str, change: &impl Serialize) -> Result<i64> {
        self.note_change(turn)?;
        self.insert("INSERT INTO service_changes VALUES (NULL, ?, ?, ?, 0, NULL)", params![turn, call, Json(change)])
    }

    /// With the change as it was made, or without one if it was not.
    pub fn end_service_change(&self, id: i64, made: Option<&impl Serialize>) -> Result<()> {
        match made {
            Some(change) => self.execute(
                "UPDATE service_changes SET change = ?, is_confirmed = 1 WHERE id = ?",
                params![Json(change), id],
            ),
            None => self.execute("DELETE FROM service_changes WHERE id = ?", [id]),
        }
        .map(drop)
    }

    /// In the order in which they were made.
    pub fn service_changes<T: DeserializeOwned>(&self, turn: TurnId) -> Result<Vec<JournalEntry<T>>> {
        self.rows("SELECT * FROM service_changes WHERE turn = ? ORDER BY id", [turn], entry)
    }

    pub fn last_try<T: DeserializeOwned>(&self, call: &str) -> Result<Option<JournalEntry<T>>> {
        self.row("SELECT * FROM service_changes WHERE call = ? ORDER BY id DESC", [call], entry)
    }

    /// Without `undo`, the change counts again.
    pub fn mark_service_change_undone(&self, id: i64, undo: Option<TurnId>) -> Result<()> {
        self.execute("UPDATE service_changes SET undone_by = ? WHERE id = ?", params![undo, id]).map(drop)
    }
}
