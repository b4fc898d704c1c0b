//! Rate limits that outlive a restart.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::{Db, sql::time};
use crate::sys::timing::Time;

impl Db<'_> {
    /// Counts one more under `key`, unless `period` has had `limit` already.
    pub fn admit(&self, key: &str, limit: u32, period: Duration) -> Result<bool> {
        let sql = "INSERT INTO windows VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE
                   SET count = iif(until > ?3, count + 1, 1), until = iif(until > ?3, until, ?2)
                   WHERE until <= ?3 OR count < ?4";
        Ok(self.execute(sql, params![key, (self.now + period).timestamp_millis(), self.now_ms(), limit])? > 0)
    }

    pub fn prune_windows(&self) -> Result<()> {
        self.execute("DELETE FROM windows WHERE until < ?", [self.ago_ms(Duration::ZERO)]).map(drop)
    }

    /// When [`Self::admit`] begins to count anew.
    pub fn window_end(&self, key: &str) -> Result<Option<Time>> {
        self.row("SELECT until FROM windows WHERE key = ?", [key], |row| time(row, "until"))
    }
}
