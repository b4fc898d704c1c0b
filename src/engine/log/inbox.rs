//! A channel's raw input, from before it is acknowledged until it is handled.

use std::{fmt, time::Duration};

use anyhow::Result;
use rusqlite::params;
use serde_json::Value;

use super::conversation::Conversation;
use crate::{
    engine::{
        ids::ExternalId,
        store::{Db, Queue, sql::time},
    },
    sys::timing::Time,
};

/// Longer than the 24 hours for which Telegram may deliver an update again.
const REMEMBER: Duration = Duration::from_secs(3 * 24 * 3600);

/// Input that is handled in order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InboxLane {
    pub conversation: Conversation,
    /// Urgent input does not wait behind the conversation's other input.
    pub is_urgent: bool,
}

impl InboxLane {
    pub fn usual(conversation: &Conversation) -> Self {
        Self { conversation: conversation.clone(), is_urgent: false }
    }
}

impl fmt::Display for InboxLane {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.conversation.fmt(f)
    }
}

#[derive(Clone)]
pub struct Incoming {
    pub id: i64,
    pub body: Value,
    pub arrived: Time,
}

impl Db<'_> {
    /// Duplicates are found by their id, and never by the highest id so far: ids can fall.
    pub fn is_in_inbox(&self, account: &str, id: &ExternalId) -> Result<bool> {
        Ok(self.count("SELECT count(*) FROM inbox WHERE account = ? AND external_id = ?", params![account, id])? > 0)
    }

    pub fn add_to_inbox(&self, account: &str, id: &ExternalId, lane: &InboxLane, body: &Value) -> Result<()> {
        self.wake(Queue::INBOX);
        let row = params![account, id, lane.conversation, lane.is_urgent, body, self.now_ms()];
        self.insert("INSERT INTO inbox VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// For input that was dealt with on the spot, and must not count again if it is delivered again.
    pub fn add_handled_to_inbox(&self, account: &str, id: &ExternalId) -> Result<()> {
        self.insert("INSERT INTO inbox VALUES (NULL, ?, ?, NULL, 0, NULL, ?)", params![account, id, self.now_ms()])
            .map(drop)
    }

    pub fn inbox_lanes(&self) -> Result<Vec<InboxLane>> {
        let sql = "SELECT DISTINCT conversation, is_urgent FROM inbox WHERE body IS NOT NULL";
        self.rows(sql, [], |row| Ok(InboxLane { conversation: row.get(0)?, is_urgent: row.get(1)? }))
    }

    pub fn incoming(&self, lane: &InboxLane) -> Result<Vec<Incoming>> {
        let sql =
            "SELECT * FROM inbox WHERE conversation = ? AND is_urgent = ? AND body IS NOT NULL ORDER BY id LIMIT 100";
        self.rows(sql, params![lane.conversation, lane.is_urgent], |row| {
            Ok(Incoming { id: row.get("id")?, body: row.get("body")?, arrived: time(row, "created")? })
        })
    }

    /// False if one was handled already.
    pub fn mark_handled(&self, batch: &[Incoming]) -> Result<bool> {
        let mut changed = 0;
        for incoming in batch {
            changed += self.execute("UPDATE inbox SET body = NULL WHERE id = ? AND body IS NOT NULL", [incoming.id])?;
        }
        Ok(changed == batch.len())
    }

    pub fn prune_inbox(&self) -> Result<()> {
        self.execute("DELETE FROM inbox WHERE body IS NULL AND created < ?", [self.ago_ms(REMEMBER)]).map(drop)
    }
}
