//! Schedules made in a chat, and how far every schedule has got.

use anyhow::{Context, Result};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::schedule::ScheduleSetup;
use crate::{
    engine::{
        ids::{MessageId, ScheduleId},
        journal::entries::Change,
        log::{
            Cause,
            conversation::{Chat, Conversation},
        },
        people::person::Person,
        queue::Ending,
        store::{
            Db, Queue,
            sql::{Json, json},
        },
        trust::Trust,
    },
    sys::timing::Time,
};

#[derive(Clone, Debug)]
pub struct StoredSchedule {
    pub id: ScheduleId,
    pub name: String,
    /// `None` for a schedule of the config.
    pub from_chat: Option<ChatSchedule>,
    pub progress: Progress,
}

/// All that it takes to bring a schedule back.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSchedule {
    pub schedule: ChatSchedule,
    pub progress: Progress,
}

/// A schedule has been added, changed or removed.
#[derive(Serialize, Deserialize)]
pub struct ScheduleChange {
    pub schedule: ScheduleId,
    pub old: Option<SavedSchedule>,
    pub new: Option<SavedSchedule>,
    /// For the receipt.
    pub line: String,
    /// Its recipient has ended it, so this change is theirs to see.
    #[serde(default)]
    pub is_declined: bool,
}

impl Change for ScheduleChange {
    const KIND: &str = "schedule";

    fn subject(&self) -> Vec<u8> {
        self.schedule.to_string().into()
    }
}

/// A stored schedule that cannot be used. It rests until somebody removes or replaces it.
pub struct FaultySchedule {
    pub id: ScheduleId,
    pub name: String,
    /// `None` for the progress of one of the config's.
    pub conversation: Option<Conversation>,
    pub problem: String,
}

/// A schedule that was made in a chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatSchedule {
    pub conversation: Conversation,
    pub person: Person,
    /// That of its text.
    pub trust: Trust,
    pub setup: ScheduleSetup,
    /// The private chat that gets its message, if it is for another person.
    pub recipient: Option<Chat>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Every occurrence up to this time is dealt with.
    pub cursor: Time,
    /// The cursor that it began with, once that has moved.
    pub since: Option<Time>,
    /// Where it stood when the clock went back, in case that was the wrong way.
    pub before_step_back: Option<Mark>,
    /// The clock's skew that its times are for.
    pub skew: i64,
    /// How many seconds its times have moved with that skew, in all.
    pub shift: i64,
    /// When to say that its time has moved.
    pub tell_at: Option<Time>,
    /// It repeats another's message until Done is pressed.
    pub follows: Option<FollowedReminder>,
    /// The timing that the cursor belongs to.
    pub timing: String,
    pub paused: bool,
    /// Somebody pressed Run.
    pub run_now: bool,
    /// How often that has been pressed.
    pub runs_by_hand: u32,
    /// Scripts started since the last claim. It grows only if Evie dies while they run.
    pub starts: u32,
    /// In a row.
    pub failures: u32,
    /// The last failure was that of `only_if`.
    pub gate_failed: bool,
    /// A turn is among `failures`, so the chat has been told.
    pub turn_failed: bool,
    pub last_success: Option<Time>,
    pub last_result: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowedReminder {
    pub schedule: ScheduleId,
    pub message: MessageId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub cursor: Time,
    pub since: Time,
}

impl Progress {
    /// For a schedule that is being set. Every occurrence after `cursor` is owed.
    pub fn starting(db: &Db, cursor: Time) -> Self {
        Self { cursor, skew: db.skew.seconds, ..Self::default() }
    }

    /// What an interval and a count begin from, where the schedule has no start.
    pub fn since(&self) -> Time {
        self.since.map_or(self.cursor, |since| since.min(self.cursor))
    }
}

fn stored(row: &Row) -> rusqlite::Result<StoredSchedule> {
    let from_chat = match row.get::<_, Option<Json<ScheduleSetup>>>("setup")? {
        Some(Json(setup)) => Some(ChatSchedule {
            conversation: row.get("conversation")?,
            person: row.get("person")?,
            trust: row.get("trust")?,
            recipient: row.get("recipient")?,
            setup,
        }),
        None => None,
    };
    Ok(StoredSchedule { id: row.get("id")?, name: row.get("name")?, from_chat, progress: json(row, "progress")? })
}

impl Db<'_> {
    /// One that cannot be read comes as its fault.
    pub fn stored_schedules(&self) -> Result<Vec<Result<StoredSchedule, FaultySchedule>>> {
        self.rows("SELECT * FROM schedules ORDER BY id", [], |row| {
            let (id, name, conversation) = (row.get("id")?, row.get("name")?, row.get("conversation").ok());
            Ok(stored(row).map_err(|error| FaultySchedule { id, name, conversation, problem: error.to_string() }))
        })
    }

    /// With an id, it replaces that schedule, or brings it back. It also replaces one of its name, so the caller
    /// checks that no such schedule is alive.
    pub fn put_chat_schedule(
        &self,
        id: Option<ScheduleId>,
        schedule: &ChatSchedule,
        progress: &Progress,
    ) -> Result<ScheduleId> {
        let ChatSchedule { conversation, person, trust, setup, recipient } = schedule;
        self.wake(Queue::Schedules);

        let row =
            params![id, setup.name, self.current(conversation)?, person, trust, Json(setup), Json(progress), recipient];
        self.insert("REPLACE INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).map(ScheduleId)
    }

    /// For a change that is nobody's doing, and must not keep the turn that made the schedule from being undone.
    pub fn correct_chat_schedule(&self, id: ScheduleId, schedule: &ChatSchedule, progress: &Progress) -> Result<()> {
        self.put_chat_schedule(Some(id), schedule, progress)?;
        let amend = "UPDATE journal SET change = json_replace(change, '$.new.schedule', json(?))
                     WHERE id = (SELECT max(id) FROM journal WHERE subject = ? AND kind = ?)";
        self.execute(amend, params![Json(schedule), id.to_string().into_bytes(), ScheduleChange::KIND]).map(drop)
    }

    pub fn is_config_schedule(&self, id: ScheduleId) -> Result<bool> {
        Ok(self.count("SELECT count(*) FROM schedules WHERE id = ? AND setup IS NULL", [id])? > 0)
    }

    /// Ends the repeats of this schedule's messages.
    pub fn remove_follow_ups(&self, id: ScheduleId) -> Result<()> {
        self.wake(Queue::Schedules);
        self.execute("DELETE FROM schedules WHERE progress ->> '$.follows.schedule' = ?", [id]).map(drop)
    }

    /// The schedule that repeats this message, which `sender` has sent: it may be that one itself.
    pub fn follow_up(
        &self,
        sender: ScheduleId,
        message: MessageId,
    ) -> Result<Option<(ScheduleId, ChatSchedule, Progress)>> {
        let sql = "SELECT * FROM schedules WHERE progress ->> 'follows' IS NOT NULL
            AND (id = ? OR progress ->> '$.follows.message' = ?)";
        let found = self.row(sql, params![sender, message], stored)?;
        Ok(found.and_then(|row| Some((row.id, row.from_chat?, row.progress))))
    }

    /// A row for the progress of one of the config's schedules.
    pub fn add_config_schedule(&self, key: &str, progress: &Progress) -> Result<ScheduleId> {
        self.wake(Queue::Schedules);
        let add =
            "INSERT INTO schedules (name, progress) VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name RETURNING id";
        self.column(add, params![key, Json(progress)])?.pop().context("the schedule has no row")
    }

    /// `None` if the schedule is gone.
    pub fn change_progress(&self, id: ScheduleId, change: impl FnOnce(&mut Progress)) -> Result<Option<Progress>> {
        let stored = self.row("SELECT progress FROM schedules WHERE id = ?", [id], |row| json(row, "progress"))?;
        let Some(mut progress) = stored else { return Ok(None) };
        let before = Progress::clone(&progress);
        change(&mut progress);
        if progress.cursor != before.cursor && progress.timing == before.timing {
            progress.since = Some(before.since());
        }
        self.set_progress(id, &progress).map(|()| Some(progress))
    }

    pub fn set_progress(&self, id: ScheduleId, progress: &Progress) -> Result<()> {
        self.wake(Queue::Schedules);
        self.execute("UPDATE schedules SET progress = ? WHERE id = ?", params![Json(progress), id]).map(drop)
    }

    pub fn remove_schedule(&self, id: ScheduleId) -> Result<()> {
        self.wake(Queue::Schedules);
        self.execute("DELETE FROM schedules WHERE id = ?", [id]).map(drop)
    }

    pub fn keep_only_schedules(&self, ids: &[ScheduleId]) -> Result<()> {
        self.execute("DELETE FROM schedules WHERE id NOT IN (SELECT value FROM json_each(?))", [Json(ids)]).map(drop)
    }

    /// Drops the schedule's task if it has not begun. Returns whether there was one.
    pub fn stop_waiting_job(&self, id: ScheduleId) -> Result<bool> {
        let sql = "SELECT id FROM tasks INDEXED BY tasks_open
                   WHERE finished IS NULL AND state = 'queued' AND NOT tools_began AND details ->> '$.schedule.id' = ?";
        self.column(sql, [id])?.pop().map_or(Ok(false), |task| self.end_turn(task, &Ending::Stopped))
    }

    /// Its jobs that have yet to end, and its messages that have yet to be sent or read.
    pub fn pending_runs(&self, id: ScheduleId) -> Result<usize> {
        let sql = "SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND details ->> '$.schedule.id' = ?";
        Ok(self.count(sql, [id])? + self.pending_for(&Cause::Schedule(id))?)
    }
}
