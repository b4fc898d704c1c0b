//! Which mails a mailbox's source has seen.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::params;
use serde_json::Value;

use crate::engine::store::Db;

pub fn uids_in_inbox(db: &Db, account: &str) -> Result<BTreeSet<u32>> {
    Ok(db.column("SELECT uid FROM seen_mail WHERE account = ? AND uid IS NOT NULL", [account])?.into_iter().collect())
}

/// The server has numbered the inbox anew.
pub fn forget_uids(db: &Db, account: &str) -> Result<()> {
    db.execute("UPDATE seen_mail SET uid = NULL WHERE account = ?", [account]).map(drop)
}

/// False if it has been here before, under another number.
pub fn mail_arrived(db: &Db, account: &str, key: &str, uid: u32, summary: Option<&Value>) -> Result<bool> {
    let sql = "UPDATE seen_mail SET uid = ?3
        WHERE rowid = (SELECT rowid FROM seen_mail WHERE account = ?1 AND key = ?2 AND uid IS NULL)";
    let is_new = db.execute(sql, params![account, key, uid])? == 0;
    if is_new {
        db.insert("INSERT INTO seen_mail VALUES (?, ?, ?, ?)", params![account, key, uid, summary])?;
    }
    Ok(is_new)
}

/// It has left, unless it turns up under another number.
pub fn forget_uid(db: &Db, account: &str, uid: u32) -> Result<()> {
    db.execute("UPDATE seen_mail SET uid = NULL WHERE account = ? AND uid = ?", params![account, uid]).map(drop)
}

/// The summaries of those that have not turned up. Each is given once.
pub fn take_mails_that_left(db: &Db, account: &str) -> Result<Vec<Value>> {
    let left = "account = ? AND uid IS NULL AND summary IS NOT NULL";
    let summaries = db.column(&format!("SELECT summary FROM seen_mail WHERE {left}"), [account])?;
    db.execute(&format!("UPDATE seen_mail SET summary = NULL WHERE {left}"), [account])?;
    Ok(summaries)
}
