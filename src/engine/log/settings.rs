//! What is kept about a conversation.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::conversation::{Chat, Conversation};
use crate::engine::{
    ids::TurnId,
    store::{
        Db, Queue,
        facts::Fact,
        sql::{Json, json},
    },
    trust::Trust,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub agent: Option<String>,
    pub model: Option<String>,
    /// What the session used before the first `/model`. A resumed session would not go back to it by itself.
    pub first_model: Option<String>,
    pub thinking: Option<String>,
    pub plan: bool,
    /// The model that the user has been told is standing in for the usual one.
    pub fallback: Option<String>,
    /// The last answer began with reasoning that had no opening tag, so previews wait for its end.
    pub begins_in_reasoning: bool,
    /// The name of the session's file. `/new` resets it, together with all that is known about the session.
    pub session: Option<String>,
    /// The lowest of all that the session holds.
    pub trust: Trust,
    /// The requests that have brought outside content. `None` is for some that no summary can leave out.
    pub marked_by: Vec<Option<TurnId>>,
    /// The user allowed the network.
    pub network: bool,
    /// The server refused the last turn, perhaps for something in the history.
    pub was_refused: bool,
    /// The model that has answered last. It outlasts `/new`.
    pub last_model: Option<String>,
    pub context_tokens: i64,
    pub context_window: i64,
    pub cost: f64,
}

/// A request that has brought outside content, with what a summary may keep of it.
#[derive(Clone, Serialize)]
pub struct OutsideRequest {
    request: TurnId,
    words: String,
}

impl Settings {
    /// The session is about to get outside content.
    pub fn mark(&mut self, request: Option<TurnId>) {
        if self.trust == Trust::Own {
            self.trust = Trust::Outside;
            // The network was allowed before anybody knew of this text.
            self.network = false;
        } else if self.marked_by.is_empty() {
            self.marked_by.push(None);
        }
        if !self.marked_by.contains(&request) {
            self.marked_by.push(request);
        }
    }

    /// A summary has taken the place of these requests, and was written without them.
    pub fn unmark(&mut self, left_out: &[TurnId]) {
        let had_any = !self.marked_by.is_empty();
        self.marked_by.retain(|request| request.is_none_or(|request| !left_out.contains(&request)));
        if had_any && self.marked_by.is_empty() {
            self.trust = Trust::Own;
        }
    }

    pub fn plan_notice(&self) -> &'static str {
        match self.plan {
            true => "Plan mode is on: I can read, but change nothing. Send /plan again to switch it off.",
            false => "Plan mode is off: I can change things again.",
        }
    }

    /// Forgets what belongs to the session, and keeps what the user has chosen.
    pub fn start_afresh(&mut self) {
        *self = Self {
            session: None,
            trust: Trust::Own,
            marked_by: Vec::new(),
            network: false,
            was_refused: false,
            context_tokens: 0,
            context_window: 0,
            cost: 0.0,
            ..self.clone()
        };
    }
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

    pub fn outside_requests(&self, conversation: &Conversation) -> Result<Vec<OutsideRequest>> {
        let with_words =
            |request| Ok(OutsideRequest { request, words: self.task(request)?.map(|it| it.words).unwrap_or_default() });
        self.settings(conversation)?.marked_by.into_iter().flatten().map(with_words).collect()
    }

    /// Those in which it was chosen with `/agent`.
    pub fn conversations_with_agent(&self, name: &str) -> Result<Vec<Conversation>> {
        self.column("SELECT conversation FROM conversations WHERE settings ->> 'agent' = ?", [name])
    }

    /// The session files that conversations are using.
    pub fn sessions(&self) -> Result<Vec<String>> {
        self.column("SELECT settings ->> 'session' AS session FROM conversations WHERE session IS NOT NULL", [])
    }

    /// The conversation under the address that its chat has now.
    pub fn current(&self, conversation: &Conversation) -> Result<Conversation> {
        let moved = self.fact(&moved_to(&conversation.chat))?;
        Ok(moved.map_or(conversation.clone(), |chat| Conversation { chat, topic: conversation.topic.clone() }))
    }

    /// A chat without topics has got a new address.
    pub fn move_chat(&self, from: &Chat, to: &Chat) -> Result<()> {
        self.set_fact(&moved_to(from), to)?;
        let tables = [
            "conversations",
            "tasks",
            "commands",
            "undos",
            "messages",
            "cursors",
            "pending_context",
            "transcript",
            "receipts",
        ];
        for table in tables {
            self.execute(
                &format!("UPDATE OR REPLACE {table} SET conversation = ? WHERE conversation = ?"),
                [to, from],
            )?;
        }
        // The ids of what was sent to the old address mean other messages at the new one.
        self.execute("DELETE FROM sent_parts WHERE message IN (SELECT id FROM messages WHERE chat = ?)", [from])?;
        self.execute("UPDATE messages SET chat = ? WHERE chat = ?", [to, from])?;
        self.wake(Queue::ALL);
        self.features.hooks().try_for_each(|hooks| hooks.chat_moved(self, from, to))
    }

    /// The conversation as it was called before its chat moved. Its lane keeps that name, and so its order.
    pub fn first_address(&self, conversation: &Conversation) -> Result<Conversation> {
        let sql = "SELECT substr(key, 7) FROM facts WHERE key GLOB 'moved/*' AND value = ?";
        Ok(self.column(sql, [Json(conversation)])?.pop().unwrap_or(conversation.clone()))
    }
}

/// The address that a chat has now, such as a Telegram group that became a supergroup.
fn moved_to(chat: &Chat) -> Fact<Chat> {
    Fact::new(format!("moved/{chat}"))
}
