//! The journal: every change that Evie makes, of whatever kind. An entry is intended, then done, and perhaps undone.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Serialize, de::DeserializeOwned};

use crate::engine::{
    ids::TurnId,
    store::{
        Db,
        sql::{Json, json},
    },
};

/// What an entry says. Only the module of its kind looks inside.
pub trait Change: Serialize + DeserializeOwned {
    const KIND: &str;

    /// What it changes. An undo of it has the same subject.
    fn subject(&self) -> Vec<u8>;
}

#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub id: i64,
    pub turn: TurnId,
    pub change: T,
    /// Else it is only intended, and may or may not have happened.
    pub is_done: bool,
    pub is_undone: bool,
}

pub fn entry<T: Change>(row: &Row) -> rusqlite::Result<Entry<T>> {
    Ok(Entry {
        id: row.get("id")?,
        turn: row.get("turn")?,
        change: json(row, "change")?,
        is_done: row.get("is_done")?,
        is_undone: row.get::<_, Option<TurnId>>("undone_by")?.is_some(),
    })
}

impl Db<'_> {
    /// For a change that this very transaction makes, or that has been found.
    pub fn record<T: Change>(&self, turn: TurnId, change: &T) -> Result<i64> {
        self.add_entry(turn, None, change, true)
    }

    /// Before a change outside the database. `call` is the same for each try of one request.
    pub fn intend<T: Change>(&self, turn: TurnId, call: Option<&str>, change: &T) -> Result<i64> {
        self.add_entry(turn, call, change, false)
    }

    fn add_entry<T: Change>(&self, turn: TurnId, call: Option<&str>, change: &T, is_done: bool) -> Result<i64> {
        self.note_change(turn)?;
        let sql = "INSERT INTO journal (turn, kind, subject, change, call, is_done) VALUES (?, ?, ?, ?, ?, ?)";
        self.insert(sql, params![turn, T::KIND, change.subject(), Json(change), call, is_done])
    }

    /// Ends an intended entry: with the change as it was made, or without one if it was not.
    pub fn settle(&self, id: i64, made: Option<&impl Change>) -> Result<()> {
        match made {
            Some(change) => {
                self.execute("UPDATE journal SET change = ?, is_done = 1 WHERE id = ?", params![Json(change), id])
            }
            None => self.execute("DELETE FROM journal WHERE id = ?", [id]),
        }
        .map(drop)
    }

    /// In the order in which they were made.
    pub fn entries<T: Change>(&self, turn: TurnId) -> Result<Vec<Entry<T>>> {
        self.rows("SELECT * FROM journal WHERE turn = ? AND kind = ? ORDER BY id", params![turn, T::KIND], entry)
    }

    pub fn kinds_of_entries(&self, turn: TurnId) -> Result<Vec<String>> {
        self.column("SELECT DISTINCT kind FROM journal WHERE turn = ?", [turn])
    }

    pub fn last_try<T: Change>(&self, call: &str) -> Result<Option<Entry<T>>> {
        self.row("SELECT * FROM journal WHERE call = ? AND kind = ? ORDER BY id DESC", [call, T::KIND], entry)
    }

    pub fn is_call_done(&self, call: &str) -> Result<bool> {
        Ok(self.count("SELECT count(*) FROM journal WHERE call = ? AND is_done", [call])? > 0)
    }

    pub fn turns_with_intended_entries(&self) -> Result<Vec<TurnId>> {
        self.column("SELECT DISTINCT turn FROM journal WHERE NOT is_done", [])
    }

    pub fn newest_entry(&self) -> Result<i64> {
        Ok(self.column("SELECT coalesce(max(id), 0) FROM journal", [])?.pop().unwrap_or(0))
    }

    /// If the entry is an undo's, what that took back of the same subject holds again.
    pub fn mark_undone(&self, id: i64, undo: TurnId) -> Result<()> {
        let revive = "UPDATE journal SET undone_by = NULL
                      WHERE (undone_by, subject, kind) = (SELECT turn, subject, kind FROM journal WHERE id = ?)";
        self.execute(revive, [id])?;
        self.execute("UPDATE journal SET undone_by = ? WHERE id = ?", params![undo, id]).map(drop)
    }

    /// All of `undo` has been taken back, so all that it took back holds again, wherever it has moved.
    pub fn revive(&self, undo: TurnId) -> Result<()> {
        self.execute("UPDATE journal SET undone_by = NULL WHERE undone_by = ?", [undo]).map(drop)
    }

    pub fn entries_undone_by(&self, undo: TurnId) -> Result<Vec<i64>> {
        self.column("SELECT id FROM journal WHERE undone_by = ?", [undo])
    }

    /// How many of the turn's changes are undone, and how many it has.
    pub fn undo_progress(&self, turn: TurnId) -> Result<(usize, usize)> {
        let sql = "SELECT count(undone_by), count(*) FROM journal WHERE turn = ?";
        Ok(self.row(sql, [turn], |row| row.try_into())?.unwrap_or_default())
    }
}
