//! Tasks: the prompts that wait for the agent, and how far each has got.

use anyhow::Result;
use rusqlite::{Row, params};
use serde_json::json;

use super::{
    Queued,
    task::{NewTask, Origin, Task},
    turn::{Lane, State},
};
use crate::{
    engine::{
        ids::TurnId,
        log::conversation::Conversation,
        people::person::Person,
        store::{Db, Queue, sql::time},
        trust::{Trust, provenance::Provenance},
    },
    sys::{redact, timing::Time},
};

fn task(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        id: row.get("id")?,
        conversation: row.get("conversation")?,
        person: row.get("person")?,
        origin: row.get("details")?,
        prompt: row.get("prompt")?,
        words: row.get("words")?,
        trust: row.get("trust")?,
        repeats: row.get("repeats")?,
        lane: row.get("lane")?,
        state: row.get("state")?,
        tries: row.get("tries")?,
        tools_began: row.get("tools_began")?,
        result: row.get("result")?,
        created: time(row, "created")?,
        postponed: row.get("postponed")?,
    })
}

impl Db<'_> {
    pub fn enqueue(&self, new: &NewTask) -> Result<TurnId> {
        let NewTask { person, origin, prompt, words, repeats, .. } = new;
        let conversation = self.current(&new.conversation)?;
        let lane = match origin {
            Origin::Delegate { root, callers, copy, .. } => {
                Lane::Delegate { root: *root, depth: callers.len(), number: copy.as_ref().map(|copy| copy.number) }
            }
            Origin::Background { agent, .. } => Lane::Background(self.first_address(&conversation)?, agent.clone()),
            Origin::Call { name, .. } => Lane::Call(name.clone()),
            _ if origin.overrides().in_clone => Lane::Clones,
            _ => self.lane_of(&conversation)?,
        };
        // No task is trusted further than its person.
        let mut trust = new.trust.min(person.rights().trust);
        // To the others in a group, a member's words are somebody else's.
        if person.is_member_in_group(&conversation) {
            trust = trust.min(Trust::Outside);
        }
        if trust > Trust::Untrusted {
            self.remember_addresses(&conversation, words, Provenance::Own)?;
        }
        let sql =
            "INSERT INTO tasks (conversation, lane, person, origin, source, details, prompt, words, trust, repeats,
                                      created, priority, cause)
            VALUES (?, ?,  ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let priority = origin.job().map_or(0, |job| job.priority);
        let kind = origin.job().map_or(json!(origin.kind()), |job| json!(job.kind));
        let (kind, source) = (kind.as_str(), origin.source());
        self.wake(Queue::TURNS);
        self.insert(
            sql,
            params![
                conversation,
                lane,
                person,
                kind,
                source,
                origin,
                prompt,
                words,
                trust,
                repeats,
                self.now_ms(),
                priority,
                origin.cause()
            ],
        )
        .map(TurnId)
    }

    pub fn task(&self, id: TurnId) -> Result<Option<Task>> {
        self.row("SELECT * FROM tasks WHERE id = ?", [id], task)
    }

    /// Those that have this very origin, with their prompts, unless they have failed or were stopped.
    pub fn prompts_with_origin(&self, origin: &Origin) -> Result<Vec<(TurnId, String)>> {
        let sql = "SELECT id, prompt FROM tasks WHERE details = ? AND state NOT IN ('stopped', 'failed')";
        self.rows(sql, [origin], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn newest_task(&self) -> Result<Option<TurnId>> {
        Ok(self.column("SELECT id FROM tasks ORDER BY id DESC LIMIT 1", [])?.pop())
    }

    /// The last thing that a person asked of the agent.
    pub fn last_message(&self, conversation: &Conversation) -> Result<Option<Task>> {
        let sql = "SELECT * FROM tasks WHERE conversation = ? AND origin = 'user' ORDER BY id DESC";
        self.row(sql, [conversation], task)
    }

    /// When the first of the lane's postponed tasks may be tried again.
    pub fn next_postponed(&self, lane: &Lane) -> Result<Option<Time>> {
        let sql = "SELECT not_before FROM queue WHERE lane = ? AND not_before > ? ORDER BY not_before LIMIT 1";
        self.row(sql, params![lane, self.now_ms()], |row| time(row, "not_before"))
    }

    pub fn postpone(&self, id: TurnId, until: Time) -> Result<()> {
        let sql = "UPDATE tasks SET state = 'queued', tries = 0, not_before = ?, postponed = postponed + 1
                   WHERE id = ? AND finished IS NULL";
        self.wake(Queue::TURNS);
        self.execute(sql, params![until.timestamp_millis(), id]).map(drop)
    }

    /// While a job waits for the user's answer, moves the user's messages from behind it to a lane of their own.
    pub fn let_messages_pass_job(&self, conversation: &Conversation) -> Result<()> {
        let conversation = self.current(conversation)?;
        let first_address = self.first_address(&conversation)?;
        let lane = Lane::Conversation(first_address.clone());
        let side_lane = Lane::BesideJob(first_address);
        let is_running_job =
            |next| matches!(next, Queued::Task(task) if task.state == State::Running && !task.is_attended());
        let is_asking = self.open_questions()?.iter().any(|question| question.conversation == conversation);
        let is_job_waiting = is_asking && self.next_in_lane(&lane, false)?.is_some_and(is_running_job);
        // Once a message has passed, later ones follow it, so that none overtakes it.
        if !is_job_waiting && self.open_messages(&side_lane)?.is_empty() {
            return Ok(());
        }
        for task in self.open_messages(&lane)? {
            // With the job over, the lane may have begun any message but the one that has just been queued.
            let is_new = task.created.timestamp_millis() == self.now_ms();
            if task.tries > 0 || !(is_job_waiting || is_new) {
                break;
            }
            self.execute("UPDATE tasks SET lane = ? WHERE id = ?", params![side_lane, task.id])?;
            self.wake(Queue::TURNS);
        }
        Ok(())
    }

    pub fn waiting_guests(&self, conversation: &Conversation) -> Result<usize> {
        let sql = "SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND conversation = ? AND person = ?";
        self.count(sql, params![self.current(conversation)?, Person::Guest])
    }

    /// What the agent has said so far, so that a restart does not lose it.
    pub fn keep_said(&self, id: TurnId, said: &str) -> Result<()> {
        let sql = "UPDATE tasks SET result = ? WHERE id = ? AND finished IS NULL";
        self.execute(sql, params![redact::text(said), id]).map(drop)
    }

    /// People's unfinished messages in a lane, oldest first. They end at the lane's next command, such as `/new`,
    /// because nothing may overtake that. After a crash, several may count as running.
    pub fn open_messages(&self, lane: &Lane) -> Result<Vec<Task>> {
        let sql = "SELECT * FROM tasks WHERE lane = ?1 AND finished IS NULL AND origin = 'user'
                   AND NOT EXISTS (SELECT 1 FROM commands WHERE lane = ?1 AND finished IS NULL AND id < tasks.id)
                   ORDER BY id LIMIT 100";
        self.rows(sql, [lane], task)
    }

    /// The agent is about to get it. False if it has been stopped meanwhile.
    pub fn begin_try(&self, id: TurnId) -> Result<bool> {
        let sql = "UPDATE tasks SET state = 'running', tries = tries + 1 WHERE id = ? AND finished IS NULL";
        Ok(self.execute(sql, [id])? > 0)
    }

    /// A try that Evie herself ends, by shutting down, does not count.
    pub fn refund_try(&self, id: TurnId) -> Result<()> {
        self.execute("UPDATE tasks SET tries = max(0, tries - 1) WHERE id = ? AND finished IS NULL", [id]).map(drop)
    }

    pub fn mark_tools_began(&self, id: TurnId) -> Result<()> {
        self.execute("UPDATE tasks SET tools_began = 1 WHERE id = ? AND NOT tools_began", [id]).map(drop)
    }

    /// The task's trust as it is now. That of a session counts for every task that reads it.
    pub fn trust_of(&self, task: &Task) -> Result<Trust> {
        let stored = self.column("SELECT trust FROM tasks WHERE id = ?", [task.id])?.pop().unwrap_or(task.trust);
        let session = if task.reads_session() { self.settings(&task.conversation)?.trust } else { Trust::Own };
        Ok(session.min(stored))
    }

    /// Call this before the model reads a text of this trust. Outside content marks the task's session too. Returns the
    /// task's trust.
    pub fn lower_trust(&self, task: &Task, text: Trust) -> Result<Trust> {
        self.lower_trust_for(task, text, Some(task.repeats.unwrap_or(task.id)))
    }

    /// Lowers the trust of the task and its session for a text in the system prompt. No summary leaves that out, so it
    /// holds until `/new`.
    pub fn lower_trust_until_new(&self, task: &Task, text: Trust) -> Result<Trust> {
        self.lower_trust_for(task, text, None)
    }

    fn lower_trust_for(&self, task: &Task, text: Trust, request: Option<TurnId>) -> Result<Trust> {
        let trust = self.trust_of(task)?.min(text.quoted());
        if trust < Trust::Own {
            self.execute("UPDATE tasks SET trust = ? WHERE id = ?", params![trust, task.id])?;
        }
        if text < Trust::Own && task.shares_session() {
            self.change_settings(&task.conversation, |settings| settings.mark(request))?;
        }
        Ok(trust)
    }
}
