//! Set-ups from chats, and the record of changes to them and to the shared state.

use anyhow::Result;
use rusqlite::params;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Db, Ending, Queue,
    sql::{Json, json},
};
use crate::domain::{
    ids::{SetupId, TurnId},
    setup::stored::StoredSetup,
};

pub struct StoredChange<T> {
    pub id: i64,
    pub change: T,
    pub is_undone: bool,
}

impl Db<'_> {
    /// Oldest first.
    pub fn setups(&self) -> Result<Vec<StoredSetup>> {
        let rows = self.rows("SELECT * FROM setups WHERE setup IS NOT NULL ORDER BY id", [], |row| {
            Ok((row.get("id")?, json(row, "setup")?))
        })?;
        let current = |(id, setup): (_, StoredSetup)| {
            Ok(StoredSetup { id, conversation: self.current(&setup.conversation)?, ..setup })
        };
        rows.into_iter().map(current).collect()
    }

    pub fn setup(&self, id: SetupId) -> Result<Option<StoredSetup>> {
        Ok(self.setups()?.into_iter().find(|setup| setup.id == id))
    }

    /// Without an id, it is added.
    pub fn put_setup(&self, id: Option<SetupId>, setup: &StoredSetup) -> Result<SetupId> {
        self.wake(Queue::Setups);
        self.insert("REPLACE INTO setups VALUES (?, ?)", params![id, Json(setup)]).map(SetupId)
    }

    /// Also ends the work that its routes have waiting.
    pub fn remove_setup(&self, id: SetupId) -> Result<()> {
        self.wake(Queue::Setups);
        self.execute("UPDATE setups SET setup = NULL WHERE id = ?", [id])?;
        let waiting = "SELECT id FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND state = 'queued' AND instr(source, ?) = 1";
        self.column(waiting, [id.prefix()])?
            .into_iter()
            .try_for_each(|task| self.end_turn(task, &Ending::Stopped).map(drop))
    }

    /// What the sources and routes of a removed set-up have kept. Call it once they have stopped.
    pub fn forget_work_of(&self, id: SetupId) -> Result<()> {
        self.wake(Queue::Routes);
        // An undo may have brought it back.
        if self.execute("DELETE FROM setups WHERE id = ? AND setup IS NULL", [id])? == 0 {
            return Ok(());
        }
        let acting = "DELETE FROM facts WHERE key IN (SELECT 'acting/' || id FROM route_runs WHERE instr(route, ?))";
        self.execute(acting, [id.prefix()])?;
        for (table, column) in
            [("facts", "key"), ("folder_files", "folder"), ("windows", "key"), ("route_runs", "route")]
        {
            self.execute(&format!("DELETE FROM {table} WHERE instr({column}, ?)"), [id.prefix()])?;
        }
        Ok(())
    }

    /// Those that are removed, and whose work has yet to be forgotten.
    pub fn removed_setups(&self) -> Result<Vec<SetupId>> {
        self.column("SELECT id FROM setups WHERE setup IS NULL", [])
    }

    pub fn add_stored_change(&self, turn: TurnId, change: &impl Serialize) -> Result<()> {
        self.note_change(turn)?;
        self.insert("INSERT INTO stored_changes VALUES (NULL, ?, ?, NULL)", params![turn, Json(change)]).map(drop)
    }

    /// In the order in which they were made.
    pub fn stored_changes<T: DeserializeOwned>(&self, turn: TurnId) -> Result<Vec<StoredChange<T>>> {
        let sql = "SELECT id, change, undone_by IS NOT NULL FROM stored_changes WHERE turn = ? ORDER BY id";
        self.rows(sql, [turn], |row| {
            Ok(StoredChange { id: row.get(0)?, change: json(row, "change")?, is_undone: row.get(2)? })
        })
    }

    pub fn mark_stored_change_undone(&self, id: i64, undo: TurnId) -> Result<()> {
        // If it was itself an undo, what that took back of the same set-up or key holds again.
        let revive = "UPDATE stored_changes AS earlier SET undone_by = NULL FROM stored_changes AS this
                      WHERE this.id = ? AND earlier.undone_by = this.turn
                      AND earlier.change ->> '$.setup.id' IS this.change ->> '$.setup.id'
                      AND earlier.change ->> '$.state.key' IS this.change ->> '$.state.key'";
        self.execute(revive, [id])?;
        self.execute("UPDATE stored_changes SET undone_by = ? WHERE id = ?", params![undo, id]).map(drop)
    }
}
