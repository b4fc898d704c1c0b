//! Who has written what: a person's latest words, and the files with outside content.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::TimeDelta;
use rusqlite::params;

use crate::engine::{
    files::history::store::{bytes, path},
    ids::TurnId,
    people::names::first_name,
    queue::task::Task,
    store::{
        Db,
        sql::{Json, json},
    },
    trust::{Trust, provenance::Writer, said::Said},
};

/// "Remember that" can mean an earlier message.
const LATELY: TimeDelta = TimeDelta::minutes(30);
const MAX_EARLIER: usize = 4;

/// A file that has got outside content.
#[derive(Clone)]
pub struct OutsideFile {
    pub workspace: String,
    pub path: PathBuf,
    /// Those of the lines that came from outside. Without any, all of the file did.
    pub hashes: Vec<i64>,
}

impl Db<'_> {
    /// The person's words in the message that began this turn, and in those that have joined it.
    pub fn just_said(&self, turn: TurnId) -> Result<Said> {
        self.said_with_earlier(turn, 0)
    }

    /// The person's words in this turn, and in their last few messages before it.
    pub fn said_lately(&self, turn: TurnId) -> Result<Said> {
        self.said_with_earlier(turn, MAX_EARLIER)
    }

    fn said_with_earlier(&self, turn: TurnId, most_earlier: usize) -> Result<Said> {
        let Some(task) = self.task(turn)?.filter(Task::is_message) else { return Ok(Said::default()) };
        let theirs = "SELECT words FROM tasks WHERE conversation = ?1 AND person = ?2 AND origin = 'user'";
        let now = format!("{theirs} AND id >= ?3 AND (id = ?3 OR state = 'running')");
        let mut messages: Vec<String> = self.column(&now, params![task.conversation, task.person, turn])?;
        let earlier = format!("{theirs} AND id < ?3 AND id > ?3 - 1000 AND created > ?4 ORDER BY id DESC LIMIT ?5");
        let since = (task.created - LATELY).timestamp_millis();
        messages.extend(self.column(&earlier, params![task.conversation, task.person, turn, since, most_earlier])?);
        Ok(Said::new(messages, self.fact(&first_name(&task.conversation.chat))?))
    }

    /// Of what this turn has put in files so far.
    pub fn writer_of(&self, turn: TurnId) -> Result<Writer> {
        let of_act: Vec<Option<Writer>> = self.column("SELECT writer FROM receipts WHERE turn = ?", [turn])?;
        let sql = "SELECT trust FROM tasks WHERE id >= ?1 AND (id = ?1 OR details ->> '$.delegate.root' = ?1)";
        Ok(match of_act.first() {
            Some(Some(writer)) => *writer,
            _ => Writer::of_model(self.column::<Trust>(sql, [turn])?.into_iter().min().unwrap_or_default()),
        })
    }

    pub fn outside_files(&self) -> Result<Vec<OutsideFile>> {
        self.rows("SELECT * FROM outside_files", [], |row| {
            Ok(OutsideFile {
                workspace: row.get("workspace")?,
                path: path(row.get("path")?),
                hashes: json(row, "hashes")?,
            })
        })
    }

    pub fn put_outside_file(&self, workspace: &str, file: &Path, hashes: &[i64]) -> Result<()> {
        self.execute("REPLACE INTO outside_files VALUES (?, ?, ?)", params![workspace, bytes(file), Json(hashes)])
            .map(drop)
    }
}
