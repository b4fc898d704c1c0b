//! Finds the renames that libgit2's merge leaves apart, so that a note that has moved stays one note.
//!
//! It lists the old name and the new one separately where the edits clash, or where both sides have moved the note. It
//! sees no rename at all where the note has also grown to twice its size, or another has taken its name.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use git2::{IndexConflict, IndexEntry, Repository, Tree};

use crate::notes::history::merge::has_most_of;

pub(super) fn path_of(entry: &IndexEntry) -> &Path {
    OsStr::from_bytes(&entry.path).as_ref()
}

fn copy(entry: &IndexEntry) -> IndexEntry {
    IndexEntry { path: entry.path.clone(), ..*entry }
}

/// Where a file belongs that one side has put at `ours` and the other at `theirs`. `None` if each gave it a name of
/// its own, since the links of each side then need theirs.
fn joint_path(base: &Path, ours: &Path, theirs: &Path) -> Option<PathBuf> {
    let [base_name, our_name, their_name] = [base, ours, theirs].map(Path::file_name);
    let name = match our_name == base_name || our_name == their_name {
        true => their_name,
        false => our_name.filter(|_| their_name == base_name),
    };
    let folder = if theirs.parent() == base.parent() { ours.parent() } else { theirs.parent() };
    Some(folder?.join(name?))
}

/// `sides` are our tree and theirs. What turns out to belong to a conflict is taken out of `clean`.
pub(super) fn join(
    repository: &Repository,
    sides: &[Tree; 2],
    clean: &mut Vec<IndexEntry>,
    conflicts: Vec<IndexConflict>,
) -> Vec<IndexConflict> {
    let is_arrival = |it: &IndexConflict| it.ancestor.is_none() && it.our.is_some() != it.their.is_some();
    let (arrivals, mut conflicts): (Vec<_>, Vec<_>) = conflicts.into_iter().partition(is_arrival);
    clean.extend(arrivals.into_iter().filter_map(|arrival| arrival.our.or(arrival.their)));

    let is_on = |side: &Tree, path: &Path| side.get_path(path).is_ok();
    let [our_tree, their_tree] = sides;
    let mut new = None;
    let (mut taken, mut successors) = (HashSet::new(), Vec::new());
    for IndexConflict { ancestor, our, their } in &mut conflicts {
        let Some(ancestor) = ancestor.as_ref() else { continue };
        let only_on = |side, other| {
            let is_new = |entry: &&IndexEntry| is_on(side, path_of(entry)) && !is_on(other, path_of(entry));
            Vec::from_iter(clean.iter().filter(is_new))
        };
        let [our_new, their_new] =
            new.get_or_insert_with(|| [only_on(our_tree, their_tree), only_on(their_tree, our_tree)]);
        let Ok(old) = repository.find_blob(ancestor.id) else { continue };
        let version = |stayed: &Option<IndexEntry>, new: &[&IndexEntry]| {
            let free = new.iter().copied().filter(|entry| !taken.contains(path_of(entry)));
            let is_alike = |entry: &&IndexEntry| {
                entry.id == old.id()
                    || repository.find_blob(entry.id).is_ok_and(|it| has_most_of(it.content(), old.content()))
            };
            let is_namesake = |entry: &&IndexEntry| path_of(entry).file_name() == path_of(ancestor).file_name();
            let moved = || free.filter(is_alike).max_by_key(|entry| (entry.id == old.id(), is_namesake(entry)));
            stayed.as_ref().filter(is_alike).or_else(moved).or(stayed.as_ref()).map(copy)
        };
        let Some((ours, theirs)) = version(our, our_new).zip(version(their, their_new)) else { continue };
        let ends = [path_of(&ours), path_of(&theirs)];
        let is_free = |path: &PathBuf| {
            ends.contains(&path.as_path()) || !(taken.contains(path) || sides.iter().any(|side| is_on(side, path)))
        };
        let Some(path) = joint_path(path_of(ancestor), ends[0], ends[1]).filter(is_free) else { continue };
        let is_successor =
            |(stayed, end): &(&Option<IndexEntry>, &Path)| stayed.as_ref().is_some_and(|it| path_of(it) != *end);
        let others = Vec::from_iter([(&*our, ends[0]), (&*their, ends[1])].into_iter().filter(is_successor));
        if others.len() > 1 || others.iter().flat_map(|(stayed, _)| *stayed).any(|it| path_of(it) == path) {
            continue;
        }
        successors.extend(others.into_iter().flat_map(|(stayed, _)| stayed).map(copy));
        taken.extend(ends.map(Path::to_owned).into_iter().chain([path.clone()]));
        let path = path.into_os_string().into_vec();
        (*our, *their) = (Some(IndexEntry { path: path.clone(), ..ours }), Some(IndexEntry { path, ..theirs }));
    }
    clean.retain(|entry| !taken.contains(path_of(entry)));
    clean.extend(successors);
    conflicts
}

#[test]
fn each_side_decides_the_part_of_the_path_that_it_has_changed() {
    let joint = |ours: &str, theirs: &str| joint_path("a/x".as_ref(), ours.as_ref(), theirs.as_ref());
    assert_eq!(joint("a/y", "b/x"), Some("b/y".into()));
    assert_eq!(joint("b/x", "a/y"), Some("b/y".into()));
    assert_eq!(joint("b/x", "c/x"), Some("c/x".into()));
    assert_eq!(joint("y", "a/x"), Some("y".into()));
    assert_eq!(joint("a/y", "a/z"), None);
}
