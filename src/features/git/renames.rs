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

use crate::sys::{
    merge::{both, gist, has_most_of},
    random,
};

/// By the folder that a note has to itself during the merge: the one that it belongs in. So notes can change places.
pub type Homes = HashMap<PathBuf, PathBuf>;

/// What one side has done to the base.
struct Side<'a> {
    repository: &'a Repository,
    /// The file at each path in the base and on this side, where they differ.
    changed: BTreeMap<PathBuf, [Option<Oid>; 2]>,
    arrivals: Option<Arrivals>,
    /// The paths on this side that are known to be some file of the base.
    taken: HashSet<PathBuf>,
}

/// The files that are new at their path.
#[derive(Default)]
struct Arrivals {
    paths: Vec<PathBuf>,
    /// The places in `paths`, by each file's id and by each line of its gist.
    by_content: HashMap<Vec<u8>, Vec<usize>>,
}

impl<'a> Side<'a> {
    fn of(repository: &'a Repository, base: &Tree, tree: &Tree) -> Result<Self> {
        let mut changed = BTreeMap::<_, [_; 2]>::new();
        for delta in repository.diff_tree_to_tree(Some(base), Some(tree), None)?.deltas() {
            let files = [delta.old_file(), delta.new_file()];
            // A file that has become a link is listed twice.
            let ids = changed.entry(delta.new_file().path().context("a change has no path")?.into()).or_default();
            ids.iter_mut().zip(files).filter(|(_, file)| file.exists()).for_each(|(id, file)| *id = Some(file.id()));
        }
        Ok(Self { repository, changed, arrivals: None, taken: HashSet::new() })
    }

    /// Empty for a submodule.
    fn content(&self, id: Oid) -> Vec<u8> {
        self.repository.find_blob(id).map(|blob| blob.content().to_vec()).unwrap_or_default()
    }

    fn at(&self, path: &Path) -> Option<Oid> {
        if self.taken.contains(path) { None } else { self.changed.get(path).and_then(|[_, new]| *new) }
    }

    fn find_arrivals(&self) -> Arrivals {
        let mut arrivals = Arrivals::default();
        for (path, [old, new]) in &self.changed {
            let Some(id) = new else { continue };
            let content = self.content(*id);
            if old.is_none_or(|old| !has_most_of(&content, &self.content(old))) {
                let keys = gist(&content).into_iter().chain([id.as_bytes().to_vec()]);
                keys.for_each(|key| arrivals.by_content.entry(key).or_default().push(arrivals.paths.len()));
                arrivals.paths.push(path.clone());
            }
        }
        arrivals
    }

    /// Where this side has the base's file at `path`, whose id was `old`. `None` if it has deleted it.
    ///
    /// While there is a file at `path`, it has gone elsewhere only under its own name, or one of `moved_to`: a daily
    /// note that has been filled in is less like its template than the next day's is.
    fn find(&mut self, path: &Path, old: Oid, moved_to: &HashSet<OsString>) -> Option<PathBuf> {
        let (in_place, content) = (self.at(path), self.content(old));
        if in_place.is_some_and(|id| has_most_of(&self.content(id), &content)) {
            return Some(path.into());
        }
        if self.arrivals.is_none() {
            self.arrivals = Some(self.find_arrivals());
        }
        let Arrivals { paths, by_content } = self.arrivals.as_ref()?;
        let having = |key: &[u8]| by_content.get(key).into_iter().flatten().copied();
        let lines = gist(&content);
        let mut shared: HashMap<_, _> = having(old.as_bytes()).map(|place| (place, lines.len() + 1)).collect();
        if shared.is_empty() {
            lines.iter().flat_map(|line| having(line)).for_each(|place| *shared.entry(place).or_default() += 1);
        }
        let rank = |(place, count): (usize, usize)| {
            let to = paths.get(place).filter(|to| 2 * count > lines.len() && !self.taken.contains(*to))?;
            let is_namesake = to.file_name() == path.file_name();
            (in_place.is_none() || is_namesake || moved_to.contains(to.file_name()?)).then_some((
                count,
                is_namesake,
                to,
            ))
        };
        shared.into_iter().filter_map(rank).max().map(|(.., to)| to.clone()).or(in_place.map(|_| path.into()))
    }
}

/// Where a file belongs that one side has put at `ours` and the other at `theirs`. `None` if each gave it a name of
/// its own, since the links of each side then need theirs.
fn joint_path(base: &Path, ours: &Path, theirs: &Path) -> Option<PathBuf> {
    let [base_name, our_name, their_name] = [base, ours, theirs].map(Path::file_name);
    let name = match our_name == base_name || our_name == their_name {
        true => their_name,
        false if their_name == base_name => our_name,
        false => None,
    };
    let folder = if theirs.parent() == base.parent() { ours.parent() } else { theirs.parent() };
    Some(folder?.join(name?))
}

fn with_moves<'a>(repository: &'a Repository, tree: Tree<'a>, moves: &[(PathBuf, PathBuf)]) -> Result<Tree<'a>> {
    if moves.is_empty() {
        return Ok(tree);
    }
    let mut index = Index::new()?;
    index.read_tree(&tree)?;
    for (from, to) in moves {
        let entry = index.get_path(from, 0).context("a moved file is missing")?;
        index.remove(from, 0)?;
        index.add(&IndexEntry { path: to.as_os_str().as_bytes().into(), flags: 0, ..entry })?;
    }
    Ok(repository.find_tree(index.write_tree_to(repository)?)?)
}

/// Takes the trees of the base, of our side and of theirs. A file that only one side has touched needs no help.
pub fn aligned<'a>(
    repository: &'a Repository,
    [base, our_tree, their_tree]: [Tree<'a>; 3],
    moved_to: &HashSet<OsString>,
) -> Result<([Tree<'a>; 3], Homes)> {
    let (mut ours, mut theirs) = (Side::of(repository, &base, &our_tree)?, Side::of(repository, &base, &their_tree)?);
    let contested = ours.changed.iter().filter(|(path, _)| theirs.changed.contains_key(*path));
    let mut contested = Vec::from_iter(contested.filter_map(|(path, [old, _])| Some((path.clone(), (*old)?))));
    let (mut moves, mut homes, top) = ([(); 3].map(|()| Vec::new()), Homes::new(), PathBuf::from(random::hex(8)?));
    let mut align = |(path, old): &mut (PathBuf, Oid)| {
        // What the other side has added to a list stays with the list of that name, even if that is a new one.
        if let (Some(here), Some(there)) = (ours.at(path), theirs.at(path))
            && both(&ours.content(*old), &ours.content(here), &theirs.content(there)).is_some()
        {
            return None;
        }
        let (here, there) = ours.find(path, *old, moved_to).zip(theirs.find(path, *old, moved_to))?;
        if here == *path && there == *path {
            return None;
        }
        let joint = joint_path(path, &here, &there)?;
        ours.taken.insert(here.clone());
        theirs.taken.insert(there.clone());
        let own_folder = top.join(homes.len().to_string());
        let own_path = own_folder.join(joint.file_name().unwrap_or_default());
        moves
            .iter_mut()
            .zip([path.clone(), here, there])
            .for_each(|(moves, place)| moves.push((place, own_path.clone())));
        homes.insert(own_folder, joint.parent().unwrap_or(&joint).into());
        Some(())
    };
    // A note that seemed to have stayed may turn out to have given its place to another.
    while contested.extract_if(.., |file| align(file).is_some()).count() > 0 {}
    let [in_base, in_ours, in_theirs] = &moves;
    let moved = |tree, moves| with_moves(repository, tree, moves);
    Ok(([moved(base, in_base)?, moved(our_tree, in_ours)?, moved(their_tree, in_theirs)?], homes))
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
