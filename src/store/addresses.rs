//! The web addresses that a conversation has been given, by a person, a search or a page.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use rusqlite::params;

use super::Db;
use crate::domain::{address, conversation::Conversation};

const REMEMBER: Duration = Duration::from_secs(7 * 24 * 3600);

impl Db<'_> {
    /// Only for a text that the model cannot have had a hand in.
    pub fn remember_addresses(&self, conversation: &Conversation, text: &str) -> Result<()> {
        let sql = "REPLACE INTO known_addresses VALUES (?, ?, ?)";
        address::keys_in(text)
            .iter()
            .try_for_each(|key| self.execute(sql, params![conversation, key, self.now_ms()]).map(drop))
    }

    pub fn is_known_address(&self, conversation: &Conversation, url: &Url) -> Result<bool> {
        let sql = "SELECT count(*) FROM known_addresses WHERE conversation = ? AND address = ?";
        Ok(self.count(sql, params![conversation, address::key(url)])? > 0)
    }

    pub fn prune_addresses(&self) -> Result<()> {
        self.execute("DELETE FROM known_addresses WHERE seen < ?", [self.ago_ms(REMEMBER)]).map(drop)
    }
}
