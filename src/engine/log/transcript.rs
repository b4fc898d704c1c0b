//! What was said, kept for `search_history` beyond `/new` and compaction.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Row, params};

use super::conversation::Conversation;
use crate::{
    engine::{
        store::{Db, sql::time},
        trust::Trust,
    },
    sys::{redact, timing::Time},
};

/// The speaker of what Done and Snooze have recorded.
pub const BUTTON: &str = "button";

#[derive(Debug)]
pub struct TranscriptLine {
    pub time: Time,
    pub speaker: String,
    pub text: String,
    pub trust: Trust,
}

fn said(row: &Row) -> rusqlite::Result<TranscriptLine> {
    Ok(TranscriptLine {
        time: time(row, "created")?,
        speaker: row.get("speaker")?,
        text: row.get("text")?,
        trust: row.get("trust")?,
    })
}

impl Db<'_> {
    pub fn record_said(&self, conversation: &Conversation, speaker: &str, text: &str, trust: Trust) -> Result<()> {
        let row = params![self.current(conversation)?, speaker, redact::text(text), trust, self.now_ms()];
        self.insert("INSERT INTO transcript (conversation, speaker, text, trust, created) VALUES (?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    /// The last `limit` messages, oldest first.
    pub fn transcript(&self, conversation: &Conversation, limit: usize) -> Result<Vec<TranscriptLine>> {
        let sql =
            "SELECT * FROM (SELECT * FROM transcript WHERE conversation = ? ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.rows(sql, params![conversation, limit], said)
    }

    /// The last `limit` of this speaker's, oldest first.
    pub fn said_by(&self, conversation: &Conversation, speaker: &str, limit: usize) -> Result<Vec<TranscriptLine>> {
        let sql =
            "SELECT * FROM (SELECT * FROM transcript WHERE conversation = ? AND speaker = ? ORDER BY id DESC LIMIT ?)
            ORDER BY id";
        self.rows(sql, params![conversation, speaker, limit], said)
    }

    /// The newest messages of one chat, in any of its topics, that hold every one of `words`.
    pub fn search(&self, conversation: &Conversation, words: &[&str], limit: usize) -> Result<Vec<TranscriptLine>> {
        // The index knows nothing shorter than three characters.
        let (long, short): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.chars().count() >= 3);
        let phrases =
            long.iter().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect::<Vec<_>>().join(" ");
        // SQLite knows the case of ASCII letters only.
        let capital =
            |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
        let short: Vec<[String; 3]> =
            short.iter().map(|word| [word.to_lowercase(), word.to_uppercase(), capital(word)]).collect();
        let from = match long.is_empty() {
            true => "transcript t WHERE ?1 = '' AND",
            false => "transcript_index(?1) i JOIN transcript t ON t.id = i.rowid WHERE",
        };
        let sql = format!(
            "SELECT t.* FROM {from} (+conversation = ?2 OR +conversation GLOB ?2 || ':*')
             AND NOT EXISTS (SELECT 1 FROM json_each(?3) word
                 WHERE NOT EXISTS (SELECT 1 FROM json_each(word.value) form WHERE instr(t.text, form.value)))
             ORDER BY {}.rowid DESC LIMIT ?4",
            if long.is_empty() { "t" } else { "i" }
        );
        let scope = self.current(&conversation.chat.clone().into())?;
        self.rows(&sql, params![phrases, scope, serde_json::json!(short), limit], said)
    }

    pub fn prune_transcript(&self, age: Duration) -> Result<()> {
        self.execute("DELETE FROM transcript WHERE created < ?", [self.ago_ms(age)]).map(drop)
    }
}
