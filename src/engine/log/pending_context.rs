//! What the agent is told at its next turn: what was sent, or undone, without it.

use anyhow::Result;
use rusqlite::params;

use super::conversation::Conversation;
use crate::{
    engine::{store::Db, trust::Trust},
    sys::text,
};

const MAX_ITEMS: usize = 20;
const MAX_CHARS: usize = 4000;

#[derive(Clone)]
pub struct ContextItem {
    pub id: i64,
    pub text: String,
    pub trust: Trust,
}

impl Db<'_> {
    pub fn add_context(&self, conversation: &Conversation, text: &str, trust: Trust) -> Result<()> {
        let conversation = self.current(conversation)?;
        let text = text::clip(text, MAX_CHARS);
        self.insert("INSERT INTO pending_context VALUES (NULL, ?, ?, ?)", params![conversation, text, trust])?;
        let drop_oldest = "DELETE FROM pending_context WHERE id IN (SELECT id FROM pending_context
                           WHERE conversation = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
        self.execute(drop_oldest, params![conversation, MAX_ITEMS]).map(drop)
    }

    /// Oldest first.
    pub fn pending_context(&self, conversation: &Conversation) -> Result<Vec<ContextItem>> {
        self.rows("SELECT * FROM pending_context WHERE conversation = ? ORDER BY id", [conversation], |row| {
            Ok(ContextItem { id: row.get("id")?, text: row.get("text")?, trust: row.get("trust")? })
        })
    }

    pub fn clear_context(&self, conversation: &Conversation, through_id: i64) -> Result<()> {
        let sql = "DELETE FROM pending_context WHERE conversation = ? AND id <= ?";
        self.execute(sql, params![conversation, through_id]).map(drop)
    }
}
