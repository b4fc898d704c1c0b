//! What turns did to schedules, for receipts and undo.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{ChatSchedule, Db, Progress, sql::Json};
use crate::domain::ids::{ScheduleId, TurnId};

/// All that it takes to bring a schedule back.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSchedule {
    pub schedule: ChatSchedule,
    pub progress: Progress,
}

pub struct ScheduleChange {
    pub schedule: ScheduleId,
    pub old: Option<SavedSchedule>,
    pub new: Option<SavedSchedule>,
    /// For the receipt.
    pub line: String,
    pub undone_by: Option<TurnId>,
}

fn saved(row: &Row, column: &str) -> rusqlite::Result<Option<SavedSchedule>> {
    Ok(row.get::<_, Option<Json<_>>>(column)?.map(|Json(saved)| saved))
}

impl Db<'_> {
    pub fn add_schedule_change(&self, turn: TurnId, change: &ScheduleChange) -> Result<()> {
        if self.note_change(turn)? {
            let row = params![
                turn,
                change.schedule,
                change.old.as_ref().map(Json),
                change.new.as_ref().map(Json),
                change.line
            ];
            self.insert("INSERT INTO schedule_changes VALUES (NULL, ?, ?, ?, ?, ?, NULL)", row)?;
        }
        Ok(())
    }

    /// In the order in which they were made.
    pub fn schedule_changes(&self, turn: TurnId) -> Result<Vec<ScheduleChange>> {
        self.rows("SELECT * FROM schedule_changes WHERE turn = ? ORDER BY id", [turn], |row| {
            Ok(ScheduleChange {
                schedule: row.get("schedule")?,
                old: saved(row, "old")?,
                new: saved(row, "new")?,
                line: row.get("line")?,
                undone_by: row.get("undone_by")?,
            })
        })
    }

    /// `undo` has taken back what `turn` did to this schedule. If `turn` was an undo, that one is void.
    pub fn mark_schedule_undone(&self, turn: TurnId, schedule: ScheduleId, undo: TurnId) -> Result<()> {
        let sql = "UPDATE schedule_changes SET undone_by = iif(turn = ?1, ?3, NULL)
            WHERE schedule = ?2 AND (turn = ?1 OR undone_by = ?1)";
        self.execute(sql, params![turn, schedule, undo]).map(drop)
    }
}
