//! Ranking. A file's score is the BM25 of its whole text plus that of its best passage.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, Row, params};
use serde_json::{Value, json};

use super::{Index, PASSAGE_BITS};
use crate::{
    features::notes::query::Query,
    sys::{markdown::passage::Passage, words},
};

/// The passages of at least this many files are scored.
const CANDIDATES: usize = 20;
const PASSAGES_PER_HIT: usize = 2;
/// In an index of up to this many files, even the commonest words cost little.
const FEW_FILES: usize = 1000;

pub struct Hit {
    pub path: PathBuf,
    /// The best first.
    pub passages: Vec<Passage>,
}

/// A condition on `files`, and the JSON that it takes its values from, as `?1`.
fn filter(query: &Query, roots: &[&Path]) -> (String, Value) {
    let roots: Vec<_> = roots.iter().map(|root| format!("{}/", root.display())).collect();
    let inside = (0..roots.len()).map(|n| format!("instr(path || '/', ?1 ->> '$.roots[{n}]') = 1"));
    // The last choice never holds. It stands for "no root".
    let mut conditions = vec![format!("({})", inside.chain(["?1 IS NULL".into()]).collect::<Vec<_>>().join(" OR "))];
    conditions.extend((0..query.tags.len()).map(|n| format!("instr(tags, ' ' || (?1 ->> '$.tags[{n}]') || '/')")));
    let folder = query.folder.as_ref().filter(|folder| !folder.is_empty());
    conditions.extend(folder.map(|_| "instr(folder, '/' || (?1 ->> 'folder') || '/')".into()));
    conditions.extend(query.title.as_ref().map(|_| "instr(titles, ?1 ->> 'title')".into()));
    conditions.extend(query.first_day.map(|_| "day >= ?1 ->> 'first'".into()));
    conditions.extend(query.last_day.map(|_| "day <= ?1 ->> 'last'".into()));
    let Query { tags, title, first_day, last_day, .. } = query;
    let values =
        json!({ "roots": roots, "tags": tags, "folder": folder, "title": title, "first": first_day, "last": last_day });
    (conditions.join(" AND "), values)
}

/// Each word counts as itself and as its root, so another form of it counts half. Words hold no quote.
fn any_word(words: &[String]) -> String {
    let term = |word: &String| match words::root(word) {
        Some(root) => format!("\"{word}\" OR \"{root}\"*"),
        None => format!("\"{word}\" OR \"{word}\""),
    };
    words.iter().map(term).collect::<Vec<_>>().join(" OR ")
}

/// For a few texts that are in no index. Each has a title. Returns the places of those that match, the best first.
pub fn rank<'a>(texts: impl Iterator<Item = (&'a str, &'a str)>, query: &str) -> Result<Vec<usize>> {
    let terms = any_word(&words::for_query(query));
    if terms.is_empty() {
        return Ok(Vec::new());
    }
    let index = Index(Connection::open_in_memory()?);
    index
        .execute("CREATE VIRTUAL TABLE texts USING fts5 (title, body, content = '', tokenize = 'porter ascii')", [])?;
    for (place, (title, body)) in texts.enumerate() {
        let row = params![place, words::for_index(title), words::for_index(body)];
        index.execute("INSERT INTO texts (rowid, title, body) VALUES (?, ?, ?)", row)?;
    }
    index.rows("SELECT rowid FROM texts(?) ORDER BY bm25(texts, 5, 1)", [terms], |row| row.get(0))
}

struct Candidate {
    id: i64,
    path: PathBuf,
    score: f64,
    passages: Vec<i64>,
}

impl Index {
    /// The files under `roots` that pass the query's filters, the one that was changed last first.
    pub fn list(&self, query: &Query, roots: &[&Path]) -> Result<Vec<PathBuf>> {
        let (condition, values) = filter(query, roots);
        let sql = format!("SELECT path FROM files WHERE {condition} ORDER BY modified DESC, path");
        self.rows(&sql, [values], |row| row.get::<_, String>(0).map(Into::into))
    }

    /// The best files under `roots` that are `wanted`.
    pub fn search(
        &self,
        query: &Query,
        roots: &[&Path],
        limit: usize,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<Hit>> {
        // One view of the index, whatever is written meanwhile.
        let _snapshot = self.0.unchecked_transaction()?;
        let (condition, values) = filter(query, roots);
        let words = self.without_common(&query.words)?;
        let mut terms = any_word(&words);
        terms
            .extend(query.unfinished.iter().filter(|word| words.contains(word)).map(|word| format!(" OR \"{word}\"*")));
        // A word in a title, an alias, a tag or a folder counts as five in the text.
        let ranking = "SELECT rowid, -bm25(file_words, 5, 1) AS score FROM file_words(?) ORDER BY score DESC";
        let lookup = format!("SELECT path FROM files WHERE {condition} AND id = ?2");
        let mut candidates = Vec::new();
        for (id, score) in self.rows(ranking, [&terms], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let path = self.rows(&lookup, params![values, id], |row| row.get::<_, String>(0).map(PathBuf::from))?.pop();
            candidates.extend(path.filter(|path| wanted(path)).map(|path| Candidate {
                id,
                path,
                score,
                passages: Vec::new(),
            }));
            if candidates.len() >= limit.max(CANDIDATES) {
                break;
            }
        }

        // Words that stand together in the query count once more where they do so in a passage.
        let pairs = query.words.windows(2).filter(|pair| pair.iter().all(|word| words.contains(word)));
        let pairs: String = pairs.map(|pair| format!(" OR \"{}\"", pair.join(" "))).collect();
        self.score_passages(&mut candidates, &(terms + &pairs))?;
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        candidates.into_iter().take(limit).map(|file| self.hit(file)).collect()
    }

    /// BM25 gives no weight to a word that is in over half of the files, yet such words take most of a search's time.
    fn without_common(&self, words: &[String]) -> Result<Vec<String>> {
        let count = |row: &Row| row.get::<_, usize>(0);
        let files = self.rows("SELECT count(*) FROM files", [], count)?.pop().unwrap_or(0);
        if files <= FEW_FILES {
            return Ok(words.into());
        }
        let mut rare = Vec::new();
        for word in words {
            let holders = self.rows("SELECT count(*) FROM file_words(?)", [format!("\"{word}\"")], count)?;
            rare.extend((holders.first() <= Some(&(files / 2))).then(|| word.clone()));
        }
        Ok(if rare.is_empty() { words.into() } else { rare })
    }

    fn score_passages(&self, candidates: &mut [Candidate], terms: &str) -> Result<()> {
        let ids: Vec<_> = candidates.iter().map(|file| file.id).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "SELECT rowid, -bm25(passage_words) AS score FROM passage_words(?)
             WHERE rowid >> {PASSAGE_BITS} IN (SELECT value FROM json_each(?)) ORDER BY score DESC"
        );
        let read = |row: &Row| Ok((row.get::<_, i64>(0)?, row.get::<_, f64>(1)?));
        for (passage, score) in self.rows(&sql, params![terms, json!(ids)], read)? {
            let Some(file) = candidates.iter_mut().find(|file| file.id == passage >> PASSAGE_BITS) else { continue };
            if file.passages.is_empty() {
                file.score += score;
            }
            file.passages.push(passage);
        }
        Ok(())
    }

    fn hit(&self, mut file: Candidate) -> Result<Hit> {
        // Where only its folder or a tag has matched, it is shown by its beginning.
        if file.passages.is_empty() {
            file.passages.push(file.id << PASSAGE_BITS);
        }
        let read = |row: &Row| Ok(Passage { position: row.get(0)?, heading: row.get(1)?, text: row.get(2)? });
        let mut passages = Vec::new();
        for id in file.passages.into_iter().take(PASSAGES_PER_HIT) {
            passages.extend(self.rows("SELECT position, heading, text FROM passages WHERE id = ?", [id], read)?);
        }
        Ok(Hit { path: file.path, passages })
    }
}
