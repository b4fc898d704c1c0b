//! Where the web addresses that a conversation has met are from.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::provenance::Provenance;
use crate::{
    engine::{
        log::conversation::Conversation,
        store::{
            Db,
            sql::{Json, json},
        },
    },
    sys::{address, hash},
};

const REMEMBER: Duration = Duration::from_secs(7 * 24 * 3600);

impl Db<'_> {
    /// Each address in `text` has that provenance, unless it has a better one already.
    pub fn remember_addresses(&self, conversation: &Conversation, text: &str, provenance: Provenance) -> Result<()> {
        for key in address::keys_in(text) {
            let kept = match self.provenance_of_address(conversation, &key)? {
                Some(earlier) if earlier == Provenance::Own || !provenance.is_known_address() => earlier,
                _ => provenance,
            };
            let row = params![conversation, key, self.now_ms(), Json(kept)];
            self.execute("REPLACE INTO known_addresses VALUES (?, ?, ?, ?)", row)?;
        }
        Ok(())
    }

    /// `key` is from [`address::key`].
    pub fn provenance_of_address(&self, conversation: &Conversation, key: &str) -> Result<Option<Provenance>> {
        let sql = "SELECT provenance FROM known_addresses WHERE conversation = ? AND address = ?";
        self.row(sql, params![conversation, key], |row| json(row, "provenance"))
    }

    /// The model has put it where it can be read again. From now on, finding it there does not make it known.
    pub fn add_written_address(&self, key: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO written_addresses VALUES (?)", [hash::short(key)]).map(drop)
    }

    /// Records that the model has written an address, unless it has only copied one that the conversation knew.
    pub fn add_address_written_in(&self, conversation: &Conversation, key: &str) -> Result<()> {
        let is_known = self.provenance_of_address(conversation, key)?.is_some_and(Provenance::is_known_address);
        if is_known { Ok(()) } else { self.add_written_address(key) }
    }

    pub fn is_written_address(&self, key: &str) -> Result<bool> {
        Ok(self.count("SELECT count(*) FROM written_addresses WHERE hash = ?", [hash::short(key)])? > 0)
    }

    pub fn prune_addresses(&self) -> Result<()> {
        self.execute("DELETE FROM known_addresses WHERE seen < ?", [self.ago_ms(REMEMBER)]).map(drop)
    }
}
