//! The outbox. Every message leaves through here, and this is where secrets are taken out.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    Db, Queue,
    sql::{Json, json},
};
use crate::{
    ids::{ChatId, Conversation, MessageId, ScheduleId, TaskId},
    message::Message,
    redact,
};

/// With more messages from routes than this waiting in a chat, the others overtake them.
const FLOOD: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    New(Message),
    /// Takes the buttons off an earlier message, and writes the outcome under it.
    Settle {
        message: MessageId,
        outcome: String,
    },
    /// Removes a preview.
    Delete {
        telegram_id: i32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The agent's answer.
    Answer(TaskId),
    /// A turn waits for a press or, if it `takes_text`, for the next message.
    Question {
        takes_text: bool,
    },
    Schedule(ScheduleId),
    Route(String),
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub id: MessageId,
    pub conversation: Conversation,
    pub body: Body,
    pub cause: Option<Cause>,
    pub buttons_live: bool,
    pub answer: Option<String>,
    pub parts_sent: usize,
    pub telegram_id: Option<i32>,
    pub refusal: Option<String>,
}

fn outgoing(row: &Row) -> rusqlite::Result<Outgoing> {
    Ok(Outgoing {
        id: row.get("id")?,
        conversation: row.get("conversation")?,
        body: json(row, "body")?,
        cause: row.get::<_, Option<Json<Cause>>>("cause")?.map(|Json(cause)| cause),
        buttons_live: row.get("buttons_live")?,
        answer: row.get("answer")?,
        parts_sent: row.get("parts_sent")?,
        telegram_id: row.get("telegram_id")?,
        refusal: row.get("refusal")?,
    })
}

impl Db<'_> {
    pub fn send(&self, to: &Conversation, message: Message) -> Result<MessageId> {
        self.push(to, &Body::New(message.redacted()), None)
    }

    pub fn send_for(&self, cause: Cause, to: &Conversation, message: Message) -> Result<MessageId> {
        self.push(to, &Body::New(message.redacted()), Some(cause))
    }

    pub fn delete_preview(&self, conversation: &Conversation) -> Result<()> {
        if let Some(telegram_id) = self.fact(super::Fact::Preview(conversation))? {
            self.forget(super::Fact::Preview(conversation))?;
            self.push(conversation, &Body::Delete { telegram_id }, None)?;
        }
        Ok(())
    }

    /// Ends a message's buttons. False if they had ended already, so that a press counts once.
    pub fn settle(&self, message: MessageId, outcome: &str) -> Result<bool> {
        let sql = "UPDATE outbox SET buttons_live = 0 WHERE id = ? AND buttons_live RETURNING conversation";
        let Some(conversation) = self.column(sql, [message])?.pop() else { return Ok(false) };
        self.push(&conversation, &Body::Settle { message, outcome: redact::text(outcome) }, None)?;
        Ok(true)
    }

    fn push(&self, to: &Conversation, body: &Body, cause: Option<Cause>) -> Result<MessageId> {
        let to = self.current(to)?;
        let live = matches!(body, Body::New(message) if !message.buttons.is_empty());
        let sql =
            "INSERT INTO outbox (conversation, chat, body, cause, buttons_live, created) VALUES (?, ?, ?, ?, ?, ?)";
        self.wake(Queue::Outbox);
        self.insert(sql, params![to, to.chat_id().0, Json(body), cause.map(Json), live, self.now_ms()]).map(MessageId)
    }

    pub fn outgoing(&self, id: MessageId) -> Result<Option<Outgoing>> {
        self.row("SELECT * FROM outbox WHERE id = ?", [id], outgoing)
    }

    /// Telegram chats that have something waiting.
    pub fn outbox_chats(&self) -> Result<Vec<ChatId>> {
        self.rows("SELECT DISTINCT chat FROM outbox WHERE finished IS NULL AND chat != 0", [], |row| {
            row.get(0).map(ChatId)
        })
    }

    pub fn next_outgoing(&self, chat: ChatId) -> Result<Option<Outgoing>> {
        let sql = "SELECT count(*) FROM outbox WHERE chat = ? AND finished IS NULL AND cause ->> 'route' IS NOT NULL";
        let flooded = self.count(sql, [chat.0])? > FLOOD;
        let sql = "SELECT * FROM outbox WHERE id = (SELECT id FROM outbox WHERE chat = ? AND finished IS NULL
                   ORDER BY ? AND cause ->> 'route' IS NOT NULL AND parts_sent = 0, id LIMIT 1)";
        self.row(sql, params![chat.0, flooded], outgoing)
    }

    /// A conversation's messages after `after`, oldest first.
    pub fn outgoing_after(&self, conversation: &Conversation, after: MessageId) -> Result<Vec<Outgoing>> {
        self.rows(
            "SELECT * FROM outbox WHERE conversation = ? AND id > ? ORDER BY id LIMIT 100",
            params![conversation, after],
            outgoing,
        )
    }

    /// Where a reader starts who wants all that has not been shown yet.
    pub fn shown_through(&self, conversation: &Conversation) -> Result<MessageId> {
        let sql = "SELECT coalesce((SELECT min(id) - 1 FROM outbox INDEXED BY outbox_open
                   WHERE chat = 0 AND finished IS NULL AND conversation = ?), (SELECT max(id) FROM outbox), 0)";
        Ok(self.column(sql, [conversation])?.pop().unwrap_or_default())
    }

    pub fn mark_part_sent(&self, id: MessageId, telegram_id: Option<i32>) -> Result<()> {
        let sql = "UPDATE outbox SET parts_sent = parts_sent + 1, telegram_id = ? WHERE id = ?";
        self.execute(sql, params![telegram_id, id]).map(drop)
    }

    /// It was delivered, or refused for good.
    pub fn finish_outgoing(&self, id: MessageId, refusal: Option<&str>) -> Result<()> {
        self.wake(Queue::Outbox);
        let sql = "UPDATE outbox SET finished = ?, refusal = ? WHERE id = ? AND finished IS NULL";
        self.execute(sql, params![self.now_ms(), refusal, id]).map(drop)
    }

    /// How many messages with this cause wait for Telegram.
    pub fn pending_for(&self, cause: &Cause) -> Result<usize> {
        self.count(
            "SELECT count(*) FROM outbox INDEXED BY outbox_open WHERE finished IS NULL AND chat != 0 AND cause = ?",
            [Json(cause)],
        )
    }

    pub fn unsent_count(&self) -> Result<usize> {
        self.count("SELECT count(*) FROM outbox WHERE finished IS NULL AND chat != 0", [])
    }

    /// The latest messages that Telegram refused for good.
    pub fn refused(&self) -> Result<Vec<Outgoing>> {
        self.rows("SELECT * FROM outbox WHERE refusal IS NOT NULL ORDER BY id DESC LIMIT 10", [], outgoing)
    }

    pub fn open_questions(&self) -> Result<Vec<Outgoing>> {
        let sql =
            "SELECT * FROM outbox INDEXED BY outbox_questions WHERE buttons_live AND cause ->> 'question' IS NOT NULL";
        self.rows(sql, [], outgoing)
    }

    /// False if the question was closed already.
    pub fn answer(&self, question: MessageId, answer: &str, outcome: &str) -> Result<bool> {
        self.execute("UPDATE outbox SET answer = ? WHERE id = ? AND buttons_live", params![answer, question])?;
        self.settle(question, outcome)
    }

    /// The copies of files that have yet to be sent.
    pub fn unsent_files(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT body ->> '$.new.file.copy' AS copy FROM outbox WHERE finished IS NULL AND copy IS NOT NULL";
        Ok(self.column::<String>(sql, [])?.into_iter().map(PathBuf::from).collect())
    }

    /// A message with live buttons is kept for `buttons_age`, if that is longer. One for a terminal
    /// goes even if nobody has looked.
    pub fn prune_outbox(&self, age: Duration, buttons_age: Duration) -> Result<()> {
        let sql = "DELETE FROM outbox WHERE iif(chat = 0, created, finished) < iif(buttons_live, min(?1, ?2), ?1)";
        self.execute(sql, [self.ago_ms(age), self.ago_ms(buttons_age)]).map(drop)
    }
}
