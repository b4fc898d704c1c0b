//! Which turns have changed something. What they changed is in a table for each kind of change.

use std::{os::unix::ffi::OsStrExt, path::PathBuf, time::Duration};

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Db, members::IS_NO_MEMBERS, sql::time};
use crate::domain::{
    conversation::{Chat, Conversation},
    ids::TurnId,
    timing::Time,
};

pub struct ChangingTurn {
    pub id: TurnId,
    pub conversation: Conversation,
    /// When it last changed something.
    pub time: Time,
}

/// Which receipts a page lists.
pub struct ReceiptFilter {
    /// With its topics. `None` is all but members' chats.
    pub chat: Option<Chat>,
    /// A workspace, and a file in it that the turn changed.
    pub file: Option<(String, PathBuf)>,
    /// The turn whose receipt ends the page before.
    pub before: Option<TurnId>,
}

fn changing_turn(row: &Row) -> rusqlite::Result<ChangingTurn> {
    Ok(ChangingTurn { id: row.get("turn")?, conversation: row.get("conversation")?, time: time(row, "changed")? })
}

impl Db<'_> {
    /// Call this with each change that is recorded. False if the turn is no longer known.
    pub fn note_change(&self, turn: TurnId) -> Result<bool> {
        let sql =
            "INSERT INTO receipts (turn, conversation, changed) SELECT id, conversation, ? FROM turns WHERE id = ?
                   ON CONFLICT DO UPDATE SET changed = excluded.changed, id = (SELECT max(id) + 1 FROM receipts)";
        Ok(self.execute(sql, params![self.now_ms(), turn])? > 0)
    }

    /// In one conversation, or in all but members'. Newest first.
    pub fn changing_turns(&self, conversation: Option<&Conversation>, limit: usize) -> Result<Vec<ChangingTurn>> {
        let sql = format!(
            "SELECT * FROM receipts WHERE coalesce(conversation = ?, {IS_NO_MEMBERS}) ORDER BY id DESC LIMIT ?"
        );
        self.rows(&sql, params![conversation, limit], changing_turn)
    }

    /// Newest first.
    pub fn receipts(
        &self,
        ReceiptFilter { chat, file, before }: &ReceiptFilter,
        limit: usize,
    ) -> Result<Vec<ChangingTurn>> {
        let sql = format!(
            "SELECT * FROM receipts WHERE coalesce(conversation = ?1 OR conversation GLOB ?1 || ':*', {IS_NO_MEMBERS})
             AND (?2 IS NULL OR turn IN (SELECT turn FROM file_changes WHERE workspace = ?2 AND path = ?3))
             AND (?4 IS NULL OR id < (SELECT id FROM receipts WHERE turn = ?4)) ORDER BY id DESC LIMIT ?5"
        );
        let (workspace, path) = file.as_ref().map(|(workspace, path)| (workspace, path.as_os_str().as_bytes())).unzip();
        self.rows(&sql, params![chat, workspace, path, before, limit], changing_turn)
    }

    pub fn changing_turn(&self, turn: TurnId) -> Result<Option<ChangingTurn>> {
        self.row("SELECT * FROM receipts WHERE turn = ?", [turn], changing_turn)
    }

    /// `None` if the turn has changed nothing. A receipt outlives its task.
    pub fn conversation_of_receipt(&self, turn: TurnId) -> Result<Option<Conversation>> {
        Ok(self.column("SELECT conversation FROM receipts WHERE turn = ?", [turn])?.pop())
    }

    /// A trigger for each kind removes the changes with it.
    pub fn forget_receipt(&self, turn: TurnId) -> Result<()> {
        self.execute("DELETE FROM receipts WHERE turn = ?", [turn]).map(drop)
    }

    /// Returns the turns that it has forgotten.
    pub fn prune_receipts(&self, age: Duration) -> Result<Vec<TurnId>> {
        self.column("DELETE FROM receipts WHERE changed < ? RETURNING turn", [self.ago_ms(age)])
    }
}
