//! Set-ups from chats.

use anyhow::Result;
use rusqlite::params;

use super::stored::StoredSetup;
use crate::{
    engine::{
        ids::AdditionId,
        queue::Ending,
        store::{
            Db, Queue,
            sql::{Json, json},
        },
    },
    features::automations::routes::store::RUNS,
};

pub const SETUPS: Queue = Queue("setups");

/// Oldest first.
pub fn all_setups(db: &Db) -> Result<Vec<StoredSetup>> {
    let rows = db.rows("SELECT * FROM setups WHERE setup IS NOT NULL ORDER BY id", [], |row| {
        Ok((row.get("id")?, json(row, "setup")?))
    })?;
    let current =
        |(id, setup): (_, StoredSetup)| Ok(StoredSetup { id, conversation: db.current(&setup.conversation)?, ..setup });
    rows.into_iter().map(current).collect()
}

pub fn find_setup(db: &Db, id: AdditionId) -> Result<Option<StoredSetup>> {
    Ok(all_setups(db)?.into_iter().find(|setup| setup.id == id))
}

/// Without an id, it is added.
pub fn put_setup(db: &Db, id: Option<AdditionId>, setup: &StoredSetup) -> Result<AdditionId> {
    db.wake(SETUPS);
    db.insert("REPLACE INTO setups VALUES (?, ?)", params![id, Json(setup)]).map(AdditionId)
}

/// Also ends the work that its routes have waiting.
pub fn remove_setup(db: &Db, id: AdditionId) -> Result<()> {
    db.wake(SETUPS);
    db.execute("UPDATE setups SET setup = NULL WHERE id = ?", [id])?;
    let waiting = "SELECT id FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND state = 'queued' AND instr(source, ?) = 1";
    db.column(waiting, [id.prefix()])?.into_iter().try_for_each(|task| db.end_turn(task, &Ending::Stopped).map(drop))
}

/// What the sources and routes of a removed set-up have kept. Call it once they have stopped.
pub fn forget_work_of(db: &Db, id: AdditionId) -> Result<()> {
    db.wake(RUNS);
    // An undo may have brought it back.
    if db.execute("DELETE FROM setups WHERE id = ? AND setup IS NULL", [id])? == 0 {
        return Ok(());
    }
    let acting = "DELETE FROM facts WHERE key IN (SELECT 'acting/' || id FROM route_runs WHERE instr(route, ?))";
    db.execute(acting, [id.prefix()])?;
    for (table, column) in [("facts", "key"), ("folder_files", "folder"), ("windows", "key"), ("route_runs", "route")] {
        db.execute(&format!("DELETE FROM {table} WHERE instr({column}, ?)"), [id.prefix()])?;
    }
    Ok(())
}

/// Those that are removed, and whose work has yet to be forgotten.
pub fn removed_setups(db: &Db) -> Result<Vec<AdditionId>> {
    db.column("SELECT id FROM setups WHERE setup IS NULL", [])
}
