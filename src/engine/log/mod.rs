//! Each conversation's log of messages. Everything that Evie says is written here, without secrets.

pub mod conversation;
pub mod conversation_list;
pub mod cursors;
pub mod inbox;
pub mod message;
pub mod outbox;
pub mod pending_context;
pub mod received;
pub mod settings;
pub mod transcript;

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use self::{
    conversation::Conversation,
    message::{Answer, Message},
};
use crate::{
    engine::{
        ids::{ExternalId, MessageId, TurnId},
        people::person::Person,
        store::{Db, Queue, facts::Fact, sql::time},
    },
    sys::{redact, timing::Time},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// What a person wrote.
    Incoming {
        person: Person,
        text: String,
    },
    New(Message),
    /// Takes the buttons off an earlier message, and writes the outcome under it.
    CloseButtons {
        message: MessageId,
        outcome: String,
    },
    /// Removes a preview.
    Delete(ExternalId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The answer to a task or a command.
    Answer(TurnId),
    /// A turn waits for a press or, if it `takes_text`, for the next message.
    Question {
        takes_text: bool,
        /// Whose turn it is.
        person: Option<Person>,
    },
    /// It is from the recurring job with this key.
    Job(String),
    /// It is one of what may be thousands from this sender, so other messages may overtake it.
    Bulk(String),
}

#[derive(Clone, Debug)]
pub struct LogEntry {
    pub id: MessageId,
    pub conversation: Conversation,
    pub body: Body,
    pub cause: Option<Cause>,
    pub buttons_live: bool,
    pub answer: Option<Answer>,
    pub parts_sent: usize,
    pub time: Time,
    /// Why the channel refused it for good.
    pub refusal: Option<String>,
}

pub fn entry(row: &Row) -> rusqlite::Result<LogEntry> {
    Ok(LogEntry {
        id: row.get("id")?,
        conversation: row.get("conversation")?,
        body: row.get("body")?,
        cause: row.get("cause")?,
        buttons_live: row.get("buttons_live")?,
        answer: row.get("answer")?,
        parts_sent: row.get("parts_sent")?,
        refusal: row.get("refusal")?,
        time: time(row, "created")?,
    })
}

impl Db<'_> {
    pub fn send(&self, to: &Conversation, message: Message) -> Result<MessageId> {
        self.append(to, &Body::New(message.redacted()), None)
    }

    pub fn send_for(&self, cause: Cause, to: &Conversation, message: Message) -> Result<MessageId> {
        self.append(to, &Body::New(message.redacted()), Some(cause))
    }

    pub fn log_incoming(&self, conversation: &Conversation, person: &Person, text: &str) -> Result<()> {
        self.append(conversation, &Body::Incoming { person: person.clone(), text: redact::text(text) }, None).map(drop)
    }

    pub fn delete_preview(&self, conversation: &Conversation) -> Result<()> {
        if let Some(preview) = self.fact(&preview_id(conversation))? {
            self.forget(&preview_id(conversation))?;
            self.append(conversation, &Body::Delete(preview), None)?;
        }
        Ok(())
    }

    /// False if they were closed already, so that a press counts once.
    pub fn close_buttons(&self, message: MessageId, outcome: &str) -> Result<bool> {
        let sql = "UPDATE messages SET buttons_live = 0 WHERE id = ? AND buttons_live RETURNING conversation";
        let Some(conversation) = self.column(sql, [message])?.pop() else { return Ok(false) };
        self.append(&conversation, &Body::CloseButtons { message, outcome: redact::text(outcome) }, None)?;
        Ok(true)
    }

    fn append(&self, to: &Conversation, body: &Body, cause: Option<Cause>) -> Result<MessageId> {
        let to = self.current(to)?;
        let has_buttons = matches!(body, Body::New(message) if !message.buttons.is_empty());
        let is_incoming = matches!(body, Body::Incoming { .. });
        let now = self.now_ms();
        let finished = is_incoming.then_some(now);
        let sql = "INSERT INTO messages (conversation, channel, chat, is_incoming, body, cause, buttons_live, created, finished)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        // A chat's messages are sent in one order, and what is fetched has no place in that.
        let chat = if to.is_fetched() { to.to_string() } else { to.chat.to_string() };
        self.wake(Queue::MESSAGES);
        self.insert(sql, params![to, to.channel(), chat, is_incoming, body, cause, has_buttons, now, finished])
            .map(MessageId)
    }

    pub fn log_entry(&self, id: MessageId) -> Result<Option<LogEntry>> {
        self.row("SELECT * FROM messages WHERE id = ?", [id], entry)
    }

    pub fn open_questions(&self) -> Result<Vec<LogEntry>> {
        let sql = "SELECT * FROM messages INDEXED BY messages_questions WHERE buttons_live AND cause ->> 'question' IS NOT NULL";
        self.rows(sql, [], entry)
    }

    /// False if the question was closed already.
    pub fn answer(&self, question: MessageId, answer: &Answer) -> Result<bool> {
        self.execute("UPDATE messages SET answer = ? WHERE id = ? AND buttons_live", params![answer, question])?;
        self.close_buttons(question, &answer.outcome())
    }

    /// A message with live buttons is kept for `buttons_age`, if that is longer. One that has yet to be sent
    /// stays, but one for a terminal goes even if nobody has read it.
    pub fn prune_messages(&self, age: Duration, buttons_age: Duration) -> Result<()> {
        let sql = "DELETE FROM messages WHERE iif(channel = 'terminal', created, finished) < iif(buttons_live, min(?1, ?2), ?1)";
        self.execute(sql, [self.ago_ms(age), self.ago_ms(buttons_age)])?;
        let unread = "DELETE FROM cursors WHERE conversation NOT IN (SELECT conversation FROM messages)";
        self.execute(unread, []).map(drop)
    }
}

impl Db<'_> {
    pub fn conversations_with_preview(&self) -> Result<Vec<Conversation>> {
        self.column("SELECT substr(key, 9) FROM facts WHERE key GLOB 'preview/*'", [])
    }
}

/// The channel's id for a preview that must be deleted.
pub fn preview_id(conversation: &Conversation) -> Fact<ExternalId> {
    Fact::new(format!("preview/{conversation}"))
}
