//! What holds for turns of every kind: their numbers, their order in a lane, and how they end.

pub mod command;
pub mod task;
pub mod task_store;
pub mod turn;

use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Row, params};

use self::{
    command::{QueuedCommand, SessionCommand},
    task::Task,
    turn::{Lane, State, TurnKind, TurnSummary, Usage},
};
use crate::{
    engine::{
        ids::TurnId,
        journal::act::Act,
        log::conversation::Conversation,
        people::store::IS_NO_MEMBERS,
        store::{Db, Queue, facts::Fact, sql::time},
    },
    sys::redact,
};

/// How a turn ended.
#[derive(Clone, Debug)]
pub enum Ending {
    Done(String),
    Failed(String),
    Stopped,
}

/// An undo that a kill has cut off.
pub struct UnfinishedUndo {
    pub id: TurnId,
    pub undone: TurnId,
    pub only: Option<String>,
}

/// What a lane can hold.
pub enum Queued {
    Task(Box<Task>),
    Command(QueuedCommand),
}

fn summary(row: &Row) -> rusqlite::Result<TurnSummary> {
    Ok(TurnSummary {
        id: row.get("id")?,
        kind: row.get("kind")?,
        kind_name: row.get("kind")?,
        cause: row.get("cause")?,
        conversation: row.get("conversation")?,
        source: row.get("source")?,
        // The result and the error are stored without secrets. The prompt cannot be.
        text: redact::text(&row.get::<_, String>("text")?),
        trust: row.get("trust")?,
        state: row.get("state")?,
        tries: row.get("tries")?,
        tools_began: row.get("tools_began")?,
        result: row.get("result")?,
        error: row.get("error")?,
        usage: Usage { tokens: row.get("tokens")?, cost: row.get("cost")? },
        created: time(row, "created")?,
    })
}

impl Db<'_> {
    /// Takes a number from the counter of `tasks`, for a turn that is stored elsewhere.
    pub fn next_turn_id(&self) -> Result<TurnId> {
        let sql = "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'tasks' RETURNING seq";
        self.column(sql, [])?.pop().context("the counter of turns is gone")
    }

    pub fn lane_of(&self, current: &Conversation) -> Result<Lane> {
        self.first_address(current).map(Lane::Conversation)
    }

    pub fn enqueue_command(&self, conversation: &Conversation, command: &SessionCommand) -> Result<TurnId> {
        let id = self.next_turn_id()?;
        let conversation = self.current(conversation)?;
        let lane = self.lane_of(&conversation)?;
        let sql = "INSERT INTO commands (id, conversation, lane, command, typed, created) VALUES (?, ?, ?, ?, ?, ?)";
        self.insert(sql, params![id, conversation, lane, command, command.typed(), self.now_ms()])?;
        self.wake(Queue::TURNS);
        Ok(id)
    }

    /// An undo has a number and a receipt of its own, so that it can be undone too.
    pub fn add_undo(&self, act: &Act, undone: TurnId, only: Option<&str>) -> Result<TurnId> {
        let id = self.add_act(act)?;
        let row = params![id, act.conversation, undone, act.trust, self.now_ms(), only];
        self.insert("INSERT INTO undos VALUES (?, ?, ?, ?, ?, ?, 0)", row).map(|_| id)
    }

    pub fn finish_undo(&self, id: TurnId) -> Result<()> {
        self.execute("UPDATE undos SET is_finished = 1 WHERE id = ?", [id]).map(drop)
    }

    /// The turn itself or, for an undo, the first turn in its chain of undos.
    pub fn turn_behind(&self, mut turn: TurnId) -> Result<TurnId> {
        // An undo has a higher number than what it takes back, so this ends.
        while let Some(undone) =
            self.row("SELECT undone FROM undos WHERE id = ? AND undone < id", [turn], |row| row.get(0))?
        {
            turn = undone;
        }
        Ok(turn)
    }

    pub fn unfinished_undos(&self) -> Result<Vec<UnfinishedUndo>> {
        self.rows("SELECT id, undone, only FROM undos WHERE NOT is_finished ORDER BY id", [], |row| {
            Ok(UnfinishedUndo { id: row.get(0)?, undone: row.get(1)?, only: row.get(2)? })
        })
    }

    pub fn turn(&self, id: TurnId) -> Result<Option<TurnSummary>> {
        self.row("SELECT * FROM turns WHERE id = ?", [id], summary)
    }

    pub fn is_undo(&self, id: TurnId) -> Result<bool> {
        Ok(self.turn(id)?.is_some_and(|turn| turn.kind == TurnKind::Undo))
    }

    /// Newest first, without those in members' chats.
    pub fn recent_turns(&self, limit: usize) -> Result<Vec<TurnSummary>> {
        self.rows(&format!("SELECT * FROM turns WHERE {IS_NO_MEMBERS} ORDER BY id DESC LIMIT ?"), [limit], summary)
    }

    /// All that waits or runs, oldest first.
    pub fn open_turns(&self) -> Result<Vec<TurnSummary>> {
        let ids = self.column("SELECT id FROM queue ORDER BY id", [])?;
        ids.into_iter().filter_map(|id| self.turn(id).transpose()).collect()
    }

    /// Whether something that a person typed is waiting or running.
    pub fn is_busy_for_user(&self, conversation: &Conversation) -> Result<bool> {
        let sql = "SELECT count(*) FROM queue WHERE conversation = ? AND kind IN ('user', 'command')";
        Ok(self.count(sql, [self.current(conversation)?])? > 0)
    }

    /// Whether the agent is at work in the lane in which the conversation's commands wait.
    pub fn has_running_task(&self, conversation: &Conversation) -> Result<bool> {
        let sql = "SELECT count(*) FROM queue WHERE lane = ? AND state = 'running' AND kind != 'command'";
        Ok(self.count(sql, [self.lane_of(&self.current(conversation)?)?])? > 0)
    }

    /// Whether a job is running there, or something that a person typed is waiting or running.
    pub fn is_busy(&self, conversation: &Conversation) -> Result<bool> {
        let sql =
            "SELECT count(*) FROM queue WHERE conversation = ? AND (state = 'running' OR kind IN ('user', 'command'))
                   AND kind NOT IN ('call', 'background') AND lane != ?";
        Ok(self.count(sql, params![self.current(conversation)?, Lane::Clones])? > 0)
    }

    /// Lanes with work, the one that has waited longest first.
    pub fn busy_lanes(&self) -> Result<Vec<Lane>> {
        self.column("SELECT lane FROM queue GROUP BY lane ORDER BY min(id)", [])
    }

    /// An interrupted task goes first, then what people typed, then jobs by priority. `paused` holds jobs back.
    pub fn first_in_lane(&self, lane: &Lane, paused: bool) -> Result<Option<TurnId>> {
        let sql = "SELECT id FROM queue WHERE lane = ? AND coalesce(not_before <= ?, 1)
                   AND NOT (? AND kind NOT IN ('user', 'command', 'delegate'))
                   ORDER BY state != 'running', kind NOT IN ('user', 'command'), priority DESC, id LIMIT 1";
        Ok(self.column(sql, params![lane, self.now_ms(), paused])?.pop())
    }

    pub fn next_in_lane(&self, lane: &Lane, paused: bool) -> Result<Option<Queued>> {
        let Some(id) = self.first_in_lane(lane, paused)? else { return Ok(None) };
        if let Some(task) = self.task(id)? {
            return Ok(Some(Queued::Task(Box::new(task))));
        }
        self.row("SELECT conversation, command FROM commands WHERE id = ?", [id], |row| {
            Ok(Queued::Command(QueuedCommand { id, conversation: row.get(0)?, command: row.get(1)? }))
        })
    }

    /// False if it had ended already.
    pub fn end_turn(&self, id: TurnId, ending: &Ending) -> Result<bool> {
        let (state, result, error) = match ending {
            Ending::Done(result) => (State::Done, Some(redact::text(result)), None),
            Ending::Failed(error) => (State::Failed, None, Some(redact::text(error))),
            Ending::Stopped => (State::Stopped, None, None),
        };
        self.wake(Queue::TURNS);
        let set = "state = ?, result = ?, error = ?, finished = ? WHERE id = ? AND finished IS NULL";
        self.update_turn(set, params![state, result, error, self.now_ms(), id])
    }

    /// Changes a task or, if there is none such, a command. Returns whether it found either.
    pub fn update_turn(&self, set: &str, params: &[&dyn rusqlite::ToSql]) -> Result<bool> {
        Ok(self.execute(&format!("UPDATE tasks SET {set}"), params)? > 0
            || self.execute(&format!("UPDATE commands SET {set}"), params)? > 0)
    }

    /// Fails the lane's first turn. It does not read the turn's details, which may be what fails.
    pub fn set_aside_turn(&self, lane: &Lane, error: &str) -> Result<Option<TurnSummary>> {
        let Some(id) = self.first_in_lane(lane, false)? else { return Ok(None) };
        self.end_turn(id, &Ending::Failed(error.into()))?;
        self.turn(id)
    }

    pub fn prune_turns(&self, age: Duration) -> Result<()> {
        self.execute("DELETE FROM tasks WHERE finished < ?", [self.ago_ms(age)])?;
        self.execute("DELETE FROM commands WHERE finished < ?", [self.ago_ms(age)])?;
        self.execute("DELETE FROM undos WHERE created < ?", [self.ago_ms(age)]).map(drop)
    }
}

impl Db<'_> {
    pub fn note_typing(&self, conversation: &Conversation) -> Result<()> {
        self.wake(Queue::TURNS);
        self.set_fact(&typing(conversation), &true)
    }

    pub fn conversations_with_typing(&self) -> Result<Vec<Conversation>> {
        self.column("SELECT substr(key, 8) FROM facts WHERE key GLOB 'typing/*'", [])
    }
}

/// Somebody has begun to write there, so its agent should start.
pub fn typing(conversation: &Conversation) -> Fact<bool> {
    Fact::new(format!("typing/{conversation}"))
}
