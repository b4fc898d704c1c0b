//! Who is signed in to the web app, and the one-time links by which they sign in. Only hashes are stored.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Row, params};

use crate::{
    engine::{
        ids::row_id,
        log::conversation::Chat,
        store::{Db, Queue, sql::time},
    },
    sys::{hash::sha256, timing::Time},
};

/// A login ends when it has not been used for this long.
const LOGIN_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);
/// A use is recorded at most this often.
const USE_PAUSE: Duration = Duration::from_secs(3600);

pub const LOGINS: Queue = Queue("logins");

row_id!(LoginId);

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

pub fn add_login_link(db: &Db, code: &str, chat: &Chat, expires: Time) -> Result<()> {
    let row = params![sha256(code), chat, expires.timestamp_millis()];
    db.execute("INSERT INTO login_links VALUES (?, ?, ?)", row).map(drop)
}

/// Uses the link up. `None` if it is unknown, used or expired.
pub fn take_login_link(db: &Db, code: &str) -> Result<Option<Chat>> {
    let sql = "DELETE FROM login_links WHERE code_hash = ? AND expires > ? RETURNING chat";
    Ok(db.column(sql, params![sha256(code), db.now_ms()])?.pop())
}

pub fn add_login(db: &Db, token: &str, chat: &Chat, device: &str) -> Result<()> {
    let row = params![sha256(token), chat, device, db.now_ms()];
    db.insert("INSERT INTO logins VALUES (NULL, ?, ?, ?, ?)", row).map(drop)
}

/// Also records that it is in use.
pub fn find_login(db: &Db, token: &str) -> Result<Option<Login>> {
    let sql = "SELECT * FROM logins WHERE token_hash = ? AND used > ?";
    let found = db.row(sql, params![sha256(token), db.ago_ms(LOGIN_LIFE)], login)?;
    if let Some(stale) = found.as_ref().filter(|login| login.used + USE_PAUSE < db.now) {
        db.execute("UPDATE logins SET used = ? WHERE id = ?", params![db.now_ms(), stale.id])?;
    }
    Ok(found)
}

/// The one that was used last comes first.
pub fn all_logins(db: &Db) -> Result<Vec<Login>> {
    db.rows("SELECT * FROM logins WHERE used > ? ORDER BY used DESC", [db.ago_ms(LOGIN_LIFE)], login)
}

/// Also those that only have a link.
pub fn chats_with_logins(db: &Db) -> Result<Vec<Chat>> {
    db.column("SELECT chat FROM logins UNION SELECT chat FROM login_links", [])
}

pub fn end_login(db: &Db, id: LoginId) -> Result<()> {
    db.wake(LOGINS);
    db.execute("DELETE FROM logins WHERE id = ?", [id]).map(drop)
}

/// Also ends the chat's unused links. Returns how many logins there were.
pub fn end_logins_of(db: &Db, chat: &Chat) -> Result<usize> {
    db.wake(LOGINS);
    db.execute("DELETE FROM login_links WHERE chat = ?", [chat])?;
    db.execute("DELETE FROM logins WHERE chat = ?", [chat])
}

pub fn prune_logins(db: &Db) -> Result<()> {
    db.execute("DELETE FROM login_links WHERE expires < ?", [db.ago_ms(Duration::ZERO)])?;
    db.execute("DELETE FROM logins WHERE used < ?", [db.ago_ms(LOGIN_LIFE)]).map(drop)
}
