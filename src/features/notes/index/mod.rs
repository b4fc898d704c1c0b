//! The index of the notes: a database of its own, which is only a cache. It is opened for each use, so it costs an
//! idle Evie nothing and can be deleted at any time.

pub mod search;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use chrono::NaiveDate;
use rusqlite::{Connection, ErrorCode, Params, Row, params};

use super::resolver::name_key;
use crate::sys::{
    markdown::{checkbox::Checkbox, note::Note, passage::Passage},
    safe_fs,
    words::{self, fold},
};

const VERSION: u32 = 2;
const PASSAGE_BITS: u32 = 20;

pub struct Index(Connection);

/// What is indexed of one file.
pub struct IndexEntry {
    pub path: String,
    /// From the top of its workspace.
    pub relative: String,
    pub stamp: i64,
    pub modified: i64,
    pub day: NaiveDate,
    pub note: Note,
    pub passages: Vec<Passage>,
    pub is_pending: bool,
}

/// A checkbox, and where it stands.
#[derive(Clone)]
pub struct FoundCheckbox {
    pub path: PathBuf,
    /// From 0.
    pub line: usize,
    pub checkbox: Checkbox,
}

fn is_unusable(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

impl Index {
    /// If the index turns out to be damaged, `work` is run again on an empty one.
    pub fn with<T>(dir: &Path, work: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let attempt = || work(&Self::open(dir).with_context(|| format!("cannot open the index in {}", dir.display()))?);
        attempt().or_else(|error| {
            if !is_unusable(&error) {
                return Err(error);
            }
            tracing::warn!("the index of the notes is damaged, and is made again: {error:#}");
            // Somebody else may have found that too.
            let _ = std::fs::remove_dir_all(dir);
            attempt()
        })
    }

    fn open(dir: &Path) -> Result<Self> {
        safe_fs::private_dir(dir)?;
        let file = dir.join(format!("notes-{VERSION}.db"));
        if !file.exists() {
            for older in 1..VERSION {
                for ending in ["db", "db-wal", "db-shm"] {
                    let _ = std::fs::remove_file(dir.join(format!("notes-{older}.{ending}")));
                }
            }
            // Made beside its place, so that nobody opens one without tables.
            let empty = tempfile::NamedTempFile::new_in(dir)?;
            Connection::open(&empty)?
                .execute_batch(concat!(include_str!("schema.sql"), "PRAGMA journal_mode = WAL"))?;
            let _ = empty.persist_noclobber(&file);
        }
        let connection = Connection::open_with_flags(file, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        connection
            .execute_batch("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; PRAGMA mmap_size = 268435456")?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Self(connection))
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        Ok(self.0.prepare_cached(sql)?.execute(params).map(drop)?)
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl Fn(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    /// The wrapping sum of [`Self::stamps`].
    pub fn total_stamp(&self) -> Result<i64> {
        self.rows("SELECT stamps FROM total", [], |row| row.get(0))?.pop().context("the index has no total")
    }

    pub fn paths(&self) -> Result<Vec<String>> {
        self.rows("SELECT path FROM files", [], |row| row.get(0))
    }

    /// The paths of the files that were changed last, the latest first.
    pub fn latest(&self, limit: usize) -> Result<Vec<String>> {
        self.rows("SELECT path FROM files ORDER BY modified DESC, path LIMIT ?", [limit], |row| row.get(0))
    }

    /// By path.
    pub fn stamps(&self) -> Result<HashMap<String, i64>> {
        Ok(self.rows("SELECT path, stamp FROM files", [], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// The documents whose text has yet to be read, the newest first.
    pub fn pending(&self) -> Result<Vec<String>> {
        self.rows("SELECT path FROM files WHERE is_pending ORDER BY modified DESC", [], |row| row.get(0))
    }

    /// One transaction.
    pub fn update(&self, gone: &[String], entries: &[IndexEntry]) -> Result<()> {
        let transaction = rusqlite::Transaction::new_unchecked(&self.0, rusqlite::TransactionBehavior::Immediate)?;
        let mut total = self.total_stamp()?;
        for path in gone.iter().chain(entries.iter().map(|entry| &entry.path)) {
            total = total.wrapping_sub(self.remove(path)?);
        }
        for entry in entries {
            self.add(entry)?;
            total = total.wrapping_add(entry.stamp);
        }
        self.execute("UPDATE total SET stamps = ?", [total])?;
        Ok(transaction.commit()?)
    }

    /// After many updates, this makes searching a third quicker.
    pub fn optimise(&self) -> Result<()> {
        self.execute("INSERT INTO file_words (file_words) VALUES ('optimize')", [])?;
        self.execute("INSERT INTO passage_words (passage_words) VALUES ('optimize')", [])
    }

    /// Returns the stamp that it had, or 0.
    fn remove(&self, path: &str) -> Result<i64> {
        let found = self.rows("SELECT id, stamp FROM files WHERE path = ?", [path], |row| {
            Ok((row.get::<_, i64>(0)?, row.get(1)?))
        })?;
        let Some(&(id, stamp)) = found.first() else { return Ok(0) };
        let passages = [id << PASSAGE_BITS, ((id + 1) << PASSAGE_BITS) - 1];
        self.execute(
            "DELETE FROM passage_words WHERE rowid IN (SELECT id FROM passages WHERE id BETWEEN ? AND ?)",
            passages,
        )?;
        self.execute("DELETE FROM passages WHERE id BETWEEN ? AND ?", passages)?;
        self.execute("DELETE FROM file_words WHERE rowid = ?", [id])?;
        self.execute("DELETE FROM links WHERE file = ?", [id])?;
        self.execute("DELETE FROM checkboxes WHERE file = ?", [id])?;
        self.execute("DELETE FROM files WHERE id = ?", [id])?;
        Ok(stamp)
    }

    fn add(&self, entry: &IndexEntry) -> Result<()> {
        let IndexEntry { path, relative, stamp, modified, day, note, passages, is_pending } = entry;
        let (folder, name) = relative.rsplit_once('/').unwrap_or(("", relative));
        let titles = format!("{}\n{}", name_key(name), note.titles.join("\n"));
        let tags: String =
            note.tags.iter().collect::<BTreeSet<_>>().into_iter().map(|tag| format!(" {tag}/")).collect();
        let row = params![
            path,
            stamp,
            modified,
            day.to_string(),
            fold(&format!("/{folder}/")),
            fold(&titles),
            fold(&tags),
            is_pending
        ];
        self.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        let id = self.0.last_insert_rowid();

        let title_words = words::for_index(&titles.chars().take(300).collect::<String>());
        let mut body = String::new();
        // A file without text has one empty passage, in which its title is found.
        let empty = Passage { position: 1, heading: String::new(), text: String::new() };
        let passages = passages.iter().chain(passages.is_empty().then_some(&empty));
        for (passage_id, Passage { position, heading, text }) in
            (id << PASSAGE_BITS..(id + 1) << PASSAGE_BITS).zip(passages)
        {
            let heading: String = heading.chars().take(100).collect();
            let own_words = words::for_index(text);
            let all_words = format!("{title_words} {} {own_words}", words::for_index(&heading));
            self.execute("INSERT INTO passages VALUES (?, ?, ?, ?)", params![passage_id, position, heading, text])?;
            self.execute("INSERT INTO passage_words (rowid, words) VALUES (?, ?)", params![passage_id, all_words])?;
            body.extend([&own_words, " "]);
        }
        let labels = words::for_index(&format!("{titles} {tags} {folder}"));
        self.execute("INSERT INTO file_words (rowid, labels, body) VALUES (?, ?, ?)", params![id, labels, body])?;
        for link in &note.links {
            let target = if link.target.is_empty() { name } else { &link.target };
            self.execute("INSERT OR IGNORE INTO links VALUES (?, ?)", params![name_key(target), id])?;
        }
        for (number, checkbox) in &note.checkboxes {
            let row = params![id, number, checkbox.line, fold(&checkbox.text), checkbox.is_open, checkbox.is_dated()];
            self.execute("INSERT INTO checkboxes VALUES (?, ?, ?, ?, ?, ?)", row)?;
        }
        Ok(())
    }

    /// The notes that may link to one of these files, because a link in them has its name.
    pub fn notes_naming<'a>(&self, files: impl IntoIterator<Item = &'a str>) -> Result<Vec<PathBuf>> {
        let names: Vec<_> = files.into_iter().map(name_key).collect();
        let sql = "SELECT path FROM files WHERE id IN (SELECT file FROM links WHERE name IN (SELECT value FROM json_each(?))) ORDER BY path";
        self.rows(sql, [serde_json::json!(names)], |row| row.get::<_, String>(0).map(Into::into))
    }

    pub fn open_dated_checkboxes(&self) -> Result<Vec<FoundCheckbox>> {
        self.checkboxes("is_open AND is_dated", [])
    }

    /// Open or not, those whose text holds every one of `words`, which are folded.
    pub fn checkboxes_with(&self, words: &[&str]) -> Result<Vec<FoundCheckbox>> {
        self.checkboxes(
            "NOT EXISTS (SELECT 1 FROM json_each(?) WHERE NOT instr(text, value))",
            [serde_json::json!(words)],
        )
    }

    fn checkboxes(&self, condition: &str, params: impl Params) -> Result<Vec<FoundCheckbox>> {
        let sql = format!(
            "SELECT path, number, line FROM checkboxes CROSS JOIN files ON id = file WHERE {condition} ORDER BY path, number"
        );
        let read = |row: &Row| {
            let (path, line) = (row.get::<_, String>(0)?.into(), row.get(1)?);
            Ok(Checkbox::parse(&row.get::<_, String>(2)?).map(|checkbox| FoundCheckbox { path, line, checkbox }))
        };
        Ok(self.rows(&sql, params, read)?.into_iter().flatten().collect())
    }
}
