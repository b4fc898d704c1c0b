//! Members, and the invitations that make them.

use anyhow::Result;
use rusqlite::params;

use super::member::Member;
use crate::{
    engine::{
        log::conversation::Chat,
        store::{
            Db, Queue,
            sql::{Json, json, time},
        },
    },
    sys::{hash::sha256, timing::Time},
};

/// A condition on a row with a `conversation`: it is not in a member's private chat, nor in a topic of one.
pub const IS_NO_MEMBERS: &str =
    "NOT EXISTS (SELECT 1 FROM members WHERE conversation = members.chat OR conversation GLOB members.chat || ':*')";

pub struct Invitation {
    pub name: String,
    pub expires: Time,
}

fn invitation(row: &rusqlite::Row) -> rusqlite::Result<Invitation> {
    Ok(Invitation { name: row.get("name")?, expires: time(row, "expires")? })
}

impl Db<'_> {
    /// Also those who have been removed.
    pub fn members(&self) -> Result<Vec<Member>> {
        self.rows("SELECT member FROM members ORDER BY rowid", [], |row| json(row, "member"))
    }

    pub fn member(&self, chat: &Chat) -> Result<Option<Member>> {
        self.row("SELECT member FROM members WHERE chat = ?", [chat], |row| json(row, "member"))
    }

    pub fn put_member(&self, member: &Member) -> Result<()> {
        // What they have set up follows their zone, and rests once they are removed.
        self.wake(Queue::ALL);
        let sql = "INSERT INTO members VALUES (?1, ?2) ON CONFLICT DO UPDATE SET member = ?2";
        self.execute(sql, params![member.chat, Json(member)]).map(drop)
    }

    pub fn add_invitation(&self, code: &str, Invitation { name, expires }: &Invitation) -> Result<()> {
        let row = params![sha256(code), name, expires.timestamp_millis()];
        self.execute("INSERT INTO invitations VALUES (?, ?, ?)", row).map(drop)
    }

    /// Also one that has expired.
    pub fn invitation(&self, code: &str) -> Result<Option<Invitation>> {
        self.row("SELECT * FROM invitations WHERE code_hash = ?", [sha256(code)], invitation)
    }

    pub fn open_invitations(&self) -> Result<Vec<Invitation>> {
        self.rows("SELECT * FROM invitations WHERE expires > ? ORDER BY expires", [self.now_ms()], invitation)
    }

    pub fn end_invitations(&self, name: &str) -> Result<()> {
        self.execute("UPDATE invitations SET expires = 0 WHERE name = ?", [name]).map(drop)
    }
}
