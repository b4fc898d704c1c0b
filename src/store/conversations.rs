//! What is kept about a conversation, and what its agent has yet to be told.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{
    Db, Fact, Queue,
    sql::{Json, json},
};
use crate::{
    ids::{ChatId, Conversation},
    text,
};

const MAX_ASIDES: usize = 20;
const MAX_ASIDE_CHARS: usize = 4000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub agent: Option<String>,
    pub model: Option<String>,
    /// What pi used before the first `/model`. A resumed session would not go back to it by itself.
    pub first_model: Option<String>,
    pub thinking: Option<String>,
    pub plan: bool,
    /// The name of pi's session file. It and the rest last until `/new`.
    pub session: Option<String>,
    /// It has taken in outside content.
    pub marked: bool,
    /// The user allowed the network.
    pub network: bool,
    pub last_model: Option<String>,
    pub context_tokens: i64,
    pub context_window: i64,
    pub cost: f64,
}

impl Settings {
    pub fn plan_notice(&self) -> &'static str {
        match self.plan {
            true => "Plan mode is on: I can read, but change nothing. Send /plan again to switch it off.",
            false => "Plan mode is off: I can change things again.",
        }
    }

    pub fn start_afresh(&mut self) {
        let Self { agent, model, first_model, thinking, plan, last_model, .. } = std::mem::take(self);
        *self = Self { agent, model, first_model, thinking, plan, last_model, ..Self::default() };
    }
}

pub struct Aside {
    pub id: i64,
    pub text: String,
    pub outside: bool,
}

impl Db<'_> {
    pub fn settings(&self, conversation: &Conversation) -> Result<Settings> {
        let sql = "SELECT settings FROM conversations WHERE conversation = ?";
        Ok(self.row(sql, [self.current(conversation)?], |row| json(row, "settings"))?.unwrap_or_default())
    }

    pub fn change_settings(&self, conversation: &Conversation, change: impl FnOnce(&mut Settings)) -> Result<Settings> {
        let before = self.settings(conversation)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            self.execute(
                "REPLACE INTO conversations VALUES (?, ?)",
                params![self.current(conversation)?, Json(&after)],
            )?;
        }
        Ok(after)
    }

    /// The session files that conversations are using.
    pub fn sessions(&self) -> Result<Vec<String>> {
        self.column("SELECT settings ->> 'session' AS session FROM conversations WHERE session IS NOT NULL", [])
    }

    pub fn add_aside(&self, conversation: &Conversation, text: &str, outside: bool) -> Result<()> {
        let conversation = self.current(conversation)?;
        let text = text::clip(text, MAX_ASIDE_CHARS);
        self.insert("INSERT INTO asides VALUES (NULL, ?, ?, ?)", params![conversation, text, outside])?;
        let sql = "DELETE FROM asides WHERE id IN (SELECT id FROM asides
                   WHERE conversation = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
        self.execute(sql, params![conversation, MAX_ASIDES]).map(drop)
    }

    pub fn asides(&self, conversation: &Conversation) -> Result<Vec<Aside>> {
        self.rows("SELECT * FROM asides WHERE conversation = ? ORDER BY id", [conversation], |row| {
            Ok(Aside { id: row.get("id")?, text: row.get("text")?, outside: row.get("outside")? })
        })
    }

    pub fn clear_asides(&self, conversation: &Conversation, through_id: i64) -> Result<()> {
        self.execute("DELETE FROM asides WHERE conversation = ? AND id <= ?", params![conversation, through_id])
            .map(drop)
    }

    /// The conversation under today's id, which differs once a group has become a supergroup.
    pub fn current(&self, conversation: &Conversation) -> Result<Conversation> {
        let moved = if conversation.is_group() { self.fact(Fact::MovedTo(conversation.chat_id()))? } else { None };
        Ok(moved.map_or(conversation.clone(), |chat| Conversation::Chat { chat, topic: conversation.topic() }))
    }

    /// A group became a supergroup. Only those have topics, so one conversation moves.
    pub fn move_chat(&self, from: ChatId, to: ChatId) -> Result<()> {
        self.set_fact(Fact::MovedTo(from), &to)?;
        let ids = params![to.to_string(), from.to_string()];
        for table in ["conversations", "tasks", "outbox", "asides", "transcript", "schedules", "changes"] {
            self.execute(&format!("UPDATE OR REPLACE {table} SET conversation = ? WHERE conversation = ?"), ids)?;
        }
        self.execute("UPDATE outbox SET chat = ? WHERE chat = ?", [to.0, from.0])?;
        self.wake(Queue::Outbox);
        self.wake(Queue::Schedules);
        Ok(())
    }

    /// The lane of a conversation's tasks: its first id, which a move does not change.
    pub(super) fn lane(&self, conversation: &Conversation) -> Result<String> {
        let sql = "SELECT substr(key, 7) FROM facts WHERE key GLOB 'moved/*' AND value = ?";
        Ok(self.column(sql, [conversation])?.pop().unwrap_or(conversation.to_string()))
    }
}
