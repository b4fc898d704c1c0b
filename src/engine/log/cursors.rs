//! Reading a conversation's log. Each reader has a cursor of its own, so none takes a message from another.

use anyhow::Result;
use rusqlite::params;

use super::{LogEntry, conversation::Conversation, entry};
use crate::engine::{ids::MessageId, store::Db};

/// A place in a log: the last entry that has been read. `None` is the beginning.
pub type Cursor = Option<MessageId>;

impl Db<'_> {
    /// The next entries, oldest first.
    pub fn log_after(&self, conversation: &Conversation, cursor: Cursor) -> Result<Vec<LogEntry>> {
        let sql = "SELECT * FROM messages WHERE conversation = ? AND id > coalesce(?, 0) ORDER BY id LIMIT 100";
        self.rows(sql, params![conversation, cursor], entry)
    }

    /// The last `limit` entries before `end`, or of all. Oldest first.
    pub fn log_before(
        &self,
        conversation: &Conversation,
        end: Option<MessageId>,
        limit: usize,
    ) -> Result<Vec<LogEntry>> {
        let sql = "SELECT * FROM (SELECT * FROM messages WHERE conversation = ? AND id < ? ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.rows(sql, params![conversation, end.unwrap_or(MessageId(i64::MAX)), limit], entry)
    }

    /// Counts all that is in the log up to `last` as read, also what a reader has not scrolled back to.
    pub fn mark_read_through(&self, conversation: &Conversation, last: MessageId) -> Result<()> {
        let sql = "SELECT id FROM messages INDEXED BY messages_open
                   WHERE finished IS NULL AND channel = 'terminal' AND chat = ? AND id <= ?";
        self.mark_read(conversation, None, &self.column(sql, params![conversation, last])?)
    }

    /// Just before the first message of a terminal that nobody has read, or else the end of the log.
    pub fn before_unread(&self, conversation: &Conversation) -> Result<Cursor> {
        let sql = "SELECT coalesce((SELECT min(id) - 1 FROM messages INDEXED BY messages_open
                   WHERE finished IS NULL AND channel = 'terminal' AND chat = ?), (SELECT max(id) FROM messages))";
        Ok(self.column(sql, [conversation])?.pop().flatten())
    }

    /// Where this reader has got to. One without a name starts at the first message of a terminal that nobody has
    /// read. A new one starts there too, or earlier, with the last thing that a person wrote.
    pub fn cursor(&self, conversation: &Conversation, reader: Option<&str>) -> Result<Cursor> {
        let sql = "SELECT through FROM cursors WHERE conversation = ? AND reader = ?";
        if let Some(through) = self.column(sql, params![conversation, reader])?.pop() {
            return Ok(Some(through));
        }
        let unread = self.before_unread(conversation)?;
        if reader.is_none() || !conversation.is_fetched() {
            return Ok(unread);
        }
        let sql = "SELECT id - 1 FROM messages WHERE conversation = ? AND is_incoming ORDER BY id DESC LIMIT 1";
        Ok(self.column(sql, [conversation])?.pop().map_or(unread, |written| unread.min(Some(written))))
    }

    /// Records that `reader` has been given `entries`.
    pub fn mark_read(&self, conversation: &Conversation, reader: Option<&str>, entries: &[MessageId]) -> Result<()> {
        if let (Some(reader), Some(last)) = (reader, entries.last()) {
            let sql = "INSERT INTO cursors VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET through = max(through, ?3)";
            self.execute(sql, params![conversation, reader, last])?;
        }
        // A terminal has no other delivery.
        if conversation.is_fetched() {
            entries.iter().try_for_each(|id| self.finish_sending(*id, None))?;
        }
        Ok(())
    }
}
