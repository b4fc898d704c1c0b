//! What each folder source has reported, a row for each file.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::engine::store::{
    Db,
    sql::{Json, json},
};

/// A file counts as unchanged while this stays the same.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

/// By path within the folder.
pub type Stamps = BTreeMap<String, Stamp>;

pub fn folder_files(db: &Db, folder: &str) -> Result<Stamps> {
    let sql = "SELECT path, stamp FROM folder_files WHERE folder = ?";
    Ok(db.rows(sql, [folder], |row| Ok((row.get("path")?, json(row, "stamp")?)))?.into_iter().collect())
}

/// Without a stamp, the file is gone.
pub fn set_folder_file(db: &Db, folder: &str, path: &str, stamp: Option<Stamp>) -> Result<()> {
    match stamp {
        Some(stamp) => db.execute("REPLACE INTO folder_files VALUES (?, ?, ?)", params![folder, path, Json(stamp)]),
        None => db.execute("DELETE FROM folder_files WHERE folder = ? AND path = ?", [folder, path]),
    }
    .map(drop)
}
