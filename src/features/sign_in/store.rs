//! Who is signed in to the web app, and the one-time links by which they sign in. Only hashes are stored.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Row, params};

use crate::{
    engine::{
        ids::LoginId,
        log::conversation::Chat,
        store::{Db, Queue, sql::time},
    },
    sys::{hash::sha256, timing::Time},
};

/// A login ends when it has not been used for this long.
const LOGIN_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);
/// A use is recorded at most this often.
const USE_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Login {
    pub id: LoginId,
    /// The private chat of its person.
    pub chat: Chat,
    pub device: String,
    pub used: Time,
}

fn login(row: &Row) -> rusqlite::Result<Login> {
    Ok(Login { id: row.get("id")?, chat: row.get("chat")?, device: row.get("device")?, used: time(row, "used")? })
}

impl Db<'_> {
    pub fn add_login_link(&self, code: &str, chat: &Chat, expires: Time) -> Result<()> {
        let row = params![sha256(code), chat, expires.timestamp_millis()];
        self.execute("INSERT INTO login_links VALUES (?, ?, ?)", row).map(drop)
    }

    /// Uses the link up. `None` if it is unknown, used or expired.
    pub fn take_login_link(&self, code: &str) -> Result<Option<Chat>> {
        let sql = "DELETE FROM login_links WHERE code_hash = ? AND expires > ? RETURNING chat";
        Ok(self.column(sql, params![sha256(code), self.now_ms()])?.pop())
    }

    pub fn add_login(&self, token: &str, chat: &Chat, device: &str) -> Result<()> {
        let row = params![sha256(token), chat, device, self.now_ms()];
        self.insert("INSERT INTO logins VALUES (NULL, ?, ?, ?, ?)", row).map(drop)
    }

    /// Also records that it is in use.
    pub fn login(&self, token: &str) -> Result<Option<Login>> {
        let sql = "SELECT * FROM logins WHERE token_hash = ? AND used > ?";
        let found = self.row(sql, params![sha256(token), self.ago_ms(LOGIN_LIFE)], login)?;
        if let Some(stale) = found.as_ref().filter(|login| login.used + USE_PAUSE < self.now) {
            self.execute("UPDATE logins SET used = ? WHERE id = ?", params![self.now_ms(), stale.id])?;
        }
        Ok(found)
    }

    /// The one that was used last comes first.
    pub fn logins(&self) -> Result<Vec<Login>> {
        self.rows("SELECT * FROM logins WHERE used > ? ORDER BY used DESC", [self.ago_ms(LOGIN_LIFE)], login)
    }

    /// Also those that only have a link.
    pub fn chats_with_logins(&self) -> Result<Vec<Chat>> {
        self.column("SELECT chat FROM logins UNION SELECT chat FROM login_links", [])
    }

    pub fn end_login(&self, id: LoginId) -> Result<()> {
        self.wake(Queue::Logins);
        self.execute("DELETE FROM logins WHERE id = ?", [id]).map(drop)
    }

    /// Also ends the chat's unused links. Returns how many logins there were.
    pub fn end_logins_of(&self, chat: &Chat) -> Result<usize> {
        self.wake(Queue::Logins);
        self.execute("DELETE FROM login_links WHERE chat = ?", [chat])?;
        self.execute("DELETE FROM logins WHERE chat = ?", [chat])
    }

    pub fn prune_logins(&self) -> Result<()> {
        self.execute("DELETE FROM login_links WHERE expires < ?", [self.ago_ms(Duration::ZERO)])?;
        self.execute("DELETE FROM logins WHERE used < ?", [self.ago_ms(LOGIN_LIFE)]).map(drop)
    }
}
