//! After a move inside the shared folder, mends the links to it in everybody else's notes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    indexing::{MAX_TEXT_BYTES, complete_index, with_index},
    resolver::Resolver,
};
use crate::{
    engine::{
        files::{
            edit::{Editor, present::Wanted},
            handle::Notes,
            memory,
            scope::Scope,
        },
        ids::TurnId,
        journal::act::Act,
        log::conversation::Conversation,
        people::{names, viewer::Viewer},
        trust::provenance::Writer,
    },
    sys::{
        markdown::{link::Link, relink::rewrite},
        safe_fs,
    },
};

/// Both paths are real.
struct SharedMove {
    /// That of the notes whose links were mended with the move itself.
    workspace: String,
    from: PathBuf,
    to: PathBuf,
}

/// Where `path` is after `from` has become `to`.
fn carried(path: PathBuf, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map(|rest| to.iter().chain(rest).collect()).unwrap_or(path)
}

/// Each person's are a change of their own, which nobody else sees. It finds nothing to do a second time.
pub fn mend_links_to_shared(notes: Notes, turn: TurnId) -> Result<()> {
    let mut entries = notes.store.run_blocking(|db| db.file_edits(turn))?;
    entries.retain(|entry| entry.change.moved_from.is_some());
    if entries.is_empty() {
        return Ok(());
    }
    let Some(shared) = notes.viewer.shared_dir() else { return Ok(()) };
    let mut moves = Vec::new();
    for edit in entries.into_iter().map(|entry| entry.change) {
        let Some((root, from)) = notes.viewer.workspace_root(&edit.workspace).zip(edit.moved_from) else { continue };
        moves.push(SharedMove { from: root.join(from), to: root.join(edit.path), workspace: edit.workspace });
    }
    moves.retain(|moved| moved.from.starts_with(&shared) && moved.to.starts_with(&shared));
    if moves.is_empty() {
        return Ok(());
    }
    for viewer in notes.store.run_blocking(|db| Viewer::household(db, notes.viewer))? {
        if moves.iter().any(|moved| moved.workspace != viewer.default_agent.name)
            && let Err(error) = mend_own_links(notes.of(&viewer), &moves, &shared)
        {
            tracing::warn!("turn {turn}: somebody's links to the shared folder are not mended: {error:#}");
        }
    }
    Ok(())
}

fn mend_own_links(notes: Notes, moves: &[SharedMove], shared: &Path) -> Result<()> {
    let scope = Scope::of(notes.viewer, &notes.viewer.default_agent)?;
    let refreshed = complete_index(notes)?;
    let now = Vec::from_iter(refreshed.all().filter(|real| real.starts_with(&scope.base) || real.starts_with(shared)));
    let earlier = |real: &Path| moves.iter().rev().fold(real.into(), |path, it| carried(path, &it.to, &it.from));
    // Where another file has taken the old name, links lead to that one.
    let moved = now.iter().map(|real| (earlier(real), *real)).filter(|(was, real)| was != real && !was.exists());
    let moved = Vec::from_iter(moved.map(|(was, real)| (scope.shown(&was), scope.shown(real))));
    let new_path = |path: &str| moved.iter().find(|(was, _)| was == path).map_or(path, |(_, now)| now).to_owned();
    let old_path = |path: String| moved.iter().find(|(_, now)| *now == path).map_or(path, |(was, _)| was.clone());
    let before = Resolver::new(now.iter().map(|real| old_path(scope.shown(real))));
    let after = Resolver::new(now.iter().map(|real| scope.shown(real)));
    let sources = with_index(notes, |index| index.notes_naming(moved.iter().map(|(was, _)| was.as_str())))?;
    let mended = |source: &str, bytes: &[u8]| {
        let leads_to_moved = |link: &Link| before.resolve(link, source).is_some_and(|path| new_path(path) != path);
        let retarget =
            |link: &Link| if leads_to_moved(link) { before.retarget(link, source, &after, new_path) } else { None };
        Some(rewrite(bytes, retarget)).filter(|(_, links)| *links > 0).map(|(bytes, _)| bytes)
    };
    // A member's own notes are all outside the shared folder, which is among the owner's.
    let needs_mending = |real: &PathBuf| {
        let bytes = safe_fs::read(real, MAX_TEXT_BYTES).unwrap_or_default();
        // Another person's words would join the system prompt there.
        let is_memory = memory::is_memory(notes.viewer, real);
        real.starts_with(&scope.base) && !is_memory && mended(&scope.shown(real), &bytes).is_some()
    };
    let sources = BTreeSet::from_iter(sources.into_iter().filter(needs_mending));
    if sources.is_empty() {
        return Ok(());
    }
    let home = notes.store.run_blocking(|db| names::chat_of(db, &notes.viewer.config, notes.viewer.person()))?;
    let home = home.map_or(Conversation::main_terminal(), Into::into);
    let act = Act { writer: Writer::Person, ..Act::unasked(&home, "Mended links to a shared note that was moved") };
    let mend = |editor: &Editor, real: &Path| {
        let source = scope.shown(real);
        editor.edit(real, |bytes| {
            Ok(bytes.and_then(|bytes| mended(&source, bytes)).map_or(Wanted::AsItIs, Wanted::bytes))
        })
    };
    // One note that cannot be written does not keep the others broken.
    notes.act(&act, |editor| {
        let editor = editor.mending_links();
        Vec::from_iter(sources.iter().map(|real| mend(&editor, real).map(drop))).into_iter().collect()
    })
}
