//! Schedules made in a chat, and how far every schedule has got.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    Cause, Db, Ending, Queue,
    sql::{Json, json},
};
use crate::{
    ids::{Conversation, ScheduleId},
    schedule::Asked,
    timing::Time,
};

#[derive(Clone, Debug)]
pub struct StoredSchedule {
    pub id: ScheduleId,
    pub name: String,
    /// `None` for a schedule of the config.
    pub asked: Option<(Conversation, Asked)>,
    pub progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Every occurrence up to this time is dealt with.
    pub cursor: Time,
    /// The timing that the cursor belongs to.
    pub timing: String,
    pub paused: bool,
    /// Somebody pressed Run.
    pub run_now: bool,
    /// Scripts started since the last claim. It grows only if Evie dies while they run.
    pub starts: u32,
    /// In a row.
    pub failures: u32,
    /// The last failure was that of `only_if`.
    pub gate_failed: bool,
    pub last_success: Option<Time>,
    pub last_result: Option<String>,
}

fn stored(row: &Row) -> rusqlite::Result<StoredSchedule> {
    let asked = row.get::<_, Option<Json<Asked>>>("asked")?;
    let asked = asked.map(|Json(asked)| row.get("conversation").map(|owner| (owner, asked))).transpose()?;
    Ok(StoredSchedule { id: row.get("id")?, name: row.get("name")?, asked, progress: json(row, "progress")? })
}

impl Db<'_> {
    pub fn schedules(&self) -> Result<Vec<StoredSchedule>> {
        self.rows("SELECT * FROM schedules ORDER BY id", [], stored)
    }

    pub fn schedule(&self, id: ScheduleId) -> Result<Option<StoredSchedule>> {
        self.row("SELECT * FROM schedules WHERE id = ?", [id], stored)
    }

    pub fn add_schedule(
        &self,
        name: &str,
        asked: Option<(&Conversation, &Asked)>,
        progress: &Progress,
    ) -> Result<ScheduleId> {
        let owner = asked.map(|(owner, _)| self.current(owner)).transpose()?.map(String::from).unwrap_or_default();
        self.wake(Queue::Schedules);
        let row = params![owner, name, asked.map(|(_, asked)| Json(asked)), Json(progress)];
        self.insert("INSERT INTO schedules VALUES (NULL, ?, ?, ?, ?)", row).map(ScheduleId)
    }

    /// `None` if the schedule is gone.
    pub fn change_progress(&self, id: ScheduleId, change: impl FnOnce(&mut Progress)) -> Result<Option<Progress>> {
        let Some(StoredSchedule { mut progress, .. }) = self.schedule(id)? else { return Ok(None) };
        change(&mut progress);
        self.wake(Queue::Schedules);
        self.execute("UPDATE schedules SET progress = ? WHERE id = ?", params![Json(&progress), id])?;
        Ok(Some(progress))
    }

    pub fn remove_schedule(&self, id: ScheduleId) -> Result<()> {
        self.wake(Queue::Schedules);
        self.execute("DELETE FROM schedules WHERE id = ?", [id]).map(drop)
    }

    pub fn keep_only_schedules(&self, ids: &[ScheduleId]) -> Result<()> {
        self.execute("DELETE FROM schedules WHERE id NOT IN (SELECT value FROM json_each(?))", [Json(ids)]).map(drop)
    }

    /// Whether one was waiting. One that has begun goes on.
    pub fn stop_waiting_job(&self, id: ScheduleId) -> Result<bool> {
        let sql = "SELECT id FROM tasks INDEXED BY tasks_open
                   WHERE finished IS NULL AND state = 'queued' AND options ->> 'schedule' = ?";
        self.column(sql, [id])?.pop().map_or(Ok(false), |task| self.end_task(task, &Ending::Stopped))
    }

    /// Whether its last fire is still in the queue or the outbox.
    pub fn is_fire_pending(&self, id: ScheduleId) -> Result<bool> {
        let sql =
            "SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND options ->> 'schedule' = ?";
        Ok(self.count(sql, [id])? + self.pending_for(&Cause::Schedule(id))? > 0)
    }
}
