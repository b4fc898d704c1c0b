//! Puts a note that has moved at one path in the base and on both sides, so that the merge sees it as one note.
//!
//! libgit2 sees no rename where the note has also grown to twice its size, or another has taken its name. Where the
//! edits clash, or both sides have moved the note, it keeps it twice.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use git2::{Index, IndexEntry, Oid, Repository, Tree};

use crate::notes::history::merge::{both, gist, has_most_of};

/// What one side has done to the base.
struct Side<'a> {
    repository: &'a Repository,
    /// What is now where the base had another file. `None` if nothing is.
    changed: BTreeMap<PathBuf, Option<Oid>>,
    added: Vec<(PathBuf, Oid)>,
    /// The places in `added`, by each file's id and by each line of its gist.
    by_content: Option<HashMap<Vec<u8>, Vec<usize>>>,
    taken: HashSet<usize>,
}

impl<'a> Side<'a> {
    fn of(repository: &'a Repository, base: &Tree, tree: &Tree) -> Result<Self> {
        let mut side =
            Self { repository, changed: BTreeMap::new(), added: Vec::new(), by_content: None, taken: HashSet::new() };
        for delta in repository.diff_tree_to_tree(Some(base), Some(tree), None)?.deltas() {
            let (old, new) = (delta.old_file(), delta.new_file());
            let path = new.path().context("a change has no path")?.to_owned();
            match old.exists() {
                true => _ = side.changed.insert(path, new.exists().then(|| new.id())),
                false => side.added.push((path, new.id())),
            }
        }
        Ok(side)
    }

    /// Empty for a submodule.
    fn content(&self, id: Oid) -> Vec<u8> {
        self.repository.find_blob(id).map(|blob| blob.content().to_vec()).unwrap_or_default()
    }

    fn index(&self) -> HashMap<Vec<u8>, Vec<usize>> {
        let mut by_content = HashMap::<_, Vec<_>>::new();
        for (place, (_, id)) in self.added.iter().enumerate() {
            let keys = gist(&self.content(*id)).into_iter().chain([id.as_bytes().to_vec()]);
            keys.for_each(|key| by_content.entry(key).or_default().push(place));
        }
        by_content
    }

    /// Where this side has the base's file at `path`, whose id was `old`. `None` if it has deleted it.
    /// While there is a file at `path`, it has gone elsewhere only under its own name, or one of `moved_to`: a daily
    /// note that has been filled in is less like its template than the next day's is.
    fn find(&mut self, path: &Path, old: Oid, moved_to: &HashSet<OsString>) -> Option<PathBuf> {
        let (in_place, content) = (self.changed.get(path).copied().flatten(), self.content(old));
        if self.added.is_empty() || in_place.is_some_and(|id| has_most_of(&self.content(id), &content)) {
            return in_place.map(|_| path.into());
        }
        if self.by_content.is_none() {
            self.by_content = Some(self.index());
        }

        let having = |key: &[u8]| self.by_content.as_ref().and_then(|all| all.get(key)).into_iter().flatten().copied();
        let lines = gist(&content);
        let mut shared: HashMap<_, _> = having(old.as_bytes()).map(|place| (place, lines.len() + 1)).collect();
        if shared.is_empty() {
            lines.iter().flat_map(|line| having(line)).for_each(|place| *shared.entry(place).or_default() += 1);
        }
        let alike = shared.into_iter().filter(|(place, count)| 2 * count > lines.len() && !self.taken.contains(place));
        let rank = |(place, count): (usize, usize)| {
            let (to, _) = self.added.get(place)?;
            let is_namesake = to.file_name() == path.file_name();
            let may_be = in_place.is_none() || is_namesake || moved_to.contains(to.file_name()?);
            may_be.then(|| (count, is_namesake, to.clone(), place))
        };
        let Some((.., to, place)) = alike.filter_map(rank).max() else { return in_place.map(|_| path.into()) };
        self.taken.insert(place);
        Some(to)
    }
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

fn is_free(tree: &Tree, path: &Path) -> bool {
    let is_no_folder = |above: &Path| tree.get_path(above).is_ok_and(|it| it.kind() != Some(git2::ObjectType::Tree));
    tree.get_path(path).is_err() && !path.ancestors().skip(1).any(is_no_folder)
}

fn with_moves<'a>(repository: &'a Repository, tree: &Tree, moves: &[(PathBuf, PathBuf)]) -> Result<Tree<'a>> {
    let mut index = Index::new()?;
    index.read_tree(tree)?;
    for (from, to) in moves {
        let entry = index.get_path(from, 0).context("a moved file is missing")?;
        index.remove(from, 0)?;
        index.add(&IndexEntry { path: to.as_os_str().as_bytes().into(), flags: 0, ..entry })?;
    }
    Ok(repository.find_tree(index.write_tree_to(repository)?)?)
}

/// Takes the trees of the base, of our side and of theirs. A file that only one side has touched needs no help.
pub(super) fn aligned<'a>(
    repository: &'a Repository,
    trees: [Tree<'a>; 3],
    moved_to: &HashSet<OsString>,
) -> Result<[Tree<'a>; 3]> {
    let [base, our_tree, their_tree] = &trees;
    let (mut ours, mut theirs) = (Side::of(repository, base, our_tree)?, Side::of(repository, base, their_tree)?);
    let contested = Vec::from_iter(ours.changed.keys().filter(|path| theirs.changed.contains_key(*path)).cloned());
    let (mut moves, mut joint_paths) = ([(); 3].map(|()| Vec::new()), HashSet::new());
    for path in contested {
        let old = base.get_path(&path)?.id();
        // What the other side has added to a list stays with the list of that name, even if that is a new one.
        if let (Some(Some(here)), Some(Some(there))) = (ours.changed.get(&path), theirs.changed.get(&path))
            && both(&ours.content(old), &ours.content(*here), &theirs.content(*there)).is_some()
        {
            continue;
        }
        let Some((here, there)) = ours.find(&path, old, moved_to).zip(theirs.find(&path, old, moved_to)) else {
            continue;
        };
        let Some(joint) = joint_path(&path, &here, &there) else { continue };
        let places = [path, here, there];
        let has_room = trees.iter().zip(&places).all(|(tree, place)| *place == joint || is_free(tree, &joint));
        if has_room && joint_paths.insert(joint.clone()) {
            let away = moves.iter_mut().zip(places).filter(|(_, place)| *place != joint);
            away.for_each(|(moves, place)| moves.push((place, joint.clone())));
        }
    }
    let moved =
        |tree: Tree<'a>, moves: Vec<_>| if moves.is_empty() { Ok(tree) } else { with_moves(repository, &tree, &moves) };
    let ([base, ours, theirs], [in_base, in_ours, in_theirs]) = (trees, moves);
    Ok([moved(base, in_base)?, moved(ours, in_ours)?, moved(theirs, in_theirs)?])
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
