//! What people's messages said, by the channel's id. An edit does not tell what it changed, nor a reply where
//! the file of the earlier message was saved.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use rusqlite::params;

use super::conversation::Chat;
use crate::engine::{ids::ExternalId, store::Db};

#[derive(Clone)]
pub struct Received {
    pub text: String,
    /// In the agent's workspace.
    pub file: Option<PathBuf>,
}

impl Db<'_> {
    pub fn received(&self, chat: &Chat, id: &ExternalId) -> Result<Option<Received>> {
        self.row("SELECT * FROM received WHERE chat = ? AND external_id = ?", params![chat, id], |row| {
            Ok(Received { text: row.get("text")?, file: row.get::<_, Option<String>>("file")?.map(Into::into) })
        })
    }

    pub fn remember_received(&self, chat: &Chat, id: &ExternalId, message: &Received) -> Result<()> {
        let file = message.file.as_ref().and_then(|file| file.to_str());
        let row = params![chat, id, message.text, file, self.now_ms()];
        self.execute("REPLACE INTO received VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn prune_received(&self, age: Duration) -> Result<()> {
        self.execute("DELETE FROM received WHERE created < ?", [self.ago_ms(age)]).map(drop)
    }
}
