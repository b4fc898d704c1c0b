//! The task queue.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Row, params};

use super::{
    Db, Queue,
    sql::{Json, json, time},
};
use crate::{
    ids::{Conversation, TaskId},
    redact,
    task::{NewTask, Origin, State, Task, Usage},
};

/// How a task ended.
#[derive(Clone, Debug)]
pub enum Ending {
    Done(String),
    Failed(String),
    Stopped,
}

fn task(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        id: row.get("id")?,
        conversation: row.get("conversation")?,
        origin: row.get("origin")?,
        source: row.get("source")?,
        prompt: row.get("prompt")?,
        options: json(row, "options")?,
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
    pub fn enqueue(&self, new: &NewTask) -> Result<TaskId> {
        let conversation = self.current(&new.conversation)?;
        let lane = match (&new.options.caller, new.origin) {
            (Some(caller), _) => format!("delegate/{}/{}", caller.root, caller.agents.len()),
            (None, Origin::Call) => format!("call/{}", new.source),
            (None, _) => self.lane(&conversation)?,
        };
        let sql = "INSERT INTO tasks (conversation, lane, origin, source, prompt, options, created)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let row = params![conversation, lane, new.origin, new.source, new.prompt, Json(&new.options), self.now_ms()];
        self.wake(Queue::Tasks);
        self.insert(sql, row).map(TaskId)
    }

    pub fn task(&self, id: TaskId) -> Result<Option<Task>> {
        self.row("SELECT * FROM tasks WHERE id = ?", [id], task)
    }

    pub fn last_task(&self) -> Result<TaskId> {
        Ok(self.column("SELECT coalesce(max(id), 0) FROM tasks", [])?.pop().unwrap_or_default())
    }

    /// Whether something that the user asked for is waiting or running.
    pub fn is_busy_for_user(&self, conversation: &Conversation) -> Result<bool> {
        let sql = "SELECT count(*) FROM tasks WHERE lane = ? AND finished IS NULL AND origin = 'user'";
        Ok(self.count(sql, [self.lane(&self.current(conversation)?)?])? > 0)
    }

    /// Newest first.
    pub fn recent_tasks(&self, limit: usize) -> Result<Vec<Task>> {
        self.rows("SELECT * FROM tasks ORDER BY id DESC LIMIT ?", [limit], task)
    }

    /// The last thing that the user asked of the agent.
    pub fn last_asked(&self, conversation: &Conversation) -> Result<Option<Task>> {
        let sql = "SELECT * FROM tasks WHERE conversation = ? AND origin = 'user'
                   AND coalesce(options ->> 'control', 'invoke') = 'invoke' ORDER BY id DESC";
        self.row(sql, [conversation], task)
    }

    /// Lanes with work, the one that has waited longest first.
    pub fn task_lanes(&self) -> Result<Vec<String>> {
        self.column("SELECT lane FROM tasks WHERE finished IS NULL GROUP BY lane ORDER BY min(id)", [])
    }

    /// An interrupted task goes first, then the user's own messages, then jobs. `paused` holds jobs back.
    pub fn next_task(&self, lane: &str, paused: bool) -> Result<Option<Task>> {
        let sql = "SELECT * FROM tasks WHERE lane = ? AND finished IS NULL
                   AND NOT (? AND origin IN ('schedule', 'event', 'call'))
                   ORDER BY state != 'running', origin != 'user', id LIMIT 1";
        self.row(sql, params![lane, paused], task)
    }

    /// The user's unfinished messages in a lane, oldest first. After a crash, several may count as running.
    pub fn open_messages(&self, lane: &str) -> Result<Vec<Task>> {
        let sql = "SELECT * FROM tasks WHERE lane = ? AND finished IS NULL AND origin = 'user'
                   ORDER BY id LIMIT 100";
        self.rows(sql, [lane], task)
    }

    pub fn open_tasks(&self) -> Result<Vec<Task>> {
        self.rows("SELECT * FROM tasks INDEXED BY tasks_open WHERE finished IS NULL ORDER BY id", [], task)
    }

    /// How many unfinished tasks come from `source`, and how many of those say `prompt`.
    pub fn pending_from(&self, origin: Origin, source: &str, prompt: &str) -> Result<(usize, usize)> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE prompt = ? AND state = 'queued') FROM tasks
                   INDEXED BY tasks_open WHERE finished IS NULL AND origin = ? AND source = ?";
        Ok(self.row(sql, params![prompt, origin, source], |row| row.try_into())?.unwrap_or_default())
    }

    /// pi is about to get it. False if it has been stopped meanwhile.
    pub fn begin_try(&self, id: TaskId) -> Result<bool> {
        let sql = "UPDATE tasks SET state = 'running', tries = tries + 1 WHERE id = ? AND finished IS NULL";
        Ok(self.execute(sql, [id])? > 0)
    }

    /// A try that Evie herself ends, by shutting down, does not count.
    pub fn refund_try(&self, id: TaskId) -> Result<()> {
        self.execute("UPDATE tasks SET tries = max(0, tries - 1) WHERE id = ? AND finished IS NULL", [id]).map(drop)
    }

    pub fn mark_tools_began(&self, id: TaskId) -> Result<()> {
        self.execute("UPDATE tasks SET tools_began = 1 WHERE id = ? AND NOT tools_began", [id]).map(drop)
    }

    /// The task, and the conversation whose session it runs in, have taken in outside content.
    pub fn mark_outside(&self, task: &Task) -> Result<()> {
        self.execute(
            "UPDATE tasks SET options = json_set(options, '$.outside', json('true')) WHERE id = ?",
            [task.id],
        )?;
        self.change_settings(&task.conversation, |settings| {
            // The network was allowed before anybody knew of this.
            if !task.is_fresh() && !std::mem::replace(&mut settings.marked, true) {
                settings.network = false;
            }
        })
        .map(drop)
    }

    /// False if it had ended already.
    pub fn end_task(&self, id: TaskId, ending: &Ending) -> Result<bool> {
        let (state, result, error) = match ending {
            Ending::Done(result) => (State::Done, Some(redact::text(result)), None),
            Ending::Failed(error) => (State::Failed, None, Some(redact::text(error))),
            Ending::Stopped => (State::Stopped, None, None),
        };
        self.wake(Queue::Tasks);
        let sql = "UPDATE tasks SET state = ?, result = ?, error = ?, finished = ? WHERE id = ? AND finished IS NULL";
        Ok(self.execute(sql, params![state, result, error, self.now_ms(), id])? > 0)
    }

    pub fn prune_tasks(&self, age: Duration) -> Result<()> {
        self.execute("DELETE FROM tasks WHERE finished < ?", [self.ago_ms(age)]).map(drop)
    }
}
