//! Search, for the tool, `/find` and `evie search`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    index::search::Hit,
    indexing::{index_documents, is_index_current, refresh_index, with_index},
    query::Query,
    watched,
};
use crate::{
    engine::{
        config::agent::Agent,
        files::{
            authors::outside::is_wordy,
            handle::{Notes, NotesHandle},
            scope::Scope,
        },
        trust::Trust,
    },
    sys::{
        format::Format,
        markdown::passage::Passage,
        safe_fs, text,
        words::{self, fold},
    },
};

/// How long a search waits for new documents to be read, unless it has less patience.
const DOCUMENT_PATIENCE: Duration = Duration::from_secs(20);

pub struct Results {
    pub found: Vec<FoundNotes>,
    /// How many more a list has.
    pub more: usize,
    /// Says what is not indexed yet.
    pub caveat: Option<String>,
    pub trust: Trust,
}

pub struct FoundNotes {
    /// A folder's ends in a slash.
    pub path: String,
    /// The best first. A list has none.
    pub passages: Vec<Passage>,
}

/// How much is returned.
#[derive(Clone, Copy)]
pub struct SearchLimits {
    pub hits: usize,
    pub listed: usize,
    /// How long it waits for the notes to be indexed. `None` is for as long as that takes.
    pub patience: Option<Duration>,
}

impl FoundNotes {
    /// Such as `Boiler.md, line 12, under "Service"`.
    pub fn place(&self, passage: &Passage) -> String {
        let unit = if Format::by_name(self.path.as_ref()).is_some() { "page" } else { "line" };
        match passage.heading.as_str() {
            _ if passage.text.is_empty() => self.path.clone(),
            "" => format!("{}, {unit} {}", self.path, passage.position),
            heading => format!("{}, {unit} {}, under \"{heading}\"", self.path, passage.position),
        }
    }
}

impl Results {
    /// `show` gives the text for a file that has passages.
    pub fn text(&self, show: impl Fn(&FoundNotes) -> String) -> String {
        let entry =
            |found: &FoundNotes| if found.passages.is_empty() { found.path.clone() } else { show(found) + "\n" };
        let mut lines: Vec<_> = self.found.iter().map(entry).collect();
        if lines.is_empty() {
            lines.push("Nothing found. Try other words, or fewer filters.".into());
        }
        lines.extend((self.more > 0).then(|| format!("… and {} more. Add words or a filter.", self.more)));
        lines.extend(self.caveat.clone());
        lines.join("\n").trim_end().into()
    }

    /// For a person: each file's best passage, around the words that were found.
    pub fn brief(&self, query: &Query) -> String {
        let show =
            |found: &FoundNotes, best: &Passage| format!("{}\n{}", found.place(best), excerpt(&best.text, query));
        self.text(|found| found.passages.first().map(|best| show(found, best)).unwrap_or_default())
    }
}

pub fn excerpt(passage: &str, query: &Query) -> String {
    let roots: Vec<_> = query.words.iter().map(|word| words::root(word).unwrap_or(word.clone())).collect();
    let lines: Vec<_> = passage.split_inclusive(['\n', '。']).flat_map(|line| line.split_inclusive(". ")).collect();
    let matches = |line: &str| roots.iter().filter(|root| fold(line).contains(*root)).count();
    let best = lines.iter().enumerate().rev().max_by_key(|(_, line)| matches(line)).map_or(0, |(at, _)| at);
    text::one_line(&lines.get(best..).unwrap_or_default().concat(), 200)
}

pub async fn search(notes: &NotesHandle, agent: &Agent, query: &Query, limits: SearchLimits) -> Result<Results> {
    let (own_agent, own_query) = (agent.clone(), query.clone());
    if let Some(results) = notes.run(move |notes| search_if_current(notes, &own_agent, &own_query, limits)).await? {
        return Ok(results);
    }
    let is_complete = notes.run(move |notes| refresh_index(notes, limits.patience)).await?.is_complete;
    let stop = CancellationToken::new();
    let mut reading = std::pin::pin!(index_documents(notes, &stop));
    let unread = match tokio::time::timeout(limits.patience.unwrap_or(DOCUMENT_PATIENCE), &mut reading).await {
        Ok(unread) => unread?,
        Err(_) => {
            stop.cancel();
            reading.await?
        }
    };
    let (agent, query) = (agent.clone(), query.clone());
    let mut results = notes.run(move |notes| search_index(notes, &agent, &query, limits)).await?;
    if !is_complete {
        results.caveat =
            Some("The notes are still being indexed, so some are missing here. Try again in a minute.".into());
    } else if unread > 0 {
        let advice = "so far only found by name. If that lasts, `evie doctor` says why.";
        results.caveat = Some(format!("{}: {advice}", text::count(unread, "document")));
    }
    Ok(results)
}

/// `None` unless the index is known to be up to date.
fn search_if_current(notes: Notes, agent: &Agent, query: &Query, limits: SearchLimits) -> Result<Option<Results>> {
    if !is_index_current(notes)? || !with_index(notes, |index| index.pending())?.is_empty() {
        return Ok(None);
    }
    // The search may have found the index damaged, and emptied it.
    let found = search_index(notes, agent, query, limits)?;
    let is_still_current = watched::known_total(notes.viewer).is_some();
    Ok(is_still_current.then_some(found))
}

fn search_index(notes: Notes, agent: &Agent, query: &Query, limits: SearchLimits) -> Result<Results> {
    let scope = Scope::of(notes.viewer, agent)?;
    notes.check_present(&scope.workspace)?;
    let roots = scope.roots()?;
    if !query.words.is_empty() {
        let hits = with_index(notes, |index| index.search(query, &roots, limits.hits, |path| scope.includes(path)))?;
        let trust = notes.outside_files()?.trust_of_all(hits.iter().map(|hit| hit.path.as_path()));
        let found = hits.into_iter().map(|Hit { path, passages }| FoundNotes { path: scope.shown(&path), passages });
        return Ok(Results { found: found.collect(), more: 0, caveat: None, trust });
    }
    let files = with_index(notes, |index| index.list(query, &roots))?;
    let mut paths: Vec<_> = files.iter().filter(|path| scope.includes(path)).map(|path| scope.shown(path)).collect();
    // With another filter, what matters is the files, however deep they lie.
    let has_no_other_term = *query == Query { folder: query.folder.clone(), ..Query::default() };
    if let Some(folder) = &query.folder
        && has_no_other_term
    {
        paths = entries_of(folder, &paths);
    }
    let more = paths.len().saturating_sub(limits.listed);
    paths.truncate(limits.listed);
    let wordy = Vec::from_iter(paths.iter().map(|path| scope.base.join(path)).filter(|path| is_wordy(path)));
    let wordy = Vec::from_iter(wordy.iter().filter_map(|path| safe_fs::real_path(path).ok()));
    let trust = notes.outside_files()?.trust_of_all(wordy.iter().map(PathBuf::as_path));
    let found = paths.into_iter().map(|path| FoundNotes { path, passages: Vec::new() });
    Ok(Results { found: found.collect(), more, caveat: None, trust })
}

/// The folders directly in `folder` by name, and then its files in the order of `files`.
fn entries_of(folder: &str, files: &[String]) -> Vec<String> {
    let mut folders = BTreeMap::new();
    let mut direct = Vec::new();
    for file in files {
        let is_it = |above: &Path| format!("/{}", fold(&above.to_string_lossy())).ends_with(&format!("/{folder}"));
        let ancestors: Vec<_> = Path::new(file).ancestors().collect();
        match ancestors.iter().skip(1).rposition(|above| is_it(above)).and_then(|at| ancestors.get(at)) {
            Some(child) if *child != Path::new(file) => {
                _ = folders.insert(fold(&child.to_string_lossy()), format!("{}/", child.display()))
            }
            _ => direct.push(file.clone()),
        }
    }
    folders.into_values().chain(direct).collect()
}
