//! Works out which links a move would break, and what each must say instead.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};

use super::{
    indexing::{MAX_TEXT_BYTES, Refreshed, complete_index, with_index},
    resolver::Resolver,
};
use crate::{
    engine::{
        failure::Advice,
        files::{
            edit::{moves::Mend, present::version_at},
            handle::Notes,
            scope::Scope,
        },
        people::names,
    },
    sys::{
        markdown::{link::Link, note, relink::rewrite},
        pattern::regex,
        replace::{self, Original},
        sandbox::paths::Place,
        text,
    },
};

/// In a canvas: a card's file, a group's picture, and a card's Markdown.
static CANVAS_VALUE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"("(file|background|text)"[ \t\r\n]*:[ \t\r\n]*)("(?:[^"\\]|\\.)*")"#));

const TRIES: usize = 10;

#[derive(Default)]
pub struct Mending {
    pub mends: Vec<Mend>,
    pub links: usize,
    /// How many notes need mending that are out of the agent's reach.
    pub out_of_reach: usize,
}

fn is_canvas(path: &str) -> bool {
    path.to_lowercase().ends_with(".canvas")
}

/// For a move that is being taken back, `earlier` has each note that it mended, before and after.
pub fn mend_links(
    notes: Notes,
    scope: &Scope,
    from: &Path,
    to: &Path,
    earlier: &HashMap<PathBuf, [Vec<u8>; 2]>,
) -> Result<Mending> {
    let mut refreshed = complete_index(notes)?;
    for _ in 0..TRIES {
        let mending = mend_among(notes, &refreshed, scope, [from, to], earlier)?;
        // A note that another program has moved meanwhile may have been missed.
        let again = complete_index(notes)?;
        let [then, now] = [&refreshed, &again].map(|it| HashSet::<_>::from_iter(it.under(&scope.workspace.root)));
        if now.is_subset(&then) {
            return Ok(mending);
        }
        refreshed = again;
    }
    bail!(Advice("Nothing was moved: another program keeps adding or moving files. Try again later.".into()))
}

fn mend_among(
    notes: Notes,
    refreshed: &Refreshed,
    scope: &Scope,
    [from, to]: [&Path; 2],
    earlier: &HashMap<PathBuf, [Vec<u8>; 2]>,
) -> Result<Mending> {
    let root = &scope.workspace.root;
    let (from, to) = scope.in_vault(from).zip(scope.in_vault(to)).context("The path is not UTF-8; use bash.")?;
    let moved = |path: &str| match path.strip_prefix(from) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{to}{rest}"),
        _ => path.to_owned(),
    };
    let before = refreshed.resolver(root);
    let after = Resolver::new(refreshed.under(root).map(moved));
    let moving: Vec<_> = refreshed.under(root).filter(|path| moved(path) != *path).collect();
    // The new name may be one that links to another file already use.
    let mut sources =
        BTreeSet::from_iter(with_index(notes, |index| index.notes_naming(moving.iter().copied().chain([to])))?);
    sources.extend(moving.iter().filter(|path| note::is_markdown(path)).map(|path| root.join(path)));
    sources.extend(refreshed.under(root).filter(|path| is_canvas(path)).map(|path| root.join(path)));
    sources.extend(earlier.keys().cloned());
    let border = notes.store.run_blocking(|db| names::border(db, notes.viewer))?;
    let is_shared = |path: &str| border.as_ref().is_some_and(|shared| root.join(path).starts_with(shared));
    let mut mending = Mending::default();
    for real in sources {
        let Some((source, found)) = scope.in_vault(&real).zip(version_at(&real)) else { continue };
        let Some(old) = Original::read(&real, MAX_TEXT_BYTES).ok().and_then(|read| read.bytes) else {
            mending.out_of_reach += usize::from(!is_canvas(source));
            continue;
        };
        // No private name is written into a shared note.
        let stays_private = |path: &str| is_shared(&moved(source)) && !is_shared(&moved(path));
        let retarget = |link: &Link| {
            let is_private = before.resolve(link, source).is_some_and(stays_private);
            if is_private { None } else { before.retarget(link, source, &after, moved) }
        };
        let moved_card = |path: &str| if stays_private(path) { path.into() } else { moved(path) };
        let (new, links) = match earlier.get(&real) {
            Some([before, after]) if *after == old => (before.clone(), 1),
            _ if is_canvas(source) => rewrite_canvas(&old, moved_card, retarget),
            _ => rewrite(&old, retarget),
        };
        if links == 0 {
            continue;
        }
        if scope.paths.place(&real) != Place::Writable {
            mending.out_of_reach += 1;
            continue;
        }
        let advice =
            format!("Nothing was moved: {} links there, and is read-only. Make it writable first.", scope.shown(&real));
        ensure!(replace::is_writable(&real), Advice(advice));
        mending.links += links;
        mending.mends.push(Mend { real: root.join(moved(source)), mode: found.mode, old, new });
    }
    Ok(mending)
}

/// Mends the links of a canvas, which names each file by its whole path.
fn rewrite_canvas(
    bytes: &[u8],
    moved: impl Fn(&str) -> String,
    retarget: impl Fn(&Link) -> Option<String>,
) -> (Vec<u8>, usize) {
    let Ok(canvas) = str::from_utf8(bytes) else { return (bytes.into(), 0) };
    let mut count = 0;
    let mend = |found: &Captures| {
        let old: String = serde_json::from_str(&found[3]).unwrap_or_default();
        let (new, links) = match &found[2] {
            "text" => rewrite(old.as_bytes(), &retarget),
            _ => (moved(&old).into(), usize::from(moved(&old) != old)),
        };
        count += links;
        if links == 0 { found[0].to_owned() } else { format!("{}{}", &found[1], serde_json::json!(text::decode(&new))) }
    };
    let new = CANVAS_VALUE.replace_all(canvas, mend).into_owned();
    (new.into(), count)
}
