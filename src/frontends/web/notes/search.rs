//! Search as you type and, while nothing is typed, browsing by folder.

use std::time::Duration;

use askama::Template;
use axum::extract;
use serde::Deserialize;

use super::{is_text, no_such_file, split};
use crate::{
    engine::files::handle::Notes,
    features::notes::{self, Query, SearchLimits, excerpt, vault},
    frontends::web::{
        address,
        page::{Frame, Markup, Paged, Paging, Reply, show},
        visitor::Visitor,
    },
    sys::{
        markdown::{link, passage::Passage},
        text,
        words::fold,
    },
};

const LIMITS: SearchLimits = SearchLimits { hits: 20, listed: 100, patience: Some(Duration::from_secs(2)) };
const MAX_LATEST: usize = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    q: String,
    folder: String,
}

#[derive(Template)]
#[template(path = "notes.html")]
struct NotesPage {
    frame: Frame,
    typed: String,
    results: Markup,
}

#[derive(Default, Template)]
#[template(path = "results.html")]
struct Results {
    /// Headings, and the rows under them.
    groups: Vec<(Option<String>, Vec<Row>)>,
    remark: Option<String>,
    /// The addresses of a long folder's other pages.
    previous: Option<String>,
    next: Option<String>,
}

struct Row {
    icon: &'static str,
    address: String,
    name: String,
    folder: String,
    excerpt: String,
}

impl Row {
    fn of(path: &str) -> Self {
        let (folder, name) = split(path.trim_end_matches('/'));
        let (icon, address) = match path.strip_suffix('/') {
            Some(folder) => ("folder", address::with_query("/notes", &[("folder", folder)])),
            None => (if is_text(path) { "notes" } else { "clip" }, address::note(path)),
        };
        Self { icon, address, name: text::visible(name), folder: text::visible(folder), excerpt: String::new() }
    }

    fn at(path: &str, best: Option<&Passage>, query: &Query) -> Self {
        let Some(best) = best else { return Self::of(path) };
        Self {
            address: address::note_at(path, &best.heading),
            excerpt: link::as_shown(&excerpt(&best.text, query)),
            ..Self::of(path)
        }
    }
}

async fn search(visitor: &Visitor, typed: &str) -> Reply<Results> {
    let query = match Query::parse_unfinished(typed) {
        Ok(query) => query,
        Err(error) => return Ok(Results { remark: Some(error.to_string()), ..Results::default() }),
    };
    let found = notes::search(&visitor.sender.notes, &visitor.viewer.default_agent, &query, LIMITS).await?;
    let mut rows: Vec<_> = found.found.iter().map(|it| Row::at(&it.path, it.passages.first(), &query)).collect();
    // Whoever types a note's name wants that note.
    rows.sort_by_cached_key(|row| !fold(&row.name).starts_with(&fold(typed)));
    let remark = match found.more {
        _ if rows.is_empty() => Some("Nothing found. Try other words.".into()),
        0 => None,
        more => Some(format!("There are {more} more. Add a word to narrow the list.")),
    };
    Ok(Results { groups: vec![(None, rows)], remark: found.caveat.or(remark), ..Results::default() })
}

async fn browse(visitor: &Visitor, folder: String, paging: Paging) -> Reply<Results> {
    let look = move |notes: Notes| {
        let vault = vault(notes)?;
        let Some(entries) = vault.folder(&folder) else { return Ok(None) };
        let Paged { items, previous, next } = paging.of(entries);
        let latest = if folder.is_empty() && previous.is_none() { vault.latest(MAX_LATEST)? } else { Vec::new() };
        let inside = items.iter().map(|path| Row { folder: String::new(), ..Row::of(path) }).collect();
        let heading = if folder.is_empty() { "All notes".into() } else { text::visible(&folder) };
        let page = |page: usize| address::with_query("/notes", &[("folder", &folder), ("page", &page.to_string())]);
        Ok(Some(Results {
            groups: vec![
                (Some("Changed last".into()), latest.iter().map(|path| Row::of(path)).collect()),
                (Some(heading), inside),
            ],
            remark: items.is_empty().then(|| "There are no notes here yet. Start one, or ask Evie to.".into()),
            previous: previous.map(page),
            next: next.map(page),
        }))
    };
    visitor.sender.notes.run(look).await?.ok_or_else(no_such_file)
}

async fn find(visitor: &Visitor, wanted: &Wanted, paging: Paging) -> Reply<Results> {
    match wanted.q.trim() {
        "" => browse(visitor, wanted.folder.clone(), paging).await,
        _ => search(visitor, &wanted.q).await,
    }
}

pub async fn page(
    visitor: Visitor,
    extract::Query(wanted): extract::Query<Wanted>,
    extract::Query(paging): extract::Query<Paging>,
) -> Reply {
    let results = Markup::of(&find(&visitor, &wanted, paging).await?)?;
    show(NotesPage { frame: visitor.frame("notes", "Notes"), typed: wanted.q, results })
}

pub async fn results(visitor: Visitor, extract::Query(wanted): extract::Query<Wanted>) -> Reply {
    show(find(&visitor, &wanted, Paging::default()).await?)
}
