//! Telegram's updates, from before their offset is confirmed until they are handled.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;
use serde_json::Value;

use super::{Db, Queue, sql::time};
use crate::timing::Time;

/// Longer than the 24 hours for which Telegram may deliver an update again.
const REMEMBER: Duration = Duration::from_secs(3 * 24 * 3600);

pub struct Incoming {
    pub id: i64,
    pub body: Value,
    pub arrived: Time,
}

impl Db<'_> {
    /// Duplicates are found by bot and id, never by a high-water mark: ids can fall.
    pub fn has_received(&self, bot: &str, update_id: i64) -> Result<bool> {
        Ok(self.count("SELECT count(*) FROM inbox WHERE bot = ? AND update_id = ?", params![bot, update_id])? > 0)
    }

    /// Without `pending`, a lane and a body, the update is stored as handled.
    pub fn receive(&self, bot: &str, update_id: i64, pending: Option<(&str, &Value)>) -> Result<()> {
        let (lane, body) = pending.unzip();
        let row = params![bot, update_id, lane.unwrap_or_default(), body, self.now_ms()];
        self.insert("INSERT INTO inbox VALUES (NULL, ?, ?, ?, ?, ?)", row)?;
        if pending.is_some() {
            self.wake(Queue::Inbox);
        }
        Ok(())
    }

    pub fn inbox_lanes(&self) -> Result<Vec<String>> {
        self.column("SELECT DISTINCT lane FROM inbox WHERE body IS NOT NULL", [])
    }

    pub fn incoming(&self, lane: &str) -> Result<Vec<Incoming>> {
        self.rows("SELECT * FROM inbox WHERE lane = ? AND body IS NOT NULL ORDER BY id LIMIT 100", [lane], |row| {
            Ok(Incoming { id: row.get("id")?, body: row.get("body")?, arrived: time(row, "created")? })
        })
    }

    /// False if one was handled already.
    pub fn mark_handled(&self, ids: &[i64]) -> Result<bool> {
        let sql = "UPDATE inbox SET body = NULL WHERE id = ? AND body IS NOT NULL";
        Ok(ids.iter().map(|id| self.execute(sql, [id])).sum::<Result<usize>>()? == ids.len())
    }

    /// A write that changes nothing that matters, to find out whether writing works.
    pub fn touch_incoming(&self, id: i64) -> Result<()> {
        self.execute("UPDATE inbox SET created = created - 1 WHERE id = ?", [id]).map(drop)
    }

    pub fn prune_inbox(&self) -> Result<()> {
        self.execute("DELETE FROM inbox WHERE body IS NULL AND created < ?", [self.ago_ms(REMEMBER)]).map(drop)
    }
}
