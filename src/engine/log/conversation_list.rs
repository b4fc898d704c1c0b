//! The list of conversations, with the titles and pins that people have given them.

use anyhow::Result;
use chrono::DateTime;
use rusqlite::params;

use super::conversation::Conversation;
use crate::{
    engine::store::{Db, Queue},
    sys::timing::Time,
};

pub struct ListedConversation {
    pub conversation: Conversation,
    pub title: Option<String>,
    pub is_pinned: bool,
    /// When something was last said, or else when it was started.
    pub active: Option<Time>,
    /// Messages that nobody has fetched.
    pub unread: usize,
    /// A turn waits for an answer.
    pub is_asking: bool,
}

impl ListedConversation {
    pub fn empty(conversation: Conversation) -> Self {
        Self { conversation, title: None, is_pinned: false, active: None, unread: 0, is_asking: false }
    }
}

impl Db<'_> {
    /// Everybody's. The pinned ones first, and then the latest.
    pub fn conversations(&self) -> Result<Vec<ListedConversation>> {
        // It steps through the index from name to name, so the number of messages does not matter.
        let sql = "WITH RECURSIVE logged (name) AS (
                SELECT min(conversation) FROM messages
                UNION ALL SELECT (SELECT min(conversation) FROM messages WHERE conversation > name) FROM logged WHERE name NOTNULL
            )
            SELECT name, title, coalesce(is_pinned, 0) AS pinned,
                coalesce((SELECT created FROM messages WHERE conversation = name ORDER BY id DESC LIMIT 1), created) AS active,
                (SELECT count(*) FROM messages INDEXED BY messages_open
                    WHERE finished IS NULL AND channel = 'terminal' AND chat = name) AS unread
            FROM (SELECT name FROM logged WHERE name NOTNULL UNION SELECT conversation FROM conversation_labels)
            LEFT JOIN conversation_labels ON conversation = name ORDER BY pinned DESC, active DESC";
        let questions = self.open_questions()?;
        self.rows(sql, [], |row| {
            let conversation = row.get("name")?;
            Ok(ListedConversation {
                is_asking: questions.iter().any(|question| question.conversation == conversation),
                conversation,
                title: row.get("title")?,
                is_pinned: row.get("pinned")?,
                active: DateTime::from_timestamp_millis(row.get("active")?),
                unread: row.get("unread")?,
            })
        })
    }

    pub fn conversation_title(&self, conversation: &Conversation) -> Result<Option<String>> {
        Ok(self.column("SELECT title FROM conversation_labels WHERE conversation = ?", [conversation])?.pop().flatten())
    }

    /// It is listed from now on, also while it is empty.
    pub fn start_conversation(&self, conversation: &Conversation) -> Result<()> {
        self.wake(Queue::MESSAGES);
        let sql = "INSERT OR IGNORE INTO conversation_labels VALUES (?, NULL, 0, ?)";
        self.execute(sql, params![conversation, self.now_ms()]).map(drop)
    }

    pub fn rename_conversation(&self, conversation: &Conversation, title: Option<&str>) -> Result<()> {
        self.start_conversation(conversation)?;
        self.execute("UPDATE conversation_labels SET title = ? WHERE conversation = ?", params![title, conversation])
            .map(drop)
    }

    pub fn pin_conversation(&self, conversation: &Conversation, is_pinned: bool) -> Result<()> {
        self.start_conversation(conversation)?;
        let sql = "UPDATE conversation_labels SET is_pinned = ? WHERE conversation = ?";
        self.execute(sql, params![is_pinned, conversation]).map(drop)
    }

    /// Its receipts stay, so that its changes can still be undone.
    pub fn remove_conversation(&self, conversation: &Conversation) -> Result<()> {
        let tables = [
            "conversation_labels",
            "conversations",
            "messages",
            "cursors",
            "pending_context",
            "transcript",
            "known_addresses",
        ];
        for table in tables {
            self.execute(&format!("DELETE FROM {table} WHERE conversation = ?"), [conversation])?;
        }
        self.wake(Queue::MESSAGES);
        Ok(())
    }
}
