//! The links that a turn has broken, for its receipt.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use anyhow::Result;

use super::{
    indexing::{read_text, refresh_index, with_index},
    resolver::Resolver,
};
use crate::{
    engine::{
        files::{
            handle::Notes,
            history::{changes::FileChange, repository::Repository, store::Version},
            scope::Scope,
        },
        ids::TurnId,
        people,
    },
    sys::{
        markdown::{
            link::Link,
            note::{self, Note},
        },
        text,
    },
};

const MAX_LINES: usize = 5;
const PATIENCE: Duration = Duration::from_secs(10);
/// Of a turn that changed more, the rest is not looked at for headings that are gone.
const MAX_COMPARED_NOTES: usize = 500;

/// A line for each of the first few, as far as the turn's agent may see them.
pub fn broken_links(notes: Notes, turn: TurnId, files: &[FileChange], repository: &Repository) -> Result<Vec<String>> {
    let agent = notes.store.run_blocking(|db| match db.conversation_of_receipt(turn)? {
        Some(its) => people::agent_for(db, notes.viewer, &its, &db.settings(&its)?),
        None => Ok(&notes.viewer.default_agent),
    })?;
    let scope = Scope::of(notes.viewer, agent)?;
    let is_file = |version: Option<Version>| version.is_some_and(|version| version.is_file());
    let own = files.iter().filter(|file| file.workspace == scope.workspace.key);
    let own: HashMap<_, _> = own.filter_map(|file| Some((file.path.to_str()?, file))).collect();
    let paths_that = |was, is| -> HashSet<_> {
        own.iter()
            .filter(|(_, file)| is_file(file.old) == was && is_file(file.new) == is)
            .map(|(path, _)| *path)
            .collect()
    };
    let removed = paths_that(true, false);
    let added = paths_that(false, true);
    let edited = paths_that(true, true).into_iter().filter(|path| note::is_markdown(path)).take(MAX_COMPARED_NOTES);
    let mut lost_anchors: HashMap<_, _> =
        edited.filter_map(|path| Some((path, lost_anchors(own.get(path)?, repository)))).collect();
    lost_anchors.retain(|_, anchors| !anchors.is_empty());
    if removed.is_empty() && lost_anchors.is_empty() {
        return Ok(Vec::new());
    }

    let root = &scope.workspace.root;
    let refreshed = refresh_index(notes, Some(PATIENCE))?;
    let after = refreshed.resolver(root);
    let unchanged = refreshed.under(root).filter(|path| !added.contains(path));
    let before = Resolver::new(unchanged.chain(removed.iter().copied()).map(String::from));
    let blob = |path: &str, side: fn(&FileChange) -> Option<Version>| side(own.get(path)?)?.blob;
    let by_content: HashMap<_, _> =
        removed.iter().filter_map(|path| Some((blob(path, |file| file.old)?, *path))).collect();
    let moved_from =
        |path: &str| if added.contains(path) { by_content.get(&blob(path, |file| file.new)?).copied() } else { None };
    let is_broken = |link: &Link, source: &str| {
        let Some(was) = before.resolve(link, moved_from(source).unwrap_or(source)) else { return false };
        match after.resolve(link, source) {
            None => true,
            // Another file of that name is not the one that was meant.
            Some(now) if now != was => removed.contains(was) && !added.contains(now) && !added.contains(source),
            Some(now) => lost_anchors.get(now).is_some_and(|lost| lost.contains(&note::anchor_key(&link.anchor))),
        }
    };

    let mut sources = BTreeSet::from_iter(with_index(notes, |index| {
        index.notes_naming(removed.iter().chain(lost_anchors.keys()).copied())
    })?);
    sources.extend(
        added.iter().filter(|path| note::is_markdown(path) && moved_from(path).is_some()).map(|path| root.join(path)),
    );
    let mut broken = BTreeSet::new();
    for real in sources.iter().filter(|real| scope.includes(real)) {
        let Some(source) = scope.in_vault(real) else { continue };
        for link in Note::parse(&read_text(real)).links.iter().filter(|link| is_broken(link, source)) {
            let target = format!("{}#{}", link.target, link.anchor);
            broken.insert(format!("⚠️ Broken link in {}: {}", scope.shown(real), target.trim_end_matches('#')));
        }
    }
    let mut lines: Vec<_> =
        broken.iter().take(MAX_LINES).map(|line| text::one_line(&text::visible(line), 200)).collect();
    if broken.len() > MAX_LINES {
        lines.push(format!("… and {}", text::count(broken.len() - MAX_LINES, "more broken link")));
    }
    Ok(lines)
}

/// The headings and blocks that a note no longer has.
fn lost_anchors(file: &FileChange, repository: &Repository) -> HashSet<String> {
    let anchors = |version: Option<Version>| -> Option<HashSet<_>> {
        let text = text::decode_file(&repository.content(Some(version.filter(|it| it.blob.is_some())?)).ok()?);
        Some(Note::parse(&text).anchors(&text).into_iter().filter(|key| !key.is_empty()).collect())
    };
    anchors(file.old).zip(anchors(file.new)).map(|(old, new)| &old - &new).unwrap_or_default()
}
