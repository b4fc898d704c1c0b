//! Schedules made in a chat, and how far every schedule has got.

use anyhow::{Context, Result};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::schedule::ScheduleSetup;
use crate::{
    engine::{
        ids::{MessageId, row_id},
        journal::entries::Change,
        log::{
            Cause,
            conversation::{Chat, Conversation},
        },
        people::person::Person,
        queue::{Ending, task::Task},
        store::{
            Db, Queue,
            sql::{Json, json},
        },
        trust::Trust,
    },
    sys::timing::Time,
};

pub const SCHEDULES: Queue = Queue("schedules");

row_id!(ScheduleId);

impl ScheduleId {
    /// What the engine knows its jobs, its messages and its grants by.
    pub fn key(self) -> String {
        format!("schedule/{self}")
    }

    pub fn of_key(key: &str) -> Option<Self> {
        key.strip_prefix("schedule/")?.parse().ok().map(Self)
    }

    /// The schedule whose message this is, or whose job's answer.
    pub fn behind(db: &Db, cause: &Cause) -> Result<Option<Self>> {
        Ok(match cause {
            Cause::Job(key) => Self::of_key(key),
            Cause::Answer(task) => db.task(*task)?.and_then(|task| Self::of_task(&task)),
            _ => None,
        })
    }

    pub fn of_task(task: &Task) -> Option<Self> {
        Self::of_key(task.origin.job()?.key.as_ref()?)
    }
}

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

/// One that cannot be read comes as its fault.
pub fn stored_schedules(db: &Db) -> Result<Vec<Result<StoredSchedule, FaultySchedule>>> {
    db.rows("SELECT * FROM schedules ORDER BY id", [], |row| {
        let (id, name, conversation) = (row.get("id")?, row.get("name")?, row.get("conversation").ok());
        Ok(stored(row).map_err(|error| FaultySchedule { id, name, conversation, problem: error.to_string() }))
    })
}

/// With an id, it replaces that schedule, or brings it back. It also replaces one of its name, so the caller
/// checks that no such schedule is alive.
pub fn put_chat_schedule(
    db: &Db,
    id: Option<ScheduleId>,
    schedule: &ChatSchedule,
    progress: &Progress,
) -> Result<ScheduleId> {
    let ChatSchedule { conversation, person, trust, setup, recipient } = schedule;
    note_change(db);

    let row = params![id, setup.name, db.current(conversation)?, person, trust, Json(setup), Json(progress), recipient];
    db.insert("REPLACE INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).map(ScheduleId)
}

/// For a change that is nobody's doing, and must not keep the turn that made the schedule from being undone.
pub fn correct_chat_schedule(db: &Db, id: ScheduleId, schedule: &ChatSchedule, progress: &Progress) -> Result<()> {
    put_chat_schedule(db, Some(id), schedule, progress)?;
    let amend = "UPDATE journal SET change = json_replace(change, '$.new.schedule', json(?))
                 WHERE id = (SELECT max(id) FROM journal WHERE subject = ? AND kind = ?)";
    db.execute(amend, params![Json(schedule), id.to_string().into_bytes(), ScheduleChange::KIND]).map(drop)
}

/// Ends the repeats of this schedule's messages.
pub fn remove_follow_ups(db: &Db, id: ScheduleId) -> Result<()> {
    note_change(db);
    db.execute("DELETE FROM schedules WHERE progress ->> '$.follows.schedule' = ?", [id]).map(drop)
}

/// The schedule that repeats this message, which `sender` has sent: it may be that one itself.
pub fn follow_up(
    db: &Db,
    sender: ScheduleId,
    message: MessageId,
) -> Result<Option<(ScheduleId, ChatSchedule, Progress)>> {
    let sql = "SELECT * FROM schedules WHERE progress ->> 'follows' IS NOT NULL
        AND (id = ? OR progress ->> '$.follows.message' = ?)";
    let found = db.row(sql, params![sender, message], stored)?;
    Ok(found.and_then(|row| Some((row.id, row.from_chat?, row.progress))))
}

/// A row for the progress of one of the config's schedules.
pub fn add_config_schedule(db: &Db, key: &str, progress: &Progress) -> Result<ScheduleId> {
    note_change(db);
    let add = "INSERT INTO schedules (name, progress) VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name RETURNING id";
    db.column(add, params![key, Json(progress)])?.pop().context("the schedule has no row")
}

/// `None` if the schedule is gone.
pub fn change_progress(db: &Db, id: ScheduleId, change: impl FnOnce(&mut Progress)) -> Result<Option<Progress>> {
    let stored = db.row("SELECT progress FROM schedules WHERE id = ?", [id], |row| json(row, "progress"))?;
    let Some(mut progress) = stored else { return Ok(None) };
    let before = Progress::clone(&progress);
    change(&mut progress);
    if progress.cursor != before.cursor && progress.timing == before.timing {
        progress.since = Some(before.since());
    }
    set_progress(db, id, &progress).map(|()| Some(progress))
}

pub fn set_progress(db: &Db, id: ScheduleId, progress: &Progress) -> Result<()> {
    note_change(db);
    db.execute("UPDATE schedules SET progress = ? WHERE id = ?", params![Json(progress), id]).map(drop)
}

pub fn remove_schedule(db: &Db, id: ScheduleId) -> Result<()> {
    note_change(db);
    db.execute("DELETE FROM schedules WHERE id = ?", [id]).map(drop)
}

pub fn keep_only_schedules(db: &Db, ids: &[ScheduleId]) -> Result<()> {
    db.execute("DELETE FROM schedules WHERE id NOT IN (SELECT value FROM json_each(?))", [Json(ids)]).map(drop)
}

/// Drops the schedule's task if it has not begun. Returns whether there was one.
pub fn stop_waiting_job(db: &Db, id: ScheduleId) -> Result<bool> {
    let sql = "SELECT id FROM tasks INDEXED BY tasks_open
               WHERE finished IS NULL AND state = 'queued' AND NOT tools_began AND details ->> '$.job.key' = ?";
    db.column(sql, [id.key()])?.pop().map_or(Ok(false), |task| db.end_turn(task, &Ending::Stopped))
}

/// Its jobs that have yet to end, and its messages that have yet to be sent or read.
pub fn pending_runs(db: &Db, id: ScheduleId) -> Result<usize> {
    let sql = "SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND details ->> '$.job.key' = ?";
    Ok(db.count(sql, [id.key()])? + db.pending_for(&Cause::Job(id.key()))?)
}

/// Wakes the scheduler. No cursor is ever later than the stored reading of the clock.
fn note_change(db: &Db) {
    db.wake(SCHEDULES);
    db.store_time();
}

pub fn move_schedules(db: &Db, from: &Chat, to: &Chat) -> Result<()> {
    db.execute("UPDATE OR REPLACE schedules SET conversation = ? WHERE conversation = ?", [to, from]).map(drop)
}

/// A schedule's grants outlive it for as long as its last turn, or an undo, may need them.
pub fn prune_grants(db: &Db) -> Result<()> {
    let sql = "DELETE FROM grants WHERE grant ->> '$.job.key' GLOB 'schedule/*' AND grant ->> '$.job.key' NOT IN (
        SELECT 'schedule/' || id FROM schedules
        UNION SELECT 'schedule/' || (change ->> 'schedule') FROM journal WHERE kind = 'schedule'
        UNION SELECT details ->> '$.job.key' FROM tasks WHERE origin = 'schedule' AND finished IS NULL)";
    db.execute(sql, []).map(drop)
}
