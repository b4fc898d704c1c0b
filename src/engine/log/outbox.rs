//! The outbox: the entries of the logs that a channel has to send, and what became of them.

use std::path::PathBuf;

use anyhow::Result;
use rusqlite::params;

use super::{
    Body, Cause, LogEntry,
    conversation::{Channel, Chat, Conversation},
    entry,
    message::Message,
};
use crate::{
    engine::{
        ids::{ExternalId, MessageId},
        store::{Db, Queue, facts::Fact},
    },
    sys::timing::Time,
};

/// With more bulk messages than this waiting in a chat, the others overtake them.
const FLOOD: usize = 10;

impl Db<'_> {
    /// The chats of this channel that have something waiting.
    pub fn chats_with_unsent(&self, channel: Channel) -> Result<Vec<Chat>> {
        self.column("SELECT DISTINCT chat FROM outbox WHERE finished IS NULL AND channel = ?", [channel])
    }

    fn next_unsent_id(&self, chat: &Chat) -> Result<Option<MessageId>> {
        let sql = "SELECT count(*) FROM outbox WHERE chat = ? AND finished IS NULL AND cause ->> 'bulk' IS NOT NULL";
        let is_flooded = self.count(sql, [chat])? > FLOOD;
        let sql = "SELECT id FROM outbox WHERE chat = ? AND finished IS NULL
                   ORDER BY ? AND cause ->> 'bulk' IS NOT NULL AND parts_sent = 0, id LIMIT 1";
        Ok(self.column(sql, params![chat, is_flooded])?.pop())
    }

    pub fn next_unsent(&self, chat: &Chat) -> Result<Option<LogEntry>> {
        self.next_unsent_id(chat)?.map_or(Ok(None), |id| self.log_entry(id))
    }

    pub fn mark_part_sent(&self, id: MessageId, part: Option<&ExternalId>) -> Result<()> {
        if let Some(part) = part {
            self.insert("INSERT INTO sent_parts VALUES (?, ?)", params![id, part])?;
        }
        self.execute("UPDATE messages SET parts_sent = parts_sent + 1 WHERE id = ?", [id]).map(drop)
    }

    /// The message that the channel knows by this id, or knows a part of.
    pub fn sent_as(&self, chat: &Chat, part: &ExternalId) -> Result<Option<LogEntry>> {
        let sql = "SELECT messages.* FROM sent_parts CROSS JOIN messages ON id = message
                   WHERE external_id = ? AND chat = ? ORDER BY id DESC";
        self.row(sql, params![part, chat], entry)
    }

    /// The part that carries the buttons.
    pub fn last_sent_part(&self, id: MessageId) -> Result<Option<ExternalId>> {
        Ok(self.column("SELECT external_id FROM sent_parts WHERE message = ? ORDER BY rowid DESC LIMIT 1", [id])?.pop())
    }

    /// It was delivered, or refused for good.
    pub fn finish_sending(&self, id: MessageId, refusal: Option<&str>) -> Result<()> {
        self.wake(Queue::MESSAGES);
        let sql = "UPDATE messages SET finished = ?, refusal = ? WHERE id = ? AND finished IS NULL";
        self.execute(sql, params![self.now_ms(), refusal, id]).map(drop)
    }

    /// Ends the chat's next message, without reading it. Returns its conversation.
    pub fn set_aside_unsent(&self, chat: &Chat, why: &str) -> Result<Option<Conversation>> {
        let sql =
            "UPDATE messages SET finished = ?, refusal = ?, body = ?, cause = NULL WHERE id = ? RETURNING conversation";
        let empty = Body::New(Message::default());
        Ok(self.column(sql, params![self.now_ms(), why, empty, self.next_unsent_id(chat)?])?.pop())
    }

    /// How many messages with this cause wait to be sent, or for somebody to read them in a terminal.
    pub fn pending_for(&self, cause: &Cause) -> Result<usize> {
        self.count(
            "SELECT count(*) FROM messages INDEXED BY messages_open WHERE finished IS NULL AND cause = ?",
            [cause],
        )
    }

    pub fn unsent_count(&self) -> Result<usize> {
        self.count("SELECT count(*) FROM outbox WHERE finished IS NULL AND channel != 'terminal'", [])
    }

    /// The latest messages that a channel refused for good.
    pub fn refused(&self) -> Result<Vec<LogEntry>> {
        self.rows("SELECT * FROM outbox WHERE refusal IS NOT NULL ORDER BY id DESC LIMIT 10", [], entry)
    }

    /// The copies of files that have yet to be sent.
    pub fn unsent_files(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT body ->> '$.new.file.copy' AS copy FROM outbox WHERE finished IS NULL AND copy IS NOT NULL";
        Ok(self.column::<String>(sql, [])?.into_iter().map(PathBuf::from).collect())
    }
}

/// The channel has asked that nothing be sent to this chat until then.
pub fn quiet_until(chat: &Chat) -> Fact<Time> {
    Fact::new(format!("quiet/{chat}"))
}
